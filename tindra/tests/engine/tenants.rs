//! Whatever one pool does, the jobs of others go on.

use std::time::Duration;

use tindra::status::JobState;
use tindra::{Engine, Error, ErrorKind, JobHandle, PoolOptions};

use crate::support::{Gate, endless, engine, eventually, kind};

/// How many stuck threads a pool may have, on an engine with two slots.
const FILL: usize = 8;

/// Small jobs that need slots, merges, result handlers and steps between jobs.
fn assert_is_served(engine: &Engine, pool: &str) {
    // Only a job that would otherwise hang meets it.
    let patience = Duration::from_secs(100);
    let numbers = engine.range(0..100, 4);
    assert_eq!(numbers.sum().pool(pool).timeout(patience).wait().unwrap(), 4950);
    let sorted = numbers.clone().sort_by(|n| 100 - n).collect();
    assert_eq!(sorted.pool(pool).timeout(patience).wait().unwrap()[0], 99);
    let handled = numbers.run_job([0], |_, part| part.count(), |_, _| Ok(()));
    handled.pool(pool).timeout(patience).wait().unwrap();
    let large = engine.range(0..200_000, 2).collect();
    assert_eq!(large.pool(pool).timeout(patience).wait().unwrap().len(), 200_000);
}

/// Blocks threads in the user's code until it is dropped.
#[derive(Default)]
struct Trap {
    entered: Gate,
    opened: Gate,
}

impl Trap {
    fn blocker(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let (entered, opened) = (self.entered.clone(), self.opened.clone());
        move || {
            entered.pass();
            opened.wait_for(1);
        }
    }

    fn submit(&self, engine: &Engine, pool: &str, tasks: u64) -> Result<JobHandle<()>, Error> {
        let block = self.blocker();
        engine.range(0..tasks, tasks as usize).for_each(move |_| block()).pool(pool).submit()
    }

    /// Runs a job until its tasks are all in the trap, and then cancels it.
    fn catch(&self, engine: &Engine, pool: &str, tasks: u64) {
        let before = self.entered.count();
        let job = self.submit(engine, pool, tasks).unwrap();
        self.entered.wait_for(before + tasks as usize);
        job.cancel();
        assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    }
}

impl Drop for Trap {
    fn drop(&mut self) {
        self.opened.pass();
    }
}

fn await_stuck(engine: &Engine, threads: usize) {
    eventually("threads are stuck", || engine.status().stuck_threads().len() == threads);
}

#[test]
fn long_jobs_that_have_taken_every_spare_thread_stall_nobody() {
    for pools in [1, 5, 50] {
        let (engine, started) = (engine(2), Gate::default());
        let submit = |job: usize| {
            let long = endless(&engine, 8, &started, &Gate::default()).count();
            long.pool(format!("long {}", job % pools)).submit().unwrap()
        };
        let _long: Vec<_> = (0..60).map(submit).collect();
        started.wait_for(60);
        assert_is_served(&engine, "victim");
    }
}

#[test]
fn jobs_that_wait_for_one_cold_cache_stall_nobody() {
    let (engine, trap) = (engine(2), Trap::default());
    let block = trap.blocker();
    let slow = move |n| {
        block();
        n
    };
    let cold = engine.range(0..2, 2).map(slow).cache();
    let waiting: Vec<_> = (0..40).map(|_| cold.count().pool("cold").submit().unwrap()).collect();
    eventually("every job has a task that waits", || {
        engine.status().jobs().iter().all(|job| job.tasks().running() > 0)
    });
    assert_is_served(&engine, "victim");
    drop(trap);
    waiting.into_iter().for_each(|job| assert_eq!(job.wait().unwrap(), 2));
}

#[test]
fn a_cached_partition_is_taken_over_from_a_task_that_never_returns() {
    let (engine, trap, calls) = (engine(2), Trap::default(), Gate::default());
    let block = trap.blocker();
    let blocks_at_first = move |n| {
        if calls.pass() == 0 {
            block();
        }
        n
    };
    let cached = engine.range(0..10, 1).map(blocks_at_first).cache();
    let first = cached.count().pool("bad").submit().unwrap();
    trap.entered.wait_for(1);
    let second = cached.sum().pool("victim").timeout(Duration::from_secs(100)).submit().unwrap();
    drop(first);
    assert_eq!(second.wait().unwrap(), 45);
}

#[test]
fn merges_and_handlers_that_never_return_count_against_their_pool_alone() {
    let (engine, trap) = (engine(2), Trap::default());
    let numbers = engine.range(0..4, 2);
    let merge = |_| {
        let block = trap.blocker();
        let slow = move |a, b| {
            block();
            a + b
        };
        numbers.aggregate(0, |sum, n| sum + n, slow).pool("slow").submit().unwrap()
    };
    let handle = |_| {
        let block = trap.blocker();
        let slow = move |_, _| {
            block();
            Ok(())
        };
        numbers.run_job([0], |_, part| part.count(), slow).pool("slow").submit().unwrap()
    };
    let jobs = (Vec::from_iter((0..20).map(merge)), Vec::from_iter((0..20).map(handle)));
    trap.entered.wait_for(40);
    drop(jobs);
    assert_is_served(&engine, "victim");

    await_stuck(&engine, 40);
    let status = engine.status();
    let at = |place| status.stuck_threads().iter().filter(|it| it.place() == place).count();
    assert_eq!((at("the merge"), at("the result handler")), (20, 20));
    assert_eq!(kind(numbers.count().pool("slow").wait()), ErrorKind::Overloaded);
    assert_is_served(&engine, "victim");
}

#[test]
fn a_pool_with_its_fill_of_stuck_threads_is_refused_until_they_return() {
    let one_job = |_: &str| PoolOptions::new().max_running_jobs(1);
    let engine = Engine::builder().threads(2).pools(one_job).build().unwrap();
    let trap = Trap::default();
    (0..FILL / 2).for_each(|_| trap.catch(&engine, "bad", 2));
    assert_is_served(&engine, "victim");

    // One that comes before they count as stuck takes no thread either.
    let early = trap.submit(&engine, "bad", 2).and_then(JobHandle::wait).unwrap_err();
    let late = trap.submit(&engine, "bad", 2).unwrap_err();
    for error in [early, late] {
        assert_eq!(error.kind(), ErrorKind::Overloaded);
        let message = error.message();
        assert!(message.contains("the pool \"bad\" has 8 threads stuck"), "{message}");
        assert!(message.contains("tenants.rs"), "{message}");
    }
    assert_eq!(trap.entered.count(), FILL);
    let status = engine.status();
    assert_eq!(status.stuck_threads().len(), FILL);
    for thread in status.stuck_threads() {
        assert_eq!((thread.pool(), thread.action()), ("bad", "for_each"));
        assert!(thread.place().starts_with("partition "), "{thread}");
        assert!(thread.location().file().ends_with("tenants.rs"), "{thread}");
        assert!(thread.elapsed() >= Duration::from_secs(2), "{thread}");
    }
    assert_is_served(&engine, "victim");

    drop(trap);
    await_stuck(&engine, 0);
    assert_is_served(&engine, "bad");
}

#[test]
#[cfg(target_os = "linux")]
fn a_stuck_thread_gets_the_lowest_priority_and_no_more_work() {
    use rustix::process::getpriority_process;

    let priority = || getpriority_process(None).unwrap();
    let (engine, trap, usual) = (engine(2), Trap::default(), priority());
    let (block, (sender, priorities)) = (trap.blocker(), std::sync::mpsc::channel());
    let report = move || {
        block();
        sender.send(priority()).unwrap();
    };
    let (numbers, in_task) = (engine.range(0..2, 2), report.clone());
    let merge = move |_, _| {
        report();
        Ok(())
    };
    let jobs = [numbers.for_each(move |_| in_task()), numbers.run_job([0], |_, _| (), merge)];
    let jobs = jobs.map(|job| job.submit().unwrap());
    trap.entered.wait_for(3);
    drop(jobs);
    await_stuck(&engine, 3);
    // By its end, the scheduler has finished with those three.
    assert_is_served(&engine, "other");
    drop(trap);
    assert_eq!(Vec::from_iter(priorities.iter().take(3)), [19; 3]);

    await_stuck(&engine, 0);
    let later = engine.range(0..20, 20).map(move |_| priority());
    let worst = later.aggregate(usual, i32::max, move |a, b| a.max(b).max(priority()));
    assert_eq!(worst.wait().unwrap(), usual);
}

#[test]
fn without_lending_a_stuck_task_gives_up_its_slot() {
    let engine = Engine::builder().threads(2).lending(false).build().unwrap();
    let trap = Trap::default();
    trap.catch(&engine, "bad", 2);
    assert_is_served(&engine, "victim");
}

#[test]
fn sixty_four_stuck_pools_stall_nobody_and_more_get_overloaded() {
    let (engine, trap) = (engine(2), Trap::default());
    let fill = |pool: usize| {
        let before = trap.entered.count();
        let submit = |_| trap.submit(&engine, &pool.to_string(), 1).unwrap();
        let jobs: Vec<_> = (0..FILL).map(submit).collect();
        trap.entered.wait_for(before + FILL);
        drop(jobs);
    };
    (0..64).for_each(fill);
    await_stuck(&engine, 64 * FILL);
    assert_is_served(&engine, "victim");

    trap.catch(&engine, "one more", 1);
    await_stuck(&engine, 64 * FILL + 1);
    let error = engine.range(0..1, 1).count().pool("victim").wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overloaded);
    assert!(error.message().contains("the engine has 513 threads stuck"), "{error}");

    drop(trap);
    await_stuck(&engine, 0);
    assert_is_served(&engine, "victim");
}

#[test]
fn busy_pools_leave_places_for_the_running_jobs_of_others() {
    let (engine, started) = (engine(2), Gate::default());
    let long = endless(&engine, 1, &started, &Gate::default());
    let submit = |job: usize| long.count().pool(format!("busy {}", job / 64)).submit().unwrap();
    let _long: Vec<_> = (0..5 * 64).map(submit).collect();
    assert_is_served(&engine, "victim");
}

#[test]
fn a_pool_that_fills_the_queue_leaves_places_for_others() {
    let one_job = |_: &str| PoolOptions::new().max_running_jobs(1);
    let engine = Engine::builder().threads(2).max_queued_jobs(500).pools(one_job).build().unwrap();
    let long = endless(&engine, 1, &Gate::default(), &Gate::default());
    let submit = || long.count().pool("greedy").submit();
    let admitted: Vec<_> = std::iter::from_fn(|| submit().ok()).collect();
    assert_eq!((admitted.len(), kind(submit())), (256 + 500, ErrorKind::Overloaded));
    assert_is_served(&engine, "victim");
}

#[test]
fn the_status_counts_the_memory_of_queued_jobs_until_they_leave() {
    let (engine, started) =
        (Engine::builder().max_running_jobs(1).build().unwrap(), Gate::default());
    let long = endless(&engine, 1, &started, &Gate::default());
    let _running = long.count().submit().unwrap();
    started.wait_for(1);
    assert_eq!(engine.status().memory().queued(), 0);

    let queued: Vec<_> = (0..100).map(|_| long.count().submit().unwrap()).collect();
    let bytes = engine.status().memory().queued();
    assert!((200 << 10..600 << 10).contains(&bytes), "{bytes}");
    drop(queued);
    eventually("they have left", || {
        engine.status().jobs().iter().all(|job| job.state() != JobState::Queued)
    });
    assert_eq!(engine.status().memory().queued(), 0);
}
