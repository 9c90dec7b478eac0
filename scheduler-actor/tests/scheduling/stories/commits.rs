//! One right to commit for each partition.

use std::time::Duration;

use tindra_lineage::Failure;
use tindra_scheduler_actor::backend::{RunNews, TaskOutcome, WorkerLoss};
use tindra_scheduler_actor::{dag, tasks};

use super::{Story, after_stages, basic, job, source};

/// Result 0 is running in both attempts at its stage, and result 1 in the second.
fn two_attempts() -> Story {
    let mut story = Story::on(&[("a", 3)]);
    story.submit(job(0, &basic()));
    story.finish_stages(1);
    story.miss("1.0/1", 0);
    story.succeed("0.1/0");
    story
}

#[test]
fn the_first_to_ask_may_commit_and_other_partitions_are_independent() {
    let mut story = two_attempts();
    assert_eq!(["1.1/0", "1.0/0", "1.1/1"].map(|task| story.may_commit(task)), [true, false, true]);
}

#[test]
fn nobody_may_commit_after_the_holder_has_succeeded() {
    let mut story = two_attempts();
    assert!(story.may_commit("1.0/0"));
    story.succeed("1.0/0");
    assert!(!story.may_commit("1.1/0"));
}

#[test]
fn only_the_holders_own_failure_frees_the_right() {
    let mut story = two_attempts();
    assert!(story.may_commit("1.0/0"));
    story.fail("1.1/0");
    assert!(!story.may_commit("1.1/0"));
    story.end("1.1/0", TaskOutcome::CommitDenied);
    story.fail("1.0/0");
    assert!(story.may_commit("1.1/0"));
}

#[test]
fn a_task_that_has_been_reported_failed_takes_no_right() {
    let mut story = after_stages(0, &source(1));
    let failed = story.run("0.0/0").launch;
    story.fail("0.0/0");
    story.tell_tasks(tasks::Event::Run(failed.run, RunNews::CommitRequested(failed.tasks[0].task)));
    assert!(story.commands.is_empty());
    assert!(story.may_commit("0.0/0"));
}

#[test]
fn the_right_outlives_a_retry_of_the_stage() {
    let mut story = after_stages(1, &basic());
    assert!(story.may_commit("1.0/0"));
    story.miss("1.0/1", 0);
    story.succeed("0.1/0");
    assert!(!story.may_commit("1.1/0"));
}

#[test]
fn a_right_held_in_the_middle_of_a_lost_batch_is_freed() {
    let mut story = Story::on(&[]);
    story.add_worker_with("a", 1, 0, Duration::from_secs(1));
    story.submit(job(0, &source(9)));
    story.succeed("0.0/0");
    let batch = story.run("0.0/1").launch;
    story.tell_tasks(tasks::Event::Run(batch.run, RunNews::CommitRequested(batch.tasks[1].task)));
    story.lose_worker(0, WorkerLoss::Removed);
    story.add_worker("b", 2);
    assert!(story.may_commit("0.0/2"));
}

#[test]
fn nobody_may_commit_after_cancellation_or_shutdown() {
    let mut story = after_stages(0, &source(1));
    story.submit(job(1, &source(1)));
    story.cancel(0);
    assert!(!story.may_commit("0.0/0"));
    story.tell_dag(dag::Event::Stopping(Failure::shut_down()));
    assert!(!story.may_commit("1.0/0"));
}
