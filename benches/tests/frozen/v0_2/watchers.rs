//! Scopes, mapped actions, and watching an action from many places.

use std::error::Error as _;
use std::future;
use std::num::TryFromIntError;
use std::pin::Pin;

use futures_util::{Stream, StreamExt};
use serde_json::json;
use tindra::status::JobState;
use tindra::{Action, BoxError, Error, ErrorKind, JobId, JobUpdate, JobWatcher, Progress};

use super::support::{Outcome, engine, eventually, kind, numbers, unanswered};

#[test]
fn an_actions_result_is_mapped() -> Outcome {
    let (engine, unit) = (engine(), String::from(" in all"));
    let report: Action<String> = numbers(&engine, 0..4).count().map(move |count: u64| {
        let unit: String = unit;
        count.to_string() + &unit
    });
    assert_eq!(report.wait()?, "4 in all");
    Ok(())
}

#[test]
fn a_scope_lends_its_pool_to_the_actions_in_it() -> Outcome {
    let engine = engine();
    let numbers = numbers(&engine, 0..4);
    let scope: Action<u64> = engine.scope(async move { Ok(numbers.count().await? + numbers.sum().await?) });
    assert_eq!(scope.pool("acme").wait()?, 10);
    let status = engine.status();
    assert_eq!(Vec::from_iter(status.jobs().iter().map(|job| job.info().pool())), ["acme", "acme"]);
    assert_eq!(status.actions().len(), 1);
    Ok(())
}

#[test]
fn a_scope_passes_on_an_actions_error_and_wraps_any_other() {
    let engine = engine();
    let failing = numbers(&engine, 0..1).try_map(|_| Err::<u64, _>("no")).boxed().count();
    assert_eq!(kind(engine.scope(async { Ok(failing.await?) }).wait()), ErrorKind::TaskFailed);
    let error = engine.scope::<u64>(async { Ok(u8::try_from(300_u64)?.into()) }).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::HandlerFailed);
    assert!(error.source().unwrap().is::<TryFromIntError>());
}

#[test]
fn a_shared_result_is_there_for_every_clone() -> Outcome {
    let engine = engine();
    let handle = numbers(&engine, 0..4).count().submit()?;
    let id: JobId = handle.id();
    let watcher: JobWatcher<u64> = handle.share();
    let waited: Result<u64, Error> = watcher.clone().wait();
    assert_eq!((waited?, watcher.id(), watcher.state()), (4, id, JobState::Succeeded));
    let result: Option<Result<&u64, &Error>> = watcher.result();
    assert!(matches!(result, Some(Ok(4))));
    let progress: Progress = watcher.progress();
    assert_eq!((progress.tasks_done(), progress.fraction()), (2, 1.0_f64));
    Ok(())
}

#[actix_web::test]
async fn updates_end_with_the_outcome() -> Outcome {
    fn movable(updates: impl Stream<Item = JobUpdate> + Send + Unpin + 'static) -> impl Stream<Item = JobUpdate> {
        updates
    }

    let engine = engine();
    let watcher = numbers(&engine, 0..4).count().submit()?.share();
    let last: JobUpdate = movable(watcher.updates()).collect::<Vec<_>>().await.pop().unwrap();
    assert_eq!(last, watcher.latest());
    let facts: (JobState, Progress, Option<ErrorKind>) = (last.state(), last.progress(), last.error_kind());
    assert_eq!(facts, (JobState::Succeeded, watcher.progress(), None));

    let written = serde_json::to_value(last)?;
    let expected = json!({ "state": "succeeded", "tasks_done": 2, "tasks_total": 2, "fraction": 1.0, "error": null });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(written.get(field), Some(value), "{field}");
    }
    let outcome: Pin<Box<dyn Future<Output = Result<u64, Error>> + Send>> = watcher.into_future();
    assert_eq!(outcome.await?, 4);
    Ok(())
}

#[test]
fn a_watcher_cancels_its_action() -> Outcome {
    let engine = engine();
    let handle = unanswered(&engine, &engine.limit()).submit()?;
    let watcher: JobWatcher = handle.watch();
    assert!(watcher.result().is_none() && !watcher.state().has_ended());
    let () = watcher.cancel();
    assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
    let outcome: Result<(), Error> = watcher.clone().wait();
    assert_eq!((kind(outcome), watcher.state()), (ErrorKind::Cancelled, JobState::Cancelled));
    assert_eq!(watcher.latest().error_kind(), Some(ErrorKind::Cancelled));
    assert_eq!(serde_json::to_value(watcher.latest())?["error"], "cancelled");
    Ok(())
}

#[test]
fn dropping_the_last_sharer_cancels_the_action() -> Outcome {
    let engine = engine();
    let handle = engine.scope(future::pending::<Result<u64, BoxError>>()).submit()?;
    let onlooker = handle.watch();
    drop(handle.share());
    assert_eq!(eventually(|| onlooker.latest().error_kind()), ErrorKind::Cancelled);
    Ok(())
}
