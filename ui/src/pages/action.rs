//! One action or scope, with all its jobs.

use std::cmp::Reverse;

use maud::{Markup, html};
use tindra::JobId;
use tindra::status::{ActionDetails, ActionStatus, JobDetails, JobState, JobStatus};

use super::frame::{Frame, Subject};
use super::parts::{self, clip, count, duration, plural};
use super::summary::{self, RowExtras};
use super::table::{Page, table};
use super::{Site, findings};

const JOBS_A_PAGE: usize = 100;
/// The findings of so many of its jobs are shown, the longest first.
const JOBS_EXAMINED: usize = 3;

pub(crate) fn action(
    site: &Site<'_>,
    whole: &ActionDetails,
    page: Option<usize>,
    details: impl Fn(JobId) -> Option<JobDetails>,
) -> Markup {
    let action = whole.status();
    let (overall, mut jobs) = (action.overall(), Vec::from_iter(whole.jobs()));
    let (id, forgotten) = (overall.info().id(), action.job_count() - jobs.len() as u64);
    jobs.sort_by_key(|job| Reverse(job.elapsed()));
    let longest = jobs.iter().take(JOBS_EXAMINED).filter_map(|job| details(job.info().id()));
    let slow: Vec<_> = longest.filter(|job| !job.diagnoses().is_empty()).collect();
    jobs.sort_by_key(|job| summary::rank(job));
    let page = Page::new(page.unwrap_or(0), JOBS_A_PAGE, jobs.len());
    let noun = if summary::noun(action) == "scope" { "Scope" } else { "Action" };
    let content = html! {
        (summary::head(site, noun, overall, Some(action)))
        @if !slow.is_empty() {
            section #diagnoses {
                h2 { "Findings in its longest jobs" }
                div.card { @for job in &slow { (findings::diagnoses(site, job, true)) } }
            }
        }
        section #jobs {
            h2 { (plural(action.job_count(), "job")) }
            @if !jobs.is_empty() { (job_table(site, action, page.of(&jobs))) }
            @else if forgotten == 0 { p.card.empty { "It has run no job." } }
            (page.links(|page| format!("{}&page={page}#jobs", site.action(id))))
            @if forgotten > 0 {
                p.footnote { "The history no longer has " (count(forgotten)) " of them, but the figures above count all." }
            }
        }
    };
    let title = format!("{noun} {id}: {}", clip(&parts::job_title(overall), 60));
    let json = site.in_this_engine(&format!("/api/actions/{id}"));
    Frame { title: &title, subject: Subject::One, json: &json, live: is_live(whole) }
        .around(site, content)
}

/// Its jobs may end a moment after it has been cancelled.
pub(super) fn is_live(action: &ActionDetails) -> bool {
    action.jobs().iter().chain([action.status().overall()]).any(|job| !job.state().has_ended())
}

fn job_table(site: &Site<'_>, action: &ActionStatus, jobs: &[&JobStatus]) -> Markup {
    let row = |job: &&JobStatus| {
        let (link, remark) = (site.job(job.info().id()), Some(share(job, action)));
        summary::row(site, job, RowExtras { link, remark, button: html! {} })
    };
    table(summary::COLUMNS, jobs.iter().map(row))
}

fn share(job: &JobStatus, action: &ActionStatus) -> String {
    let share = parts::percent(job.elapsed(), action.overall().elapsed());
    format!("{share} of the {}", summary::noun(action))
}

/// For the page of a job that is not the whole of its action.
pub(super) fn context(site: &Site<'_>, job: &JobStatus, action: &ActionStatus) -> Markup {
    let overall = action.overall();
    html! {
        p #action.note {
            "This job is " (share(job, action)) " "
            a href=(site.action(overall.info().id())) { (clip(&parts::job_title(overall), 120)) }
            @if overall.state().has_ended() { ", which " @if overall.state() == JobState::Cancelled { "was " } (overall.state().as_str()) " after " }
            @else { ", which has so far taken " }
            b { (duration(overall.elapsed())) } " and " (plural(action.job_count(), "job")) "."
        }
    }
}
