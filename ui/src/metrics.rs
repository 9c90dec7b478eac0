//! A snapshot in Prometheus's text format. Only pools that hold something are labelled, so series are few.

use std::collections::BTreeMap;

use tindra::status::{PoolStatus, Status};

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// A name that ends in `_total` is a counter's.
    fn declare(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP tindra_{name} {help}\n# TYPE tindra_{name} {kind}\n");
    }

    fn single(&mut self, name: &str, help: &str, value: impl ToString) {
        self.declare(name, help);
        self.0 += &format!("tindra_{name} {}\n", value.to_string());
    }

    fn labelled<'a, V: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        series: impl IntoIterator<Item = (&'a str, V)>,
    ) {
        self.declare(name, help);
        for (text, value) in series {
            let text = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            self.0 += &format!("tindra_{name}{{{label}=\"{text}\"}} {}\n", value.to_string());
        }
    }
}

pub(crate) fn render(status: &Status) -> String {
    let (totals, memory, mut out) = (status.totals(), status.memory(), Exposition::default());
    let metrics = totals.metrics();
    let by_pool = |value: fn(&PoolStatus) -> usize| {
        status.pools().iter().map(move |pool| (pool.name(), value(pool)))
    };
    let sum = |value| by_pool(value).map(|(_, value)| value).sum::<usize>();
    let workers = || status.workers().iter().filter(|worker| worker.lost().is_none());

    let live =
        [("queued", sum(PoolStatus::queued_jobs)), ("running", sum(PoolStatus::running_jobs))];
    out.labelled("jobs", "Jobs that have not ended.", "state", live);
    let ended = [
        ("succeeded", totals.jobs_succeeded()),
        ("failed", totals.jobs_failed()),
        ("cancelled", totals.jobs_cancelled()),
    ];
    out.labelled("jobs_ended_total", "Jobs that have ended.", "state", ended);
    out.single("job_seconds_total", "Time that ended jobs took.", totals.job_time().as_secs_f64());

    out.single("tasks_running", "Tasks started and not ended.", sum(PoolStatus::running_tasks));
    let ended = [
        ("succeeded", totals.tasks_succeeded()),
        ("failed", totals.tasks_failed()),
        ("killed", totals.tasks_killed()),
    ];
    out.labelled("tasks_ended_total", "Task attempts that have ended.", "outcome", ended);
    let times = [("running", metrics.running()), ("parked", metrics.parked())];
    let times = times.map(|(state, time)| (state, time.as_secs_f64()));
    out.labelled("task_seconds_total", "Time that ended tasks took.", "state", times);
    out.single("records_read_total", "Records read by tasks.", metrics.records_read());
    out.single("input_bytes_total", "Bytes read from files.", metrics.input_bytes());
    let shuffled =
        [("read", metrics.shuffle_bytes_read()), ("written", metrics.shuffle_bytes_written())];
    out.labelled("shuffle_bytes_total", "Bytes shuffled.", "direction", shuffled);
    out.single("spilled_bytes_total", "Bytes written to scratch files.", metrics.spilled_bytes());

    out.labelled(
        "pool_queued_jobs",
        "A pool's queued jobs.",
        "pool",
        by_pool(PoolStatus::queued_jobs),
    );
    out.labelled(
        "pool_running_jobs",
        "A pool's running jobs.",
        "pool",
        by_pool(PoolStatus::running_jobs),
    );
    out.labelled(
        "pool_running_tasks",
        "A pool's running tasks.",
        "pool",
        by_pool(PoolStatus::running_tasks),
    );
    let mut stuck = BTreeMap::<_, usize>::new();
    status.stuck_threads().iter().for_each(|thread| *stuck.entry(thread.pool()).or_default() += 1);
    out.labelled("pool_stuck_threads", "A pool's threads that outlive their jobs.", "pool", stuck);

    out.single("memory_limit_bytes", "The memory budget.", memory.limit());
    let used = [("stored", memory.stored()), ("working", memory.working())];
    out.labelled("memory_bytes", "Use of the memory budget.", "use", used);
    out.single("queued_bytes", "Memory that queued jobs take, beside the budget.", memory.queued());
    out.single("disk_bytes", "Bytes in scratch files.", memory.on_disk());
    out.single("workers", "Live workers.", workers().count());
    out.single(
        "slots",
        "Slots of live workers.",
        workers().map(|worker| worker.slots()).sum::<usize>(),
    );
    out.single("events_dropped_total", "Events that slow readers missed.", totals.events_dropped());
    out.0
}
