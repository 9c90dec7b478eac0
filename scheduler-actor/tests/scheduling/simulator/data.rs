//! Stands in for records, so that a wrong result shows, and so does one from mixed generations.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use tindra_lineage::{
    DatasetId, Dependency, Failure, FailureKind, Node, ShuffleId, TaskId, WorkerId,
};
use tindra_scheduler_actor::backend::{CachedBlock, FetchFailure, Launch, MapOutputs, TaskOutcome};

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The records of one partition.
#[derive(Clone, Debug, Default)]
pub struct Value {
    /// Which partitions of which datasets went into it. The same on every attempt.
    pub shape: u64,
    /// The records themselves, which a random operator changes on every attempt.
    records: u64,
    /// The records of each whole shuffle behind it.
    seen: BTreeMap<ShuffleId, u64>,
    /// A shuffle of which two versions went into it.
    pub mixed: Option<ShuffleId>,
}

impl Value {
    fn of(node: &Node, partition: usize) -> Self {
        Self { shape: hash((node.id(), partition)), ..Self::default() }
    }

    pub fn absorb(&mut self, input: &Value) {
        self.shape = hash((self.shape, input.shape));
        self.records = hash((self.records, input.records));
        self.mixed = self.mixed.or(input.mixed);
        input.seen.iter().for_each(|(shuffle, records)| self.see(*shuffle, *records));
    }

    fn see(&mut self, shuffle: ShuffleId, records: u64) {
        if *self.seen.entry(shuffle).or_insert(records) != records {
            self.mixed = Some(shuffle);
        }
    }
}

/// The right [`Value::shape`] of every partition, worked out with no scheduler.
pub struct Oracle(BTreeMap<DatasetId, Vec<u64>>);

impl Oracle {
    /// `nodes` has parents before children.
    pub fn new<'a>(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut oracle = Self(BTreeMap::new());
        for node in nodes {
            let shapes = (0..node.partitions()).map(|partition| oracle.compute(node, partition));
            oracle.0.insert(node.id(), shapes.collect());
        }
        oracle
    }

    fn compute(&self, node: &Node, partition: usize) -> u64 {
        let fold = |start, shapes: &[u64]| shapes.iter().fold(start, |all, one| hash((all, *one)));
        let mut shape = Value::of(node, partition).shape;
        for (parent, partitions) in node.narrow_inputs(partition) {
            shape = fold(shape, &self.0[&parent.id()][partitions]);
        }
        for edge in node.dependencies() {
            if let Dependency::Shuffle(parent, _) = edge {
                shape = hash((shape, fold(0, &self.0[&parent.id()])));
            }
        }
        shape
    }

    pub fn shape(&self, node: &Node, partition: u32) -> u64 {
        self.0[&node.id()][partition as usize]
    }
}

pub type BlockId = (WorkerId, DatasetId, usize);

/// Every block in the cluster.
#[derive(Debug, Default)]
pub struct Store {
    pub outputs: BTreeMap<(ShuffleId, TaskId), (WorkerId, Value)>,
    /// Each with the generations of the shuffles that it was computed from.
    pub cache: BTreeMap<BlockId, (Vec<u64>, Value)>,
}

/// One task's work.
pub struct Computation<'a> {
    pub store: &'a mut Store,
    pub launch: &'a Launch,
    pub salt: u64,
    pub poison: Option<(DatasetId, usize, FailureKind)>,
    pub cached: &'a mut Vec<CachedBlock>,
}

impl Computation<'_> {
    pub fn compute(
        &mut self,
        node: &std::sync::Arc<Node>,
        partition: usize,
    ) -> Result<Value, TaskOutcome> {
        if !node.is_cached() {
            return self.compute_afresh(node, partition);
        }
        let block = (self.launch.worker, node.id(), partition);
        let reads = node.shuffles_read(|_| false);
        let stamp: Vec<_> = reads.iter().map(|shuffle| self.table(*shuffle).generation).collect();
        if let Some((_, value)) = self.store.cache.get(&block).filter(|(made, _)| *made == stamp) {
            return Ok(value.clone());
        }
        let value = self.compute_afresh(node, partition)?;
        self.store.cache.insert(block, (stamp, value.clone()));
        let (dataset, partition) = (node.id(), partition as u32);
        self.cached.push(CachedBlock { dataset, partition, bytes: 1, on_disk: false });
        Ok(value)
    }

    fn compute_afresh(&mut self, node: &Node, partition: usize) -> Result<Value, TaskOutcome> {
        let mut value = Value::of(node, partition);
        for (parent, partitions) in node.narrow_inputs(partition) {
            for partition in partitions {
                value.absorb(&self.compute(parent, partition)?);
            }
        }
        for edge in node.dependencies() {
            if let Dependency::Shuffle(_, shuffle) = edge {
                value.absorb(&self.fetch(*shuffle)?);
            }
        }
        if let Some((_, _, kind)) =
            self.poison.filter(|bad| (bad.0, bad.1) == (node.id(), partition))
        {
            return Err(TaskOutcome::Failed(Box::new(Failure::new(kind, "poison"))));
        }
        if node.operator() == "random" {
            value.records = hash((value.records, self.salt));
        }
        Ok(value)
    }

    fn table(&self, shuffle: ShuffleId) -> &MapOutputs {
        let mut tables = self.launch.attempt.inputs.iter();
        tables.find(|table| table.shuffle == shuffle).expect("a task is given all that it may read")
    }

    fn fetch(&self, shuffle: ShuffleId) -> Result<Value, TaskOutcome> {
        let failure = |lost| {
            let reason = "a block is missing".to_owned();
            Err(TaskOutcome::FetchFailed(Box::new(FetchFailure { shuffle, lost, reason })))
        };
        let (mut value, mut lost) = (Value::default(), Vec::new());
        for (partition, output) in (0..).zip(&self.table(shuffle).outputs) {
            let Some(output) = output else {
                return failure(Vec::new());
            };
            match self.store.outputs.get(&(shuffle, output.task)) {
                Some((worker, block)) if *worker == output.worker => value.absorb(block),
                _ => lost.push((partition, output.task)),
            }
        }
        if !lost.is_empty() {
            return failure(lost);
        }
        value.see(shuffle, value.records);
        Ok(value)
    }
}
