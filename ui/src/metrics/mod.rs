//! A snapshot as Prometheus metrics. Only what is in use gets a label, so series are few.

mod exposition;

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use tindra::status::{
    CacheStatus, DurableStatus, JobState, LimitStatus, PoolStatus, Status, WorkerStatus,
};

use self::exposition::Exposition;
use crate::pages::long_source;

/// One series for each of some things. `None` leaves a thing out.
struct Series<T> {
    name: &'static str,
    help: &'static str,
    value: fn(&T) -> Option<f64>,
}

const fn series<T>(
    name: &'static str,
    help: &'static str,
    value: fn(&T) -> Option<f64>,
) -> Series<T> {
    Series { name, help, value }
}

#[rustfmt::skip]
const OF_POOLS: [Series<PoolStatus>; 9] = [
    series("pool_queued_jobs", "A pool's queued jobs.", |it| Some(it.queued_jobs() as f64)),
    series("pool_running_jobs", "A pool's running jobs.", |it| Some(it.running_jobs() as f64)),
    series("pool_running_tasks", "A pool's running tasks.", |it| Some(it.running_tasks() as f64)),
    series("pool_weight", "A pool's weight.", |it| Some(it.weight().into())),
    series("pool_min_share", "The slots that a pool gets first.", |it| Some(it.min_share().into())),
    series("pool_max_running_jobs", "How many jobs a pool runs at once.",
        |it| Some(it.settings().max_running_jobs()? as f64)),
    series("pool_max_queued_jobs", "How many more jobs a pool admits.",
        |it| Some(it.settings().max_queued_jobs()? as f64)),
    series("pool_max_waiting_tasks", "How many of a pool's tasks may wait for services.",
        |it| Some(it.settings().max_waiting_tasks() as f64)),
    series("pool_memory_limit_bytes", "A pool's memory budget.",
        |it| Some(it.settings().memory_limit()? as f64)),
];

#[rustfmt::skip]
const OF_CALLS: [Series<LimitStatus>; 4] = [
    series("calls_in_flight", "Calls begun and not ended.", |it| Some(it.in_flight() as f64)),
    series("calls_waiting", "Calls that wait for their turn.", |it| Some(it.waiting() as f64)),
    series("calls_max_in_flight", "How many calls may be in flight.", |it| Some(it.concurrency() as f64)),
    series("calls_max_rate", "How many calls may begin in a second.", LimitStatus::per_second),
];

#[rustfmt::skip]
const OF_CACHES: [Series<CacheStatus>; 3] = [
    series("cache_partitions", "A cache's partitions.", |it| Some(it.partitions() as f64)),
    series("cache_memory_bytes", "What a cache has in memory.", |it| Some(it.memory_bytes() as f64)),
    series("cache_disk_bytes", "What a cache has on disk.", |it| Some(it.disk_bytes() as f64)),
];

#[rustfmt::skip]
const OF_WORKERS: [Series<WorkerStatus>; 2] = [
    series("host_memory_limit_bytes", "The budgets of a cluster's workers.",
        |it| Some(it.memory()?.limit() as f64)),
    series("host_memory_bytes", "Their use of those.",
        |it| it.memory().map(|memory| (memory.stored() + memory.working()) as f64)),
];

pub(crate) fn render(status: &Status) -> String {
    let mut out = Exposition::default();
    jobs(&mut out, status);
    tasks(&mut out, status);
    resources(&mut out, status);
    for_each(&mut out, &OF_POOLS, "pool", status.pools(), |pool| pool.name().to_owned());
    for_each(&mut out, &OF_CALLS, "limit", status.limits(), |calls| calls.name().to_owned());
    for_each(&mut out, &OF_CACHES, "cache", status.caches(), cache_label);
    for_each(&mut out, &OF_WORKERS, "host", status.workers(), |worker| worker.host().to_owned());
    status.durable().inspect(|it| durable(&mut out, it));
    out.0
}

/// Things with the same label are added up.
fn for_each<T>(
    out: &mut Exposition,
    all: &[Series<T>],
    label: &str,
    things: &[T],
    label_of: fn(&T) -> String,
) {
    for Series { name, help, value } in all {
        let mut sums = BTreeMap::<_, f64>::new();
        for (thing, value) in things.iter().filter_map(|thing| Some((thing, value(thing)?))) {
            *sums.entry(label_of(thing)).or_default() += value;
        }
        out.labelled(name, help, label, sums.iter().map(|(label, sum)| (label.as_str(), sum)));
    }
}

/// Not its id, of which a loop would make a new series in each round.
fn cache_label(cache: &CacheStatus) -> String {
    let dataset = cache.dataset();
    dataset.name().map_or_else(|| long_source(dataset.location()), str::to_owned)
}

fn jobs(out: &mut Exposition, status: &Status) {
    let totals = status.totals();
    let in_state = |state| status.jobs().iter().filter(move |job| job.state() == state);
    let live = [JobState::Queued, JobState::Running].map(|it| (it.as_str(), in_state(it).count()));
    out.labelled("jobs", "Jobs that have not ended.", "state", live);
    out.single("max_running_jobs", "How many jobs run at once.", status.max_running_jobs());
    out.single("max_queued_jobs", "How many more are admitted.", status.max_queued_jobs());
    let longest =
        in_state(JobState::Queued).map(|job| job.queued()).max().unwrap_or(Duration::ZERO);
    out.single(
        "longest_queued_seconds",
        "The age of the oldest queued job.",
        longest.as_secs_f64(),
    );

    let by_end = |counts| ["succeeded", "failed", "cancelled"].into_iter().zip::<[u64; 3]>(counts);
    let ended = by_end([totals.jobs_succeeded(), totals.jobs_failed(), totals.jobs_cancelled()]);
    out.labelled("jobs_ended_total", "Jobs that have ended.", "state", ended);
    let ended =
        by_end([totals.actions_succeeded(), totals.actions_failed(), totals.actions_cancelled()]);
    out.labelled("actions_ended_total", "Actions and scopes that have ended.", "state", ended);
    out.single("job_seconds_total", "Time that ended jobs took.", totals.job_time().as_secs_f64());
    out.histogram(
        "job_duration_seconds",
        "Time from a job's submission to its end.",
        totals.job_times(),
    );
    out.histogram(
        "job_wait_seconds",
        "Time until a job's first task had a slot.",
        totals.job_waits(),
    );
    out.histogram(
        "action_duration_seconds",
        "Time that an action or scope took.",
        totals.action_times(),
    );
}

fn tasks(out: &mut Exposition, status: &Status) {
    let (totals, metrics) = (status.totals(), status.totals().metrics());
    let running: usize = status.pools().iter().map(PoolStatus::running_tasks).sum();
    out.single("tasks_running", "Tasks started and not ended.", running);
    let ended = [
        ("succeeded", totals.tasks_succeeded()),
        ("failed", totals.tasks_failed()),
        ("killed", totals.tasks_killed()),
    ];
    out.labelled("tasks_ended_total", "Task attempts that have ended.", "outcome", ended);
    let times = [("running", metrics.running()), ("parked", metrics.parked())];
    let times = times.map(|(state, time)| (state, time.as_secs_f64()));
    out.labelled("task_seconds_total", "Time that tasks have taken so far.", "state", times);
    out.single("records_read_total", "Records read by tasks.", metrics.records_read());
    out.single("input_bytes_total", "Bytes read from files.", metrics.input_bytes());
    let shuffled =
        [("read", metrics.shuffle_bytes_read()), ("written", metrics.shuffle_bytes_written())];
    out.labelled("shuffle_bytes_total", "Bytes shuffled.", "direction", shuffled);
    out.single("spilled_bytes_total", "Bytes written to scratch files.", metrics.spilled_bytes());
}

fn resources(out: &mut Exposition, status: &Status) {
    let (totals, memory) = (status.totals(), status.memory());
    let started = status.started().duration_since(UNIX_EPOCH).unwrap_or_default();
    out.single("start_time_seconds", "When the engine was built.", started.as_secs_f64());
    let mut stuck = BTreeMap::<_, usize>::new();
    status.stuck_threads().iter().for_each(|thread| *stuck.entry(thread.pool()).or_default() += 1);
    out.labelled("pool_stuck_threads", "A pool's threads that outlive their jobs.", "pool", stuck);

    out.single("memory_limit_bytes", "The memory budget.", memory.limit());
    let used = [("stored", memory.stored()), ("working", memory.working())];
    out.labelled("memory_bytes", "Use of the memory budget.", "use", used);
    out.single("queued_bytes", "Memory that queued jobs take, beside the budget.", memory.queued());
    out.single("disk_bytes", "Bytes in scratch files.", memory.on_disk());
    out.single("evicted_bytes_total", "Bytes moved to disk to make room.", totals.evicted_bytes());
    out.single("caches", "Datasets that have cached partitions.", status.caches().len());

    let workers = || status.workers().iter().filter(|worker| worker.lost().is_none());
    out.single("workers", "Live workers.", workers().count());
    out.single("slots", "Slots of live workers.", workers().map(|it| it.slots()).sum::<usize>());
    out.single("events_dropped_total", "Events that slow readers missed.", totals.events_dropped());
}

fn durable(out: &mut Exposition, durable: &DurableStatus) {
    let jobs = [
        ("queued", durable.queued_jobs()),
        ("running", durable.running_jobs()),
        ("blocked", durable.blocked_jobs()),
    ];
    out.labelled("durable_jobs", "Unfinished jobs of the durable queue.", "state", jobs);
    out.single(
        "durable_max_running_jobs",
        "How many of those run at once.",
        durable.max_running_jobs(),
    );
    out.single("state_limit_bytes", "What the state folder may hold.", durable.size_limit());
    let held = [("blocks", durable.block_bytes()), ("jobs", durable.job_bytes())];
    out.labelled("state_bytes", "What the state folder holds.", "use", held);
    out.single(
        "state_evicted_bytes_total",
        "Stored work that was evicted.",
        durable.evicted_bytes(),
    );
}
