//! Passing over workers on which tasks fail.

use tindra_lineage::FailureKind;
use tindra_scheduler_actor::Settings;
use tindra_scheduler_actor::backend::TaskOutcome;

use super::{Story, job, source};

fn excluding(workers: &[(&str, usize)]) -> Story {
    Story::with(Settings { exclusion: true, ..Settings::default() }, workers)
}

/// Runs a job of one task, which fails on each of these workers and then succeeds.
fn fail_once_on(story: &mut Story, id: u64, workers: &[u64]) {
    story.submit(job(id, &source(1)));
    workers.iter().for_each(|worker| story.fail(&format!("{id}.0/0@{worker}")));
    story.finish();
    story.placed();
}

#[test]
fn a_task_avoids_the_worker_where_it_failed_and_after_two_the_whole_host() {
    let mut story = excluding(&[("a", 1), ("a", 1), ("a", 1), ("b", 1)]);
    let prefers_a = source(1);
    prefers_a.set_preferred_hosts(vec![vec!["a".into()]]);
    story.submit(job(0, &prefers_a));
    story.fail("0.0/0 0.0/0");
    assert_eq!(story.placed(), "0.0/0@0 0.0/0@1 0.0/0@3");
}

#[test]
fn other_tasks_still_run_where_one_has_failed() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &source(3)));
    story.fail("0.0/0");
    story.succeed("0.0/1");
    assert_eq!(story.placed(), "0.0/0@0 0.0/1@1 0.0/2@0 0.0/0@1");
}

#[test]
fn two_failed_tasks_exclude_a_worker_from_the_attempt_and_two_workers_their_host() {
    let mut story = excluding(&[("a", 2), ("a", 2), ("a", 1), ("b", 1)]);
    story.submit(job(0, &source(20)));
    story.fail("0.0/0@0 0.0/4@0");
    story.succeed("0.0/6@0");
    assert!(!story.running().contains("@0"));
    story.fail("0.0/1@1 0.0/5@1");
    story.placed();
    story.finish();
    assert!(story.placed().split(' ').all(|task| task.ends_with("@3")));
    assert!(story.has_succeeded(0));
}

#[test]
fn being_killed_or_refused_a_commit_excludes_nothing() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &source(1)));
    story.end("0.0/0", TaskOutcome::Killed);
    story.end("0.0/0", TaskOutcome::CommitDenied);
    assert_eq!(story.placed(), "0.0/0@0 0.0/0@0 0.0/0@0");
}

#[test]
fn failures_in_two_sets_that_succeeded_exclude_a_worker_from_every_job_for_an_hour() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    (0..2).for_each(|id| fail_once_on(&mut story, id, &[0]));
    assert_eq!(story.rig.next_wake(), None);
    story.submit(job(2, &source(2)));
    story.wait_millis(3_599_999);
    assert_eq!(story.placed(), "2.0/0@1");
    story.wait_millis(1);
    assert_eq!(story.placed(), "2.0/1@0");
}

#[test]
fn two_workers_excluded_from_every_job_exclude_their_host() {
    let mut story = excluding(&[("a", 1), ("a", 1), ("a", 1), ("b", 1)]);
    (0..2).for_each(|id| fail_once_on(&mut story, id, &[0, 1]));
    story.submit(job(2, &source(2)));
    assert_eq!(story.placed(), "2.0/0@3");
}

#[test]
fn failures_in_sets_that_aborted_are_not_held_against_a_worker() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    for id in 0..3 {
        story.submit(job(id, &source(1)));
        story.fail_with(&format!("{id}.0/0@0"), FailureKind::BadInput);
    }
    story.submit(job(3, &source(1)));
    assert_eq!(story.running(), "3.0/0@0");
}

#[test]
fn a_task_excluded_everywhere_spends_its_remaining_attempts_instead_of_waiting() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &source(1)));
    story.fail("0.0/0@0 0.0/0@1 0.0/0@0 0.0/0@1");
    assert_eq!(story.failure(0).kind, FailureKind::TaskFailed);
}

#[test]
fn an_excluded_worker_returns_when_it_is_the_last() {
    let mut story = excluding(&[("a", 1), ("b", 1)]);
    (0..2).for_each(|id| fail_once_on(&mut story, id, &[0]));
    story.submit(job(2, &source(1)));
    story.lose_worker(1, tindra_scheduler_actor::backend::WorkerLoss::Removed);
    assert_eq!(story.placed(), "2.0/0@1 2.0/0@0");
}
