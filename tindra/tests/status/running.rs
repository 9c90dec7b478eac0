//! The work of tasks that still run, have failed or were stopped.

use std::time::Duration;

use tindra::status::{Diagnosis, DiagnosisKind, JobDetails, TaskOutcome};
use tindra::{Dataset, Engine, Files, JobId, Pipe, Plans};

use crate::{Gate, Tap, engine, eventually, last_job};

const A_WHILE: Duration = Duration::from_millis(50);

/// Stops at the record 3. What feeds it must not be boxed, or that would be read ahead.
fn stalling(
    numbers: Dataset<u64, impl Pipe<Item = u64>>,
    pass: impl Fn() + Send + Sync + 'static,
) -> Dataset<u64, impl Pipe<Item = u64>> {
    numbers.filter(move |n| (*n == 3).then(&pass).is_none())
}

fn counted(engine: &Engine) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    engine.from_fn(1, |_| Ok(0..10))
}

fn await_task_time(engine: &Engine, time: Duration) -> JobDetails {
    eventually(|| Some(last_job(engine)).filter(|job| job.status().metrics().running() > time))
}

fn diagnosis(engine: &Engine, job: JobId, kind: DiagnosisKind) -> Option<Diagnosis> {
    engine.job_details(job)?.diagnoses().iter().find(|found| found.kind() == kind).cloned()
}

#[test]
fn a_running_task_counts_for_its_stage_job_action_worker_and_the_totals() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let job = stalling(counted(&engine), pass).count().submit().unwrap();
    gate.await_arrival();
    let details = await_task_time(&engine, A_WHILE);
    let all = |details: &JobDetails| {
        let status = engine.status();
        [
            *details.stages()[0].metrics(),
            *status.jobs()[0].metrics(),
            *status.actions()[0].overall().metrics(),
            *status.workers()[0].metrics(),
            *status.totals().metrics(),
        ]
    };
    for metrics in all(&details) {
        assert!(metrics.running() > A_WHILE && metrics.records_read() == 4, "{metrics:?}");
    }
    drop(gate);
    job.wait().unwrap();
    assert_eq!(all(&last_job(&engine)).map(|metrics| metrics.records_read()), [10; 5]);
}

#[test]
fn a_file_that_is_being_read_shows_its_records_and_bytes() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let lines = engine.read_lines(Files::from_bytes("numbers", "0\n1\n2\n3\n4\n"));
    let _job = stalling(lines.try_map(|line| line.parse()), pass).count().submit().unwrap();
    gate.await_arrival();
    let metrics = *last_job(&engine).status().metrics();
    assert_eq!((metrics.records_read(), metrics.input_bytes()), (4, 10));
}

#[test]
fn a_cancelled_job_keeps_its_work_and_gains_no_time_from_a_task_that_outlives_it() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let job = stalling(counted(&engine), pass).count().submit().unwrap();
    gate.await_arrival();
    await_task_time(&engine, A_WHILE);
    job.cancel();
    job.wait().unwrap_err();
    let check = || {
        let job = last_job(&engine);
        let (metrics, elapsed) = (job.status().metrics(), job.status().elapsed());
        assert!((A_WHILE..=elapsed).contains(&metrics.running()), "{job:?}");
        assert_eq!(metrics.records_read(), 4);
        assert_eq!(job.stages()[0].slowest().unwrap().outcome(), Some(TaskOutcome::Killed));
        elapsed
    };
    let elapsed = check();
    eventually(|| (engine.status().totals().metrics().running() > 2 * elapsed).then_some(()));
    check();
    drop(gate);
    eventually(|| (engine.status().totals().tasks_killed() == 1).then_some(()));
    check();
}

#[test]
fn a_failed_job_counts_the_task_that_failed_and_the_one_beside_it() {
    let (engine, (gate, pass), (fuse, burn)) = (engine(2), Gate::new(), Gate::new());
    let numbers = engine.from_fn(2, |task| Ok([[1, 2, 3], [4, 5, 6]][task.partition()]));
    let failing = stalling(numbers, pass).tap(move |n| {
        if *n == 5 {
            burn();
            panic!("no luck");
        }
    });
    let job = failing.count().submit().unwrap();
    gate.await_arrival();
    drop(fuse);
    job.wait().unwrap_err();
    assert_eq!(last_job(&engine).status().metrics().records_read(), 5);
}

#[test]
fn records_that_fill_a_cache_count_once() {
    let engine = engine(2);
    let cached = engine.range(0..1000, 4).cache();
    for _ in 0..2 {
        cached.count().wait().unwrap();
        assert_eq!(last_job(&engine).status().metrics().records_read(), 1000);
    }
}

#[test]
fn a_straggler_is_the_slowest_task_and_skew_while_it_runs_and_once_it_is_cancelled() {
    let (engine, (gate, pass)) = (engine(2), Gate::new());
    let job = stalling(engine.range(0..8, 8), pass).count().submit().unwrap();
    let id = job.id();
    let found = eventually(|| diagnosis(&engine, id, DiagnosisKind::Skew));
    assert!(found.finding().starts_with("Partition 3 ") && found.finding().contains("so far"));
    let slowest = last_job(&engine).stages()[0].slowest().unwrap();
    assert_eq!((slowest.partition(), slowest.outcome()), (3, None));

    // By then its lead is too great to be lost at the end.
    await_task_time(&engine, 10 * A_WHILE);
    job.cancel();
    job.wait().unwrap_err();
    drop(gate);
    eventually(|| (engine.status().totals().tasks_killed() == 1).then_some(()));
    let found = diagnosis(&engine, id, DiagnosisKind::Skew).unwrap();
    assert!(found.finding().starts_with("Partition 3 ") && found.finding().contains("stopped"));
}

#[test]
fn a_running_job_that_shares_the_slots_is_queued_whether_its_tasks_are_long_or_short() {
    for partitions in [1, 100_000] {
        let engine = engine(1);
        let start = |pool| {
            let work = engine.range(0..200_000, partitions);
            let work = work.tap(|_| std::thread::sleep(Duration::from_millis(1)));
            work.count().pool(pool).submit().unwrap()
        };
        let (first, _second) = (start("first"), start("second"));
        let found = eventually(|| diagnosis(&engine, first.id(), DiagnosisKind::Queued));
        assert!(found.finding().contains("such as \"second\""), "{found}");
        let job = engine.job_details(first.id()).unwrap();
        let parked: Duration =
            job.timeline().iter().flat_map(|lane| lane.spans()).map(|span| span.parked()).sum();
        assert!(partitions > 1 || parked > A_WHILE, "{job:?}");
    }
}

#[test]
fn waiting_for_a_service_is_not_blamed_on_other_jobs() {
    let (engine, (gate, pass)) = (engine(2), Gate::new());
    let _busy = engine.range(0..1, 1).tap(move |_| pass()).count().pool("busy").submit().unwrap();
    gate.await_arrival();
    let calls = engine.range(0..1, 1).map_async(engine.limit(), |_| std::future::pending::<u8>());
    let job = calls.count().submit().unwrap();
    eventually(|| (last_job(&engine).status().metrics().calling() > 20 * A_WHILE).then_some(()));
    assert!(diagnosis(&engine, job.id(), DiagnosisKind::Queued).is_none());
}

#[test]
fn a_cluster_shows_what_its_running_tasks_have_done_and_keeps_that_if_their_worker_is_lost() {
    fn stalled(engine: &Engine, (): ()) -> Dataset<u64> {
        let answer = |_| std::future::pending::<u64>();
        let limit = engine.limit_named("prices").concurrency(2);
        engine.from_fn(1, |_| Ok(0..2)).map_async(&limit, answer).boxed()
    }
    let engine = Engine::builder().memory_limit(64 << 20);
    let engine = engine.in_process_cluster(1, Plans::new().with(stalled)).build().unwrap();
    let _job = engine.plan(stalled, ()).count().submit().unwrap();
    let status = eventually(|| {
        Some(engine.status()).filter(|status| {
            let metrics = status.jobs()[0].metrics();
            let calls = status.limits().first().map(|it| (it.name(), it.in_flight()));
            metrics.records_read() == 2
                && metrics.calling() > A_WHILE
                && calls == Some(("prices", 2))
        })
    });
    assert_eq!(status.workers()[0].memory().unwrap().limit(), 64 << 20);
    engine.faults().lose_worker();
    eventually(|| (engine.status().totals().tasks_killed() == 1).then_some(()));
    let metrics = *engine.status().workers()[0].metrics();
    assert!(metrics.records_read() == 2 && metrics.calling() > A_WHILE, "{metrics:?}");
}

#[test]
fn a_shared_stage_adds_nothing_to_a_cancelled_job_and_moves_to_the_others_pool() {
    let (engine, (first_gate, first), (second_gate, second)) =
        (engine(1), Gate::new(), Gate::new());
    let numbers = engine.from_fn(2, |task| Ok([0..10, 10..20][task.partition()].clone()));
    let numbers = stalling(numbers, first).filter(move |n| (*n == 13).then(&second).is_none());
    let shared = numbers.map(|n| (n, n)).reduce_by_key(|a, b| a + b);
    let cancelled = shared.count().pool("a").submit().unwrap();
    first_gate.await_arrival();
    let _survivor = shared.count().pool("b").submit().unwrap();
    eventually(|| (!last_job(&engine).stages().is_empty()).then_some(()));
    cancelled.cancel();
    cancelled.wait().unwrap_err();
    let records =
        || Vec::from_iter(engine.status().jobs().iter().map(|it| it.metrics().records_read()));
    assert_eq!(records(), [4, 4]);
    drop(first_gate);
    second_gate.await_arrival();
    assert_eq!(records(), [4, 14]);
    let status = engine.status();
    assert_eq!((status.pools()[0].name(), status.pools()[0].running_tasks()), ("b", 1));
}
