//! The table of a job's stages, and the pages that it is cut into.

use maud::{Markup, html};
use tindra::StageId;
use tindra::status::{JobDetails, Reuse, StageState, StageStatus, TaskOutcome};

use super::parts::{self, bytes, clip, count, duration, plural};
use super::table::Column::{Main, Number, Text};
use super::table::{self, Page, Row};
use super::{Site, graph};

const STAGES_A_PAGE: usize = 250;
const OPERATORS_A_ROW: usize = 12;
const DECISIONS_A_ROW: usize = 8;

/// Unless the visitor has chosen, it is where something is happening.
pub(super) fn page(job: &JobDetails, wanted: Option<usize>) -> Page {
    let is_busy = |it: &StageStatus| matches!(it.state(), StageState::Running | StageState::Failed);
    let busy = job.stages().iter().position(is_busy).map(|position| position / STAGES_A_PAGE);
    Page::new(wanted.or(busy).unwrap_or(usize::MAX), STAGES_A_PAGE, job.stages().len())
}

pub(super) fn address(site: &Site<'_>, job: &JobDetails, page: usize, anchor: &str) -> String {
    let job_page = site.job(job.status().info().id());
    match job.stages().len() > STAGES_A_PAGE {
        true => format!("{job_page}&page={page}#{anchor}"),
        false => format!("{job_page}#{anchor}"),
    }
}

/// A link to a stage's row, on whichever page that is.
pub(super) fn link(site: &Site<'_>, job: &JobDetails, stage: StageId) -> Markup {
    let position = job.stages().iter().position(|it| it.info().id() == stage).unwrap_or(0);
    let address = address(site, job, position / STAGES_A_PAGE, &format!("stage-{stage}"));
    html! { a href=(address) { "stage " (stage) } }
}

pub(super) fn table(stages: &[StageStatus]) -> Markup {
    let columns = [
        Number("Stage"),
        Main("Operators"),
        Text("State"),
        Text("Tasks"),
        Number("Time"),
        Number("In tasks"),
        Number("Slowest task"),
        Number("Records read"),
        Number("Shuffled"),
    ];
    html! {
        (table::table(columns, stages.iter().map(row)))
        p.footnote {
            "A stage’s time is by the clock. That of tasks counts only while they had a slot: "
            "they are parked while they lend it to another job, or wait for a service or a cache."
        }
    }
}

fn operators(stage: &StageStatus) -> Markup {
    let datasets = stage.info().datasets();
    let hidden = datasets.len().saturating_sub(OPERATORS_A_ROW);
    html! {
        div.operators {
            @if hidden > 0 { span.muted { (count(hidden as u64)) " more" } }
            @for dataset in &datasets[hidden..] {
                span.cached[dataset.cached()] { (clip(&graph::label(dataset), 60)) " " (parts::source(dataset.location())) }
            }
        }
        @if stage.reuse() != Reuse::default() { div.reason { (stage.reuse()) } }
        @for decision in stage.decisions().iter().take(DECISIONS_A_ROW) { div.reason { (clip(&decision.to_string(), 300)) } }
        @if let Some(error) = stage.error() { div.reason.failed { (clip(&error.to_string(), 300)) } }
    }
}

fn slowest(stage: &StageStatus) -> Markup {
    html! { @if let Some(task) = stage.slowest() {
        (parts::task_time(task.metrics()))
        small {
            "partition\u{a0}" (task.partition())
            @if task.outcome() != Some(TaskOutcome::Succeeded) { ", " (parts::task_state(task.outcome())) }
        }
    } }
}

fn row(stage: &StageStatus) -> Row<9> {
    let (id, state, metrics) = (stage.info().id(), stage.state().as_str(), stage.metrics());
    let if_begun = |figure: Markup| stage.start().map(|_| figure).unwrap_or_default();
    let tasks = match stage.start() {
        Some(_) => parts::progress(stage.tasks(), state),
        None => html! { span.muted { (plural(stage.tasks().total(), "task")) } },
    };
    let read = metrics.input_bytes() + metrics.shuffle_bytes_read();
    Row {
        id: format!("stage-{id}"),
        cells: [
            html! { span.muted { (id) } },
            operators(stage),
            html! { (parts::badge(state)) @if stage.attempts() > 1 { small { "attempt " (stage.attempts()) } } },
            tasks,
            if_begun(html! {
                (duration(stage.elapsed()))
                @if stage.waiting() > stage.elapsed() / 5 { small { (duration(stage.waiting())) " waiting" } }
            }),
            if_begun(parts::task_time(metrics)),
            slowest(stage),
            if_begun(
                html! { (count(metrics.records_read())) @if read > 0 { small { (bytes(read)) } } },
            ),
            if_begun(html! {
                (bytes(metrics.shuffle_bytes_written()))
                @if metrics.spilled_bytes() > 0 { small { (bytes(metrics.spilled_bytes())) " spilled" } }
            }),
        ],
    }
}
