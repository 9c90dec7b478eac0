//! What snapshots say, and that history stays bounded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tindra::Engine;
use tindra::status::{JobDetails, JobState, StageState, TaskOutcome};

use crate::{Gate, Tap, engine, last_job, sums};

fn states(job: &JobDetails) -> Vec<StageState> {
    job.stages().iter().map(|stage| stage.state()).collect()
}

#[test]
fn a_finished_job_has_its_stages_tasks_and_records() {
    let engine = engine(2);
    sums(&engine).count().name("sums").pool("tenant").wait().unwrap();
    let job = last_job(&engine);
    let (status, info) = (job.status(), job.status().info());
    assert_eq!(
        (info.name(), info.pool(), status.state()),
        (Some("sums"), "tenant", JobState::Succeeded)
    );
    assert_eq!((status.stages_done(), status.tasks().done(), status.tasks().total()), (2, 3, 3));
    let [map, result] = job.stages() else { panic!("{job:?}") };
    assert_eq!((map.metrics().records_read(), map.metrics().shuffle_records_written()), (100, 10));
    assert_eq!(result.metrics().records_read(), 10);
    assert_eq!(job.critical_path(), [map.info().id(), result.info().id()]);

    let engine = engine.status();
    assert!(engine.pools().is_empty());
    assert_eq!((engine.totals().tasks_succeeded(), engine.workers()[0].slots()), (3, 2));
}

#[test]
fn live_jobs_show_as_running_and_queued_in_their_pools() {
    let (engine, (gate, pass)) =
        (Engine::builder().max_running_jobs(1).build().unwrap(), Gate::new());
    let running = sums(&engine).tap(move |_| pass()).count().pool("a").submit().unwrap();
    gate.await_arrival();
    let job = last_job(&engine);
    assert_eq!(states(&job), [StageState::Succeeded, StageState::Running]);
    assert_eq!((job.status().tasks().done(), job.status().tasks().running()), (2, 1));
    let spans = job.timeline().iter().flat_map(|lane| lane.spans());
    assert_eq!(spans.filter(|span| span.outcome().is_none()).count(), 1);

    let queued = sums(&engine).count().pool("b").submit().unwrap();
    let status = engine.status();
    assert_eq!(status.jobs()[1].state(), JobState::Queued);
    let pools = status.pools().iter();
    let pools: Vec<_> =
        pools.map(|pool| (pool.name(), pool.running_jobs(), pool.queued_jobs())).collect();
    assert_eq!(pools, [("a", 1, 0), ("b", 0, 1)]);

    queued.cancel();
    queued.wait().unwrap_err();
    drop(gate);
    running.wait().unwrap();
    let status = engine.status();
    let states: Vec<_> = status.jobs().iter().map(|job| job.state()).collect();
    assert_eq!(
        (&states[..], status.pools().len()),
        (&[JobState::Succeeded, JobState::Cancelled][..], 0)
    );
}

#[test]
fn a_job_that_joins_a_running_stage_sees_its_progress() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let mut events = engine.events();
    let numbers = engine.range(0..3, 3).tap(move |n| {
        if *n == 2 {
            pass()
        }
    });
    let shared = numbers.map(|n| (n, n)).shuffle_partitions(1).reduce_by_key(|a, b| a + b);
    let first = shared.count().submit().unwrap();
    gate.await_arrival();
    crate::drain(&mut events);
    let second = shared.count().submit().unwrap();
    while last_job(&engine).stages().is_empty() {
        pollster::block_on(futures_util::StreamExt::next(&mut events));
    }
    let joined = last_job(&engine);
    assert_eq!(states(&joined), [StageState::Running, StageState::Pending]);
    assert_eq!(joined.status().tasks().done(), 2);

    first.cancel();
    first.wait().unwrap_err();
    drop(gate);
    second.wait().unwrap();
    assert_eq!(states(&last_job(&engine)), [StageState::Succeeded; 2]);
}

#[test]
fn a_failure_marks_its_stage_and_gives_the_reason() {
    let engine = engine(1);
    let broken = engine.range(0..4, 1).map(|n| (n, n)).tap(|_| panic!("no luck"));
    broken.reduce_by_key(|a, b| a + b).count().wait().unwrap_err();
    let job = last_job(&engine);
    assert_eq!(states(&job), [StageState::Failed, StageState::Cancelled]);
    assert_eq!(job.status().state(), JobState::Failed);
    assert!(job.status().error().unwrap().to_string().contains("no luck"));
    assert_eq!(job.timeline()[0].spans()[0].outcome(), Some(TaskOutcome::Failed));
}

#[test]
fn a_retried_task_counts_as_failed_and_as_done() {
    let (engine, tried) = (engine(1), AtomicBool::new(false));
    let flaky = engine.range(0..2, 2).tap(move |_| assert!(tried.swap(true, Ordering::SeqCst)));
    flaky.count().max_attempts(2).wait().unwrap();
    let job = last_job(&engine);
    assert_eq!((job.status().tasks().done(), job.status().tasks().failed()), (2, 1));
    assert!(job.status().error().is_none() && job.stages()[0].error().is_some());
}

#[test]
fn a_cache_is_listed_until_it_is_released_and_its_job_remembers_it() {
    let engine = engine(1);
    let cached = sums(&engine).cache().name("sums");
    cached.count().wait().unwrap();
    let status = engine.status();
    let [cache] = status.caches() else { panic!("{status:?}") };
    assert_eq!((cache.dataset().name(), cache.partitions()), (Some("sums"), 1));
    assert!(cache.memory_bytes() > 0 && status.memory().stored() > 0);

    // Nothing reads status between this job and `unpersist`.
    cached.count().wait().unwrap();
    cached.unpersist();
    engine.range(0..1, 1).count().wait().unwrap();
    let status = engine.status();
    assert!(status.caches().is_empty());
    let job = engine.job_details(status.jobs()[1].info().id()).unwrap();
    assert_eq!(states(&job), [StageState::Skipped, StageState::Succeeded]);
    assert!(job.stages()[1].info().end().cached());
}

#[test]
fn history_keeps_the_latest_jobs_and_totals_count_them_all() {
    let engine = Engine::builder().history(3).build().unwrap();
    sums(&engine).count().wait().unwrap();
    let first = engine.status().jobs()[0].info().id();
    for name in 0..2000 {
        engine.range(0..1, 1).count().name(name.to_string()).wait().unwrap();
    }
    let status = engine.status();
    let names: Vec<_> = status.jobs().iter().filter_map(|job| job.info().name()).collect();
    assert_eq!((names, status.totals().jobs_succeeded()), (vec!["1997", "1998", "1999"], 2001));
    assert!(engine.job_details(first).is_none());
}

#[test]
fn history_keeps_no_users_error_alive() {
    #[derive(Debug)]
    struct Refusal(
        #[expect(dead_code, reason = "it reports the drop")] Arc<std::sync::mpsc::Sender<()>>,
    );
    impl std::fmt::Display for Refusal {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("refused")
        }
    }
    impl std::error::Error for Refusal {}

    let (engine, (alive, dropped)) = (engine(1), std::sync::mpsc::channel());
    let alive = Arc::new(alive);
    let refuse = move |_| Err::<u64, _>(Refusal(Arc::clone(&alive)));
    engine.range(0..1, 1).try_map(refuse).count().wait().unwrap_err();
    assert_eq!(
        dropped.recv_timeout(crate::PATIENCE),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
    assert!(last_job(&engine).status().error().unwrap().to_string().contains("refused"));
}

#[test]
fn a_timeline_accounts_for_every_task_in_few_spans() {
    let engine = engine(2);
    let mut pairs = engine.range(0..20_000, 20_000).map(|n| (n % 2, n)).boxed();
    for _ in 0..1500 {
        pairs = pairs
            .map(|(key, n)| (1 - key, n))
            .shuffle_partitions(2)
            .reduce_by_key(u64::max)
            .boxed();
    }
    pairs.count().wait().unwrap();
    let job = last_job(&engine);
    let spans: Vec<_> = job.timeline().iter().flat_map(|lane| lane.spans()).collect();
    assert_eq!(spans.iter().map(|span| span.tasks()).sum::<u64>(), 23_000);
    assert!(spans.len() < 2200 && job.timeline().len() <= 2, "{} spans", spans.len());
    for lane in job.timeline() {
        assert!(lane.spans().windows(2).all(|pair| pair[0].end() <= pair[1].start()));
    }
}
