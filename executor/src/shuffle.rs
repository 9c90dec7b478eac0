//! Shuffle output: one block a map task, whose buckets are the reduce partitions or parts of them.
//! A reducer reads exactly the outputs that the scheduler named.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use tindra_lineage::{ShuffleId, Stored, TaskId};
use tindra_scheduler_actor::backend::{FetchFailure, MapOutputs};
use tindra_store::{BlockError, BlockKey, Edition, Index, Record, Unreadable};

use crate::{BlockWriter, Task};

/// Names what an attempt wrote for a map partition.
pub(crate) fn output_key(partition: u32, task: TaskId) -> BlockKey {
    BlockKey { partition, version: task.0, part: 0 }
}

/// The failure to read these blocks. With none, the shuffle has gaps.
pub(crate) fn lost(
    shuffle: ShuffleId,
    blocks: impl IntoIterator<Item = BlockKey>,
    reason: impl Into<String>,
) -> FetchFailure {
    let mut lost: Vec<_> =
        blocks.into_iter().map(|key| (key.partition, TaskId(key.version))).collect();
    lost.dedup();
    let reason = match lost.is_empty() {
        true => "it has not been written, and a cached partition is gone".into(),
        false => reason.into(),
    };
    FetchFailure { shuffle, lost, reason }
}

impl Task {
    /// Makes what `write` pushes this task's output for `shuffle`, unless the task is stopped.
    pub fn write_shuffle<T: Record>(
        &self,
        shuffle: ShuffleId,
        buckets: usize,
        write: impl FnOnce(&mut BlockWriter<T>),
    ) {
        let uplink = self.executor().uplink();
        let shelf = uplink.is_none().then(|| self.store().shelf(Stored::Shuffle(shuffle)));
        let mut writer = match &shelf {
            Some(shelf) => self.writer_to(shelf.destination(self.account()), buckets),
            None => self.writer(buckets),
        };
        write(&mut writer);
        let block = writer.finish();
        if self.should_stop() {
            return;
        }
        let sizes = block.sizes();
        self.count(|metrics| {
            metrics.shuffle_records_written += sizes.records as u64;
            metrics.shuffle_bytes_written += sizes.bytes() as u64;
        });
        uplink.inspect(|uplink| uplink.publish(self, &block));
        shelf.inspect(|shelf| shelf.put(output_key(self.assignment().partition, self.id()), block));
    }
}

/// One task's view of a shuffle. If it cannot be read, the task fails and this looks empty.
pub struct ShuffleReader<T> {
    task: Task,
    shuffle: ShuffleId,
    index: Option<Arc<Index<T>>>,
}

impl<T: Record> ShuffleReader<T> {
    /// Prepares to read `buckets`, out of the `total` that the shuffle has.
    pub fn new(task: &Task, shuffle: ShuffleId, buckets: Range<u32>, total: u32) -> Self {
        let index = match (task.input(shuffle), task.executor().uplink()) {
            (None, _) => Err(lost(shuffle, [], "")),
            (Some(outputs), Some(uplink)) => uplink.fetch(task, outputs, buckets, total),
            (Some(outputs), None) => local_index(task, outputs, total),
        };
        let index = index.map_err(|failure| task.fail_fetch(failure)).ok();
        Self { task: task.clone(), shuffle, index }
    }

    /// About how many records these buckets hold.
    pub fn records(&self, buckets: Range<u32>) -> usize {
        self.index.as_ref().map_or(0, |index| index.records(buckets))
    }

    /// The records of these buckets, a batch at a time.
    pub fn batches(&self, buckets: Range<u32>) -> impl Iterator<Item = Vec<T>> + use<T> {
        let (task, shuffle) = (self.task.clone(), self.shuffle);
        let mut reading = self.index.as_ref().map(|index| (Arc::clone(index), index.read(buckets)));
        iter::from_fn(move || {
            let (index, reader) = reading.as_mut().filter(|_| !task.should_stop())?;
            let (batch, bytes) = reader
                .next_batch()
                .map_err(|error| on_unreadable(&task, shuffle, index, error))
                .ok()?;
            task.count(|metrics| {
                metrics.records_read += batch.len() as u64;
                metrics.shuffle_bytes_read += bytes as u64;
            });
            (!batch.is_empty()).then_some(batch)
        })
    }
}

fn local_index<T: Record>(
    task: &Task,
    inputs: &MapOutputs,
    buckets: u32,
) -> Result<Arc<Index<T>>, FetchFailure> {
    let keys = || {
        let outputs = (0..).zip(&inputs.outputs);
        outputs.map(|(partition, output)| Some(output_key(partition, (*output)?.task))).collect()
    };
    let shelf = task.store().shelf(Stored::Shuffle(inputs.shuffle));
    shelf
        .index(Edition::Whole(inputs.version), keys, buckets, task.account())
        .map_err(|missing| lost(inputs.shuffle, missing, "a map task's output is gone"))
}

fn on_unreadable<T: Record>(
    task: &Task,
    shuffle: ShuffleId,
    index: &Index<T>,
    culprit: Unreadable,
) {
    let BlockError::Damaged(error) = culprit.error else {
        return task.fail_on_block(culprit.error);
    };
    // What harmed one file may have harmed many. Naming them all costs one stage attempt, not one each.
    let others = task.checked(index.damaged()).flatten().filter(|block| *block != culprit.block);
    let reason = format!("a scratch file cannot be read: {error}");
    task.fail_fetch(lost(shuffle, others.chain([culprit.block]), reason));
}
