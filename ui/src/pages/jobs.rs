//! The list of jobs: live ones first, then the newest.

use std::cmp::Reverse;

use maud::{Markup, html};
use serde::Deserialize;
use tindra::status::{JobState, JobStatus, Status};

use super::parts::{self, bytes, count, duration, plural, tile};
use super::{Frame, Site};

const JOBS_A_PAGE: usize = 100;
const STATES: [JobState; 5] = [
    JobState::Running,
    JobState::Queued,
    JobState::Succeeded,
    JobState::Failed,
    JobState::Cancelled,
];

#[derive(Deserialize)]
pub(crate) struct JobsView {
    #[serde(default)]
    state: String,
    #[serde(default)]
    page: usize,
}

pub(crate) fn jobs(site: &Site<'_>, status: &Status, view: &JobsView) -> Markup {
    let filter = STATES.into_iter().find(|state| state.as_str() == view.state);
    let with_state = |state: Option<JobState>| {
        status.jobs().iter().filter(move |job| state.is_none_or(|state| job.state() == state))
    };
    let mut jobs: Vec<_> = with_state(filter).collect();
    jobs.sort_by_key(|job| (job.state().has_ended(), Reverse(job.info().id())));
    let last_page = jobs.len().saturating_sub(1) / JOBS_A_PAGE;
    let page = view.page.min(last_page);
    let link = |state: Option<JobState>, page: usize| {
        format!("{}/?state={}&page={page}", site.root, state.map_or("all", JobState::as_str))
    };
    let rows = html! {
        @for job in jobs.iter().skip(page * JOBS_A_PAGE).take(JOBS_A_PAGE) { (row(site, job)) }
    };
    let content = html! {
        (overview(status))
        div.heading {
            h1 { "Jobs" }
            nav.chips {
                @for state in [None].into_iter().chain(STATES.map(Some)) {
                    a href=(link(state, 0)) aria-current=[(state == filter).then_some("true")] {
                        (state.map_or("all", JobState::as_str)) b { (with_state(state).count()) }
                    }
                }
            }
        }
        @if jobs.is_empty() {
            p.card.empty { "No jobs here yet. They appear as they are submitted." }
        } @else {
            (parts::table(&[">Job", "Name", "State", "Pool", ">Stages", "Tasks", ">Submitted", ">Time", ""], rows))
        }
        @if last_page > 0 {
            nav.chips.pager {
                @if page > 0 { a href=(link(filter, page - 1)) { "Newer" } }
                span { "Page " (page + 1) " of " (last_page + 1) }
                @if page < last_page { a href=(link(filter, page + 1)) { "Older" } }
            }
        }
    };
    Frame { title: "Jobs", tab: "Jobs", json: "/api/jobs", live: true }.around(site, content)
}

fn overview(status: &Status) -> Markup {
    let (totals, memory) = (status.totals(), status.memory());
    let pools = || status.pools().iter();
    let running = pools().map(|pool| pool.running_jobs() as u64).sum();
    let queued = pools().map(|pool| pool.queued_jobs() as u64).sum();
    let tasks = pools().map(|pool| pool.running_tasks() as u64).sum();
    let workers = status.workers().iter().filter(|worker| worker.lost().is_none());
    let slots = workers.map(|worker| worker.slots() as u64).sum();
    let ended = format!(
        "{} failed, {} cancelled",
        count(totals.jobs_failed()),
        count(totals.jobs_cancelled())
    );
    html! {
        div.tiles {
            (tile("Jobs running", &count(running), &format!("{} queued", count(queued))))
            (tile("Jobs succeeded", &count(totals.jobs_succeeded()), &ended))
            (tile("Tasks under way", &count(tasks), &format!("on {}", plural(slots, "slot"))))
            (tile("Memory", &bytes(memory.stored() + memory.working()), &format!("of {}", bytes(memory.limit()))))
        }
    }
}

fn row(site: &Site<'_>, job: &JobStatus) -> Markup {
    let (id, state) = (job.info().id().get(), job.state().as_str());
    html! {
        tr id={ "job-" (id) } {
            td.number.muted { (id) }
            td.wide {
                a.name href={ (site.root) "/jobs/" (id) } { (parts::clip(&parts::job_title(job), 120)) }
                " " (parts::source(job.info().location()))
                @if let Some(error) = job.error() {
                    div class={ "reason " (state) } { (parts::clip(&error.to_string(), 300)) }
                }
            }
            td { (parts::badge(state)) }
            td { (parts::clip(job.info().pool(), 24)) }
            td.number {
                (job.stages_done()) " / " (job.stages())
                @if job.stages_skipped() > 0 { small { (job.stages_skipped()) " skipped" } }
            }
            td { (parts::progress(job.tasks(), state)) }
            td.number.muted { (parts::moment(job.submitted())) }
            td.number { (duration(job.elapsed())) }
            td.number { (parts::cancel_button(site, job)) }
        }
    }
}
