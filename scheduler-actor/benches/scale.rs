//! What an event costs the schedulers at two sizes, ten times apart, in CPU time of this thread.
//!
//! Fails if an event costs more than twice as much at the larger size, or a task takes more than
//! twice the memory. The figures include a minimal backend on a virtual clock.

#[path = "../tests/scheduling/graph.rs"]
mod graph;
#[expect(dead_code, reason = "the tests look at more")]
#[path = "../tests/scheduling/rig.rs"]
mod rig;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use cpu_time::ThreadTime;
use peak_alloc::PeakAlloc;
use tindra_lineage::{RunId, WorkerId};
use tindra_scheduler_actor::backend::{Command, RunNews, TaskMetrics, TaskReport, WorkerSpec};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{Pool, Settings, Time, tasks};
use tindra_waiter::Calls;

use self::graph::{Graph, job};
use self::rig::{Effect, Rig};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MAX_GROWTH: f64 = 2.0;
const REPEATS: usize = 3;

struct Workload {
    settings: Settings,
    workers: usize,
    batch_time: Duration,
    /// The longest that a task takes.
    task_nanos: u64,
    /// Each is submitted at once, or when the one before it has ended.
    jobs: Vec<JobSpec>,
    one_by_one: bool,
}

#[derive(Default)]
struct Cost {
    cpu: Duration,
    events: u64,
    tasks: u64,
    peak_bytes: usize,
}

impl Cost {
    fn nanos_per_event(&self) -> f64 {
        self.cpu.as_nanos() as f64 / self.events as f64
    }

    fn bytes_per_task(&self) -> f64 {
        self.peak_bytes as f64 / self.tasks as f64
    }
}

impl Workload {
    /// One task a run, which is the most events that the tasks can make.
    fn on(workers: usize, jobs: Vec<JobSpec>) -> Self {
        let settings = Settings { max_running_jobs: usize::MAX, ..Settings::default() };
        Self {
            settings,
            workers,
            batch_time: Duration::ZERO,
            task_nanos: 200_000_000,
            jobs,
            one_by_one: false,
        }
    }

    fn run(self) -> Cost {
        let (mut rig, mut rng) = (Rig::new(&self.settings), fastrand::Rng::with_seed(0));
        let (mut cost, mut running) = (Cost::default(), BTreeMap::<(Time, RunId), _>::new());
        let (mut unsettled, mut jobs) = (self.jobs.len(), self.jobs.into_iter());
        HEAP.reset_peak_usage();
        let (heap_before, started) = (HEAP.current_usage(), ThreadTime::now());
        for worker in 0..self.workers {
            let (id, host, batch_time) = (WorkerId(worker as u64), host(worker), self.batch_time);
            let spec = WorkerSpec { id, host, slots: 4, spare_threads: 8, batch_time };
            rig.to_tasks.push_back(tasks::Event::WorkerAdded(spec));
        }
        let at_once = if self.one_by_one { 1 } else { unsettled };
        while rig.turn_tasks() {}
        jobs.by_ref().take(at_once).for_each(|spec| rig.submit(spec, Calls::Never));
        while unsettled > 0 {
            if rig.turn_tasks() || rig.turn_dag() || rig.turn_waiters() {
                cost.events += 1;
            } else {
                let next_end = running.first_key_value().map(|((time, _), _)| *time);
                rig.advance_to(
                    next_end.into_iter().chain(rig.next_wake()).min().expect("no job hangs"),
                );
                if let Some(ended) = running.first_entry().filter(|run| run.key().0 <= rig.now) {
                    let ((_, run), (report, tasks)) = ended.remove_entry();
                    rig.to_tasks
                        .push_back(tasks::Event::Run(run, RunNews::Ended(vec![report; tasks])));
                }
            }
            while let Some(effect) = rig.effects.pop_front() {
                match effect {
                    Effect::Backend(Command::Launch(launch)) => {
                        let (nanos, tasks) = (rng.u64(1..=self.task_nanos), launch.tasks.len());
                        let metrics =
                            TaskMetrics { shuffle_bytes_written: 8 << 20, ..Default::default() };
                        let end = Time(rig.now.0 + nanos * tasks as u64);
                        running.insert(
                            (end, launch.run),
                            (TaskReport { nanos, metrics, ..Default::default() }, tasks),
                        );
                        cost.tasks += tasks as u64;
                    }
                    Effect::Settled(_, outcome) => {
                        outcome.expect("nothing fails");
                        unsettled -= 1;
                        jobs.next().into_iter().for_each(|spec| rig.submit(spec, Calls::Never));
                    }
                    _ => {}
                }
            }
        }
        Cost { cpu: started.elapsed(), peak_bytes: HEAP.peak_usage() - heap_before, ..cost }
    }
}

fn host(worker: usize) -> Arc<str> {
    format!("host-{}", worker / 2).into()
}

fn one_shuffle(workers: usize) -> Workload {
    let (graph, side) = (Graph::default(), workers * 500);
    Workload::on(workers, vec![job(0, &graph.shuffle(&graph.source(side), side))])
}

/// Four jobs that lend each other slots, with locality, speculation and exclusion.
fn contended_shuffles(workers: usize) -> Workload {
    let (graph, side) = (Graph::default(), workers * 125);
    let jobs = (0..4).map(|id| {
        let source = graph.source(side);
        source.set_preferred_hosts((0..side).map(|index| vec![host(index % workers)]).collect());
        job(id, &graph.shuffle(&source, side))
    });
    let settings = Settings { speculation: true, exclusion: true, ..Settings::default() };
    Workload { settings, ..Workload::on(workers, jobs.collect()) }
}

/// Most workers stand idle while the tasks wait for one host.
fn one_popular_host(workers: usize) -> Workload {
    let source = Graph::default().source(workers * 100);
    source.set_preferred_hosts(vec![vec![host(0)]; source.partitions()]);
    Workload { task_nanos: 100_000, ..Workload::on(workers, vec![job(0, &source)]) }
}

fn chain(stages: usize) -> Workload {
    let graph = Graph::default();
    Workload::on(
        8,
        vec![job(0, &(0..stages).fold(graph.source(2), |last, _| graph.shuffle(&last, 2)))],
    )
}

fn union(sides: usize) -> Workload {
    let graph = Graph::default();
    let sides: Vec<_> = (0..sides).map(|_| graph.shuffle(&graph.source(2), 2)).collect();
    Workload::on(8, vec![job(0, &graph.union(&sides))])
}

fn concurrent_jobs(jobs: usize) -> Workload {
    let graph = Graph::default();
    Workload::on(
        1,
        (0..jobs as u64).map(|id| job(id, &graph.shuffle(&graph.source(4), 4))).collect(),
    )
}

fn concurrent_pools(pools: usize) -> Workload {
    let mut workload = concurrent_jobs(pools);
    workload
        .jobs
        .iter_mut()
        .for_each(|spec| spec.pool = Arc::new(Pool::named(spec.id.to_string())));
    workload
}

fn jobs_sharing_a_stage(jobs: usize) -> Workload {
    let graph = Graph::default();
    let last = graph.shuffle(&graph.source(jobs * 4), 1);
    Workload::on(1, (0..jobs as u64).map(|id| job(id, &last)).collect())
}

fn jobs_reading_a_shuffle_on_a_cluster(jobs: usize) -> Workload {
    Workload { workers: 8, ..jobs_sharing_a_stage(jobs) }
}

fn cheapest(workload: impl Fn() -> Workload) -> Cost {
    (0..REPEATS).map(|_| workload().run()).min_by_key(|cost| cost.cpu).expect("there are repeats")
}

/// Whether the command line names no case, or part of this one's name.
fn is_chosen(name: &str) -> bool {
    std::env::args()
        .skip(1)
        .find(|arg| !arg.starts_with('-'))
        .is_none_or(|part| name.contains(&part))
}

/// Prints a row, and says whether the growth is within bounds.
fn compare(name: &str, size: usize, workload: fn(usize) -> Workload) -> bool {
    if !is_chosen(name) {
        return true;
    }
    let [small, large] = [size / 10, size].map(|size| cheapest(|| workload(size)));
    let time = [&small, &large].map(Cost::nanos_per_event);
    let memory = [&small, &large].map(Cost::bytes_per_task);
    let cell =
        |[small, large]: [f64; 2]| format!("{small:>8.0} {large:>8.0} {:>5.2}x", large / small);
    println!("{:<48} {:>8} {} {}", format!("{size} {name}"), large.tasks, cell(time), cell(memory));
    [time, memory].iter().all(|[small, large]| large / small <= MAX_GROWTH)
}

fn main() -> ExitCode {
    println!(
        "{:<48} {:>8} {:>24} {:>24}",
        "full size", "tasks", "ns an event: tenth, full", "bytes a task"
    );
    let within_bounds = [
        compare("workers, one shuffle", 1000, one_shuffle),
        compare("workers, four jobs, every policy", 1000, contended_shuffles),
        compare("workers, one popular host", 1000, one_popular_host),
        compare("chained shuffles", 10_000, chain),
        compare("shuffles in a union", 3000, union),
        compare("concurrent jobs", 10_000, concurrent_jobs),
        compare("concurrent pools", 10_000, concurrent_pools),
        compare("jobs sharing a stage", 10_000, jobs_sharing_a_stage),
        compare("jobs sharing a stage on a cluster", 10_000, jobs_reading_a_shuffle_on_a_cluster),
    ];
    let locally = |jobs, tasks| {
        let source = Graph::default().source(tasks);
        let jobs = (0..jobs).map(|id| job(id, &source)).collect();
        Workload {
            batch_time: Duration::from_millis(1),
            task_nanos: 100,
            one_by_one: true,
            ..Workload::on(1, jobs)
        }
    };
    if is_chosen("empty tasks") {
        let cost = cheapest(|| locally(1, 2_000_000));
        let millions = cost.tasks as f64 / cost.cpu.as_secs_f64() / 1e6;
        println!("one worker: {millions:.1} million empty tasks a second");
    }
    if is_chosen("a job of one task") {
        let cost = cheapest(|| locally(50_000, 1));
        println!("one worker: {:.2?} for a job of one task", cost.cpu / cost.tasks as u32);
    }
    if within_bounds.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
