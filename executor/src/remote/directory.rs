//! The driver's record of which stored blocks make up each map output.

use std::collections::{HashMap, HashSet};

use tindra_lineage::{ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::MapOutputs;

use super::wire::{BucketRecords, Parts};
use crate::transport::BlockId;

#[derive(Default)]
pub(super) struct Directory(HashMap<ShuffleId, HashMap<TaskId, Output>>);

struct Output {
    partition: u32,
    parts: Parts,
    records: BucketRecords,
    shared_with: HashSet<WorkerId>,
}

pub(super) fn blocks(task: TaskId, parts: &Parts) -> impl Iterator<Item = BlockId> + use<> {
    (0..parts.len() as u32).map(move |part| BlockId(task.0, part))
}

impl Directory {
    pub(super) fn add(
        &mut self,
        shuffle: ShuffleId,
        (partition, task): (u32, TaskId),
        parts: Parts,
        records: BucketRecords,
    ) {
        self.0
            .entry(shuffle)
            .or_default()
            .insert(task, Output { partition, parts, records, shared_with: HashSet::new() });
    }

    /// The outputs among `inputs` that `worker` has not been told of, as it now will be.
    pub(super) fn news_for(
        &mut self,
        worker: WorkerId,
        inputs: &MapOutputs,
    ) -> Vec<(ShuffleId, TaskId, Parts)> {
        let Some(known) = self.0.get_mut(&inputs.shuffle) else {
            return Vec::new();
        };
        let mut tell = |task| {
            let output = known.get_mut(&task)?;
            output.shared_with.insert(worker).then(|| (inputs.shuffle, task, output.parts.clone()))
        };
        inputs.stored().filter_map(|(_, output)| tell(output.task)).collect()
    }

    /// Forgets these outputs, or all of the shuffle's, and returns their blocks.
    pub(super) fn remove(&mut self, shuffle: ShuffleId, tasks: Option<&[TaskId]>) -> Vec<BlockId> {
        let removed: Vec<_> = match (tasks, self.0.get_mut(&shuffle)) {
            (Some(tasks), Some(known)) => {
                tasks.iter().filter_map(|task| known.remove_entry(task)).collect()
            }
            _ => self.0.remove(&shuffle).into_iter().flatten().collect(),
        };
        removed.iter().flat_map(|(task, output)| blocks(*task, &output.parts)).collect()
    }

    pub(super) fn writers_of(&self, shuffle: ShuffleId, partition: u32) -> Vec<TaskId> {
        let outputs = self.0.get(&shuffle).into_iter().flatten();
        outputs.filter(|(_, output)| output.partition == partition).map(|(task, _)| *task).collect()
    }

    pub(super) fn records(&self, shuffle: ShuffleId, task: TaskId) -> Vec<(u32, u64)> {
        let output = self.0.get(&shuffle).and_then(|known| known.get(&task));
        output.map(|output| output.records.counts()).unwrap_or_default()
    }
}
