//! The engine's resources: memory, pools, stuck threads, the durable queue, calls, workers and caches.

use maud::{Markup, html};
use tindra::status::{CacheStatus, LimitStatus, Status, StuckThread, WorkerStatus};

use super::durable::durable;
use super::frame::{Frame, Subject};
use super::parts::{self, against, bytes, clip, count, duration, size_note, tile};
use super::pools::pools;
use super::table::Column::{Main, Number, Text};
use super::table::{Row, table};
use super::{Site, graph};

const STUCK_THREADS_LISTED: usize = 200;

pub(crate) fn engine(site: &Site<'_>, status: &Status) -> Markup {
    let content = html! {
        div.heading { h1 { "Engine" } }
        p #byline.byline { span { "started " (parts::moment(status.started())) } span { "run " code { (site.engine) } } }
        section #memory { h2 { "Memory" } (memory(status)) }
        section #pools { h2 { "Pools" } (pools(site, status)) }
        @if !status.stuck_threads().is_empty() {
            section #stuck { h2 { "Stuck threads" } (stuck_threads(site, status.stuck_threads())) }
        }
        @if let Some(state) = status.durable() { section #durable { h2 { "Durable queue" } (durable(site, state)) } }
        section #calls { h2 { "Calls to services" } (calls(status.limits())) }
        section #workers { h2 { "Workers" } (workers(status.workers())) }
        section #caches { h2 { "Cached datasets" } (caches(status.caches())) }
    };
    let json = format!("{}/api/engine", site.root);
    Frame { title: "Engine", subject: Subject::Engine, json: &json, live: true }
        .around(site, content)
}

fn memory(status: &Status) -> Markup {
    let memory = status.memory();
    let used = memory.stored() + memory.working();
    let percent =
        |part: u64| format!("{:.2}%", 100.0 * part as f64 / memory.limit().max(used).max(1) as f64);
    html! {
        div.tiles {
            (tile("Limit", &bytes(memory.limit()), &format!("{} in use", percent(used))))
            (tile("Stored", &bytes(memory.stored()), "shuffle output and caches"))
            (tile("Working", &bytes(memory.working()), "held by running tasks"))
            (tile("On disk", &bytes(memory.on_disk()), &size_note(status.totals().evicted_bytes(), "evicted so far")))
            (tile("Queued jobs", &bytes(memory.queued()), "beside the limit"))
        }
        svg.gauge role="img" aria-label="Use of the memory limit" {
            rect.hue-0 width=(percent(memory.stored())) height="100%" { title { "Stored" } }
            rect.hue-1 x=(percent(memory.stored())) width=(percent(memory.working())) height="100%" { title { "Working" } }
        }
    }
}

fn stuck_threads(site: &Site<'_>, threads: &[StuckThread]) -> Markup {
    let row = |(thread, id): (&StuckThread, String)| Row {
        id,
        cells: [
            html! { span.muted { (thread.job()) } },
            html! {
                a.name href=(site.job(thread.job())) { (clip(thread.name().unwrap_or(thread.action()), 120)) }
                " " (parts::source(thread.location()))
                div.reason { "Stuck in " (clip(thread.place(), 300)) }
            },
            site.pool_link(thread.pool()),
            html! { (duration(thread.elapsed())) },
        ],
    };
    let ids = parts::ids_from_texts("stuck", threads.iter().map(ToString::to_string));
    let columns = [Number("Job"), Main("Name"), Text("Pool"), Number("Since the job ended")];
    html! {
        (table(columns, threads.iter().take(STUCK_THREADS_LISTED).zip(ids).map(row)))
        @if threads.len() > STUCK_THREADS_LISTED {
            p.footnote { "The JSON lists all " (count(threads.len() as u64)) "." }
        }
    }
}

fn calls(limits: &[LimitStatus]) -> Markup {
    if limits.is_empty() {
        return html! { p.card.empty { "No task is calling a service." } };
    }
    let row = |(limit, id): (&LimitStatus, String)| Row {
        id,
        cells: [
            html! { (clip(limit.name(), 120)) },
            against(limit.in_flight(), Some(limit.concurrency())),
            html! { (count(limit.waiting() as u64)) },
            html! { @if let Some(rate) = limit.per_second() { (rate) } @else { "any number" } },
        ],
    };
    let columns = [Main("Limit"), Number("In flight"), Number("Waiting"), Number("Most a second")];
    table(
        columns,
        limits
            .iter()
            .zip(parts::ids_from_texts("limit", limits.iter().map(LimitStatus::name)))
            .map(row),
    )
}

fn workers(workers: &[WorkerStatus]) -> Markup {
    let row = |worker: &WorkerStatus| Row {
        id: format!("worker-{}", worker.id()),
        cells: [
            html! { span.muted { (worker.id()) } },
            html! {
                (worker.host())
                @if let Some(reason) = worker.lost() { div.reason.failed { (clip(reason, 300)) } }
                @if let Some(it) = worker.memory() {
                    div.reason { (size_note(it.stored() + it.working(), "in memory")) ", of " (bytes(it.limit())) }
                }
            },
            parts::badge(worker.lost().map_or("live", |_| "lost")),
            html! { (worker.slots()) },
            html! { (worker.running_tasks()) },
            html! { (count(worker.ended_tasks())) },
            html! { (count(worker.failed_tasks())) },
            parts::task_time(worker.metrics()),
            html! { (bytes(worker.metrics().shuffle_bytes_written())) },
            html! { (bytes(worker.metrics().spilled_bytes())) },
        ],
    };
    let columns = [
        Number("Worker"),
        Main("Host"),
        Text("State"),
        Number("Slots"),
        Number("Tasks"),
        Number("Ended"),
        Number("Failed"),
        Number("Time in tasks"),
        Number("Shuffled"),
        Number("Spilled"),
    ];
    table(columns, workers.iter().map(row))
}

fn caches(caches: &[CacheStatus]) -> Markup {
    if caches.is_empty() {
        return html! { p.card.empty { "Nothing is cached." } };
    }
    let row = |cache: &CacheStatus| {
        let dataset = cache.dataset();
        Row {
            id: format!("cache-{}", dataset.id()),
            cells: [
                html! { span.muted { (dataset.id()) } },
                html! { (clip(&graph::label(dataset), 120)) " " (parts::source(dataset.location())) },
                html! { (cache.partitions()) " / " (dataset.partitions()) },
                html! { (bytes(cache.memory_bytes())) },
                html! { (bytes(cache.disk_bytes())) },
            ],
        }
    };
    let columns = [
        Number("Dataset"),
        Main("Name"),
        Number("Partitions"),
        Number("In memory"),
        Number("On disk"),
    ];
    table(columns, caches.iter().map(row))
}
