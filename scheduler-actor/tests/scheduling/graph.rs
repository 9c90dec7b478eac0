//! Builds lineages and jobs.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tindra_lineage::{
    CodeId, DatasetId, Dependency, Determinism, JobId, Mapping, Node, NodeSpec, Sharing, ShuffleId,
    cut_stages,
};
use tindra_scheduler_actor::dag::{Goal, JobSpec};
use tindra_scheduler_actor::{JobLabel, Pool};

/// Gives out the ids of datasets and shuffles, from 0.
#[derive(Default)]
pub struct Graph(AtomicU64);

impl Graph {
    fn next_id(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }

    pub fn node(&self, partitions: usize, dependencies: Vec<Dependency>) -> Arc<Node> {
        self.node_of(Determinism::Determinate, partitions, dependencies)
    }

    pub fn node_of(
        &self,
        determinism: Determinism,
        partitions: usize,
        dependencies: Vec<Dependency>,
    ) -> Arc<Node> {
        self.node_that(Sharing::default(), determinism, partitions, dependencies)
    }

    pub fn node_that(
        &self,
        sharing: Sharing,
        determinism: Determinism,
        partitions: usize,
        dependencies: Vec<Dependency>,
    ) -> Arc<Node> {
        let operator = if determinism == Determinism::Indeterminate { "random" } else { "pure" };
        let (location, partitioning) = (Location::caller(), None);
        let spec = NodeSpec {
            operator,
            location,
            partitions,
            partitioning,
            dependencies,
            determinism,
            sharing,
        };
        Node::new(DatasetId(self.next_id()), spec)
    }

    pub fn source(&self, partitions: usize) -> Arc<Node> {
        self.node(partitions, Vec::new())
    }

    /// A new shuffle of `parent`, which several nodes may read.
    pub fn edge(&self, parent: &Arc<Node>) -> Dependency {
        Dependency::Shuffle(Arc::clone(parent), ShuffleId(self.next_id()))
    }

    pub fn shuffle(&self, parent: &Arc<Node>, partitions: usize) -> Arc<Node> {
        self.node(partitions, vec![self.edge(parent)])
    }

    pub fn union(&self, sides: &[Arc<Node>]) -> Arc<Node> {
        let (mut partitions, mut edges) = (0, Vec::new());
        for side in sides {
            edges.push(Dependency::Narrow(Arc::clone(side), Mapping::Offset(partitions)));
            partitions += side.partitions();
        }
        self.node(partitions, edges)
    }
}

/// A job on every partition of `last`, in the default pool, with four attempts a task.
pub fn job(id: u64, last: &Arc<Node>) -> JobSpec {
    let partitions = (0..last.partitions() as u32).collect();
    JobSpec {
        id: JobId(id),
        label: JobLabel { action: "collect", location: Location::caller(), name: None },
        pool: Arc::new(Pool::named("default")),
        stages: cut_stages(last),
        goal: Goal::Results {
            code: CodeId(u64::MAX - id),
            partitions,
            irrevocable: false,
            allows_shares: true,
            record_limit: None,
        },
        max_attempts: 4,
        deadline: None,
    }
}
