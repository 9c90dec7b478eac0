//! Map outputs on a cluster. Each stays in the store of the node that wrote it, and a reducer
//! fetches only its own buckets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::{io, iter};

use itertools::Itertools;
use tindra_lineage::{Failure, FailureKind, ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::{FetchFailure, MapOutputs, Stored};
use tindra_store::{Block, BlockKey, Destination, Excerpt, Index, Page, RecordType};

use super::Uplink;
use super::wire::{Attachment, BucketRecords};
use crate::Task;
use crate::shuffle::{lost, output_key, unwritten};
use crate::transport::Wanted;

/// Asking for less of each output would cost more than the bytes do. So where partitions are
/// smaller, several are fetched together, and kept for their tasks.
const LEAST_FETCH_BYTES: u64 = 16 << 10;

type Blocks = Vec<(BlockKey, Arc<Block>)>;

/// What a reducer has fetched so far.
struct Haul<'a> {
    task: &'a Task,
    shuffle: ShuffleId,
    buckets: Range<u32>,
    record_type: RecordType,
    destination: Destination,
    blocks: Blocks,
    lost: Vec<BlockKey>,
    /// Why the last of those is lost.
    reason: String,
}

impl Uplink {
    /// Puts a map task's output in its node's store.
    pub(crate) fn publish(&self, task: &Task, shuffle: ShuffleId, block: &Block) {
        let slices = task.checked(block.slices());
        let put = slices.process_results(|mut it| self.port.put(shuffle, task.id(), &mut it));
        let put = put.and_then(|put| put.map_err(|error| cannot_store(&error).into()));
        let records = put.and_then(|()| block.bucket_records()).map(BucketRecords::new);
        let records = records.map_err(|error| task.fail_on_block(error)).unwrap_or_default();
        // Even after a failure, so that the driver can delete what was put.
        task.attach(Attachment::Output(records));
    }

    /// An index over at least one partition's `buckets`, out of `total`. `None` if the task must end,
    /// or they are empty.
    pub(crate) fn fetch(
        &self,
        task: &Task,
        inputs: &MapOutputs,
        buckets: &Range<u32>,
        total: u32,
        record_type: RecordType,
    ) -> Result<Option<Arc<Index>>, FetchFailure> {
        let shuffle = inputs.shuffle;
        let width = *task.kept_for_run(shuffle, || match inputs.has_gaps() {
            true => Err(unwritten(shuffle)),
            false => Ok(fetch_width(inputs, buckets.len() as u32, total)),
        })?;
        let start = buckets.start / width * width;
        let excerpt = Excerpt { version: inputs.version, buckets: start..total.min(start + width) };
        let shelf = task.store().shelf(Stored::Shuffle(shuffle));
        let index = match shelf.excerpt(&excerpt) {
            Some(index) => index,
            None => {
                let haul = Haul {
                    task,
                    shuffle,
                    buckets: excerpt.buckets.clone(),
                    record_type,
                    destination: shelf.destination(task.account()),
                    blocks: Vec::new(),
                    lost: Vec::new(),
                    reason: String::new(),
                };
                let Some(blocks) = haul.of_all(self, inputs)? else { return Ok(None) };
                shelf.add_excerpt(excerpt, &blocks, total, task.account())
            }
        };
        Ok((!index.is_empty(buckets)).then_some(index))
    }
}

/// How many buckets are fetched together: those of a whole number of partitions, which have `fan` each.
fn fetch_width(inputs: &MapOutputs, fan: u32, total: u32) -> u32 {
    let (outputs, bytes) =
        inputs.stored().fold((0, 0), |(count, bytes), (_, it)| (count + 1, bytes + it.bytes));
    let partitions = total / fan;
    let fetches = (bytes / (outputs * LEAST_FETCH_BYTES).max(1)).clamp(1, partitions.into());
    partitions.div_ceil(fetches as u32) * fan
}

impl Haul<'_> {
    /// In the order of `inputs`. `None` if the task must end.
    fn of_all(
        mut self,
        link: &Uplink,
        inputs: &MapOutputs,
    ) -> Result<Option<Blocks>, FetchFailure> {
        let keys: Vec<_> = inputs.stored().map(|(at, it)| output_key(at, it.task)).collect();
        let mut by_writer = BTreeMap::<_, Vec<_>>::new();
        for ((_, output), key) in inputs.stored().zip(&keys) {
            by_writer.entry(output.worker).or_default().push(*key);
        }
        // Each reducer begins at another node, or all would crowd the first. It goes on after a
        // loss, since naming all the losses costs one stage attempt, and not one each.
        let first = self.task.assignment().partition as usize % by_writer.len().max(1);
        for (writer, keys) in by_writer.iter().cycle().skip(first).take(by_writer.len()) {
            self.fetch_from(link, *writer, keys);
            if self.task.should_stop() {
                return Ok(None);
            }
        }
        if !self.lost.is_empty() {
            return Err(lost(self.shuffle, self.lost, self.reason));
        }
        let place: foldhash::HashMap<_, _> = keys.into_iter().zip(0_usize..).collect();
        self.blocks.sort_by_cached_key(|(key, _)| place[key]);
        Ok(Some(self.blocks))
    }

    fn fetch_from(&mut self, link: &Uplink, writer: WorkerId, keys: &[BlockKey]) {
        const GONE: &str = "a node that held some of it is gone";
        let Some(store) = link.stores.get(&writer).map(|store| store.clone()) else {
            return self.lose(keys, GONE);
        };
        let (task, is_gone) = (self.task, || !link.stores.contains_key(&writer));
        let wanted = Wanted {
            store: &store,
            shuffle: self.shuffle,
            tasks: &keys.iter().map(|key| TaskId(key.version)).collect::<Vec<_>>(),
            buckets: self.buckets.clone(),
            gives_up: &|| task.should_stop() || is_gone(),
        };
        let mut take = |at: usize, bytes: Option<_>| match bytes.map(Page::of_slices) {
            Some(Ok(page)) => self.import(keys[at], page),
            _ => self.lose(&keys[at..=at], "a map task's output is gone or damaged"),
        };
        match link.port.get(&wanted, &mut take) {
            Ok(()) => {}
            Err(_) if is_gone() => self.lose(keys, GONE),
            Err(error) => {
                self.lose(keys, &format!("a node that holds some of it is out of reach: {error}"))
            }
        }
    }

    fn import(&mut self, key: BlockKey, page: Page) {
        let to = self.destination.clone();
        match Block::import(&mut iter::once(page), self.record_type, to, self.task) {
            Ok(block) => self.blocks.push((key, block)),
            Err(error) => self.task.fail_on_block(error),
        }
    }

    fn lose(&mut self, keys: &[BlockKey], reason: &str) {
        self.lost.extend(keys);
        reason.clone_into(&mut self.reason);
    }
}

fn cannot_store(error: &io::Error) -> Box<Failure> {
    let message = format!(
        "a worker cannot store shuffle output: {error}; make room on its node, or set `scratch_dir`"
    );
    Box::new(Failure::new(FailureKind::Io, message))
}
