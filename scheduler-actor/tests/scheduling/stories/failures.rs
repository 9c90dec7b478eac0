//! Task failures: what is retried, what counts, and how far a failure reaches.

use std::time::Duration;

use tindra_lineage::{FailureKind, StageId};
use tindra_scheduler_actor::Notice;
use tindra_scheduler_actor::backend::{TaskOutcome, TaskReport, WorkerLoss};
use tindra_scheduler_actor::dag::JobSpec;

use super::{Graph, Story, basic, job, source};

#[test]
fn a_retry_goes_ahead_of_tasks_not_yet_tried() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &source(4)));
    story.succeed("0.0/0");
    story.fail("0.0/1");
    story.finish();
    assert_eq!(story.launched(), "0.0/0 0.0/1 0.0/1 0.0/2 0.0/3");
}

#[test]
fn each_task_has_its_own_attempts_under_new_ids() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &source(10)));
    for run in 0..40 {
        let task = format!("0.0/{}", run / 4);
        let assignment = story.run(&task).launch.tasks[0];
        assert_eq!((assignment.task.0, u64::from(assignment.attempt)), (run, run % 4));
        if run % 4 < 3 { story.fail(&task) } else { story.succeed(&task) }
    }
    assert_eq!(story.stage_log(), "+0.0 =0.0");
    assert!(story.has_succeeded(0));
}

#[test]
fn the_fourth_failure_fails_the_job_and_stops_the_other_tasks() {
    let mut story = Story::on(&[("a", 2)]);
    story.submit(job(0, &source(2)));
    story.fail("0.0/1 0.0/1 0.0/1 0.0/1");
    let failure = story.failure(0);
    assert_eq!(failure.message, "boom (the task failed 4 times in stage attempt 0)");
    assert_eq!((failure.stage, failure.partition), (Some(StageId(0)), Some(1)));
    assert_eq!((story.running(), story.killed()), ("0.0/0@0".into(), "0.0/0@0".into()));
}

#[test]
fn being_killed_refused_a_commit_or_removed_is_no_failure() {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(JobSpec { max_attempts: 1, ..job(0, &source(1)) });
    story.end("0.0/0", TaskOutcome::Killed);
    story.end("0.0/0", TaskOutcome::CommitDenied);
    story.lose_worker(0, WorkerLoss::Removed);
    story.succeed("0.0/0@1");
    assert!(story.has_succeeded(0));
}

#[test]
fn a_crash_counts_against_the_task_that_was_running() {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(JobSpec { max_attempts: 1, ..job(0, &source(1)) });
    story.lose_worker(0, WorkerLoss::Crashed);
    assert_eq!(story.failure(0).message, "its worker crashed: it was unplugged");
}

#[test]
fn a_crash_counts_against_no_task_of_a_batch_but_each_then_runs_alone() {
    let mut story = Story::on(&[]);
    story.add_worker_with("a", 1, 0, Duration::from_secs(1));
    story.submit(JobSpec { max_attempts: 1, ..job(0, &source(9)) });
    story.succeed("0.0/0");
    assert_eq!(story.run("0.0/1").launch.tasks.len(), 4);
    story.lose_worker(0, WorkerLoss::Crashed);
    story.launched();
    story.add_worker_with("b", 1, 0, Duration::from_secs(1));
    story.finish();
    assert!(story.launched().starts_with("0.0/1 0.0/2 0.0/3 0.0/4 0.0/5 0.0/7"));
    assert!(story.has_succeeded(0));
}

#[test]
fn a_failure_that_would_only_repeat_is_not_retried() {
    for kind in [FailureKind::Codec, FailureKind::OutputExists, FailureKind::BadInput] {
        let mut story = Story::on(&[("a", 1)]);
        story.submit(job(0, &source(1)));
        story.fail_with("0.0/0", kind);
        assert_eq!(story.failure(0).kind, kind);
    }
}

#[test]
fn the_child_of_a_failed_stage_is_never_submitted() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &basic()));
    story.fail_with("0.0/0", FailureKind::BadInput);
    assert_eq!(story.stage_log(), "+0.0 !0.0");
    assert_eq!(story.failure(0).message, "boom");
}

#[test]
fn a_failed_stage_fails_just_the_jobs_that_need_it_and_stops_what_only_they_need() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    let [p, q, r] = [(); 3].map(|()| graph.edge(&graph.source(1)));
    story.submit(job(0, &graph.node(1, vec![p.clone()])));
    story.submit(job(1, &graph.node(1, vec![p, q, r.clone()])));
    story.submit(job(2, &graph.node(1, vec![r])));
    story.fail_with("0.0/0", FailureKind::BadInput);
    assert_eq!([0, 1].map(|id| story.failure(id).stage), [Some(StageId(0)); 2]);
    assert_eq!(story.killed(), "2.0/0@0");
    story.finish();
    assert!(story.has_succeeded(2));
}

#[test]
fn the_first_report_of_a_run_stands() {
    let mut story = Story::on(&[("a", 2)]);
    story.submit(JobSpec { max_attempts: 2, ..job(0, &source(2)) });
    let (first, second) = (story.run("0.0/0"), story.run("0.0/1"));
    let failure = tindra_lineage::Failure::new(FailureKind::BadInput, "late");
    story.fail("0.0/0");
    story.report(&first, TaskReport::default());
    story.succeed("0.0/1");
    story.report(
        &second,
        TaskReport { outcome: TaskOutcome::Failed(failure.into()), ..TaskReport::default() },
    );
    assert!(story.outcomes.is_empty());
    story.succeed("0.0/0");
    assert!(story.has_succeeded(0));
    assert_eq!(
        story.notices.iter().filter(|notice| matches!(notice, Notice::RunEnded(_))).count(),
        3
    );
}

#[test]
fn a_job_waits_only_so_long_for_a_worker_and_later_jobs_can_still_run() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &source(2)));
    story.lose_worker(0, WorkerLoss::Removed);
    story.wait_millis(119_000);
    story.add_worker("b", 1);
    story.lose_worker(1, WorkerLoss::Removed);
    story.wait_millis(119_000);
    assert_eq!(story.stage_log(), "+0.0");
    story.wait_millis(1000);
    assert_eq!(story.failure(0).kind, FailureKind::Cluster);

    story.submit(job(1, &source(2)));
    story.add_worker("c", 1);
    story.finish();
    assert!(story.has_succeeded(1));
}
