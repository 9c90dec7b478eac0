//! Timeouts, retries and failures, record by record.

use std::error::Error as _;
use std::future::pending;
use std::io;
use std::time::{Duration, Instant};

use tindra::services::{Calls, Retry};
use tindra::{BoxError, Engine, ErrorKind};

use crate::support::{Gate, engine};

const FOR_EVER: Duration = Duration::from_secs(100_000);

fn quick_retries(engine: &Engine, attempts: u32) -> Calls {
    engine.limit().calls().max_attempts(attempts).backoff(Duration::ZERO, Duration::ZERO)
}

#[test]
fn only_the_record_that_failed_is_tried_again() {
    let (engine, calls, refusals) = (engine(2), Gate::default(), Gate::default());
    let counted = calls.clone();
    let answers =
        engine.range(0..100, 2).try_map_async(quick_retries(&engine, 3), move |n| async move {
            counted.pass();
            if n == 70 && refusals.pass() < 2 { Err("429") } else { Ok(n) }
        });
    assert_eq!((answers.collect().wait().unwrap(), calls.count()), (Vec::from_iter(0..100), 102));
}

#[test]
fn a_record_out_of_attempts_fails_the_job_with_its_error_as_the_source() {
    let engine = engine(2);
    let answers = engine.range(0..4, 2).try_map_async(quick_retries(&engine, 3), |n| async move {
        if n == 3 { Err(Retry::after(Duration::ZERO, io::Error::other("busy"))) } else { Ok(n) }
    });
    let error = answers.count().wait().unwrap_err();
    assert_eq!((error.kind(), error.partition()), (ErrorKind::TaskFailed, Some(1)));
    assert_eq!(error.message(), "busy (the call failed 3 times)");
    assert!(error.source().unwrap().is::<io::Error>());
}

#[test]
fn failures_come_out_as_values_with_their_records() {
    let engine = engine(2);
    let calls = quick_retries(&engine, 3).timeout(Duration::from_millis(1));
    let outcomes = engine.range(0..4, 1).map_async_results(calls, |n| async move {
        match n {
            0 => Ok(n),
            1 => Err(BoxError::from(anyhow::anyhow!("refused").context("cannot connect"))),
            2 => Err(Retry::never("not found")),
            _ => pending().await,
        }
    });
    let failures = outcomes.filter_map(Result::err).collect().wait().unwrap();
    let told =
        failures.iter().map(|it| (*it.record(), it.message(), it.attempts(), it.timed_out()));
    let expected = [
        (1, "cannot connect: refused", 3, false),
        (2, "not found", 1, false),
        (3, "a call timed out after 1ms", 3, true),
    ];
    assert_eq!(Vec::from_iter(told), expected);
}

#[test]
fn waiting_for_the_limit_is_no_part_of_the_timeout() {
    let engine = engine(1);
    let calls = engine.limit().per_second(50).calls().timeout(Duration::from_millis(1));
    assert_eq!(
        engine.range(0..4, 1).map_async(calls, |n| async move { n }).count().wait().unwrap(),
        4
    );
}

#[test]
fn pauses_double_and_a_service_can_name_its_own() {
    let (engine, start) = (engine(1), Instant::now());
    let calls = engine.limit().calls().max_attempts(4).backoff(Duration::from_millis(20), FOR_EVER);
    let failing = engine.range(0..1, 1).map_async_results(&calls, |_| async { Err::<(), _>("no") });
    failing.count().wait().unwrap();
    assert!(start.elapsed() >= Duration::from_millis(10 + 20 + 40));

    let now = |_| async { Err::<(), _>(Retry::after(Duration::ZERO, "no")) };
    let failing = engine.range(0..1, 1).map_async_results(calls.backoff(FOR_EVER, FOR_EVER), now);
    assert_eq!(failing.first().wait().unwrap().unwrap().unwrap_err().attempts(), 4);
}

#[test]
fn a_call_that_backs_off_holds_no_place_in_the_limit() {
    let (engine, failed) = (engine(1), Gate::default());
    let (limit, gate) = (engine.limit().concurrency(1), failed.clone());
    let calls = limit.calls().max_attempts(2).backoff(Duration::MAX, Duration::MAX);
    let backing_off = engine.range(0..1, 1).try_map_async(calls, move |_| async move {
        gate.pass();
        Err::<(), _>("no")
    });
    let job = backing_off.count().submit().unwrap();
    failed.wait_for(1);
    assert_eq!(
        engine.range(0..3, 1).map_async(limit, |n| async move { n }).count().wait().unwrap(),
        3
    );
    assert!(!job.is_finished());
}
