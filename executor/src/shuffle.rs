//! Shuffle output: one block a map task, whose buckets are the reduce partitions or parts of them.
//! A reducer reads exactly the outputs that the scheduler named.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use tindra_lineage::{ShuffleId, Stored, TaskId};
use tindra_scheduler_actor::backend::{FetchFailure, MapOutputs, PartitionRecords};
use tindra_store::{
    Block, BlockError, BlockKey, Destination, Index, IndexReader, List, Reading, RecordType,
    Unreadable,
};

use crate::Task;

/// A map task reports so many reduce partitions at most, since the scheduler keeps them for each.
const MOST_REPORTED: usize = 8;
const LEAST_REPORTED_RECORDS: u64 = 8;

/// Names what an attempt wrote for a map partition.
pub(crate) fn output_key(partition: u32, task: TaskId) -> BlockKey {
    BlockKey { partition, version: task.0 }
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
    if lost.is_empty() {
        return unwritten(shuffle);
    }
    FetchFailure { shuffle, lost, reason: reason.into() }
}

/// The failure to read a shuffle that has gaps, because a cache should have made it needless.
pub(crate) fn unwritten(shuffle: ShuffleId) -> FetchFailure {
    let reason = "it has not been written, and a cached partition is gone".into();
    FetchFailure { shuffle, lost: Vec::new(), reason }
}

impl Task {
    /// Makes the block that `write` gives this task's output for `shuffle`, unless the task is stopped. Each of
    /// the reduce `partitions` has an equal number of the `buckets`.
    pub fn write_shuffle(
        &self,
        shuffle: ShuffleId,
        partitions: u32,
        buckets: u32,
        write: &dyn Fn(Destination) -> Arc<Block>,
    ) {
        let uplink = self.executor().uplink();
        let shelf = uplink.is_none().then(|| self.store().shelf(Stored::Shuffle(shuffle)));
        let block = write(match &shelf {
            Some(shelf) => shelf.destination(self.account()),
            None => self.store().unnamed(self.account()),
        });
        let sizes = block.sizes();
        if self.should_stop() || sizes.records == 0 {
            return;
        }
        self.counters().shuffle_records_written.add(sizes.records as u64);
        self.counters().shuffle_bytes_written.add(sizes.bytes() as u64);
        let largest = largest_partitions(&block, sizes.records as u64, partitions, buckets);
        if !largest.is_empty() {
            self.note(|notes| notes.largest = largest);
        }
        if let Some(uplink) = uplink {
            uplink.publish(self, shuffle, &block);
        }
        if let Some(shelf) = shelf {
            shelf.put(output_key(self.assignment().partition, self.id()), block);
        }
    }
}

/// The few partitions that have a large part of the `total` records of `block`.
fn largest_partitions(
    block: &Block,
    total: u64,
    partitions: u32,
    buckets: u32,
) -> Vec<PartitionRecords> {
    if total < LEAST_REPORTED_RECORDS || partitions < 2 {
        return Vec::new();
    }
    let (fan, mut counts) = (buckets / partitions, Vec::new());
    block.for_each_bucket_size(|bucket, records| {
        counts.push(PartitionRecords { partition: bucket / fan, records: records as u64 });
    });
    counts.sort_by_key(|count| count.partition);
    let sizes = counts.chunk_by(|a, b| a.partition == b.partition).map(|same| PartitionRecords {
        records: same.iter().map(|count| count.records).sum(),
        ..same[0]
    });
    // Twice the mean, or less if there are few partitions.
    let large = total / u64::from(partitions / 2).max(MOST_REPORTED as u64);
    let mut sizes: Vec<_> =
        sizes.filter(|size| size.records >= large.max(LEAST_REPORTED_RECORDS)).collect();
    sizes.sort_by_key(|size| Reverse(size.records));
    sizes.truncate(MOST_REPORTED);
    sizes
}

/// One task's view of a shuffle. If it cannot be read, the task fails and this looks empty.
pub struct ShuffleReader {
    task: Task,
    shuffle: ShuffleId,
    /// `None` if its buckets are empty.
    index: Option<Arc<Index>>,
}

impl ShuffleReader {
    /// Prepares to read `buckets`, out of the `total` that the shuffle has.
    pub fn new(
        task: &Task,
        shuffle: ShuffleId,
        buckets: Range<u32>,
        total: u32,
        of: RecordType,
    ) -> Self {
        let index = match (task.input(shuffle), task.executor().uplink()) {
            (None, _) => Err(unwritten(shuffle)),
            (Some(outputs), Some(uplink)) => uplink.fetch(task, outputs, &buckets, total, of),
            (Some(outputs), None) => local_index(task, outputs, &buckets, total),
        };
        let index = index.map_err(|failure| task.fail_fetch(failure)).ok().flatten();
        Self { task: task.clone(), shuffle, index }
    }

    /// Whether all its buckets are sure to hold no record.
    pub fn is_empty(&self) -> bool {
        self.index.is_none()
    }

    /// About how many records these buckets hold.
    pub fn records(&self, buckets: Range<u32>) -> usize {
        self.index.as_ref().map_or(0, |index| index.records(buckets))
    }

    /// The mean size of a record in memory.
    pub fn record_bytes(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.record_bytes())
    }

    /// The records at these positions among those of these buckets, a batch at a time. The positions
    /// are the same for all the tasks of one stage attempt.
    pub fn batches(&self, buckets: Range<u32>, positions: Range<usize>) -> ShuffleBatches {
        let reading =
            self.index.as_ref().map(|index| (Arc::clone(index), index.read(buckets, positions)));
        ShuffleBatches { task: self.task.clone(), shuffle: self.shuffle, reading }
    }
}

/// Some records of a shuffle.
pub struct ShuffleBatches {
    task: Task,
    shuffle: ShuffleId,
    reading: Option<(Arc<Index>, IndexReader)>,
}

impl ShuffleBatches {
    /// See [`IndexReader::next_batch`]. `None` at the end, or if the task must end.
    pub fn next_batch(&mut self, batch: &mut dyn List, may_lend: bool) -> Option<Reading> {
        let Self { task, shuffle, reading } = self;
        let (index, reader) = reading.as_mut().filter(|_| !task.should_stop())?;
        let read = reader.next_batch(batch, may_lend);
        let read = read.map_err(|error| on_unreadable(task, *shuffle, index, error)).ok()?;
        task.counters().records_read.add(read.records as u64);
        task.counters().shuffle_bytes_read.add(read.bytes as u64);
        (read.records > 0).then_some(read)
    }
}

/// `None` if `buckets` are empty.
fn local_index(
    task: &Task,
    inputs: &MapOutputs,
    buckets: &Range<u32>,
    total: u32,
) -> Result<Option<Arc<Index>>, FetchFailure> {
    let keys = || {
        let keys = inputs.stored().map(|(partition, output)| output_key(partition, output.task));
        (!inputs.has_gaps()).then(|| keys.collect())
    };
    let index = task.kept_for_run(inputs.shuffle, || {
        let shelf = task.store().shelf(Stored::Shuffle(inputs.shuffle));
        shelf
            .index(inputs.version, keys, total, task.account())
            .map_err(|missing| lost(inputs.shuffle, missing, "a map task's output is gone"))
    })?;
    Ok((!index.is_empty(buckets)).then(|| Arc::clone(&*index)))
}

fn on_unreadable(task: &Task, shuffle: ShuffleId, index: &Index, culprit: Unreadable) {
    let BlockError::Damaged(error) = culprit.error else {
        return task.fail_on_block(culprit.error);
    };
    // What harmed one file may have harmed many. Naming them all costs one stage attempt, not one each.
    let others = task.checked(index.damaged()).flatten().filter(|block| *block != culprit.block);
    let reason = format!("a scratch file cannot be read: {error}");
    task.fail_fetch(lost(shuffle, others.chain([culprit.block]), reason));
}
