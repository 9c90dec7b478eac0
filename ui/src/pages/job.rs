//! One job: its outcome, why it was slow, its graph, its timeline and its stages.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use maud::{Markup, html};
use serde::Deserialize;
use tindra::StageId;
use tindra::status::{
    Diagnosis, DiagnosisKind, JobDetails, JobState, JobStatus, StageState, StageStatus,
};

use super::parts::{self, bytes, count, duration, plural, tile};
use super::{Frame, Site, graph, timeline};

const STAGES_A_PAGE: usize = 250;
const OPERATORS_A_ROW: usize = 12;
const DECISIONS_A_ROW: usize = 8;

#[derive(Deserialize)]
pub(crate) struct JobView {
    page: Option<usize>,
}

pub(crate) fn job(site: &Site<'_>, job: &JobDetails, view: &JobView) -> Markup {
    let (status, all) = (job.status(), job.stages());
    let (info, title) = (status.info(), parts::job_title(status));
    let critical: HashSet<_> = job.critical_path().iter().copied().collect();

    // Unless the visitor has chosen, show the stages where something is happening.
    let last_page = all.len().saturating_sub(1) / STAGES_A_PAGE;
    let busy = all
        .iter()
        .position(|stage| matches!(stage.state(), StageState::Running | StageState::Failed));
    let page = view
        .page
        .or(busy.map(|position| position / STAGES_A_PAGE))
        .unwrap_or(last_page)
        .min(last_page);
    let stages = all.chunks(STAGES_A_PAGE).nth(page).unwrap_or_default();

    let columns = [
        ">Stage",
        "Operators",
        "State",
        "Tasks",
        ">Time",
        ">Slowest task",
        ">Records in",
        ">Read",
        ">Written",
        ">Spilled",
    ];
    let was_slow = job.diagnoses().iter().any(|found| found.kind() != DiagnosisKind::Encoding);
    let content = html! {
        div.heading {
            h1 { span.muted { "Job " (info.id().get()) } " " (parts::clip(&title, 200)) }
            span #state { (parts::badge(status.state().as_str())) }
            (parts::cancel_button(site, status))
        }
        p.byline {
            code { (info.action()) " at " (parts::long_source(info.location())) }
            span { "pool " b { (info.pool()) } }
            @for tag in info.tags() { span { "tag " b { (tag) } } }
            span { "submitted " (parts::moment(status.submitted())) }
        }
        div { @if let Some(error) = status.error() {
            pre class={ "outcome " (status.state().as_str()) } { (parts::clip(&error.to_string(), 10_000)) }
        } }
        (overview(status))
        section #diagnoses {
            h2 { @if was_slow { "Why it was slow" } @else { "Where the time went" } }
            div.card {
                @for diagnosis in job.diagnoses() { (finding(diagnosis)) }
                (critical_path(job, &critical))
            }
        }
        @if !stages.is_empty() {
            section #graph {
                div.heading {
                    h2 { "Stage graph" }
                    @if last_page > 0 { (pager(page, last_page, all.len())) }
                    (graph::legend())
                }
                div.card.scroll.canvas { (graph::draw(stages, &critical)) }
            }
            section #timeline {
                div.heading { h2 { "Timeline" } (timeline::legend(job)) }
                div.card.scroll.canvas { (timeline::draw(job)) }
            }
            section #stages {
                h2 { "Stages" }
                (parts::table(&columns, html! { @for stage in stages { (row(stage)) } }))
            }
        }
    };
    let json = format!("/api/jobs/{}", info.id().get());
    let title = format!("Job {}: {}", info.id().get(), parts::clip(&title, 60));
    Frame { title: &title, tab: "Jobs", json: &json, live: !status.state().has_ended() }
        .around(site, content)
}

fn overview(job: &JobStatus) -> Markup {
    let (tasks, metrics) = (job.tasks(), job.metrics());
    let of = |done: u64, total: u64| match done == total {
        true => count(total),
        false => format!("{} / {}", count(done), count(total)),
    };
    let troubles = match job.state().has_ended() {
        true => format!("{} failed, {} killed", count(tasks.failed()), count(tasks.killed())),
        false => format!("{} running, {} failed", count(tasks.running()), count(tasks.failed())),
    };
    let note = |size: u64, what: &str| match size {
        0 => format!("nothing {what}"),
        _ => format!("{} {what}", bytes(size)),
    };
    html! {
        div.tiles {
            (tile("Time", &duration(job.elapsed()), &format!("{} in tasks", duration(metrics.running()))))
            (tile("Stages", &of(job.stages_done() as u64, job.stages() as u64), &format!("{} skipped", job.stages_skipped())))
            (tile("Tasks", &of(tasks.done(), tasks.total()), &troubles))
            (tile("Records read", &count(metrics.records_read()), &note(metrics.input_bytes(), "from files")))
            (tile("Shuffled", &bytes(metrics.shuffle_bytes_written()), &note(metrics.spilled_bytes(), "spilled")))
        }
    }
}

fn finding(diagnosis: &Diagnosis) -> Markup {
    let label = match diagnosis.kind() {
        DiagnosisKind::FewPartitions => "Few partitions",
        DiagnosisKind::Skew => "Skew",
        DiagnosisKind::Spill => "Spilling",
        DiagnosisKind::Queued => "Queued",
        DiagnosisKind::Recomputed => "Computed twice",
        DiagnosisKind::Encoding => "Encoding",
        DiagnosisKind::GrowingPartitions => "Growing partitions",
        other => other.as_str(),
    };
    html! {
        div.finding.problem {
            b { (label) }
            p {
                (with_code(diagnosis.finding())) " " em { (with_code(diagnosis.remedy())) }
            }
            (parts::source(diagnosis.location()))
        }
    }
}

/// Shows what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() {
        @if index % 2 == 1 { code { (part) } } @else { (part) }
    } }
}

fn critical_path(job: &JobDetails, critical: &HashSet<StageId>) -> Markup {
    let path = || job.stages().iter().filter(|stage| critical.contains(&stage.info().id()));
    let Some(longest) = path().min_by_key(|stage| Reverse(stage.elapsed())) else {
        return html! { p.empty { "No stage has run." } };
    };
    let (status, end) = (job.status(), longest.info().end());
    let total: Duration = path().map(StageStatus::elapsed).sum();
    let share =
        100.0 * longest.elapsed().div_duration_f64(status.elapsed().max(Duration::from_nanos(1)));
    html! {
        div.finding {
            b { "Critical path" }
            p {
                @if critical.len() > 1 {
                    (count(critical.len() as u64)) " stages in a row took " (duration(total)) ". The longest"
                } @else { "It" }
                " is stage " (longest.info().id().get()) ", which ends in " code { (end.operator()) } ": "
                (duration(longest.elapsed())) ", or " (format!("{share:.0}")) "% of the job."
                @if job.diagnoses().is_empty() && status.state() == JobState::Succeeded {
                    " " em { "No time worth mentioning was lost to skew, spilling, queueing or repeated work." }
                }
            }
            (parts::source(end.location()))
        }
    }
}

fn pager(page: usize, last_page: usize, stages: usize) -> Markup {
    let link = |page: usize, text: &str| html! { a href={ "?page=" (page) "#graph" } { (text) } };
    html! {
        nav.chips {
            @if page > 0 { (link(0, "First")) (link(page - 1, "Earlier")) }
            span { (page * STAGES_A_PAGE + 1) " to " (stages.min((page + 1) * STAGES_A_PAGE)) " of " (count(stages as u64)) }
            @if page < last_page { (link(page + 1, "Later")) (link(last_page, "Last")) }
        }
    }
}

fn row(stage: &StageStatus) -> Markup {
    let (id, state, metrics) = (stage.info().id().get(), stage.state().as_str(), stage.metrics());
    let datasets = stage.info().datasets();
    let hidden = datasets.len().saturating_sub(OPERATORS_A_ROW);
    html! {
        tr id={ "stage-" (id) } {
            td.number.muted { (id) }
            td.wide {
                div.operators {
                    @if hidden > 0 { span.muted { (count(hidden as u64)) " more" } }
                    @for dataset in &datasets[hidden..] {
                        span.cached[dataset.cached()] {
                            (parts::clip(&graph::label(dataset), 60)) " " (parts::source(dataset.location()))
                        }
                    }
                }
                @if stage.reuse() != Default::default() { div.reason.muted { (stage.reuse()) } }
                @for decision in stage.decisions().iter().take(DECISIONS_A_ROW) { div.reason.muted { (parts::clip(&decision.to_string(), 300)) } }
                @if let Some(error) = stage.error() { div.reason.failed { (parts::clip(&error.to_string(), 300)) } }
            }
            td { (parts::badge(state)) @if stage.attempts() > 1 { small { "attempt " (stage.attempts()) } } }
            @if stage.start().is_some() {
                td { (parts::progress(stage.tasks(), state)) }
                td.number {
                    (duration(stage.elapsed()))
                    @if stage.waiting() > stage.elapsed() / 5 { small { (duration(stage.waiting())) " waiting" } }
                }
                td.number { @if let Some(task) = stage.slowest() {
                    (duration(task.metrics().running())) small { "partition " (task.partition()) }
                } }
                td.number { (count(metrics.records_read())) }
                td.number { (bytes(metrics.input_bytes() + metrics.shuffle_bytes_read())) }
                td.number { (bytes(metrics.shuffle_bytes_written())) }
                td.number { (bytes(metrics.spilled_bytes())) }
            } @else {
                td.muted colspan="7" { (plural(stage.tasks().total(), "task")) }
            }
        }
    }
}
