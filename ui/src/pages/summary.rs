//! A job or an action in brief: as the head of its page, and as a row of a list.

use maud::{Markup, html};
use tindra::status::{ActionStatus, JobState, JobStatus, Reuse};

use super::Site;
use super::parts::{self, bytes, clip, count, duration, plural, size_note, tile, with_code};
use super::table::{Column, Row};

pub(super) const COLUMNS: [Column; 9] = [
    Column::Number("Id"),
    Column::Main("Name"),
    Column::Text("State"),
    Column::Text("Pool"),
    Column::Number("Stages"),
    Column::Text("Tasks"),
    Column::Number("Submitted"),
    Column::Number("Time"),
    Column::Button,
];

/// What a row has besides its job's own figures.
pub(super) struct RowExtras {
    pub(super) link: String,
    pub(super) remark: Option<String>,
    pub(super) button: Markup,
}

/// Cancelling ends the whole action, so that is what the button names.
pub(super) fn cancel_button(site: &Site<'_>, action: &ActionStatus) -> Markup {
    let (overall, info) = (action.overall(), action.overall().info());
    if !site.allow_cancel || overall.state().has_ended() {
        return html! {};
    }
    let noun = if is_one_job(action) { "job" } else { noun(action) };
    let (title, pool) = (clip(&parts::job_title(overall), 120), clip(info.pool(), 120));
    let label = format!("Cancel {noun} {}, “{title}”, of pool “{pool}”", info.id());
    let extent = if is_one_job(action) { "" } else { " All its jobs are cancelled." };
    let consequence = format!(
        "It was started at {}.{extent} This cannot be undone.",
        parts::short_source(info.location())
    );
    let address = site.in_this_engine(&format!("/api/actions/{}/cancel", info.id()));
    html! {
        button.danger id={ "cancel-" (info.id()) } type="button" aria-label=(label) data-cancel=(address)
            data-consequence=(consequence) { "Cancel" }
    }
}

pub(super) fn noun(action: &ActionStatus) -> &'static str {
    if action.overall().info().action() == "scope" { "scope" } else { "action" }
}

fn is_one_job(action: &ActionStatus) -> bool {
    action.job_count() == 1 && noun(action) == "action"
}

/// Whether the page of `job` says all that there is to say of its action.
pub(super) fn is_whole_action(job: &JobStatus, action: &ActionStatus) -> bool {
    let has_ended_otherwise =
        action.overall().state().has_ended() && action.overall().state() != job.state();
    is_one_job(action) && job.info().prepares().is_none() && !has_ended_otherwise
}

fn hold(job: &JobStatus) -> Option<Markup> {
    let verb = if job.state() == JobState::Queued { "Queued: " } else { "Waiting: " };
    Some(html! { (verb) (with_code(&clip(&job.hold()?.to_string(), 300))) "." })
}

pub(super) fn row(site: &Site<'_>, job: &JobStatus, extras: RowExtras) -> Row<9> {
    let (info, state) = (job.info(), job.state().as_str());
    let name = html! {
        a.name href=(extras.link) { (clip(&parts::job_title(job), 120)) }
        " " (parts::source(info.location()))
        @if let Some(remark) = extras.remark { " " span.remark { (remark) } }
        @for tag in info.tags().iter().take(5) { " " (site.tag_link(tag)) }
        @if let Some(error) = job.error() { div class={ "reason " (state) } { (clip(&error.to_string(), 300)) } }
        @if let Some(hold) = hold(job) { div.reason.hold { (hold) } }
        @if job.reuse() != Reuse::default() { div.reason.reuse { (job.reuse()) } }
    };
    let stages = html! {
        (job.stages_done()) " / " (job.stages())
        @if job.stages_skipped() > 0 { small { (job.stages_skipped()) " skipped" } }
    };
    Row {
        id: format!("job-{}", info.id()),
        cells: [
            html! { span.muted { (info.id()) } },
            name,
            parts::badge(state),
            site.pool_link(info.pool()),
            stages,
            parts::progress(job.tasks(), state),
            parts::moment(job.submitted()),
            html! { (duration(job.elapsed())) small { (duration(job.metrics().running())) " in tasks" } },
            extras.button,
        ],
    }
}

/// The top of a page. `action` is what its button cancels.
pub(super) fn head(
    site: &Site<'_>,
    noun: &str,
    job: &JobStatus,
    action: Option<&ActionStatus>,
) -> Markup {
    let (info, state) = (job.info(), job.state().as_str());
    html! {
        div.heading.title {
            h1 { span.muted { (noun) " " (info.id()) } " " (clip(&parts::job_title(job), 200)) }
            span #state { (parts::badge(state)) }
            @if let Some(action) = action { (cancel_button(site, action)) }
        }
        p #byline.byline {
            code { (info.action()) " at " (parts::long_source(info.location())) }
            span { "pool " (site.pool_link(info.pool())) }
            @for tag in info.tags() { span { "tag " (site.tag_link(tag)) } }
            span { "submitted " (parts::moment(job.submitted())) }
        }
        @if let Some(error) = job.error() {
            pre #outcome class={ "outcome " (state) } { (clip(&error.to_string(), 10_000)) }
        }
        // Its line is kept while the job lives, so that the page does not jump as a hold comes and goes.
        @if !job.state().has_ended() { p #hold.hold { (hold(job).unwrap_or_default()) } }
        (tiles(job))
        @if job.reuse() != Reuse::default() { p #reuse.note { b { "From the state folder: " } (job.reuse()) } }
    }
}

fn tiles(job: &JobStatus) -> Markup {
    let (tasks, metrics) = (job.tasks(), job.metrics());
    let of = |done: u64, total: u64| match done == total {
        true => count(total),
        false => format!("{} / {}", count(done), count(total)),
    };
    let troubles = match job.state().has_ended() {
        true => format!("{} failed, {} killed", count(tasks.failed()), count(tasks.killed())),
        false => format!("{} running, {} failed", count(tasks.running()), count(tasks.failed())),
    };
    let parked = parts::parked(metrics).map(|parked| format!(", and {parked}")).unwrap_or_default();
    let in_tasks = format!("{} in tasks{parked}", duration(metrics.running()));
    let skipped = format!("{} skipped", plural(job.stages_skipped() as u64, "stage"));
    html! {
        div #figures.tiles {
            (tile("Time", &duration(job.elapsed()), &in_tasks))
            (tile("Stages", &of(job.stages_done() as u64, job.stages() as u64), &skipped))
            (tile("Tasks", &of(tasks.done(), tasks.total()), &troubles))
            (tile("Records read", &count(metrics.records_read()), &size_note(metrics.input_bytes(), "from files")))
            (tile("Shuffled", &bytes(metrics.shuffle_bytes_written()), &size_note(metrics.spilled_bytes(), "spilled")))
        }
    }
}

/// Running first and then queued, each oldest first so that a new one moves no other; then the latest to end.
pub(super) fn rank(job: &JobStatus) -> impl Ord + use<> {
    let end = job.state().has_ended().then(|| std::cmp::Reverse(job.submitted() + job.elapsed()));
    (end, job.state() == JobState::Queued, job.info().id())
}
