//! A job is held at a known task while its node fails. Its journal tells what ran again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{fs, process};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tindra::{Accumulator, Action, Broadcast, Dataset, Engine, ErrorKind, Plans, TaskContext};

use crate::nodes::{self, Node, eventually, on_two_nodes};

const RECORDS: u64 = 400_000;
const PARTITIONS: usize = 6;

pub fn plans() -> Plans {
    Plans::new().with(source).with(total).with(scaled_in_order)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Phase {
    Map,
    Reduce,
}

/// A folder in which each computation of a partition leaves a file, and gates are files too.
#[derive(Clone, Serialize, Deserialize)]
struct Journal {
    folder: PathBuf,
    /// The phase whose last partition waits, the first time that it is computed.
    held: Option<Phase>,
}

impl Journal {
    fn note(&self, phase: Phase, task: &TaskContext) {
        // One that has found its input lost computes nothing.
        if task.is_cancelled() {
            return;
        }
        println!("what a task prints must not disturb the protocol");
        let (partition, node) = (task.partition(), Node::here().0);
        let is_held = self.held == Some(phase)
            && partition == PARTITIONS - 1
            && !self.runs(phase).contains_key(&partition);
        let entry = format!("{:09}-{phase:?}-{partition}-{node}", task.task().get());
        fs::write(self.folder.join(entry), "").unwrap();
        if is_held {
            eventually("the held task is stopped", || task.is_cancelled() || self.has("abort"));
            if self.has("abort") {
                process::abort();
            }
            self.add("stopped");
        }
    }

    fn add(&self, gate: &str) {
        fs::write(self.folder.join(gate), "").unwrap();
    }

    fn has(&self, gate: &str) -> bool {
        self.folder.join(gate).exists()
    }

    /// For each partition, the nodes that computed it, in order.
    fn runs(&self, phase: Phase) -> BTreeMap<usize, Vec<Node>> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let names: BTreeSet<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for name in &names {
            if let [_, own, partition, node] =
                name.to_str().unwrap().split('-').collect::<Vec<_>>()[..]
                && own == format!("{phase:?}")
            {
                runs.entry(partition.parse().unwrap())
                    .or_default()
                    .push(Node(node.parse().unwrap()));
            }
        }
        runs
    }

    /// Waits until every partition of the phase has been computed, and returns the last one's node.
    fn last_node(&self, phase: Phase) -> Node {
        eventually("every partition has run", || self.runs(phase).len() == PARTITIONS);
        self.runs(phase)[&(PARTITIONS - 1)][0]
    }

    /// How often each partition ran, and how often it should have if the node's work was lost.
    fn counts(&self, phase: Phase, lost: Node) -> (Vec<usize>, Vec<usize>) {
        self.runs(phase).values().map(|runs| (runs.len(), 1 + usize::from(runs[0] == lost))).unzip()
    }

    #[track_caller]
    fn assert_only_lost_ran_again(&self, phase: Phase, lost: Node) {
        let (counts, most) = self.counts(phase, lost);
        assert!(counts.iter().zip(&most).all(|(count, most)| count <= most), "{counts:?} {most:?}");
    }

    #[track_caller]
    fn assert_each_ran_once(&self, phase: Phase) {
        assert_eq!(self.runs(phase).values().map(Vec::len).collect::<Vec<_>>(), [1; PARTITIONS]);
    }
}

fn source(engine: &Engine, journal: Journal) -> Dataset<u64> {
    let noted = engine.range(0..RECORDS, PARTITIONS).map_partitions(move |task, numbers| {
        journal.note(Phase::Map, &task);
        numbers
    });
    noted.cache()
}

fn total(_: &Engine, (numbers, journal): (Dataset<u64>, Journal)) -> Action<u64> {
    let shuffled = numbers.map(|n| (tindra_benches::mix(n), n)).reduce_by_key(|a, b| a + b);
    let sums = shuffled.values().map_partitions(move |task, numbers| {
        let sum: u64 = numbers.sum();
        journal.note(Phase::Reduce, &task);
        [sum]
    });
    sums.sum()
}

fn scaled_in_order(
    _: &Engine,
    (numbers, factor, seen): (Dataset<u64>, Broadcast<u64>, Accumulator<u64>),
) -> Dataset<u64> {
    numbers.accumulate(&seen, |_| 1).map(move |n| (RECORDS - n) * *factor).sort().boxed()
}

struct Scene {
    engine: Engine,
    journal: Journal,
    numbers: Dataset<u64>,
    _folder: TempDir,
}

impl Scene {
    fn holding(held: Option<Phase>) -> Self {
        let engine = Engine::builder().ray(nodes::address(), plans()).build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal { folder: folder.path().into(), held };
        Self { numbers: engine.plan(source, journal.clone()), engine, journal, _folder: folder }
    }

    fn total(&self) -> Action<u64> {
        self.engine.plan(total, (self.numbers.clone(), self.journal.clone()))
    }

    /// Runs the job, applies the fault to the node of its held task, and returns that node.
    fn survive(&self, fault: impl FnOnce(Node)) -> Node {
        let job = self.total().submit().unwrap();
        let node = self.journal.last_node(self.journal.held.unwrap());
        fault(node);
        assert_eq!(job.wait().unwrap(), (0..RECORDS).sum::<u64>());
        node
    }
}

fn a_lost_node_costs_its_map_tasks(fault: fn(Node)) {
    on_two_nodes(|| {
        let scene = Scene::holding(Some(Phase::Map));
        let (counts, expected) = scene.journal.counts(Phase::Map, scene.survive(fault));
        assert_eq!(counts, expected);
        scene.journal.assert_each_ran_once(Phase::Reduce);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_node_killed_in_the_map_stage_costs_only_its_tasks() {
    a_lost_node_costs_its_map_tasks(Node::kill);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_frozen_node_costs_only_its_tasks() {
    a_lost_node_costs_its_map_tasks(Node::freeze);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_node_killed_in_the_reduce_stage_costs_only_what_it_held() {
    on_two_nodes(|| {
        let scene = Scene::holding(Some(Phase::Reduce));
        let node = scene.survive(Node::kill);
        scene.journal.assert_only_lost_ran_again(Phase::Map, node);
        scene.journal.assert_only_lost_ran_again(Phase::Reduce, node);
        assert_eq!(scene.journal.runs(Phase::Reduce)[&(PARTITIONS - 1)].len(), 2);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_node_killed_between_jobs_costs_only_what_it_cached() {
    on_two_nodes(|| {
        let scene = Scene::holding(None);
        let before = scene.total().wait().unwrap();
        let node = scene.journal.last_node(Phase::Map);
        node.kill();
        assert_eq!(scene.total().wait().unwrap(), before);
        let (counts, expected) = scene.journal.counts(Phase::Map, node);
        assert_eq!(counts, expected);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_worker_that_aborts_loses_no_shuffle_output() {
    on_two_nodes(|| {
        let scene = Scene::holding(Some(Phase::Reduce));
        let node = scene.survive(|_| scene.journal.add("abort"));
        scene.journal.assert_each_ran_once(Phase::Map);
        scene.journal.assert_only_lost_ran_again(Phase::Reduce, node);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_node_that_joins_finishes_the_job_of_those_that_left() {
    on_two_nodes(|| {
        Scene::holding(Some(Phase::Reduce)).survive(|held| {
            // The held task's node goes last, or the other would finish the job.
            Node::all().into_iter().filter(|node| *node != held).chain([held]).for_each(Node::kill);
            Node::add();
        });
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn cancellation_shared_values_and_the_memory_limit_reach_the_workers() {
    on_two_nodes(|| {
        let scene = Scene::holding(Some(Phase::Map));
        let Scene { engine, journal, numbers, .. } = &scene;
        let job = scene.total().submit().unwrap();
        journal.last_node(Phase::Map);
        job.cancel();
        assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
        eventually("the task has stopped", || journal.has("stopped"));

        let seen = engine.accumulator();
        let sorted =
            engine.plan(scaled_in_order, (numbers.clone(), engine.broadcast(3), seen.clone()));
        assert_eq!(sorted.count().memory_limit(1 << 20).wait().unwrap(), RECORDS);
        assert!(engine.status().totals().metrics().spilled_bytes() > 0);
        assert!(sorted.collect().wait().unwrap().into_iter().eq((1..=RECORDS).map(|n| 3 * n)));
        assert_eq!(seen.value(), RECORDS);

        let unplanned = engine.range(0..4, 2).count().wait().unwrap_err();
        assert!(unplanned.to_string().contains("inside a plan"), "{unplanned}");
    });
}
