//! The front page: a row for each action or scope, however many jobs it has. Its counts are of those too.

use maud::{Markup, html};
use tindra::status::{JobState, Status};

use super::Site;
use super::frame::{Frame, Subject};
use super::parts::{bytes, count, plural, tile};
use super::summary::{self, RowExtras};
use super::table::{Page, Row, table};
use crate::filter::{Filter, Found, STATES};
use crate::query;

const ROWS_A_PAGE: usize = 100;

pub(crate) fn list(
    site: &Site<'_>,
    status: &Status,
    filter: &Filter<'_>,
    page: Option<usize>,
) -> Markup {
    let in_any_state = filter.actions_in_any_state(status);
    let mut actions: Vec<_> = in_any_state.iter().filter(|found| filter.allows(found)).collect();
    actions.sort_by_key(|found| summary::rank(found.action.overall()));
    let page = Page::new(page.unwrap_or(0), ROWS_A_PAGE, actions.len());
    let forgotten = forgotten(status, filter);
    let address = |page: usize| {
        site.list(filter.pairs().into_iter().chain([("page", page.to_string().as_str())]))
    };
    let content = html! {
        (overview(status))
        (warnings(site, status))
        div.heading #heading { h1 { "Jobs" } (chips(site, status, filter, &in_any_state)) }
        (form(site, filter))
        @if let Some(mistake) = filter.mistake() { p #mistake.note.problem { "Part of the filter was left out: " (mistake) "." } }
        section #list.flush {
            @if actions.is_empty() {
                p.card.empty {
                    @if filter.has_text() { "No job in the history matches." }
                    @else if forgotten > 0 { "None is left in the history." }
                    @else if let [state] = filter.states[..] { "There is no " (state.as_str()) " job." }
                    @else if !filter.states.is_empty() { "There is no such job." }
                    @else { "No jobs here yet. They appear as they are submitted." }
                }
            } @else {
                (table(summary::COLUMNS, page.of(&actions).iter().map(|found| row(site, found))))
            }
        }
        (page.links(address))
        @if forgotten > 0 {
            p #forgotten.footnote {
                @if let [state] = filter.states[..] { (plural(forgotten, &format!("{} job", state.as_str()))) }
                @else { (plural(forgotten, "ended job")) }
                @if filter.has_text() { ", of any pool, tag or name," }
                @if forgotten == 1 { " has" } @else { " have" }
                " left the history. " code { "EngineBuilder::history" } " sets its length."
            }
        }
    };
    let json = format!("{}/api/actions{}", site.root, query::encode(filter.pairs()));
    Frame { title: "Jobs", subject: Subject::List, json: &json, live: true }.around(site, content)
}

fn listed(status: &Status, state: JobState) -> u64 {
    status.actions().iter().filter(|action| action.overall().state() == state).count() as u64
}

/// How many have ever ended in this state, if it is an end.
fn ever(status: &Status, state: JobState) -> Option<u64> {
    match state {
        JobState::Succeeded => Some(status.totals().actions_succeeded()),
        JobState::Failed => Some(status.totals().actions_failed()),
        JobState::Cancelled => Some(status.totals().actions_cancelled()),
        _ => None,
    }
}

/// How many in the wanted states the history no longer has.
fn forgotten(status: &Status, filter: &Filter<'_>) -> u64 {
    let wanted =
        STATES.into_iter().filter(|it| filter.states.is_empty() || filter.states.contains(it));
    wanted.filter_map(|state| Some(ever(status, state)? - listed(status, state))).sum()
}

fn overview(status: &Status) -> Markup {
    let (totals, memory) = (status.totals(), status.memory());
    let tasks = status.pools().iter().map(|pool| pool.running_tasks() as u64).sum();
    let workers = status.workers().iter().filter(|worker| worker.lost().is_none());
    let slots = workers.map(|worker| worker.slots() as u64).sum();
    let queued = format!("{} queued", count(listed(status, JobState::Queued)));
    let others = format!(
        "{} succeeded, {} cancelled",
        count(totals.actions_succeeded()),
        count(totals.actions_cancelled())
    );
    html! {
        div #figures.tiles {
            (tile("Running", &count(listed(status, JobState::Running)), &queued))
            (tile("Failed since the start", &count(totals.actions_failed()), &others))
            (tile("Tasks under way", &count(tasks), &format!("on {}", plural(slots, "slot"))))
            (tile("Memory", &bytes(memory.stored() + memory.working()), &format!("of {}", bytes(memory.limit()))))
        }
    }
}

/// What is amiss, and has no row here.
fn warnings(site: &Site<'_>, status: &Status) -> Markup {
    let stuck = status.stuck_threads().len() as u64;
    let durable = status.durable().filter(|it| it.queued_jobs() + it.blocked_jobs() > 0);
    html! {
        @if stuck > 0 {
            p #stuck.note.problem {
                a href={ (site.root) "/engine#stuck" } { (plural(stuck, "stuck thread")) }
                ", of jobs that have ended. A pool with too many is refused new jobs."
            }
        }
        @if let Some(durable) = durable {
            p #durable.note.problem[durable.blocked_jobs() > 0] {
                a href={ (site.root) "/engine#durable" } { "The durable queue" }
                " has " (plural(durable.queued_jobs() as u64, "more job")) " waiting for a turn, and "
                (count(durable.blocked_jobs() as u64)) " blocked."
            }
        }
    }
}

fn chips(site: &Site<'_>, status: &Status, filter: &Filter<'_>, actions: &[Found<'_>]) -> Markup {
    let chip = |state: Option<JobState>| {
        let mut own = filter.clone();
        own.states = Vec::from_iter(state);
        let matching = actions.iter().filter(|it| own.allows(it)).count() as u64;
        let is_current = state.map_or(filter.states.is_empty(), |it| filter.states.contains(&it));
        let ever = state.and_then(|state| ever(status, state));
        html! {
            a href=(site.list(own.pairs())) aria-current=[is_current.then_some("true")] {
                (state.map_or("all", JobState::as_str)) " " b {
                    (count(matching))
                    @if let Some(ever) = ever.filter(|it| *it > matching && !filter.has_text()) { " of " (count(ever)) }
                }
            }
        }
    };
    html! { nav.chips aria-label="States" { (chip(None)) @for state in STATES { (chip(Some(state))) } } }
}

fn form(site: &Site<'_>, filter: &Filter<'_>) -> Markup {
    let fields = [
        ("Name", "name", &filter.names),
        ("Pool", "pool", &filter.pools),
        ("Tag", "tag", &filter.tags),
    ];
    let states = || filter.states.iter().map(|state| ("state", state.as_str()));
    html! {
        form #filter action=(site.list([])) role="search" {
            @for (name, state) in states() { input type="hidden" name=(name) value=(state); }
            @for (label, name, values) in fields {
                label {
                    (label)
                    input type="search" name=(name) value=[values.first()];
                }
                @for value in values.iter().skip(1) {
                    label { "or" input type="search" name=(name) value=(value); }
                }
            }
            button { "Filter" }
            @if filter.has_text() { a href=(site.list(states())) { "Clear" } }
        }
    }
}

fn row(site: &Site<'_>, found: &Found<'_>) -> Row<9> {
    let (action, id) = (found.action, found.action.overall().info().id());
    let is_job = found.jobs.first().is_some_and(|job| summary::is_whole_action(job, action));
    let jobs = match found.failed_jobs() {
        0 => plural(action.job_count(), "job"),
        failed => format!("{}, {failed} failed", plural(action.job_count(), "job")),
    };
    let extras = RowExtras {
        link: if is_job { site.job(id) } else { site.action(id) },
        remark: (!is_job).then_some(jobs),
        button: summary::cancel_button(site, action),
    };
    summary::row(site, action.overall(), extras)
}
