//! Running again a stage that may give other records.

use std::sync::Arc;

use tindra_lineage::{Dependency, Determinism, FailureKind, Mapping, Node};
use tindra_scheduler_actor::backend::WorkerLoss;

use super::{Graph, Story, after_stages, job};

fn random(graph: &Graph) -> Arc<Node> {
    graph.node_of(Determinism::Indeterminate, 2, Vec::new())
}

fn shuffled_random() -> Arc<Node> {
    let graph = Graph::default();
    graph.shuffle(&random(&graph), 2)
}

fn streaming() -> Story {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit_with_handler(job(0, &shuffled_random()));
    story.finish_stages(1);
    story
}

#[test]
fn a_dataset_is_no_more_determinate_than_its_inputs() {
    let graph = Graph::default();
    let source = graph.source(1);
    let shuffled = graph.shuffle(&source, 1);
    let edges = vec![
        Dependency::Narrow(Arc::clone(&source), Mapping::OneToOne),
        graph.edge(&random(&graph)),
    ];
    let levels = [source, shuffled, graph.node(1, edges)].map(|node| node.determinism());
    assert_eq!(
        levels,
        [Determinism::Determinate, Determinism::Unordered, Determinism::Indeterminate]
    );
}

#[test]
fn an_indeterminate_stage_runs_again_in_full_and_an_unordered_one_in_part() {
    for (level, rerun) in
        [(Determinism::Indeterminate, "0.1/0 0.1/1"), (Determinism::Unordered, "0.1/0")]
    {
        let graph = Graph::default();
        let mut story = after_stages(1, &graph.shuffle(&graph.node_of(level, 2, Vec::new()), 2));
        story.miss("1.0/0", 0);
        story.miss("1.0/1", 0);
        story.finish();
        assert_eq!(story.launched(), format!("{rerun} 1.1/0 1.1/1"));
    }
}

#[test]
fn a_chain_of_indeterminate_stages_runs_again_in_order() {
    let graph = Graph::default();
    let mut story =
        after_stages(2, &(0..3).fold(random(&graph), |last, _| graph.shuffle(&last, 2)));
    story.lose_worker(1, WorkerLoss::Removed);
    story.miss("2.0/0", 1);
    story.finish();
    assert_eq!(story.launched(), "0.1/0 0.1/1 1.1/0 1.1/1 2.1/0 2.1/1 3.0/0 3.0/1");
}

#[test]
fn results_that_the_user_has_not_seen_are_computed_again() {
    let mut story = after_stages(1, &shuffled_random());
    let outdated = story.run("1.0/0").launch.tasks[0].task;
    story.succeed("1.0/0");
    story.miss("1.0/1", 0);
    story.finish();
    assert_eq!(story.launched(), "0.1/0 0.1/1 1.1/0 1.1/1");
    let winners = story.outcomes[&0].as_ref().unwrap();
    assert!(winners.len() == 2 && winners.iter().all(|winner| winner.task != outdated));
}

#[test]
fn results_that_the_user_has_seen_fail_the_job_and_the_error_suggests_a_checkpoint() {
    let mut story = streaming();
    story.succeed("1.0/0");
    story.miss("1.0/1", 0);
    assert_eq!(story.failure(0).kind, FailureKind::RecoveryFailed);
    assert!(story.failure(0).message.contains("`checkpoint`"));
    assert_eq!(story.launched(), "");
}

#[test]
fn a_result_that_may_have_been_committed_cannot_be_rolled_back() {
    let mut story = after_stages(1, &shuffled_random());
    assert!(story.may_commit("1.0/0"));
    story.miss("1.0/1", 0);
    assert_eq!(story.failure(0).kind, FailureKind::RecoveryFailed);
}

#[test]
fn a_result_from_the_old_records_that_comes_late_is_not_delivered() {
    let mut story = streaming();
    story.miss("1.0/0", 0);
    assert_eq!(story.killed(), "1.0/1@1");
    story.succeed("1.0/1");
    assert!(story.calls.is_empty());
    story.finish();
    assert_eq!(story.launched(), "0.1/0 0.1/1 1.1/0 1.1/1");
}

#[test]
fn a_leftover_task_of_an_indeterminate_stage_does_not_count_for_the_next_attempt() {
    let graph = Graph::default();
    let sampled = graph.node_of(Determinism::Indeterminate, 2, vec![graph.edge(&graph.source(2))]);
    let mut story = after_stages(1, &graph.shuffle(&sampled, 1));
    story.miss("1.0/0", 0);
    story.succeed("0.1/0 1.0/1");
    story.finish();
    assert_eq!(story.launched(), "0.1/0 1.1/0 1.1/1 2.0/0");
}

#[test]
fn a_shuffle_whose_input_was_replaced_between_jobs_is_written_again() {
    let graph = Graph::default();
    let shared = graph.shuffle(&random(&graph), 2);
    let further = graph.shuffle(&shared, 2);
    let mut story = after_stages(3, &further);
    story.submit(job(1, &shared));
    story.miss("4.0/0", 0);
    story.finish();
    story.stage_log();
    story.submit(job(2, &further));
    story.finish();
    assert_eq!(story.stage_log(), "+6.0 =6.0 +7.0 =7.0");
}
