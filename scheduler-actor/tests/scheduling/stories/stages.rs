//! Cutting, sharing, skipping and ordering stages, and handing results to the waiter.

use std::sync::Arc;

use tindra_lineage::{CodeId, Dependency, Failure, FailureKind, JobId, Mapping, Node, StageId};
use tindra_scheduler_actor::backend::WorkerLoss;
use tindra_scheduler_actor::dag::{Goal, JobSpec};
use tindra_scheduler_actor::{Pool, Settings};

use super::{Graph, Story, after_stages, basic, job, long, source};

fn job_on(id: u64, last: &Arc<Node>, partitions: &[u32]) -> JobSpec {
    let goal = Goal::Results {
        code: CodeId(99),
        partitions: partitions.into(),
        irrevocable: false,
        allows_shares: true,
        record_limit: None,
    };
    JobSpec { goal, ..job(id, last) }
}

fn narrow(parent: &Arc<Node>) -> Dependency {
    Dependency::Narrow(Arc::clone(parent), Mapping::OneToOne)
}

fn parents(story: &Story) -> Vec<Vec<u64>> {
    let ids = |parents: &[StageId]| parents.iter().map(|id| id.0).collect();
    story.stages_of(0).iter().map(|stage| ids(&stage.parents)).collect()
}

#[test]
fn the_handler_gets_positions_in_the_request_one_call_at_a_time() {
    let mut story = Story::on(&[("a", 4)]);
    story.submit_with_handler(job_on(0, &source(4), &[3, 1]));
    assert_eq!(story.launched(), "0.0/0 0.0/1");
    assert_eq!(["0.0/0", "0.0/1"].map(|task| story.run(task).launch.tasks[0].partition), [3, 1]);
    story.succeed("0.0/1 0.0/0");
    assert_eq!(story.calls, [[1]]);
    story.handler_returns(0, Ok(()));
    assert_eq!(story.calls, [[1], [0]]);
    assert!(story.outcomes.is_empty());
    story.handler_returns(0, Ok(()));
    assert!(story.has_succeeded(0));
}

#[test]
fn a_job_on_no_partitions_succeeds_with_no_stage_or_worker() {
    let mut story = Story::on(&[]);
    story.submit(job_on(0, &basic(), &[]));
    assert!(story.has_succeeded(0) && story.stages_of(0).is_empty());
}

#[test]
fn a_failing_handler_ends_its_own_job_and_no_other() {
    let mut story = Story::on(&[("a", 3)]);
    story.submit_with_handler(job(0, &source(2)));
    story.submit(job(1, &source(1)));
    story.succeed("0.0/0");
    story.handler_returns(0, Err(Failure::new(FailureKind::HandlerFailed, "boom")));
    assert_eq!(story.failure(0).kind, FailureKind::HandlerFailed);
    assert_eq!(story.killed(), "0.0/1@0");
    story.finish();
    assert_eq!(story.launched(), "0.0/0 0.0/1 1.0/0");
    assert!(story.has_succeeded(1));
}

#[test]
fn narrow_operators_share_one_stage() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    let mapped = graph.node(3, vec![narrow(&graph.source(3))]);
    story.submit(job(0, &graph.node(3, vec![narrow(&mapped)])));
    story.finish();
    assert_eq!(story.launched(), "0.0/0 0.0/1 0.0/2");
}

#[test]
fn a_stage_starts_when_the_last_output_of_its_parent_is_in() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    story.submit(job(0, &graph.shuffle(&graph.source(2), 4)));
    story.succeed("0.0/0");
    assert_eq!(story.launched(), "0.0/0 0.0/1");
    story.succeed("0.0/1");
    assert_eq!(story.launched(), "1.0/0 1.0/1 1.0/2 1.0/3");
    story.finish();
    assert_eq!(story.stage_log(), "+0.0 =0.0 +1.0 =1.0");
}

#[test]
fn a_shuffle_reached_by_two_paths_is_written_once() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    let x = graph.edge(&graph.source(1));
    let y = graph.edge(&graph.node(1, vec![x.clone()]));
    story.submit(job(0, &graph.shuffle(&graph.node(1, vec![x, y]), 1)));
    assert_eq!(parents(&story), [vec![], vec![0], vec![0, 1], vec![2]]);
    story.finish();
    assert_eq!(story.launched(), "0.0/0 1.0/0 2.0/0 3.0/0");
}

#[test]
fn only_the_nearest_shuffles_are_parents() {
    let (graph, mut story) = (Graph::default(), Story::on(&[]));
    let a = graph.edge(&graph.source(1));
    let c = graph.shuffle(&graph.shuffle(&graph.source(1), 1), 1);
    story.submit(job(0, &graph.node(1, vec![a, narrow(&c)])));
    assert_eq!(parents(&story), [vec![], vec![], vec![1], vec![0, 2]]);
}

#[test]
fn a_later_job_lists_a_finished_shuffle_as_skipped() {
    let last = basic();
    let mut story = after_stages(2, &last);
    story.submit(job(1, &last));
    let listed: Vec<_> =
        story.stages_of(1).iter().map(|stage| (stage.id.0, stage.skipped)).collect();
    assert_eq!(listed, [(2, true), (3, false)]);
    story.finish();
    assert_eq!(story.stage_log(), "+3.0 =3.0");
}

#[test]
fn jobs_share_a_running_stage_and_go_on_from_it_oldest_first() {
    let (last, mut story) = (basic(), Story::on(&[("a", 9)]));
    (0..3).for_each(|id| story.submit(job(id, &last)));
    assert_eq!(story.launched(), "0.0/0 0.0/1");
    story.succeed("0.0/0 0.0/1");
    assert_eq!(story.stage_log(), "+0.0 =0.0 +1.0 +2.0 +3.0");
    story.finish();
    assert!((0..3).all(|id| story.has_succeeded(id)));
}

#[test]
fn a_job_that_only_writes_shuffles_runs_no_task_the_second_time() {
    let (last, mut story) = (basic(), Story::on(&[("a", 9)]));
    story.submit(JobSpec { goal: Goal::Shuffles, ..job(0, &last) });
    story.succeed("0.0/0");
    assert!(story.outcomes.is_empty());
    story.succeed("0.0/1");
    story.submit(JobSpec { goal: Goal::Shuffles, ..job(1, &last) });
    assert!(story.has_succeeded(0) && story.has_succeeded(1));
    assert_eq!(story.launched(), "0.0/0 0.0/1");
}

#[test]
fn the_two_sides_of_a_join_run_side_by_side() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 9)]));
    let sides = vec![graph.edge(&graph.source(1)), graph.edge(&graph.source(1))];
    story.submit(job(0, &graph.node(1, sides)));
    story.succeed("1.0/0");
    assert_eq!(story.stage_log(), "+0.0 +1.0 =1.0");
    story.succeed("0.0/0");
    assert_eq!(story.stage_log(), "=0.0 +2.0");
}

#[test]
fn a_shared_stage_passes_to_the_next_job_when_the_first_is_cancelled() {
    let (last, mut story) = (long(), Story::on(&[("a", 1)]));
    story.submit(job(0, &last));
    story.submit(JobSpec { pool: Arc::new(Pool::named("other")), ..job(1, &last) });
    story.cancel(0);
    story.succeed("0.0/0");
    assert_eq!(story.run("0.0/1").launch.attempt.job, JobId(0));
    story.succeed("0.0/1");
    let attempt = Arc::clone(&story.run("1.0/0").launch.attempt);
    assert_eq!((attempt.job, &*attempt.pool), (JobId(1), "other"));
}

#[test]
fn jobs_past_a_limit_wait_and_a_pool_with_none_running_goes_first() {
    let mut story =
        Story::with(Settings { max_running_jobs: 2, ..Settings::default() }, &[("a", 9)]);
    (0..3).for_each(|id| story.submit(job(id, &source(1))));
    story.submit(JobSpec { pool: Arc::new(Pool::named("other")), ..job(3, &source(1)) });
    assert_eq!(story.launched(), "0.0/0 1.0/0");
    story.succeed("0.0/0");
    assert_eq!(story.run("2.0/0").launch.attempt.job, JobId(3));
}

/// A job has cached both partitions of a shuffled dataset, whose map outputs were on worker 0.
fn with_only_the_cache_left() -> (Story, Arc<Node>) {
    let (cached, mut story) = (basic(), Story::on(&[("a", 2)]));
    cached.set_cached(true);
    story.submit(job(0, &cached));
    story.succeed("0.0/0");
    story.add_worker("b", 1);
    story.add_worker("c", 1);
    story.succeed("0.0/1");
    story.lose_worker(0, WorkerLoss::Removed);
    ["1.0/0@2", "1.0/1@1"].into_iter().for_each(|task| story.succeed_caching(task, &cached));
    story.finish_stages(2);
    (story, cached)
}

#[test]
fn a_fully_cached_dataset_makes_the_shuffle_behind_it_needless() {
    let (mut story, cached) = with_only_the_cache_left();
    story.submit(job(1, &cached));
    assert_eq!(story.placed(), "3.0/1@1 3.0/0@2");
}

#[test]
fn one_missing_cached_partition_brings_back_the_whole_shuffle() {
    let (mut story, cached) = with_only_the_cache_left();
    story.lose_worker(1, WorkerLoss::Crashed);
    story.submit(job_on(1, &cached, &[0]));
    story.finish();
    assert_eq!(story.launched(), "2.0/0 2.0/1 3.0/0");
}

#[test]
fn an_evicted_block_brings_back_the_shuffle_at_no_cost_in_attempts() {
    let (mut story, cached) = with_only_the_cache_left();
    story.submit(job(1, &cached));
    story.miss("3.0/0", 0);
    (1..=3).for_each(|attempt| {
        story.finish_stages(3);
        story.miss(&format!("3.{attempt}/0"), 0);
    });
    story.finish();
    assert!(story.has_succeeded(1));
}

#[test]
fn lost_output_is_written_again_from_the_cache_and_beside_it() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1), ("b", 1)]));
    let cached = graph.shuffle(&graph.source(2), 2);
    cached.set_cached(true);
    story.submit(job(0, &graph.shuffle(&cached, 1)));
    story.succeed("0.0/0 0.0/1");
    ["1.0/0@0", "1.0/1@1"].into_iter().for_each(|task| story.succeed_caching(task, &cached));
    let first_shuffle = story.stages_of(0)[0].shape.writes.unwrap();
    story.tell_dag(tindra_scheduler_actor::dag::Event::ShuffleLost(first_shuffle));
    story.placed();
    story.miss("2.0/0", 1);
    assert_eq!(story.placed(), "1.1/1@1");
}

#[test]
fn a_cached_partition_on_a_lost_worker_is_computed_anywhere() {
    let (cached, mut story) = (source(2), Story::on(&[("a", 1), ("b", 1), ("c", 1)]));
    cached.set_cached(true);
    story.submit(job(0, &cached));
    ["0.0/0@0", "0.0/1@1"].into_iter().for_each(|task| story.succeed_caching(task, &cached));
    story.lose_worker(0, WorkerLoss::Removed);
    story.placed();
    story.submit(job(1, &cached));
    assert_eq!(story.placed(), "1.0/1@1 1.0/0@2");
}
