//! Which map outputs exist. One entry a map partition, whatever the number of reducers.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use tindra_lineage::{ShuffleId, TaskId, WorkerId};

use crate::Map;
use crate::backend::{MapOutput, MapOutputs, PartitionRecords};

#[derive(Debug, Default)]
pub(super) struct OutputTracker(Map<ShuffleId, Shuffle>);

#[derive(Debug)]
pub(super) struct Shuffle {
    /// Shared with the stage attempts that read it, and copied if it changes under them.
    table: Arc<MapOutputs>,
    missing: usize,
    /// By map partition, what its tasks said of the reduce partitions that they wrote most to.
    largest: Map<u32, Box<[PartitionRecords]>>,
    /// Whether this generation has been given to a reader.
    read: bool,
    /// The sum of the generations of the shuffles that it was computed from.
    pub(super) basis: u64,
    /// How many jobs, queued or not, have it in their lineage.
    holders: usize,
    /// Whether it goes with the last of them.
    released: bool,
}

impl OutputTracker {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps a shuffle for a job.
    pub(super) fn hold(&mut self, shuffle: ShuffleId, maps: usize) {
        let tracked = self.0.entry(shuffle).or_insert_with(|| {
            let (outputs, further) = (vec![None; maps], Vec::new());
            Shuffle {
                table: Arc::new(MapOutputs {
                    shuffle,
                    version: 0,
                    generation: 0,
                    outputs,
                    further,
                }),
                missing: maps,
                largest: Map::default(),
                read: false,
                basis: 0,
                holders: 0,
                released: false,
            }
        });
        tracked.holders += 1;
    }

    /// Ends a job's hold, and says whether a release has been waiting.
    pub(super) fn let_go(&mut self, shuffle: ShuffleId) -> bool {
        let tracked = self.get_mut(shuffle);
        tracked.holders -= 1;
        let released = tracked.released;
        // One found behind a cache may have been released already, and would never be again.
        if tracked.holders == 0 && tracked.table.version == 0 {
            self.0.remove(&shuffle);
        }
        released
    }

    /// Forgets a shuffle as soon as no job holds it, and says whether that is now.
    pub(super) fn release(&mut self, shuffle: ShuffleId) -> bool {
        if let Some(held) = self.find(shuffle).filter(|tracked| tracked.holders > 0) {
            held.released = true;
            return false;
        }
        self.0.remove(&shuffle);
        true
    }

    /// A number that rises whenever one of these shuffles gets other records.
    pub(super) fn basis(&self, reads: &[ShuffleId]) -> u64 {
        reads.iter().map(|shuffle| self.get(*shuffle).table.generation).sum()
    }

    pub(super) fn find(&mut self, shuffle: ShuffleId) -> Option<&mut Shuffle> {
        self.0.get_mut(&shuffle)
    }

    /// The shuffle of a live stage.
    pub(super) fn get(&self, shuffle: ShuffleId) -> &Shuffle {
        self.0.get(&shuffle).expect("a shuffle is tracked while its stage is live")
    }

    pub(super) fn get_mut(&mut self, shuffle: ShuffleId) -> &mut Shuffle {
        self.find(shuffle).expect("a shuffle is tracked while its stage is live")
    }

    pub(super) fn forget_worker(&mut self, worker: WorkerId) {
        for shuffle in self.0.values_mut() {
            shuffle.forget_where(|output| output.worker == worker);
        }
    }
}

impl Shuffle {
    pub(super) fn missing(&self) -> usize {
        self.missing
    }

    pub(super) fn missing_partitions(&self) -> impl Iterator<Item = u32> {
        (0..)
            .zip(&self.table.outputs)
            .filter(|(_, output)| output.is_none())
            .map(|(partition, _)| partition)
    }

    pub(super) fn output(&self, partition: u32) -> Option<MapOutput> {
        self.table.outputs.get(partition as usize).copied().flatten()
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = MapOutput> {
        self.table.all().map(|(_, output)| output)
    }

    /// A reduce partition is listed once for each map task that wrote much to it.
    pub(super) fn largest(&self) -> impl Iterator<Item = &PartitionRecords> {
        self.largest.values().flatten()
    }

    pub(super) fn was_read(&self) -> bool {
        self.read
    }

    pub(super) fn hand_to_reader(&mut self) -> Arc<MapOutputs> {
        // Nobody reads a table with gaps.
        self.read |= self.missing == 0;
        Arc::clone(&self.table)
    }

    /// Registers the outputs of all a partition's tasks, unless it has some.
    pub(super) fn register(
        &mut self,
        partition: u32,
        outputs: &[MapOutput],
        largest: &[PartitionRecords],
    ) -> bool {
        if self.output(partition).is_some() {
            return false;
        }
        let table = self.change();
        table.outputs[partition as usize] = Some(outputs[0]);
        if outputs.len() > 1 {
            let further = outputs[1..].iter().map(|output| (partition, *output));
            table.further.splice(further_of(table, partition), further);
        }
        if !largest.is_empty() {
            self.largest.insert(partition, largest.into());
        }
        self.missing -= 1;
        true
    }

    /// Forgets a partition's outputs and returns their writers, unless `task` is not among those.
    pub(super) fn forget(&mut self, partition: u32, task: TaskId) -> Vec<TaskId> {
        let further = self.table.further[further_of(&self.table, partition)].iter();
        let mut outputs = self.output(partition).into_iter().chain(further.map(|(_, it)| *it));
        match outputs.any(|output| output.task == task) {
            true => self.remove(partition).collect(),
            false => Vec::new(),
        }
    }

    /// Forgets the partitions that have a matching output, and returns all their writers.
    pub(super) fn forget_where(&mut self, lost: impl Fn(&MapOutput) -> bool) -> Vec<TaskId> {
        let matching = self.table.all().filter(|(_, output)| lost(output));
        let partitions: Vec<_> = matching.map(|(partition, _)| partition).dedup().collect();
        let mut tasks = Vec::new();
        partitions.into_iter().for_each(|partition| tasks.extend(self.remove(partition)));
        tasks
    }

    fn remove(&mut self, partition: u32) -> impl Iterator<Item = TaskId> {
        self.missing += 1;
        self.largest.remove(&partition);
        let table = self.change();
        let first = table.outputs[partition as usize].take();
        let further = table.further.drain(further_of(table, partition)).map(|(_, it)| it);
        first.into_iter().chain(further).map(|output| output.task)
    }

    /// Starts a new generation if the last has been read, and says whether it had.
    pub(super) fn renew(&mut self) -> bool {
        if self.read {
            self.change().generation += 1;
        }
        mem::take(&mut self.read)
    }

    fn change(&mut self) -> &mut MapOutputs {
        let table = Arc::make_mut(&mut self.table);
        table.version += 1;
        table
    }
}

/// Where a partition's further outputs are in the table, or would be.
fn further_of(table: &MapOutputs, partition: u32) -> Range<usize> {
    let start = table.further.partition_point(|(own, _)| *own < partition);
    start..table.further.partition_point(|(own, _)| *own <= partition)
}
