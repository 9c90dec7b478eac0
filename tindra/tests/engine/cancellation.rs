//! Cancellation, deadlines and shutdown: the handle resolves, and the work stops.

use std::cmp::Ordering;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use tindra::{Action, Engine, ErrorKind, JobHandle};

use crate::support::{Gate, OnDrop, endless, engine, kind};

#[test]
fn every_way_of_cancelling_stops_a_filter_that_lets_nothing_through() {
    let ways: [fn(&Engine, &JobHandle<u64>); 4] = [
        |_, handle| handle.cancel(),
        |engine, handle| assert!(engine.cancel_job(handle.id())),
        |engine, _| assert_eq!(engine.cancel_tag("doomed"), 1),
        |engine, _| assert_eq!(engine.cancel_all(), 1),
    ];
    for cancel in ways {
        let (engine, started, ended) = (engine(2), Gate::default(), Gate::default());
        let handle = endless(&engine, 4, &started, &ended).count().tag("doomed").submit().unwrap();
        started.wait_for(2);
        cancel(&engine, &handle);
        let id = handle.id();
        let error = handle.wait().unwrap_err();
        assert_eq!((error.kind(), error.job()), (ErrorKind::Cancelled, Some(id)));
        ended.wait_for(2);
        assert_eq!((engine.range(0..4, 2).count().wait().unwrap(), started.count()), (4, 2));
        assert!(!engine.cancel_job(id));
    }
}

#[test]
fn dropping_a_handle_or_a_future_cancels_and_detaching_does_not() {
    let (engine, started, ended) = (engine(1), Gate::default(), Gate::default());
    let job = || endless(&engine, 1, &started, &ended).count();
    let handle = job().submit().unwrap();
    started.wait_for(1);
    drop(handle);
    ended.wait_for(1);
    let mut future = job().into_future();
    assert!((&mut future).now_or_never().is_none());
    started.wait_for(2);
    drop(future);
    ended.wait_for(2);
    job().submit().unwrap().detach();
    started.wait_for(3);
    assert_eq!((ended.count(), engine.cancel_all()), (2, 1));
}

#[test]
fn a_tag_cancels_only_the_jobs_that_have_it() {
    let (engine, gate) = (engine(2), Gate::default());
    let tagged = |tags: &[&str]| {
        tags.iter().fold(endless(&engine, 1, &gate, &gate).count(), Action::tag).submit().unwrap()
    };
    let [first, second, third, fourth] = [&["a"][..], &["a", "b", "b"], &["b"], &["a"]].map(tagged);
    assert_eq!((engine.cancel_tag("unused"), engine.cancel_tag("b")), (0, 2));
    assert!(
        [second, third].into_iter().all(|job| job.wait().unwrap_err().message().contains("\"b\""))
    );
    assert!(!first.is_finished() && !fourth.is_finished());
    assert_eq!(engine.cancel_tag("a"), 2);
}

#[test]
fn a_stage_that_another_job_needs_survives_a_cancel() {
    let (engine, started, cancelled) = (engine(2), Gate::default(), Gate::default());
    let (entered, gate) = (started.clone(), cancelled.clone());
    let held = move |n| {
        entered.pass();
        gate.wait_for(1);
        n
    };
    let shared = engine.range(1..3, 2).map(held).repartition(2);
    let (doomed, spared) = (shared.sum().submit().unwrap(), shared.sum().submit().unwrap());
    started.wait_for(2);
    doomed.cancel();
    assert_eq!(kind(doomed.wait()), ErrorKind::Cancelled);
    cancelled.pass();
    assert_eq!((spared.wait().unwrap(), started.count()), (3, 2));
}

#[test]
fn endless_output_of_one_record_or_one_partition_is_stopped() {
    let (engine, started, ended) = (engine(2), Gate::default(), Gate::default());
    let (entered, left) = (started.clone(), ended.clone());
    let forever = move || {
        entered.pass();
        let left = OnDrop(left.clone());
        std::iter::repeat_with(move || std::hint::black_box(&left).0.count()).map(|_| 0_u64)
    };
    let again = forever.clone();
    let jobs = [
        engine.range(0..1, 1).flat_map(move |_| forever()).count(),
        engine.range(0..1, 1).map_partitions(move |_, _| again()).count(),
    ];
    let handles = jobs.map(|job| job.submit().unwrap());
    started.wait_for(2);
    drop(handles);
    ended.wait_for(2);
}

#[test]
fn a_task_stops_in_the_middle_of_reading_a_shuffle() {
    let (engine, read, cancelled, ended) =
        (engine(1), Gate::default(), Gate::default(), Gate::default());
    let (counter, gate, guard) = (read.clone(), cancelled.clone(), OnDrop(ended.clone()));
    let job = engine.range(0..10_000, 2).repartition(1).for_each(move |_| {
        let _held = &guard;
        counter.pass();
        gate.wait_for(1);
    });
    let handle = job.submit().unwrap();
    read.wait_for(1);
    handle.cancel();
    assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
    // The task scheduler has passed the kill on by the time that it has run a later job.
    engine.range(0..1, 1).count().wait().unwrap();
    cancelled.pass();
    ended.wait_for(1);
    assert_eq!(read.count(), 1);
}

#[test]
fn a_task_stops_in_the_middle_of_a_sort() {
    static COMPARED: LazyLock<Gate> = LazyLock::new(Gate::default);
    static CANCELLED: LazyLock<Gate> = LazyLock::new(Gate::default);
    #[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
    struct Watched(u64);
    impl Ord for Watched {
        fn cmp(&self, other: &Self) -> Ordering {
            if COMPARED.pass() == 0 {
                CANCELLED.wait_for(1);
            }
            self.0.cmp(&other.0)
        }
    }
    impl PartialOrd for Watched {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }
    const RECORDS: u64 = 1_000_000;
    let (engine, ended) = (engine(1), Gate::default());
    let guard = OnDrop(ended.clone());
    let handle = engine
        .range(0..RECORDS, 1)
        .map(Watched)
        .sort()
        .for_each(move |_| drop({ &guard }.0.count().to_string()))
        .submit()
        .unwrap();
    COMPARED.wait_for(1);
    handle.cancel();
    assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
    engine.range(0..1, 1).count().wait().unwrap();
    CANCELLED.pass();
    ended.wait_for(1);
    assert!((COMPARED.count() as u64) < RECORDS / 4, "any whole sort compares each record");
}

#[test]
fn a_take_is_cancelled_whichever_of_its_jobs_is_running() {
    let (engine, started) = (engine(1), Gate::default());
    let rows = engine.range(0..0, 1).union(endless(&engine, 1, &started, &Gate::default()));
    for wait_for_second_job in [true, false] {
        let handle = rows.take(1).submit().unwrap();
        started.wait_for(usize::from(wait_for_second_job));
        assert!(engine.cancel_job(handle.id()));
        assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
    }
}

#[test]
fn a_deadline_fails_a_running_a_queued_and_a_merging_job() {
    let (engine, gate, release) =
        (Engine::builder().max_running_jobs(1).build().unwrap(), Gate::default(), Gate::default());
    let (job, soon) = (|| endless(&engine, 1, &gate, &gate).count(), Duration::from_millis(5));
    assert_eq!(kind(job().timeout(soon).wait()), ErrorKind::TimedOut);
    let stuck = release.clone();
    let merge = move |a, _| {
        stuck.wait_for(1);
        a
    };
    assert_eq!(kind(engine.range(0..2, 2).reduce(merge).timeout(soon).wait()), ErrorKind::TimedOut);
    release.pass();
    let _blocker = job().submit().unwrap();
    assert_eq!(kind(engine.range(0..1, 1).count().timeout(soon).wait()), ErrorKind::TimedOut);
}

#[test]
fn shutdown_refuses_new_jobs_and_lets_live_ones_finish() {
    let (engine, release) = (engine(2), Gate::default());
    let gate = release.clone();
    let live =
        engine.range(0..4, 2).sort_by(move |n| (gate.wait_for(1), *n)).count().submit().unwrap();
    let shutdown = engine.shutdown(Duration::MAX);
    assert_eq!(kind(engine.range(0..1, 1).count().wait()), ErrorKind::ShutDown);
    drop(engine);
    release.pass();
    assert_eq!((shutdown.wait(), live.wait().unwrap()), (vec![], 4));
}

#[test]
fn shutdown_abandons_what_outlasts_its_grace() {
    let (engine, started, ended) = (engine(2), Gate::default(), Gate::default());
    let handles = [(); 2].map(|()| endless(&engine, 1, &started, &ended).count().submit().unwrap());
    started.wait_for(2);
    assert_eq!(engine.shutdown(Duration::ZERO).wait(), [handles[0].id(), handles[1].id()]);
    ended.wait_for(2);
    assert_eq!(handles.map(|handle| kind(handle.wait())), [ErrorKind::ShutDown; 2]);
}

#[test]
fn every_handle_resolves_when_the_engine_is_dropped_in_a_race_with_submissions() {
    for _ in 0..50 {
        let engine = engine(2);
        let numbers = engine.range(0..100, 4).sort();
        std::thread::scope(|scope| {
            let submit = || {
                std::iter::repeat_with(|| numbers.sum().submit().and_then(JobHandle::wait))
                    .find(|sum| !matches!(sum, Ok(4950)))
            };
            let submitters = [scope.spawn(submit), scope.spawn(submit)];
            numbers.count().wait().unwrap();
            drop(engine);
            assert_eq!(
                submitters.map(|thread| kind(thread.join().unwrap().unwrap())),
                [ErrorKind::ShutDown; 2]
            );
        });
    }
}
