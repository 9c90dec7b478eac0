//! Reads a reduce partition, from exactly the map outputs that the scheduler named.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use tindra_lineage::ShuffleId;
use tindra_scheduler_actor::backend::{FetchFailure, MapOutputs};

use super::Writer;
use crate::block::{BATCH_BYTES, Block, BlockError};
use crate::{Record, Task};

/// A block, and who wrote it.
pub(crate) type Source<T> = (Writer, Arc<Block<T>>);

/// For each bucket, where its chunks are. Empty blocks take no room and no time.
pub(crate) struct Index<T> {
    sources: Vec<Source<T>>,
    first_bucket: u32,
    /// For each bucket and one more, how many chunks and records come before it.
    before: Vec<(usize, usize)>,
    /// Positions of source and chunk, by bucket and then by map partition.
    chunks: Vec<(u32, u32)>,
}

impl<T: Record> Index<T> {
    pub(crate) fn new(sources: Vec<Source<T>>, buckets: Range<u32>) -> Self {
        let wanted = || {
            let all = (0..).zip(&sources).flat_map(|(source, (_, block))| {
                (0..).zip(block.chunks()).map(move |(at, chunk)| ((source, at), chunk))
            });
            all.filter(|(_, chunk)| buckets.contains(&chunk.bucket)).map(|(place, chunk)| {
                (place, (chunk.bucket - buckets.start) as usize, chunk.records)
            })
        };
        let mut before = vec![(0, 0); buckets.len() + 1];
        for (_, bucket, records) in wanted() {
            before[bucket + 1] = (before[bucket + 1].0 + 1, before[bucket + 1].1 + records);
        }
        for bucket in 0..buckets.len() {
            before[bucket + 1] =
                (before[bucket].0 + before[bucket + 1].0, before[bucket].1 + before[bucket + 1].1);
        }
        let mut next: Vec<_> = before.iter().map(|(chunks, _)| *chunks).collect();
        let mut chunks = vec![(0, 0); before[buckets.len()].0];
        for (place, bucket, _) in wanted() {
            chunks[next[bucket]] = place;
            next[bucket] += 1;
        }
        Self { sources, first_bucket: buckets.start, before, chunks }
    }

    fn before(&self, bucket: u32) -> (usize, usize) {
        self.before[(bucket - self.first_bucket) as usize]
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
            (None, _) => Err(gaps(shuffle)),
            (Some(outputs), Some(uplink)) => uplink.fetch(task, outputs, buckets).map(Arc::new),
            (Some(outputs), None) => shared_index(task, outputs, total),
        };
        Self {
            task: task.clone(),
            shuffle,
            index: index.map_err(|failure| task.fail_fetch(failure)).ok(),
        }
    }

    /// How many records these buckets hold.
    pub fn records(&self, buckets: Range<u32>) -> usize {
        self.index
            .as_ref()
            .map_or(0, |index| index.before(buckets.end).1 - index.before(buckets.start).1)
    }

    /// The records of these buckets, a batch at a time.
    pub fn batches(&self, buckets: Range<u32>) -> impl Iterator<Item = Vec<T>> + use<T> {
        let (task, shuffle, index) = (self.task.clone(), self.shuffle, self.index.clone());
        let mut remaining = index
            .as_ref()
            .map_or(0..0, |index| index.before(buckets.start).0..index.before(buckets.end).0);
        let mut offset = 0;
        iter::from_fn(move || {
            let index = index.as_ref().filter(|_| !task.should_stop())?;
            let (mut batch, mut bytes) = (Vec::new(), 0);
            // Small chunks make one batch together.
            while bytes < BATCH_BYTES / 2 && !remaining.is_empty() {
                let (source, at) = index.chunks[remaining.start];
                let block = &index.sources[source as usize].1;
                let read = block.read(at as usize, &mut offset, &mut batch);
                read.map_err(|error| on_unreadable(&task, shuffle, index, source, error)).ok()?;
                let chunk = &block.chunks()[at as usize];
                if offset < chunk.records {
                    break;
                }
                (remaining.start, offset, bytes) = (remaining.start + 1, 0, bytes + chunk.bytes);
            }
            task.count(|metrics| {
                metrics.records_read += batch.len() as u64;
                metrics.shuffle_bytes_read += bytes as u64;
            });
            (!batch.is_empty()).then_some(batch)
        })
    }
}

fn shared_index<T: Record>(
    task: &Task,
    outputs: &MapOutputs,
    total: u32,
) -> Result<Arc<Index<T>>, FetchFailure> {
    let shuffle = task.executor().shuffles.get(outputs.shuffle);
    let mut slot = shuffle.index.lock();
    if let Some((version, index)) = &*slot
        && *version == outputs.version
        && let Ok(index) = Arc::clone(index).downcast()
    {
        return Ok(index);
    }
    let (mut sources, mut lost) = (Vec::with_capacity(outputs.outputs.len()), Vec::new());
    for (partition, output) in (0..).zip(&outputs.outputs) {
        let writer = (partition, output.ok_or_else(|| gaps(outputs.shuffle))?.task);
        match shuffle.block((writer, 0)) {
            Some(block) => sources.push((writer, block)),
            None => lost.push(writer),
        }
    }
    if !lost.is_empty() {
        return Err(FetchFailure {
            shuffle: outputs.shuffle,
            lost,
            reason: "a map task's output is gone".into(),
        });
    }
    let index = Arc::new(Index::new(sources, 0..total));
    *slot = Some((outputs.version, index.clone()));
    Ok(index)
}

pub(crate) fn gaps(shuffle: ShuffleId) -> FetchFailure {
    FetchFailure {
        shuffle,
        lost: Vec::new(),
        reason: "it has not been written, and a cached partition is gone".into(),
    }
}

fn on_unreadable<T: Record>(
    task: &Task,
    shuffle: ShuffleId,
    index: &Index<T>,
    culprit: u32,
    error: BlockError,
) {
    let BlockError::Damaged(error) = error else {
        return task.fail_on_block(error);
    };
    // What harmed one file may have harmed many. Naming them all costs one stage attempt, not one each.
    let damaged = (0..).zip(&index.sources).filter(|(source, (_, block))| {
        *source == culprit || (!task.should_stop() && !block.is_intact())
    });
    let lost = damaged.map(|(_, (writer, _))| *writer).collect();
    task.fail_fetch(FetchFailure {
        shuffle,
        lost,
        reason: format!("a scratch file cannot be read: {error}"),
    });
}
