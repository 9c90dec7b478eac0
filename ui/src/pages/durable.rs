//! The state folder and its queue.

use maud::{Markup, html};
use tindra::status::{DurableStatus, EnqueuedJob};

use super::Site;
use super::parts::{self, bytes, clip, count, tile, with_code};
use super::table::Column::{Main, Number, Text};
use super::table::{Row, table};

const JOBS_LISTED: usize = 100;

pub(super) fn durable(site: &Site<'_>, durable: &DurableStatus) -> Markup {
    let [queued, running, blocked] =
        [durable.queued_jobs(), durable.running_jobs(), durable.blocked_jobs()].map(|it| it as u64);
    let (size, all) = (durable.block_bytes() + durable.job_bytes(), queued + running + blocked);
    let columns = [Main("Key"), Text("Plan"), Text("State"), Text("Pool"), Number("Deaths")];
    html! {
        div.tiles {
            (tile("State folder", &bytes(size), &format!("of {}", bytes(durable.size_limit()))))
            (tile("Stored work", &bytes(durable.block_bytes()), &parts::size_note(durable.evicted_bytes(), "evicted")))
            (tile("Jobs and outcomes", &bytes(durable.job_bytes()), "never evicted"))
            (tile("Running", &count(running), &format!("of {} at once", count(durable.max_running_jobs() as u64))))
            (tile("Queued", &count(queued), &format!("{} blocked", count(blocked))))
        }
        @if all > 0 { (table(columns, durable.jobs().iter().take(JOBS_LISTED).map(|job| row(site, job)))) }
        @if all > JOBS_LISTED as u64 { p.footnote { "These are the first " (JOBS_LISTED) " of " (count(all)) "." } }
    }
}

fn row(site: &Site<'_>, job: &EnqueuedJob) -> Row<5> {
    let key = clip(job.key(), 200);
    let reason = job.hold().map(ToString::to_string).or(job.reason().map(str::to_owned));
    Row {
        id: parts::id_from_text("key", job.key()),
        cells: [
            html! {
                @if let Some(id) = job.action_id() { a.name href=(site.action(id)) { (key) } } @else { span.name { (key) } }
                @if let Some(reason) = reason { div.reason.hold { "Waiting: " (with_code(&clip(&reason, 600))) "." } }
            },
            html! { span.brief { (clip(job.plan(), 120)) } },
            parts::badge(job.state().as_str()),
            site.pool_link(job.pool()),
            html! { (job.deaths()) },
        ],
    }
}
