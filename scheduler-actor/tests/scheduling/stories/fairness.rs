//! Sharing slots between pools and jobs: at one instant, and over time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::RunId;
use tindra_scheduler_actor::backend::{RunNews, Signal, TaskReport};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{JobOrder, Pool, Settings, tasks};

use super::{Graph, Story, basic, job, source};

fn in_pool(pool: &Pool, spec: JobSpec) -> JobSpec {
    JobSpec { pool: Arc::new(pool.clone()), ..spec }
}

fn weighted(name: &str, weight: u32) -> Pool {
    Pool { weight, ..Pool::named(name) }
}

fn fifo(name: &str, min_share: u32) -> Pool {
    Pool { min_share, order: JobOrder::Fifo, ..Pool::named(name) }
}

/// The stages that get slots that are offered one at a time.
fn takers(story: &mut Story, slots: usize) -> String {
    (0..slots).for_each(|_| story.add_worker("a", 1));
    story.launched().split(' ').map(|task| &task[..1]).collect()
}

#[test]
fn in_a_fifo_pool_the_older_job_goes_first_and_within_it_the_older_stage() {
    let (graph, mut story) = (Graph::default(), Story::on(&[]));
    let join = graph.node(1, (0..3).map(|_| graph.edge(&graph.source(2))).collect());
    story.submit(in_pool(&fifo("p", 0), job(1, &source(2))));
    story.submit(in_pool(&fifo("p", 0), job(0, &join)));
    assert_eq!(takers(&mut story, 8), "11223300");
}

#[test]
fn pools_below_their_minimum_share_go_first() {
    let mut story = Story::on(&[]);
    let (p, q) = (fifo("p", 2), fifo("q", 3));
    for (id, (pool, tasks)) in (0..).zip([(&p, 1), (&p, 1), (&p, 2), (&q, 2), (&q, 2)]) {
        story.submit(in_pool(pool, job(id, &source(tasks))));
    }
    assert_eq!(takers(&mut story, 8), "03314224");
}

#[test]
fn slots_offered_together_are_shared_by_weight() {
    let mut story = Story::on(&[]);
    story.submit(in_pool(&weighted("a", 2), job(0, &source(9))));
    story.submit(in_pool(&weighted("b", 1), job(1, &source(9))));
    assert_eq!(takers(&mut story, 6), "010010");
}

#[test]
fn without_lending_a_needy_pool_stops_nothing_but_has_the_next_free_slot() {
    let mut story = Story::with(Settings { lending: false, ..Settings::default() }, &[]);
    story.add_worker_with("a", 2, 8, Duration::ZERO);
    story.submit(job(0, &source(9)));
    story.submit(in_pool(&fifo("needy", 1), job(1, &source(9))));
    story.wait_millis(100);
    assert!(story.runs.values().all(|run| run.signal == Signal::Resume));
    story.succeed("0.0/0");
    assert_eq!(story.launched(), "0.0/0 0.0/1 1.0/0");
}

#[test]
fn a_run_that_waits_for_a_block_gives_up_its_slot_and_gets_one_back() {
    let mut story = Story::on(&[]);
    story.add_worker_with("a", 1, 8, Duration::ZERO);
    story.submit(job(0, &source(3)));
    let waiter = story.run("0.0/0").launch.run;
    story.tell_tasks(tasks::Event::Run(waiter, RunNews::Blocked));
    story.tell_tasks(tasks::Event::Run(waiter, RunNews::Unblocked));
    assert_eq!(story.run("0.0/0").signal, Signal::Pause);
    story.succeed("0.0/1");
    assert_eq!(
        (story.run("0.0/0").signal, story.launched()),
        (Signal::Resume, "0.0/0 0.0/1".into())
    );
}

const SLOTS: usize = 2;
const SPARE_THREADS: usize = 16;
const TICK: Duration = Duration::from_micros(500);

/// One worker whose tasks take a set time, and park when they are told to.
struct Machine {
    story: Story,
    /// For each job.
    task_time: Vec<Duration>,
    worked: BTreeMap<RunId, Duration>,
    pool_time: BTreeMap<Arc<str>, Duration>,
    job_time: BTreeMap<u64, Duration>,
    most_threads: usize,
}

impl Machine {
    fn new(lending: bool) -> Self {
        let mut story = Story::with(Settings { lending, ..Settings::default() }, &[]);
        story.add_worker_with("a", SLOTS, SPARE_THREADS, Duration::ZERO);
        let (task_time, worked, pool_time, job_time) = Default::default();
        Self { story, task_time, worked, pool_time, job_time, most_threads: 0 }
    }

    fn submit(&mut self, pool: &Pool, last: &Arc<tindra_lineage::Node>, task_millis: u64) -> u64 {
        let id = self.task_time.len() as u64;
        self.task_time.push(Duration::from_millis(task_millis));
        self.story.submit(in_pool(pool, job(id, last)));
        id
    }

    fn tick(&mut self) {
        self.most_threads = self.most_threads.max(self.story.runs.len());
        let active = self.story.runs.values().filter(|run| run.signal == Signal::Resume);
        let active: Vec<_> = active.cloned().collect();
        assert!(active.len() <= SLOTS);
        self.story.advance_to(self.story.rig.now + TICK);
        for run in active {
            let attempt = &run.launch.attempt;
            *self.pool_time.entry(Arc::clone(&attempt.pool)).or_default() += TICK;
            *self.job_time.entry(attempt.job.0).or_default() += TICK;
            let worked = self.worked.entry(run.launch.run).or_default();
            *worked += TICK;
            if *worked >= self.task_time[attempt.job.0 as usize] {
                self.story.report(&run, TaskReport::default());
            }
        }
    }

    /// For `seconds`, each client submits a job as soon as its last has ended.
    fn serve(&mut self, seconds: u32, clients: &[(&Pool, usize, u64)]) {
        let mut jobs = vec![None; clients.len()];
        for _ in 0..seconds * 2000 {
            for (job, (pool, tasks, task_millis)) in jobs.iter_mut().zip(clients) {
                if job.is_none_or(|id| self.story.has_succeeded(id)) {
                    *job = Some(self.submit(pool, &source(*tasks), *task_millis));
                }
            }
            self.tick();
        }
    }

    fn assert_ratio(&self, pools: [&str; 2], expected: f64, case: impl std::fmt::Debug) {
        let ratio = self.pool_time[pools[0]].div_duration_f64(self.pool_time[pools[1]]);
        assert!((ratio / expected - 1.0).abs() < 0.1, "the ratio is {ratio} for {case:?}");
    }
}

#[test]
fn pools_weighted_three_to_one_share_two_slots_so_over_time() {
    let (heavy, light) = (weighted("heavy", 3), weighted("light", 1));
    for case @ (lending, heavy_millis, light_millis) in [
        (true, 2, 2),
        (true, 5000, 5000),
        (true, 2, 5000),
        (true, 5000, 2),
        (false, 2, 2),
        (false, 40, 7),
    ] {
        let mut machine = Machine::new(lending);
        machine.serve(4, &[(&heavy, 10_000, heavy_millis), (&light, 10_000, light_millis)]);
        machine.assert_ratio(["heavy", "light"], 3.0, case);
    }
}

#[test]
fn weights_hold_when_each_pool_runs_short_jobs_back_to_back() {
    let (heavy, light) = (weighted("heavy", 3), weighted("light", 1));
    for case @ (heavy_tasks, light_tasks) in [(8, 8), (40, 40), (10_000, 4), (8, 10_000), (13, 3)] {
        let mut machine = Machine::new(true);
        machine.serve(4, &[(&heavy, heavy_tasks, 2), (&light, light_tasks, 2)]);
        machine.assert_ratio(["heavy", "light"], 3.0, case);
    }
}

#[test]
fn a_newcomer_s_head_start_is_brief_however_large_all_weights_are() {
    let mut machine = Machine::new(true);
    machine.submit(&weighted("old", 500), &source(100), 60_000);
    (0..400).for_each(|_| machine.tick());
    machine.pool_time.clear();
    // Its small jobs keep it fresh.
    let new = weighted("new", 500);
    machine.serve(4, &[(&new, 100, 60_000), (&new, 1, 1)]);
    machine.assert_ratio(["new", "old"], 1.0, ());
}

#[test]
fn a_heavy_pool_cannot_save_up_to_starve_its_equal() {
    let (saver, mut machine) = (weighted("saver", 1000), Machine::new(true));
    machine.submit(&weighted("light", 1), &source(100), 60_000);
    machine.submit(&saver, &source(1), 60_000);
    (0..1000).for_each(|_| machine.tick());
    machine.submit(&saver, &source(100), 60_000);
    (0..200).for_each(|_| machine.tick());
    let small = machine.submit(&weighted("equal", 1000), &source(2), 200);
    (0..1400).for_each(|_| machine.tick());
    assert!(machine.story.has_succeeded(small));
}

#[test]
fn a_small_job_never_waits_for_six_big_ones_with_long_tasks() {
    for shares_their_pool in [true, false] {
        let (big, other, mut machine) =
            (Pool::named("big"), Pool::named("other"), Machine::new(true));
        (0..6).for_each(|_| _ = machine.submit(&big, &source(100), 5000));
        for round in 0..40 {
            (0..600 - 13 * round).for_each(|_| machine.tick());
            let small = machine.submit(if shares_their_pool { &big } else { &other }, &basic(), 1);
            // Two stages of two tasks, each of two ticks.
            (0..4).for_each(|_| machine.tick());
            assert!(machine.story.has_succeeded(small), "round {round}, {shares_their_pool}");
        }
    }
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_a_big_one() {
    for shares_its_pool in [true, false] {
        let (big, other, mut machine) =
            (Pool::named("big"), Pool::named("other"), Machine::new(true));
        let id = machine.submit(&big, &source(100), 5000);
        machine.serve(4, &[(if shares_its_pool { &big } else { &other }, 2, 2); 3]);
        // An equal share is a quarter of the eight seconds in one pool, and half in a pool of its own.
        let fair = Duration::from_secs(if shares_its_pool { 2 } else { 4 });
        let time = machine.job_time[&id];
        assert!(time > fair.mul_f64(0.7), "it had {time:?} of {fair:?}");
    }
}

#[test]
fn threads_stay_bounded_however_many_jobs_there_are() {
    let pool = Pool { max_running_jobs: 20, ..Pool::named("p") };
    let mut machine = Machine::new(true);
    (0..100).for_each(|_| _ = machine.submit(&pool, &source(2), 30));
    (0..6100).for_each(|_| machine.tick());
    assert!((20..=20 + SLOTS + SPARE_THREADS).contains(&machine.most_threads));
    assert!((0..100).all(|id| machine.story.has_succeeded(id)));
}

#[test]
fn a_small_job_keeps_its_slots_for_its_next_stage_but_not_for_long() {
    let settings = Settings { slot_keeping: Duration::from_millis(2), ..Settings::default() };
    let mut story = Story::with(settings, &[]);
    story.add_worker_with("a", 2, SPARE_THREADS, Duration::ZERO);
    story.submit(job(0, &source(2)));
    story.wait_millis(500);
    let graph = Graph::default();
    story.submit(job(1, &graph.shuffle(&graph.source(2), 2)));
    let resumed = |story: &Story| {
        let big = story.runs.values().filter(|run| run.launch.attempt.job.0 == 0);
        big.filter(|run| run.signal == Signal::Resume).count()
    };
    story.succeed("1.0/0");
    assert_eq!(resumed(&story), 0);
    story.succeed("1.0/1 2.0/0");
    assert_eq!(resumed(&story), 0);
    story.wait_millis(2);
    assert_eq!(resumed(&story), 1);
    story.succeed("2.0/1");
    assert!(story.has_succeeded(1) && resumed(&story) == 2);
}
