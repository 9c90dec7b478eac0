//! What there is to say of a job: its diagnoses, its critical path, and what was decided as it ran.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use maud::{Markup, html};
use tindra::StageId;
use tindra::status::{DiagnosisKind, JobDetails, JobState, StageStatus};

use super::parts::{self, clip, count, duration, with_code};
use super::{Site, stages};

const DECISIONS_LISTED: usize = 20;

pub(super) fn diagnoses(site: &Site<'_>, job: &JobDetails, names_job: bool) -> Markup {
    let id = job.status().info().id();
    html! { @for diagnosis in job.diagnoses() {
        div.finding.problem id={ (diagnosis.kind().as_str()) "-" (id) } {
            b { (label(diagnosis.kind())) }
            p { (with_code(diagnosis.finding())) " " em { (with_code(diagnosis.remedy())) } }
            span.where {
                @if names_job { a href=(site.job(id)) { "job " (id) } }
                @if let Some(stage) = diagnosis.stage() { (stages::link(site, job, stage)) }
                (parts::source(diagnosis.location()))
            }
        }
    } }
}

fn label(kind: DiagnosisKind) -> &'static str {
    match kind {
        DiagnosisKind::FewPartitions => "Few partitions",
        DiagnosisKind::Skew => "Skew",
        DiagnosisKind::Spill => "Spilling",
        DiagnosisKind::Queued => "Queued",
        DiagnosisKind::Recomputed => "Computed twice",
        DiagnosisKind::Encoding => "Encoding",
        DiagnosisKind::GrowingPartitions => "Growing partitions",
        other => other.as_str(),
    }
}

pub(super) fn critical_path(
    site: &Site<'_>,
    job: &JobDetails,
    critical: &HashSet<StageId>,
) -> Markup {
    let path = || job.stages().iter().filter(|stage| critical.contains(&stage.info().id()));
    let Some(longest) = path().min_by_key(|stage| Reverse(stage.elapsed())) else {
        return html! { p.empty { "No stage has run." } };
    };
    let (status, end) = (job.status(), longest.info().end());
    let total: Duration = path().map(StageStatus::elapsed).sum();
    html! {
        div #critical-path.finding {
            b { "Critical path" }
            p {
                @if critical.len() > 1 {
                    (count(critical.len() as u64)) " stages in a row took " (duration(total)) ". The longest"
                } @else { "It" }
                " is " (stages::link(site, job, longest.info().id())) ", which ends in " code { (end.operator()) } ": "
                (duration(longest.elapsed())) ", or " (parts::percent(longest.elapsed(), status.elapsed())) " of the job."
                @if job.diagnoses().is_empty() && status.state() == JobState::Succeeded {
                    " " em { "No time worth mentioning was lost to skew, spilling, queueing or repeated work." }
                }
            }
            span.where { (parts::source(end.location())) }
        }
    }
}

/// Those of all its stages, whichever page they are on.
pub(super) fn decisions(site: &Site<'_>, job: &JobDetails) -> Markup {
    let all = || {
        job.stages().iter().flat_map(|stage| stage.decisions().iter().map(move |it| (stage, it)))
    };
    let more = all().count().saturating_sub(DECISIONS_LISTED);
    html! { @if all().next().is_some() {
        section #decisions {
            h2 { "Decided at run time" }
            div.card { @for (stage, decision) in all().take(DECISIONS_LISTED) {
                div.finding { b { (stages::link(site, job, stage.info().id())) } p { (clip(&decision.to_string(), 300)) } }
            } }
            @if more > 0 { p.footnote { "The rows of the stages have " (count(more as u64)) " more." } }
        }
    } }
}
