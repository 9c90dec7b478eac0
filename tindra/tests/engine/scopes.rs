//! Several actions as one.

use std::error::Error as _;
use std::future::pending;
use std::io;
use std::time::Duration;

use futures_util::future::try_join;
use tindra::{Engine, ErrorKind, JobHandle, PoolOptions, Progress};

use crate::handles::progress_seen;
use crate::support::{Gate, OnDrop, endless, engine, kind};

#[test]
fn its_jobs_have_its_name_pool_tags_and_id() {
    let engine = engine(2);
    let (numbers, inner) = (engine.range(0..4, 2), engine.clone());
    let scope = engine.scope(async move {
        let (count, sum) = (numbers.count().pool("other"), numbers.sum().submit()?);
        let nested = inner.scope(async move { Ok(numbers.max().await?) });
        Ok((count.await?, sum.await?, nested.await?))
    });
    let job = scope.name("report").pool("acme").tag("nightly").submit().unwrap();
    let id = job.id();
    assert_eq!(job.wait().unwrap(), (4, 6, Some(3)));
    let status = engine.status();
    assert_eq!(
        (status.jobs().len(), status.jobs().iter().filter(|job| job.info().id() == id).count()),
        (3, 1)
    );
    for job in status.jobs().iter().map(|job| job.info()) {
        assert_eq!((job.name(), job.pool(), job.tags().len()), (Some("report"), "acme", 1));
    }
}

#[test]
fn cancelling_it_in_any_way_stops_all_its_actions() {
    type Cancel = fn(&Engine, &JobHandle<(u64, u64)>);
    let ways: [Cancel; 3] = [
        |_, job| job.cancel(),
        |engine, _| assert_eq!(engine.cancel_tag("nightly"), 1),
        |engine, _| {
            assert!(engine.cancel_job(
                engine.status().jobs().iter().map(|job| job.info().id()).max().unwrap()
            ))
        },
    ];
    for cancel in ways {
        let (engine, started, ended) = (engine(3), Gate::default(), Gate::default());
        let records = endless(&engine, 1, &started, &ended);
        let scope = engine.scope(async move {
            records.count().submit()?.detach();
            Ok(try_join(records.count().into_future(), records.sum().into_future()).await?)
        });
        let job = scope.tag("nightly").submit().unwrap();
        started.wait_for(3);
        cancel(&engine, &job);
        assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
        ended.wait_for(3);
    }
}

#[test]
fn its_deadline_ends_it_within_an_action_or_between_two() {
    let (engine, dropped) = (engine(1), Gate::default());
    let records = endless(&engine, 1, &Gate::default(), &Gate::default());
    let within = engine.scope(async move { Ok(records.count().timeout(Duration::MAX).await?) });
    assert_eq!(kind(within.timeout(Duration::from_millis(10)).wait()), ErrorKind::TimedOut);

    let guard = OnDrop(dropped.clone());
    let between = engine.scope(async move {
        let _guard = guard;
        tokio::time::sleep(Duration::from_secs(1000)).await;
        Ok(())
    });
    assert_eq!(kind(between.timeout(Duration::from_millis(10)).wait()), ErrorKind::TimedOut);
    assert_eq!(dropped.count(), 1);
}

#[test]
fn an_action_that_times_out_by_itself_leaves_the_scope_to_go_on() {
    let engine = engine(1);
    let (records, numbers) =
        (endless(&engine, 1, &Gate::default(), &Gate::default()), engine.range(0..3, 1));
    let scope = engine.scope(async move {
        let slow = records.count().timeout(Duration::from_millis(1)).await;
        Ok((kind(slow), numbers.count().await?))
    });
    assert_eq!(scope.wait().unwrap(), (ErrorKind::TimedOut, 3));
}

#[tokio::test]
async fn dropping_its_future_drops_its_body() {
    let (engine, dropped) = (engine(1), Gate::default());
    let guard = OnDrop(dropped.clone());
    let mut scope =
        engine.scope(async move { Ok((pending::<()>().await, drop(guard))) }).into_future();
    assert!(futures_util::FutureExt::now_or_never(&mut scope).is_none());
    drop(scope);
    dropped.wait_for(1);
}

#[test]
fn it_resolves_although_its_body_blocks() {
    let (engine, blocked, unblock) = (engine(1), Gate::default(), Gate::default());
    let gates = (blocked.clone(), unblock.clone());
    let scope = engine.scope(async move {
        gates.0.pass();
        gates.1.wait_for(1);
        Ok(())
    });
    let job = scope.submit().unwrap();
    blocked.wait_for(1);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    unblock.pass();
}

#[test]
fn it_is_admitted_once_and_finishes_within_a_shutdowns_grace() {
    let one_place = |_: &str| PoolOptions::new().max_running_jobs(1).max_queued_jobs(0);
    let engine = Engine::builder().threads(1).pools(one_place).build().unwrap();
    let (numbers, (go_on, closed)) = (engine.range(0..4, 2), tokio::sync::oneshot::channel());
    let scope = engine.scope(async move {
        closed.await?;
        Ok(try_join(numbers.count().into_future(), numbers.sum().into_future()).await?)
    });
    let job = scope.submit().unwrap();
    assert_eq!(kind(engine.range(0..1, 1).count().wait()), ErrorKind::Overloaded);
    let shutdown = engine.shutdown(Duration::from_secs(100));
    go_on.send(()).unwrap();
    assert_eq!((job.wait().unwrap(), shutdown.wait()), ((4, 6), vec![]));
}

#[test]
fn an_actions_error_is_passed_on_and_any_other_is_the_source() {
    let engine = engine(1);
    let failing = engine.range(0..1, 1).map(|n| 1 / n).sum();
    let error = engine.scope(async { Ok(failing.await?) }).wait().unwrap_err();
    assert_eq!((error.kind(), error.partition()), (ErrorKind::TaskFailed, Some(0)));
    let error = engine.scope::<()>(async { Err(io::Error::other("no"))? }).wait().unwrap_err();
    assert!(error.kind() == ErrorKind::HandlerFailed && error.source().unwrap().is::<io::Error>());
    assert_eq!(kind(engine.scope::<()>(async { panic!("no") }).wait()), ErrorKind::HandlerFailed);
}

#[test]
fn its_memory_limit_holds_for_its_actions() {
    let engine = engine(1);
    let large = engine.range(0..1_000_000, 2).collect();
    let scope = engine.scope(async { Ok(large.await?.len()) }).memory_limit(1 << 20);
    assert_eq!(kind(scope.wait()), ErrorKind::OutOfMemory);
}

#[test]
fn a_stream_that_it_returns_can_still_be_read() {
    let engine = engine(1);
    let records = engine.range(0..5, 5).stream();
    let records = engine.scope(async { Ok(records.await?) }).wait().unwrap();
    assert_eq!(records.blocking().map(Result::unwrap).sum::<u64>(), 10);
}

#[test]
fn its_progress_rises_through_all_its_actions_and_is_whole_only_at_the_end() {
    let mut seen = progress_seen(|engine, numbers| {
        engine.scope(async move {
            for _ in 0..3 {
                numbers.count().await?;
            }
            Ok(())
        })
    });
    assert!(
        seen.is_sorted_by_key(Progress::tasks_done) && seen.is_sorted_by_key(Progress::fraction)
    );
    let (end, last) = (seen.pop().unwrap(), seen.pop().unwrap());
    assert_eq!((end.tasks_done(), end.tasks_total(), end.fraction()), (12, 12, 1.0));
    assert!((0.5..0.9).contains(&last.fraction()), "{last:?}");
}
