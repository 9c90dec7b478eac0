//! An action or a scope as one thing, and what the history keeps.

use std::time::Duration;

use tindra::status::{ActionStatus, JobState};
use tindra::{Engine, ErrorKind, JobHandle};

use crate::{Gate, Tap, engine, eventually};

fn only_action(engine: &Engine) -> ActionStatus {
    let status = engine.status();
    let [action] = status.actions() else { panic!("{status:#?}") };
    action.clone()
}

fn fail(engine: &Engine) {
    engine.range(300..301, 1).try_map(u8::try_from).count().name("broken").wait().unwrap_err();
}

#[test]
fn a_sort_is_one_action_with_its_sample() {
    let engine = engine(2);
    let job = engine.range(0..1000, 4).sort_by(|n| 1000 - n).collect().submit().unwrap();
    let id = job.id();
    job.wait().unwrap();
    let (action, status) = (only_action(&engine), engine.status());
    let (overall, jobs) = (action.overall(), status.jobs());
    assert_eq!((overall.info().id(), overall.info().action()), (id, "collect"));
    assert_eq!((overall.state(), action.job_count()), (JobState::Succeeded, 2));
    assert_eq!(action.job_ids(), Vec::from_iter(jobs.iter().map(|job| job.info().id())));
    assert!(jobs.iter().all(|job| job.info().action_id() == id));
    assert!(overall.elapsed() >= jobs.iter().map(|job| job.elapsed()).sum::<Duration>());
    assert_eq!(overall.tasks().done(), jobs.iter().map(|job| job.tasks().done()).sum::<u64>());
}

#[test]
fn a_scope_counts_the_jobs_that_have_left_the_history_and_fails_with_its_body() {
    let engine = Engine::builder().history(2).build().unwrap();
    let (numbers, inner) = (engine.range(0..10, 2), engine.clone());
    let scope = engine.scope(async move {
        for _ in 0..4 {
            numbers.count().await?;
        }
        inner.scope(async move { Ok(numbers.count().await?) }).await?;
        Err::<(), _>("the totals differ".into())
    });
    scope.wait().unwrap_err();
    let action = only_action(&engine);
    assert_eq!((action.job_count(), action.job_ids().len()), (5, 2));
    assert_eq!(action.overall().metrics().records_read(), 50);
    assert!(action.overall().error().unwrap().message().contains("the totals differ"));
    let totals = engine.status().totals().clone();
    assert_eq!((totals.actions_failed(), totals.jobs_failed(), totals.jobs_succeeded()), (1, 0, 5));
}

#[test]
fn a_scope_is_listed_while_it_has_no_job_and_until_it_is_dropped() {
    let engine = engine(1);
    let scope =
        engine.scope(std::future::pending::<Result<(), _>>()).pool("acme").submit().unwrap();
    assert_eq!(only_action(&engine).overall().state(), JobState::Running);
    assert_eq!(engine.status().pools()[0].name(), "acme");
    drop(scope);
    let error = eventually(|| only_action(&engine).overall().error().cloned());
    assert_eq!((error.kind(), engine.status().pools().len()), (ErrorKind::Cancelled, 0));
}

#[test]
fn a_stream_runs_until_its_last_record_or_its_error() {
    let engine = engine(1);
    let numbers = engine.range(254..258, 4).try_map(u8::try_from);
    let mut records = numbers.stream().wait().unwrap().blocking();
    records.next().unwrap().unwrap();
    assert_eq!(only_action(&engine).overall().state(), JobState::Running);
    assert!(records.any(|record| record.is_err()));
    assert_eq!(only_action(&engine).overall().state(), JobState::Failed);
}

#[test]
fn a_stream_that_nobody_reads_is_cancelled_at_once() {
    let engine = engine(1);
    let stream = engine.range(0..10, 4).stream().wait().unwrap();
    assert!(engine.cancel_job(only_action(&engine).overall().info().id()));
    assert_eq!(only_action(&engine).overall().state(), JobState::Cancelled);
    drop(stream);
    assert_eq!(engine.status().totals().actions_succeeded(), 0);
}

#[test]
fn a_scope_runs_for_as_long_as_its_detached_actions() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let member = engine.range(0..1, 1).tap(move |_| pass()).count();
    engine.scope(async move { Ok(member.submit().map(JobHandle::detach)?) }).wait().unwrap();
    gate.await_arrival();
    assert_eq!(only_action(&engine).overall().state(), JobState::Running);
    drop(gate);
    eventually(|| (only_action(&engine).overall().state() == JobState::Succeeded).then_some(()));
}

#[test]
fn a_failure_outlasts_many_successes() {
    let engine = Engine::builder().history(4).build().unwrap();
    fail(&engine);
    (0..50).for_each(|_| drop(engine.range(0..1, 1).count().wait()));
    let status = engine.status();
    assert_eq!((status.jobs().len(), status.actions().len()), (4, 4));
    assert_eq!(status.jobs()[0].info().name(), Some("broken"));
    assert_eq!(status.actions()[0].overall().info().name(), Some("broken"));
}

#[test]
fn with_no_history_live_jobs_and_totals_are_still_known() {
    let (engine, (gate, pass)) = (Engine::builder().history(0).build().unwrap(), Gate::new());
    fail(&engine);
    let job = engine.range(0..1, 1).tap(move |_| pass()).count().submit().unwrap();
    gate.await_arrival();
    assert_eq!((engine.status().jobs().len(), engine.status().pools()[0].running_tasks()), (1, 1));
    drop(gate);
    job.wait().unwrap();
    let status = engine.status();
    let totals = status.totals();
    assert!(status.jobs().is_empty() && status.actions().is_empty());
    assert_eq!(
        (totals.jobs_failed(), totals.jobs_succeeded(), totals.tasks_succeeded()),
        (1, 1, 1)
    );
    assert_eq!((totals.metrics().records_read(), totals.job_times().count()), (2, 2));
}

#[test]
fn histograms_tell_a_job_that_waited_from_one_that_ran() {
    let (engine, (gate, pass)) =
        (Engine::builder().max_running_jobs(1).build().unwrap(), Gate::new());
    let first = engine.range(0..1, 1).tap(move |_| pass()).count().submit().unwrap();
    gate.await_arrival();
    let (second, bound) = (engine.range(0..1, 1).count().submit().unwrap(), Duration::from_secs(1));
    eventually(|| (engine.status().jobs()[1].queued() > bound).then_some(()));
    drop(gate);
    assert_eq!((first.wait().unwrap(), second.wait().unwrap()), (1, 1));
    let totals = engine.status().totals().clone();
    let within = [totals.job_times(), totals.job_waits()]
        .map(|times| (times.buckets().find(|bucket| bucket.0 == bound).unwrap().1, times.count()));
    assert_eq!(within, [(0, 2), (1, 2)]);
    assert_eq!(totals.job_times().sum(), totals.job_time());
    let elapsed: Duration = engine.status().jobs().iter().map(|job| job.elapsed()).sum();
    assert_eq!(totals.job_time(), elapsed);
}
