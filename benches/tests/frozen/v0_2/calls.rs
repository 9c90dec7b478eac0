//! Async operators: their limits, attempts and failures.

use std::error::Error as _;
use std::future;
use std::num::TryFromIntError;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tindra::services::{Calls, FailedCall, Limit, Retry};
use tindra::{BoxError, Dataset, Engine, ErrorKind};

use super::support::{Outcome, PATIENCE, builder, engine, in_order, numbers, sorted};

const MOMENT: Duration = Duration::from_millis(1);

fn three_attempts(engine: &Engine) -> Calls {
    engine.limit().calls().max_attempts(3_u32).backoff(MOMENT, MOMENT)
}

/// What becomes of the record 7, if every attempt at it ends as `error` does, or never ends.
fn failure(engine: &Engine, calls: Calls, error: fn() -> Option<BoxError>) -> FailedCall<u64> {
    let call = move |_: u64| async move {
        match error() {
            Some(error) => Err::<u64, BoxError>(error),
            None => future::pending().await,
        }
    };
    let answers: Dataset<Result<u64, FailedCall<u64>>> = numbers(engine, 7..8).map_async_results(calls, call);
    in_order(answers).remove(0).unwrap_err()
}

#[test]
fn a_limit_or_its_calls_will_do_by_value_or_by_reference() {
    let engine = engine();
    let limit: Limit = engine.limit_named("shop").concurrency(4_usize).per_second(100_000).per_second(1e6);
    let calls: Calls = limit.calls().timeout(PATIENCE);
    let all: [Calls; 4] = [(&limit).into(), limit.into(), (&calls).into(), calls];
    for calls in all {
        let doubled: Dataset<u64> = numbers(&engine, 0..4).map_async(calls, |n| async move { 2 * n });
        assert_eq!(in_order(doubled), [0, 2, 4, 6]);
    }
}

#[test]
fn unordered_calls_give_every_answer() {
    let engine = engine();
    let answers = numbers(&engine, 0..20).map_async(engine.limit().calls().unordered(), future::ready);
    assert_eq!(sorted(in_order(answers)), Vec::from_iter(0..20));
}

#[test]
fn no_more_calls_are_in_flight_than_the_limit_allows() -> Outcome {
    let (engine, in_flight) = (engine(), Arc::new(AtomicU64::new(0)));
    let call = |_| async move {
        let seen = in_flight.fetch_add(1, SeqCst) + 1;
        tokio::task::yield_now().await;
        in_flight.fetch_sub(1, SeqCst);
        seen
    };
    let seen = in_order(numbers(&engine, 0..50).map_async(engine.limit().concurrency(2), call));
    assert!(seen.len() == 50 && seen.iter().all(|calls| *calls <= 2));
    Ok(())
}

#[test]
fn a_call_that_fails_is_tried_again() {
    let (engine, attempts) = (engine(), Arc::new(AtomicU64::new(0)));
    let call = |n: u64| async move {
        match attempts.fetch_add(1, SeqCst) {
            0 => Err(BoxError::from("down")),
            1 => Err(Retry::after(MOMENT, "busy")),
            _ => Ok(n),
        }
    };
    let answers: Dataset<u64> = numbers(&engine, 7..8).try_map_async(three_attempts(&engine), call);
    assert_eq!(in_order(answers), [7]);
}

#[test]
fn a_calls_error_is_the_source_of_the_jobs() {
    let engine = engine();
    let call = |n: u64| async move { u8::try_from(n).map(u64::from) };
    let error = numbers(&engine, 300..301).try_map_async(&engine.limit(), call).count().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TaskFailed);
    assert!(error.source().unwrap().is::<TryFromIntError>());
}

#[test]
fn a_record_that_has_used_up_its_attempts_comes_out_with_its_error() {
    let engine = engine();
    let failed = failure(&engine, three_attempts(&engine), || Some("the shop is shut".into()));
    let facts: (&u64, u32, bool) = (failed.record(), failed.attempts(), failed.timed_out());
    assert_eq!(facts, (&7, 3, false));
    let message: &str = failed.message();
    assert!(message.contains("the shop is shut") && !failed.to_string().is_empty());
    assert_eq!(failed.into_record(), 7_u64);
}

#[test]
fn an_error_can_forbid_another_attempt() {
    let engine = engine();
    assert_eq!(failure(&engine, three_attempts(&engine), || Some(Retry::never("no such item"))).attempts(), 1);
}

#[test]
fn an_attempt_that_never_ends_times_out() {
    let engine = engine();
    let failed = failure(&engine, three_attempts(&engine).timeout(MOMENT), || None);
    assert_eq!((failed.attempts(), failed.timed_out()), (3, true));
}

#[test]
fn calls_can_use_the_programs_own_runtime() -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("own").enable_all().build()?;
    let engine = builder().runtime(runtime.handle().clone()).build()?;
    let call = |_| async {
        let spawned = tokio::spawn(async { u64::from(std::thread::current().name() == Some("own")) });
        spawned.await.unwrap()
    };
    assert_eq!(in_order(numbers(&engine, 0..2).map_async(&engine.limit(), call)), [1, 1]);
    Ok(())
}
