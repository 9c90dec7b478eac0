//! Links that are cut, slow or behind a firewall.

use std::collections::BTreeSet;

use tindra::{Dataset, Engine, ErrorKind, Plans, plan};

use crate::examples::*;
use crate::nodes::{self, Link, Node, eventually, on_two_nodes, on_two_nodes_with};

const IMPATIENT: [(&str, &str); 1] = [("TINDRA_SILENCE_SECONDS", "4")];
const RECORDS: u64 = 100_000;

fn engine() -> Engine {
    Engine::builder().ray(nodes::address(), Plans::new()).build().unwrap()
}

fn working_nodes(engine: &Engine) -> BTreeSet<Node> {
    let nodes = plan!(|engine| engine.range(0..2, 2).map(|_| Node::here().0).collect());
    nodes.wait().unwrap().into_iter().map(Node).collect()
}

/// A shuffle that has been written, a part on each host.
fn written_shuffle(engine: &Engine) -> Dataset<u64> {
    let numbers = plan!(|engine| engine.range(0..RECORDS, 4).repartition(4).boxed());
    numbers.write_shuffles().wait().unwrap();
    numbers
}

#[track_caller]
fn assert_whole(engine: &Engine, numbers: Dataset<u64>) {
    let sum = plan!(|engine, numbers: Dataset<u64>| numbers.sum());
    assert_eq!(sum.wait().unwrap(), (0..RECORDS).sum::<u64>());
}

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn a_job_goes_on_without_a_host_that_is_cut_off_and_the_host_returns_once_healed() {
    on_two_nodes_with(&IMPATIENT, || {
        let (engine, node) = (engine(), Node::all()[0]);
        let numbers = written_shuffle(&engine);
        node.link(Link::Cut);
        assert_whole(&engine, numbers);
        assert!(!working_nodes(&engine).contains(&node));
        node.link(Link::Sound);
        eventually("it works again", || working_nodes(&engine).contains(&node));
        eventually("its old worker is gone", || node.leftovers().len() == 1);
    });
}

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn behind_a_firewall_messages_and_shuffles_go_through_ray_and_nothing_is_lost() {
    on_two_nodes(|| {
        Node::all()[0].link(Link::Firewalled);
        let engine = engine();
        assert_eq!(working_nodes(&engine).len(), 2);
        assert_whole(&engine, written_shuffle(&engine));
        for job in engine.status().jobs() {
            let job = engine.job_details(job.info().id()).unwrap();
            assert!(job.stages().iter().all(|stage| stage.attempts() <= 1));
        }
    });
}

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn thorough_a_job_ends_on_hosts_that_reach_the_driver_but_not_each_other() {
    on_two_nodes_with(&IMPATIENT, || {
        let engine = engine();
        let numbers = written_shuffle(&engine);
        Node::all().iter().for_each(|node| node.link(Link::Isolated));
        let kept = numbers.clone();
        match plan!(|engine, numbers: Dataset<u64>| numbers.sum()).wait() {
            Ok(sum) => assert_eq!(sum, (0..RECORDS).sum::<u64>()),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::RecoveryFailed, "{error}");
                assert!(error.to_string().contains("out of reach"), "{error}");
            }
        }
        Node::all().iter().for_each(|node| node.link(Link::Sound));
        assert_whole(&engine, kept);
    });
}

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn a_slow_link_costs_no_worker() {
    on_two_nodes(|| {
        let slow = Fault(|node| node.link(Link::Slow), "SparkListenerJobStart", 1);
        assert!(!run_beside_threads(SORT_LINES, 100_000, Some(slow)).has_lost_a_worker);
    });
}

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn an_example_survives_a_host_that_is_killed() {
    on_two_nodes(|| assert_same_as_on_threads(WORD_COUNT, Some(KILL_IN_MAP)));
}
