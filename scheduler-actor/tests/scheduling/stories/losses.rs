//! Lost output and workers, and reports that come late.

use std::thread;
use std::time::Duration;

use tindra_lineage::{Determinism, FailureKind, StageId, WorkerId};
use tindra_scheduler_actor::backend::{TaskReport, WorkerLoss, WorkerSpec};
use tindra_scheduler_actor::{Settings, dag, tasks};

use super::{Graph, Story, after_stages, basic, job, long, source};

#[test]
fn only_the_lost_output_and_the_unfinished_reader_run_again() {
    let mut story = after_stages(1, &basic());
    story.succeed("1.0/0");
    story.miss("1.0/1", 0);
    story.finish();
    assert_eq!(story.launched(), "0.1/0 1.1/1");
    assert_eq!(story.stage_log(), "!1.0 +0.1 =0.1 +1.1 =1.1");
    assert_eq!(story.outcomes[&0].as_ref().unwrap().len(), 2);
}

#[test]
fn a_fetch_failure_forgets_only_the_outputs_that_it_names() {
    let mut story = after_stages(2, &long());
    story.succeed("2.0/1");
    story.miss("2.0/0", 0);
    story.finish();
    assert_eq!(story.launched(), "1.1/0 2.1/0");
}

#[test]
fn a_removed_worker_takes_its_output_of_every_shuffle_but_nothing_runs_until_it_is_missed() {
    let mut story = after_stages(2, &long());
    story.succeed("2.0/0");
    story.lose_worker(0, WorkerLoss::Removed);
    assert_eq!(story.launched(), "");
    story.miss("2.0/1", 0);
    story.finish();
    assert_eq!(story.launched(), "0.1/0 1.1/0 2.1/1");
}

#[test]
fn a_crashed_worker_leaves_its_output_until_its_node_goes_too() {
    let last = basic();
    let mut story = after_stages(2, &last);
    story.lose_worker(0, WorkerLoss::Crashed);
    story.submit(job(1, &last));
    story.finish();
    assert_eq!(story.launched(), "3.0/0 3.0/1");
    story.lose_worker(0, WorkerLoss::Removed);
    story.submit(job(2, &last));
    assert_eq!(story.launched(), "4.0/0");
}

#[test]
fn many_fetch_failures_of_one_attempt_count_once() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    story.submit(job(0, &graph.shuffle(&graph.source(2), 8)));
    story.finish_stages(1);
    (0..8).for_each(|index| story.miss(&format!("1.0/{index}"), 0));
    story.finish();
    assert_eq!(story.stage_log(), "!1.0 +0.1 =0.1 +1.1 =1.1");
}

#[test]
fn four_attempts_in_a_row_that_cannot_fetch_fail_the_job() {
    let (last, mut story) = (basic(), Story::on(&[("a", 1)]));
    story.submit(job(0, &last));
    for attempt in 0..4 {
        story.finish_stages(1);
        story.miss(&format!("1.{attempt}/0"), 0);
    }
    assert_eq!(story.stage_log(), "!1.3");
    let failure = story.failure(0);
    assert_eq!((failure.kind, failure.stage), (FailureKind::RecoveryFailed, Some(StageId(1))));
    assert!(
        failure.message.starts_with("4 attempts") && failure.message.ends_with("no such block")
    );
    story.submit(job(1, &last));
    story.finish_stages(3);
    story.miss("3.0/0", 1);
    story.finish();
    assert!(story.has_succeeded(1));
}

#[test]
fn a_stage_that_succeeds_has_its_failed_attempts_forgiven() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &long()));
    for attempt in 0..3 {
        story.finish_stages(1);
        story.miss(&format!("1.{attempt}/0"), 0);
    }
    story.finish_stages(2);
    story.miss("2.0/0", 0);
    story.miss("1.4/0", 0);
    story.finish();
    assert!(story.has_succeeded(0));
}

#[test]
fn output_lost_while_its_stage_runs_is_written_again_in_the_same_attempt() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1), ("b", 1)]));
    story.submit(dag::JobSpec { max_attempts: 1, ..job(0, &graph.shuffle(&graph.source(3), 1)) });
    story.succeed("0.0/0@0 0.0/2@0");
    story.launched();
    story.lose_worker(0, WorkerLoss::Removed);
    story.finish();
    assert_eq!(story.launched(), "0.0/0 0.0/2 1.0/0");
}

#[test]
fn a_skipped_stage_runs_after_all_when_its_output_is_missed() {
    let last = basic();
    let mut story = after_stages(2, &last);
    story.submit(job(1, &last));
    story.succeed("3.0/1");
    story.miss("3.0/0", 0);
    story.finish();
    assert_eq!(story.launched(), "3.0/0 3.0/1 2.0/0 3.1/0");
}

#[test]
fn a_stage_that_keeps_ending_with_output_missing_fails_its_job() {
    let mut story =
        Story::with(Settings { max_stage_attempts: 2, ..Settings::default() }, &[("a", 1)]);
    story.submit(job(0, &basic()));
    let shuffle = story.stages_of(0)[0].shape.writes.unwrap();
    story.succeed("0.0/0");
    story.tell_dag(dag::Event::ShuffleLost(shuffle));
    story.succeed("0.0/1");
    story.tell_dag(dag::Event::ShuffleLost(shuffle));
    story.succeed("0.1/0");
    assert_eq!(story.stage_log(), "+0.0 !0.0 +0.1 !0.1");
    assert_eq!(story.failure(0).kind, FailureKind::RecoveryFailed);
}

#[test]
fn a_success_from_a_worker_given_up_for_lost_is_not_registered() {
    let mut story = after_stages(0, &basic());
    let late = story.run("0.0/0");
    story.lose_worker(0, WorkerLoss::Removed);
    story.report(&late, TaskReport::default());
    story.succeed("0.0/1");
    assert_eq!(story.placed(), "0.0/0@1");
}

#[test]
fn a_late_introduction_does_not_bring_a_lost_worker_back() {
    let mut story = Story::on(&[]);
    story.lose_worker(7, WorkerLoss::Removed);
    let (id, host, batch_time) = (WorkerId(7), "a".into(), Duration::ZERO);
    story.tell_tasks(tasks::Event::WorkerAdded(WorkerSpec {
        id,
        host,
        slots: 1,
        spare_threads: 0,
        batch_time,
    }));
    story.submit(job(0, &source(1)));
    assert_eq!(story.launched(), "");
}

#[test]
fn output_lost_during_a_rerun_waits_for_the_next_attempt() {
    let mut story = after_stages(1, &basic());
    story.miss("1.0/0", 0);
    story.miss("1.0/1", 1);
    assert_eq!(story.launched(), "0.1/0");
    story.finish();
    assert_eq!(story.launched(), "0.2/1 1.1/0 1.1/1");
}

#[test]
fn a_stale_fetch_failure_cannot_condemn_the_output_that_replaced_it() {
    let mut story = after_stages(1, &basic());
    story.miss("1.0/0", 0);
    story.succeed("0.1/0");
    story.stage_log();
    story.miss("1.0/1", 0);
    story.finish();
    assert_eq!(story.stage_log(), "=1.1");
}

#[test]
fn a_leftover_task_of_a_failed_attempt_counts_and_the_rest_of_that_attempt_never_starts() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1), ("b", 1)]));
    story.submit(job(0, &graph.shuffle(&graph.shuffle(&graph.source(2), 3), 1)));
    story.finish_stages(1);
    story.miss("1.0/0", 0);
    story.succeed("0.1/0");
    assert_eq!(story.killed(), "");
    story.succeed("1.0/1");
    story.finish();
    assert_eq!(story.launched(), "0.1/0 1.1/0 1.1/2 2.0/0");
}

#[test]
fn a_leftover_success_from_a_lost_worker_does_not_count() {
    let mut story = after_stages(1, &long());
    let leftover = story.run("1.0/1@1");
    story.miss("1.0/0", 0);
    story.succeed("0.1/0");
    story.lose_worker(1, WorkerLoss::Crashed);
    story.report(&leftover, TaskReport::default());
    story.succeed("1.1/0");
    assert_eq!(story.launched(), "0.1/0 1.1/0 1.1/1");
}

#[test]
fn of_two_successes_for_one_result_the_first_is_delivered() {
    let mut story = Story::on(&[("a", 3)]);
    story.submit(job(0, &basic()));
    story.finish_stages(1);
    let first = story.run("1.0/0").launch.tasks[0].task;
    story.miss("1.0/1", 0);
    story.succeed("0.1/0 1.0/0 1.1/0");
    assert!(story.outcomes.is_empty());
    story.succeed("1.1/1");
    let winners = story.outcomes[&0].as_ref().unwrap();
    assert_eq!((winners.len(), winners[0].task), (2, first));
}

#[test]
fn a_rerun_stops_when_the_job_succeeds_without_it() {
    let mut story =
        Story::with(Settings { speculation: true, ..Settings::default() }, &[("a", 1), ("b", 1)]);
    story.submit(job(0, &basic()));
    story.succeed("0.0/0 0.0/1 1.0/0");
    story.wait_millis(200);
    story.miss("1.0/1@0", 0);
    story.succeed("1.0/1@1");
    assert!(story.has_succeeded(0));
    assert_eq!(story.killed(), "0.1/0@0");
}

#[test]
fn a_very_deep_lineage_is_rolled_back_and_run_again_on_a_small_stack() {
    const DEPTH: usize = 5000;
    let on_small_stack = thread::Builder::new().stack_size(128 << 10).spawn(|| {
        let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1)]));
        let random = graph.node_of(Determinism::Indeterminate, 1, Vec::new());
        story.submit(job(0, &(0..DEPTH).fold(random, |last, _| graph.shuffle(&last, 1))));
        story.finish_stages(DEPTH);
        story.add_worker("b", 1);
        story.lose_worker(0, WorkerLoss::Removed);
        story.miss(&format!("{DEPTH}.0/0"), 0);
        story.finish();
        assert!(story.has_succeeded(0));
        assert_eq!(story.launched().matches(".1/").count(), DEPTH + 1);
    });
    on_small_stack.unwrap().join().unwrap();
}
