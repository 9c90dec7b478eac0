//! The engine's resources: memory, pools, stuck threads, workers and cached datasets.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};
use tindra::status::{JobState, MemoryStatus, PoolStatus, Status, StuckThread};

use super::parts::{self, bytes, count, duration, table, tile};
use super::{Frame, Site, graph};

const STUCK_THREADS_LISTED: usize = 200;

pub(crate) fn engine(site: &Site<'_>, status: &Status) -> Markup {
    let content = html! {
        h1 { "Engine" }
        section #memory { h2 { "Memory" } (memory(status.memory())) }
        section #pools { h2 { "Pools" } (pools(status)) }
        @if !status.stuck_threads().is_empty() {
            section #stuck { h2 { "Stuck threads" } (stuck_threads(status.stuck_threads())) }
        }
        section #workers { h2 { "Workers" } (workers(status)) }
        section #caches { h2 { "Cached datasets" } (caches(status)) }
    };
    Frame { title: "Engine", tab: "Engine", json: "/api/engine", live: true }.around(site, content)
}

fn memory(memory: MemoryStatus) -> Markup {
    let used = memory.stored() + memory.working();
    let percent =
        |part: u64| format!("{:.2}%", 100.0 * part as f64 / memory.limit().max(used).max(1) as f64);
    html! {
        div.tiles {
            (tile("Limit", &bytes(memory.limit()), &format!("{} in use", percent(used))))
            (tile("Stored", &bytes(memory.stored()), "shuffle output and caches"))
            (tile("Working", &bytes(memory.working()), "held by running tasks"))
            (tile("On disk", &bytes(memory.on_disk()), "in scratch files"))
            (tile("Queued jobs", &bytes(memory.queued()), "beside the limit"))
        }
        svg.gauge aria-label="Use of the memory limit" {
            rect.hue-0 width=(percent(memory.stored())) height="100%" { title { "Stored" } }
            rect.hue-1 x=(percent(memory.stored())) width=(percent(memory.working())) height="100%" { title { "Working" } }
        }
    }
}

/// A pool that has work now, or had some that is still in the history.
#[derive(Default)]
struct PoolRow<'a> {
    live: Option<&'a PoolStatus>,
    succeeded: u64,
    failed: u64,
    task_time: Duration,
}

fn pools(status: &Status) -> Markup {
    let mut pools = BTreeMap::<_, PoolRow<'_>>::new();
    status.pools().iter().for_each(|pool| pools.entry(pool.name()).or_default().live = Some(pool));
    for job in status.jobs() {
        let pool = pools.entry(job.info().pool()).or_default();
        pool.succeeded += u64::from(job.state() == JobState::Succeeded);
        pool.failed += u64::from(job.state() == JobState::Failed);
        pool.task_time += job.metrics().running();
    }
    if pools.is_empty() {
        return html! { p.card.empty { "A pool appears with its first job." } };
    }
    let total: Duration = pools.values().map(|pool| pool.task_time).sum();
    let rows = html! {
        @for (name, pool) in pools {
            tr {
                td.wide { (parts::clip(name, 120)) }
                @if let Some(live) = pool.live {
                    td.number { (live.weight()) }
                    td.number { (live.min_share()) }
                    td.number { (live.running_jobs()) }
                    td.number { (live.queued_jobs()) }
                    td.number { (live.running_tasks()) }
                } @else {
                    td.number.muted colspan="5" { "idle" }
                }
                td.number { (count(pool.succeeded)) }
                td.number { (count(pool.failed)) }
                td { div.progress.running {
                    progress max=(total.as_micros().max(1)) value=(pool.task_time.as_micros()) {}
                    span { (duration(pool.task_time)) }
                } }
            }
        }
    };
    table(
        &[
            "Pool",
            ">Weight",
            ">Min share",
            ">Running",
            ">Queued",
            ">Tasks",
            ">Succeeded",
            ">Failed",
            "Task time of listed jobs",
        ],
        rows,
    )
}

fn stuck_threads(threads: &[StuckThread]) -> Markup {
    let rows = html! {
        @for thread in threads.iter().take(STUCK_THREADS_LISTED) {
            tr {
                td.number.muted { (thread.job().get()) }
                td { (parts::clip(thread.name().unwrap_or(thread.action()), 120)) " " (parts::source(thread.location())) }
                td { (parts::clip(thread.pool(), 120)) }
                td.wide { (parts::clip(thread.place(), 300)) }
                td.number { (duration(thread.elapsed())) }
            }
        }
    };
    html! {
        (table(&[">Job", "Name", "Pool", "Stuck in", ">Since the job ended"], rows))
        @if threads.len() > STUCK_THREADS_LISTED {
            p.muted { "The JSON lists all " (count(threads.len() as u64)) "." }
        }
    }
}

fn workers(status: &Status) -> Markup {
    let rows = html! {
        @for worker in status.workers() {
            tr {
                td.number.muted { (worker.id().get()) }
                td.wide { (worker.host()) @if let Some(reason) = worker.lost() { div.reason.failed { (parts::clip(reason, 300)) } } }
                td { (parts::badge(worker.lost().map_or("live", |_| "lost"))) }
                td.number { (worker.slots()) }
                td.number { (worker.running_tasks()) }
                td.number { (count(worker.ended_tasks())) }
                td.number { (count(worker.failed_tasks())) }
                td.number { (duration(worker.metrics().running())) }
                td.number { (bytes(worker.metrics().shuffle_bytes_written())) }
                td.number { (bytes(worker.metrics().spilled_bytes())) }
            }
        }
    };
    table(
        &[
            ">Worker",
            "Host",
            "State",
            ">Slots",
            ">Tasks",
            ">Ended",
            ">Failed",
            ">Task time",
            ">Shuffled",
            ">Spilled",
        ],
        rows,
    )
}

fn caches(status: &Status) -> Markup {
    if status.caches().is_empty() {
        return html! { p.card.empty { "Nothing is cached." } };
    }
    let rows = html! {
        @for cache in status.caches() {
            @let dataset = cache.dataset();
            tr {
                td.number.muted { (dataset.id().get()) }
                td.wide { (parts::clip(&graph::label(dataset), 120)) " " (parts::source(dataset.location())) }
                td.number { (cache.partitions()) " / " (dataset.partitions()) }
                td.number { (bytes(cache.memory_bytes())) }
                td.number { (bytes(cache.disk_bytes())) }
            }
        }
    };
    table(&[">Dataset", "Name", ">Partitions", ">Put in memory", ">Put on disk"], rows)
}
