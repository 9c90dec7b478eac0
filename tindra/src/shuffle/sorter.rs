//! Sorts within the budget, in steps short enough to be cancelled.

use std::cmp::Ordering;
use std::mem::{self, needs_drop};
use std::sync::Arc;
use std::{iter, vec};

use tindra_executor::Task;
use tindra_store::{Block, Purpose, Reservation, heap_bytes};

use super::read_spill_bucket;
use crate::Data;
use crate::graph::Batches;

/// How many spilled runs are merged at once. Each holds a frame in memory.
const MERGE_WIDTH: usize = 16;
const BATCH_BYTES: usize = 32 << 10;

/// Sorts about so many `expected` records, which `append` gives a batch at a time. Equal records end up in no particular order.
pub(crate) fn sort<T: Data, F: Fn(&T, &T) -> Ordering + 'static>(
    task: &Task,
    expected: usize,
    append: &mut dyn FnMut(&mut Vec<T>) -> bool,
    order: F,
) -> Batches<T> {
    // One call of the standard sort cannot be interrupted, so it gets a few milliseconds' worth.
    let run_length = if needs_drop::<T>() { 1 << 16 } else { 1 << 17 };
    let mut merge = Merge::new(task, order);
    let (mut unsorted, mut bytes, mut spilled) = (Vec::new(), 0, Spilled::default());
    if expected < run_length && merge.memory.covers(expected * size_of::<T>()) {
        unsorted.reserve(expected);
    }
    let mut measured = 0;
    while !task.should_stop() && append(&mut unsorted) {
        for record in &unsorted[measured..] {
            bytes += size_of::<T>() + heap_bytes(record);
        }
        let fits = merge.memory.covers(bytes);
        if !fits || unsorted.len() >= run_length {
            merge.add_unsorted(mem::take(&mut unsorted));
        }
        measured = unsorted.len();
        if !fits {
            let mut merges = 0;
            while let Some(blocks) = spilled.add(merge.write(), merges) {
                merge.add_blocks(&blocks);
                merges += 1;
            }
            merge.memory.resize(0);
            bytes = 0;
        }
    }
    merge.add_blocks(&spilled.into_blocks());
    // Nearly always there is nothing to merge it with.
    if merge.runs.is_empty() {
        merge.sort(&mut unsorted);
    } else {
        merge.add_unsorted(mem::take(&mut unsorted));
    }
    Batches::new(iter::from_fn(move || {
        if unsorted.is_empty() { merge.next_batch() } else { Some(mem::take(&mut unsorted)) }
    }))
}

/// Sorted blocks, each with how many merges it has been through. That never rises along the list.
#[derive(Default)]
struct Spilled(Vec<(Arc<Block>, u32)>);

impl Spilled {
    /// Returns the blocks that have been through so many `merges`, once there are enough for another.
    fn add(&mut self, block: Arc<Block>, merges: u32) -> Option<Vec<Arc<Block>>> {
        self.0.push((block, merges));
        let first =
            self.0.len().checked_sub(MERGE_WIDTH).filter(|first| self.0[*first].1 == merges)?;
        Some(Self(self.0.split_off(first)).into_blocks())
    }

    fn into_blocks(self) -> Vec<Arc<Block>> {
        self.0.into_iter().map(|(block, _)| block).collect()
    }
}

/// Merges sorted runs.
struct Merge<T, F> {
    task: Task,
    order: F,
    /// A heap by their first records. None is empty.
    runs: Vec<Run<T>>,
    /// It lasts as long as the records that it stands for.
    memory: Reservation,
}

struct Run<T> {
    batch: vec::IntoIter<T>,
    rest: Option<Batches<T>>,
}

impl<T> Run<T> {
    /// Says whether it has another record.
    #[inline]
    fn refill(&mut self) -> bool {
        while self.batch.len() == 0 {
            let Some(rest) = &mut self.rest else { return false };
            let Some(batch) = rest.next() else { return false };
            self.batch = batch.into_iter();
        }
        true
    }
}

impl<T: Data, F: Fn(&T, &T) -> Ordering> Merge<T, F> {
    fn new(task: &Task, order: F) -> Self {
        let memory = task.account().reserve(Purpose::Working);
        Self { task: task.clone(), order, runs: Vec::new(), memory }
    }

    fn sort(&self, records: &mut [T]) {
        if !self.task.should_stop() {
            records.sort_unstable_by(&self.order);
        }
    }

    fn add_unsorted(&mut self, mut records: Vec<T>) {
        self.sort(&mut records);
        self.add(Run { batch: records.into_iter(), rest: None });
    }

    fn add_blocks(&mut self, blocks: &[Arc<Block>]) {
        for block in blocks {
            let rest = Some(read_spill_bucket(&self.task, block, 0));
            self.add(Run { batch: Vec::new().into_iter(), rest });
        }
    }

    fn add(&mut self, mut run: Run<T>) {
        if !run.refill() {
            return;
        }
        let mut at = self.runs.len();
        self.runs.push(run);
        while at > 0 && self.comes_before(at, (at - 1) / 2) {
            self.runs.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
    }

    #[inline]
    fn comes_before(&self, first: usize, second: usize) -> bool {
        let head = |run: usize| &self.runs[run].batch.as_slice()[0];
        (self.order)(head(first), head(second)).is_lt()
    }

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.runs.is_empty() || self.task.should_stop() {
            return None;
        }
        let record = self.runs[0].batch.next();
        if !self.runs[0].refill() {
            self.runs.swap_remove(0);
        }
        let (mut at, mut child) = (0, 1);
        while child < self.runs.len() {
            child +=
                usize::from(child + 1 < self.runs.len() && self.comes_before(child + 1, child));
            if !self.comes_before(child, at) {
                break;
            }
            self.runs.swap(at, child);
            (at, child) = (child, 2 * child + 1);
        }
        record
    }

    /// Takes all the records that it has.
    fn write(&mut self) -> Arc<Block> {
        let mut writer = self.task.writer(1);
        while let Some(record) = self.next() {
            writer.push_rarely(0, record);
        }
        writer.finish()
    }

    fn next_batch(&mut self) -> Option<Vec<T>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(record) = self.next()
        {
            bytes += size_of::<T>().max(1) + heap_bytes(&record);
            batch.push(record);
        }
        if batch.is_empty() { None } else { Some(batch) }
    }
}
