//! One job: its outcome, why it was slow, its graph, its timeline and its stages.

use std::collections::HashSet;

use maud::{Markup, html};
use tindra::status::{ActionDetails, DiagnosisKind, JobDetails};

use super::frame::{Frame, Subject};
use super::parts::{self, clip};
use super::{Site, action, findings, graph, stages, summary, timeline};

pub(crate) fn job(
    site: &Site<'_>,
    job: &JobDetails,
    action: Option<&ActionDetails>,
    page: Option<usize>,
) -> Markup {
    let (status, id) = (job.status(), job.status().info().id());
    let whole = action.map(ActionDetails::status);
    let critical: HashSet<_> = job.critical_path().iter().copied().collect();
    let page = stages::page(job, page);
    let shown = page.of(job.stages());
    let pager = |anchor| page.links(|page| stages::address(site, job, page, anchor));
    let is_slow = job.diagnoses().iter().any(|found| found.kind() != DiagnosisKind::Encoding);
    let content = html! {
        (summary::head(site, "Job", status, whole))
        @if let Some(whole) = whole.filter(|whole| !summary::is_whole_action(status, whole)) {
            (action::context(site, status, whole))
        }
        section #diagnoses {
            h2 { @match (is_slow, status.state().has_ended()) {
                (true, true) => "Why it was slow",
                (true, false) => "Why it is slow",
                (false, true) => "Where the time went",
                (false, false) => "Where the time goes",
            } }
            div.card { (findings::diagnoses(site, job, false)) (findings::critical_path(site, job, &critical)) }
        }
        (findings::decisions(site, job))
        @if !shown.is_empty() {
            section #graph {
                div.heading { h2 { "Stage graph" } (pager("graph")) (graph::legend()) }
                div.card.scroll.canvas { (graph::draw(shown, &critical)) }
            }
            section #timeline {
                div.heading { h2 { "Timeline" } (timeline::legend(job)) }
                (timeline::draw(job))
            }
            section #stages {
                div.heading { h2 { "Stages" } (pager("stages")) }
                (stages::table(shown))
            }
        }
    };
    let title = format!("Job {id}: {}", clip(&parts::job_title(status), 60));
    let json = site.in_this_engine(&format!("/api/jobs/{id}"));
    let live = !status.state().has_ended() || action.is_some_and(action::is_live);
    Frame { title: &title, subject: Subject::One, json: &json, live }.around(site, content)
}
