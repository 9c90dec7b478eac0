//! A large partition is shared among tasks, whose indexes follow those of the stage's partitions.

use std::sync::Arc;

use tindra_lineage::{Determinism, Node, Sharing, TaskId};
use tindra_scheduler_actor::backend::{Command, PartitionRecords, TaskReport, WorkerLoss};
use tindra_scheduler_actor::dag::Goal;

use super::{Graph, Story, job};

/// A map stage with one partition, and a dataset with two that can divide them.
fn divider(graph: &Graph) -> Arc<Node> {
    let (sharing, edge) =
        (Sharing { divides: true, ..Sharing::default() }, graph.edge(&graph.source(1)));
    graph.node_that(sharing, Determinism::Determinate, 2, vec![edge])
}

/// The map task succeeds, with so many records for each reduce partition.
fn write(story: &mut Story, task: &str, sizes: [u64; 2]) {
    let mut report = TaskReport::default();
    report.metrics.shuffle_records_written = sizes.iter().sum();
    let largest =
        (0..).zip(sizes).map(|(partition, records)| PartitionRecords { partition, records });
    report.notes_mut().largest = largest.collect();
    story.launched();
    story.report(&story.run(task), report);
}

/// Partition 1 of stage 1 has two shares, which run on workers 1 and 2.
fn sharing(last: &Arc<Node>) -> Story {
    let mut story = Story::on(&[("a", 1), ("b", 1), ("c", 1)]);
    story.submit(job(0, last));
    write(&mut story, "0.0/0", [100, 1100]);
    assert_eq!(story.placed(), "1.0/0@0 1.0/2@1 1.0/3@2");
    story
}

fn then_a_shuffle() -> Arc<Node> {
    let graph = Graph::default();
    graph.shuffle(&divider(&graph), 1)
}

fn id(story: &Story, task: &str) -> TaskId {
    story.run(task).launch.tasks[0].task
}

fn inputs(story: &Story, task: &str) -> Vec<TaskId> {
    story.run(task).launch.attempt.inputs[0].all().map(|(_, output)| output.task).collect()
}

fn discarded(story: &Story) -> Vec<TaskId> {
    let tasks = |command: &Command| match command {
        Command::DiscardOutputs(_, tasks) => tasks.clone(),
        _ => Vec::new(),
    };
    story.commands.iter().flat_map(tasks).collect()
}

#[test]
fn a_partition_is_shared_only_if_it_is_large_and_far_larger_and_there_are_slots_to_share_it() {
    for (slots, sizes, allowed, tasks) in [
        (9, [100, 1100], true, 3),
        (9, [10, 1000], true, 2),
        (9, [1100, 2000], true, 2),
        (1, [100, 1100], true, 2),
        (9, [100, 1100], false, 2),
    ] {
        let (mut story, mut spec) =
            (Story::on(&[("a", slots)]), job(0, &divider(&Graph::default())));
        if let Goal::Results { allows_shares, .. } = &mut spec.goal {
            *allows_shares = allowed;
        }
        story.submit(spec);
        write(&mut story, "0.0/0", sizes);
        story.finish();
        assert_eq!(story.launched().split(' ').count(), tasks, "{slots} slots, {sizes:?}");
    }
}

#[test]
fn a_job_ends_only_with_all_the_shares_and_a_failed_one_runs_again_alone() {
    let mut story = sharing(&divider(&Graph::default()));
    story.succeed("1.0/3 1.0/0");
    story.fail("1.0/2");
    assert_eq!((story.launched(), story.outcomes.len()), ("1.0/2".into(), 0));
    story.finish();
    let winners = story.outcomes[&0].as_ref().unwrap().iter().map(|it| (it.index, it.share));
    assert_eq!(winners.collect::<Vec<_>>(), [(0, 0), (1, 0), (1, 1)]);
}

#[test]
fn shares_of_an_attempt_that_lost_its_input_are_never_mixed_with_those_of_the_next() {
    let mut story = sharing(&then_a_shuffle());
    let old = [id(&story, "1.0/2"), id(&story, "1.0/3")];
    story.succeed("1.0/2");
    story.miss("1.0/0", 0);
    write(&mut story, "0.1/0", [100, 1100]);
    story.succeed("1.0/3");
    let new = ["1.1/0", "1.1/4", "1.1/5"].map(|task| id(&story, task));
    story.succeed("1.1/5 1.1/0 1.1/4");
    assert_eq!(inputs(&story, "2.0/0"), new);
    assert!(old.iter().all(|task| discarded(&story).contains(task)));
}

#[test]
fn a_worker_that_goes_while_the_stage_runs_costs_only_its_own_share() {
    let mut story = sharing(&then_a_shuffle());
    let (whole, kept) = (id(&story, "1.0/0"), id(&story, "1.0/2"));
    story.succeed("1.0/2 1.0/3");
    story.lose_worker(2, WorkerLoss::Removed);
    assert_eq!(story.launched(), "1.0/3");
    let again = id(&story, "1.0/3");
    story.succeed("1.0/0 1.0/3");
    assert_eq!(inputs(&story, "2.0/0"), [whole, kept, again]);
    assert_eq!(discarded(&story), []);
}

#[test]
fn a_reader_that_misses_one_share_has_the_whole_partition_written_again() {
    let mut story = sharing(&then_a_shuffle());
    let shares = [id(&story, "1.0/2"), id(&story, "1.0/3")];
    story.succeed("1.0/0 1.0/2 1.0/3");
    story.launched();
    story.miss("2.0/0", 1);
    assert_eq!((story.launched(), discarded(&story)), ("1.1/4 1.1/5".into(), shares.into()));
    story.finish();
    assert!(story.has_succeeded(0));
}
