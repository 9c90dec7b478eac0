//! Where tasks would like to run, and how long they wait for it.

use std::sync::Arc;

use tindra_lineage::{Dependency, Mapping, Node};
use tindra_scheduler_actor::backend::{TaskMetrics, TaskReport, WorkerLoss};

use super::{Graph, Story, job, source};

/// A partition for each host; for an empty name, one with no preference.
fn on_hosts(graph: &Graph, hosts: &[&str]) -> Arc<Node> {
    let node = graph.source(hosts.len());
    let named = |host: &&str| if host.is_empty() { Vec::new() } else { vec![Arc::from(*host)] };
    node.set_preferred_hosts(hosts.iter().map(named).collect());
    node
}

fn preferring(hosts: &[&str]) -> Arc<Node> {
    on_hosts(&Graph::default(), hosts)
}

fn zip(graph: &Graph, sides: &[&Arc<Node>]) -> Arc<Node> {
    let edge = |side: &&Arc<Node>| Dependency::Narrow(Arc::clone(side), Mapping::OneToOne);
    graph.node(sides[0].partitions(), sides.iter().map(edge).collect())
}

/// Worker 0 has a dataset cached and is busy with another job. Job 2, stage 2, wants that dataset.
fn waiting_for_worker_0(workers: &[(&str, usize)]) -> Story {
    let (cached, mut story) = (source(1), Story::on(workers));
    cached.set_cached(true);
    story.submit(job(0, &cached));
    story.succeed_caching("0.0/0@0", &cached);
    story.submit(job(1, &source(1)));
    story.submit(job(2, &cached));
    assert_eq!(story.placed(), "0.0/0@0 1.0/0@0");
    story
}

#[test]
fn a_task_prefers_its_cache_then_its_own_hosts_then_those_of_its_first_parent_that_has_any() {
    let (graph, mut story) =
        (Graph::default(), Story::on(&[("a", 1), ("b", 1), ("c", 1), ("d", 1)]));
    let zipped =
        zip(&graph, &[&graph.source(1), &on_hosts(&graph, &["b"]), &on_hosts(&graph, &["a"])]);
    story.submit(job(0, &zipped));
    story.succeed("0.0/0@1");
    zipped.set_preferred_hosts(vec![vec!["c".into()]]);
    story.submit(job(1, &zipped));
    zipped.set_cached(true);
    story.submit(job(2, &zipped));
    story.wait_millis(3000);
    story.succeed_caching("2.0/0@0", &zipped);
    story.succeed("1.0/0@2");
    story.submit(job(3, &zipped));
    assert_eq!(story.running(), "3.0/0@0");
}

#[test]
fn each_partition_of_a_union_prefers_what_its_own_side_does() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1), ("b", 1), ("c", 1)]));
    let sides = [on_hosts(&graph, &["c"]), graph.source(0), on_hosts(&graph, &["a", "b"])];
    story.submit(job(0, &graph.union(&sides)));
    assert_eq!(story.placed(), "0.0/1@0 0.0/2@1 0.0/0@2");
}

#[test]
fn reducers_prefer_the_hosts_with_a_fifth_of_their_input_unless_it_is_small() {
    for (unit, placed) in
        [(1 << 20, "1.0/0@1 1.0/1@2 1.0/2@3"), (1, "1.0/0@0 1.0/1@1 1.0/2@2 1.0/3@3")]
    {
        let (graph, mut story) =
            (Graph::default(), Story::on(&[("a", 1), ("b", 1), ("c", 1), ("d", 1)]));
        story.submit(job(0, &graph.shuffle(&graph.source(4), 4)));
        story.placed();
        for map in 0..4 {
            let metrics =
                TaskMetrics { shuffle_bytes_written: (map + 1) * unit, ..TaskMetrics::default() };
            story.report(
                &story.run(&format!("0.0/{map}@{map}")),
                TaskReport { metrics, ..TaskReport::default() },
            );
        }
        assert_eq!(story.placed(), placed);
    }
}

#[test]
fn a_dataset_zipped_with_itself_thirty_times_is_searched_once() {
    let (graph, mut story) = (Graph::default(), Story::on(&[("a", 1), ("b", 1)]));
    let tangle = (0..30).fold(graph.source(1), |last, _| zip(&graph, &[&last, &last]));
    story.submit(job(0, &zip(&graph, &[&tangle, &on_hosts(&graph, &["b"])])));
    assert_eq!(story.placed(), "0.0/0@1");
}

#[test]
fn a_task_waits_once_for_a_busy_host() {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &preferring(&["b", "b"])));
    story.wait_millis(2999);
    assert_eq!(story.placed(), "0.0/0@1");
    story.wait_millis(1);
    assert_eq!(story.placed(), "0.0/1@0");
    assert_eq!(story.rig.next_wake(), None);
}

#[test]
fn a_task_waits_once_for_its_worker_and_again_for_that_host() {
    for (other_host, wait) in [("a", 3000), ("b", 6000)] {
        let mut story = waiting_for_worker_0(&[("a", 1), (other_host, 1)]);
        story.wait_millis(wait - 1);
        assert_eq!(story.placed(), "");
        story.wait_millis(1);
        assert_eq!(story.placed(), "2.0/0@1");
    }
}

#[test]
fn a_task_whose_worker_goes_takes_another_on_that_host_at_once() {
    let mut story = waiting_for_worker_0(&[("a", 1), ("b", 1), ("a", 1)]);
    story.lose_worker(0, WorkerLoss::Crashed);
    assert!(story.placed().contains("2.0/0@2"));
}

#[test]
fn nobody_waits_for_a_host_that_is_not_there_or_has_gone() {
    let mut story = Story::on(&[("a", 3), ("b", 1)]);
    story.submit(job(0, &preferring(&["z", "b", "b"])));
    assert_eq!(story.placed(), "0.0/0@0 0.0/1@1");
    story.lose_worker(1, WorkerLoss::Removed);
    assert_eq!(story.placed(), "0.0/1@0 0.0/2@0");
}

#[test]
fn a_slot_goes_to_the_task_that_prefers_it_before_one_that_does_not_mind() {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &preferring(&["", "a"])));
    assert_eq!(story.placed(), "0.0/1@0 0.0/0@1");
}

#[test]
fn a_local_launch_restarts_the_wait_only_if_no_slot_stands_idle() {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &preferring(&["b"; 6])));
    story.wait_millis(2000);
    story.succeed("0.0/0");
    story.wait_millis(1000);
    assert_eq!(story.placed(), "0.0/0@1 0.0/1@1 0.0/2@0");
    story.succeed("0.0/1 0.0/2");
    story.wait_millis(2999);
    assert_eq!(story.placed(), "0.0/3@1");
    story.wait_millis(1);
    assert_eq!(story.placed(), "0.0/4@0");
}

#[test]
fn with_one_worker_no_timer_is_ever_set() {
    let settings = tindra_scheduler_actor::Settings {
        speculation: true,
        exclusion: true,
        ..Default::default()
    };
    let mut story = Story::with(settings, &[("a", 1)]);
    story.submit(job(0, &preferring(&["b", "c"])));
    story.fail("0.0/0");
    story.succeed("0.0/0");
    assert_eq!((story.running(), story.rig.next_wake()), ("0.0/1@0".into(), None));
}
