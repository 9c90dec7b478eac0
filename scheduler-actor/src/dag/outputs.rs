//! Which map outputs exist. One entry a map partition, whatever the number of reducers.

use std::mem;
use std::sync::Arc;

use tindra_lineage::{ShuffleId, TaskId, WorkerId};

use crate::Map;
use crate::backend::{MapOutput, MapOutputs};

#[derive(Debug, Default)]
pub(super) struct OutputTracker(Map<ShuffleId, Shuffle>);

#[derive(Debug)]
pub(super) struct Shuffle {
    /// Shared with the stage attempts that read it, and copied if it changes under them.
    table: Arc<MapOutputs>,
    missing: usize,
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
            let outputs = vec![None; maps];
            let table = Arc::new(MapOutputs { shuffle, version: 0, generation: 0, outputs });
            Shuffle { table, missing: maps, read: false, basis: 0, holders: 0, released: false }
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

    pub(super) fn outputs(&self) -> impl Iterator<Item = &MapOutput> {
        self.table.outputs.iter().flatten()
    }

    pub(super) fn was_read(&self) -> bool {
        self.read
    }

    pub(super) fn hand_to_reader(&mut self) -> Arc<MapOutputs> {
        // Nobody reads a table with gaps.
        self.read |= self.missing == 0;
        Arc::clone(&self.table)
    }

    /// Registers an output, unless the partition has one.
    pub(super) fn register(&mut self, partition: u32, output: MapOutput) -> bool {
        let vacant = self.output(partition).is_none();
        if vacant {
            self.change().outputs[partition as usize] = Some(output);
            self.missing -= 1;
        }
        vacant
    }

    /// Forgets an output, unless another attempt's has replaced it.
    pub(super) fn forget(&mut self, partition: u32, task: TaskId) -> bool {
        let current = self.output(partition).is_some_and(|output| output.task == task);
        if current {
            self.change().outputs[partition as usize] = None;
            self.missing += 1;
        }
        current
    }

    /// Forgets the matching outputs, and returns their writers.
    pub(super) fn forget_where(&mut self, lost: impl Fn(&MapOutput) -> bool) -> Vec<TaskId> {
        if !self.outputs().any(&lost) {
            return Vec::new();
        }
        let slots = self.change().outputs.iter_mut();
        let tasks: Vec<_> = slots
            .filter_map(|slot| slot.take_if(|output| lost(output)))
            .map(|output| output.task)
            .collect();
        self.missing += tasks.len();
        tasks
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
