//! The driver's record of each map output. Where one is, the scheduler knows.

use std::collections::HashMap;

use tindra_lineage::{ShuffleId, TaskId};

use super::wire::BucketRecords;

#[derive(Default)]
pub(super) struct Directory(HashMap<ShuffleId, HashMap<TaskId, Output>>);

struct Output {
    partition: u32,
    records: BucketRecords,
}

impl Directory {
    pub(super) fn add(
        &mut self,
        shuffle: ShuffleId,
        partition: u32,
        task: TaskId,
        records: BucketRecords,
    ) {
        self.0.entry(shuffle).or_default().insert(task, Output { partition, records });
    }

    /// Forgets these outputs, or all of the shuffle's.
    pub(super) fn remove(&mut self, shuffle: ShuffleId, tasks: Option<&[TaskId]>) {
        match (tasks, self.0.get_mut(&shuffle)) {
            (Some(tasks), Some(known)) => tasks.iter().for_each(|task| drop(known.remove(task))),
            _ => drop(self.0.remove(&shuffle)),
        }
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
