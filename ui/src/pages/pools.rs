//! The pools, with their limits.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};
use tindra::status::{JobState, PoolSettings, PoolStatus, Status};

use super::Site;
use super::parts::{self, against, bytes, count, duration};
use super::table::Column::{Main, Number, Text};
use super::table::{Row, table};

const POOLS_LISTED: usize = 500;

/// A pool that has work now, or had some that is still in the history.
struct PoolRow<'a> {
    settings: PoolSettings,
    live: Option<&'a PoolStatus>,
    succeeded: u64,
    failed: u64,
    task_time: Duration,
}

impl PoolRow<'_> {
    fn new(settings: PoolSettings) -> Self {
        Self { settings, live: None, succeeded: 0, failed: 0, task_time: Duration::ZERO }
    }
}

pub(super) fn pools(site: &Site<'_>, status: &Status) -> Markup {
    let mut pools = BTreeMap::new();
    for pool in status.pools() {
        pools.insert(pool.name(), PoolRow { live: Some(pool), ..PoolRow::new(pool.settings()) });
    }
    for action in status.actions().iter().rev() {
        let overall = action.overall();
        let pool =
            pools.entry(overall.info().pool()).or_insert(PoolRow::new(action.pool_settings()));
        pool.succeeded += u64::from(overall.state() == JobState::Succeeded);
        pool.failed += u64::from(overall.state() == JobState::Failed);
        pool.task_time += overall.metrics().running();
    }
    let total = pools.values().map(|pool| pool.task_time).sum();
    let mut pools = Vec::from_iter(pools);
    pools.sort_by_key(|(_, pool)| pool.live.is_none());
    let columns = [
        Main("Pool"),
        Number("Weight"),
        Number("Running jobs"),
        Number("Queued jobs"),
        Number("Tasks"),
        Number("Memory limit"),
        Number("Succeeded"),
        Number("Failed"),
        Text("Time in tasks"),
    ];
    html! {
        @if pools.is_empty() { p.card.empty { "No pool has work, or any in the history." } }
        @else { (table(columns, pools.iter().take(POOLS_LISTED).map(|(name, pool)| row(site, name, pool, total)))) }
        p.footnote {
            "The engine runs at most " (count(status.max_running_jobs() as u64)) " jobs at once, and queues "
            (count(status.max_queued_jobs() as u64)) " more. The last three columns count what is live or in the history."
            @if pools.len() > POOLS_LISTED { " Only " (POOLS_LISTED) " of " (count(pools.len() as u64)) " pools are shown." }
        }
    }
}

fn row(site: &Site<'_>, name: &str, pool: &PoolRow<'_>, total: Duration) -> Row<9> {
    let settings = pool.settings;
    let now = |figure: fn(&PoolStatus) -> usize| pool.live.map_or(0, figure);
    let failures = site.list([("state", "failed"), ("pool", name)]);
    Row {
        id: parts::id_from_text("pool", name),
        cells: [
            html! {
                (site.pool_link(name))
                @if settings.fifo() { " " span.remark { "oldest first" } }
                @if pool.live.is_none() { " " span.remark { "idle" } }
            },
            html! {
                (settings.weight())
                @if settings.min_share() > 0 { small { "at least " (parts::plural(settings.min_share().into(), "slot")) } }
            },
            against(now(PoolStatus::running_jobs), settings.max_running_jobs()),
            against(now(PoolStatus::queued_jobs), settings.max_queued_jobs()),
            html! { (now(PoolStatus::running_tasks)) small { (count(settings.max_waiting_tasks() as u64)) " may wait" } },
            html! { (bytes(settings.memory_limit().unwrap_or(0))) },
            html! { (count(pool.succeeded)) },
            html! { @if pool.failed > 0 { a.bad href=(failures) { (count(pool.failed)) } } @else { "0" } },
            html! { div.progress.running {
                progress max=(total.as_micros().max(1)) value=(pool.task_time.as_micros()) aria-label="Share of all pools’ time" {}
                span { (duration(pool.task_time)) }
            } },
        ],
    }
}
