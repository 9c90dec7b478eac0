//! Sorts within the budget, in steps short enough to be cancelled.

use std::cmp::Ordering;
use std::mem::{self, needs_drop};
use std::sync::Arc;

use itertools::{Either, Itertools};
use tindra_executor::Task;
use tindra_store::{Block, Purpose, Reservation, heap_bytes};

use crate::Data;
use crate::graph::Batches;

/// How many spilled runs are merged at once. Each holds a frame in memory.
const MERGE_WIDTH: usize = 16;
const BATCH_BYTES: usize = 32 << 10;

/// Sorts `batches`. Equal records end up in no particular order.
pub(crate) fn sort<T: Data, F: Fn(&T, &T) -> Ordering + Clone + 'static>(
    task: &Task,
    batches: impl Iterator<Item = Vec<T>>,
    order: F,
) -> Batches<T> {
    // One call of the standard sort cannot be interrupted, so it gets a few milliseconds' worth.
    let run_length = if needs_drop::<T>() { 1 << 16 } else { 1 << 17 };
    let memory = task.account().reserve(Purpose::Working);
    let mut sorter = Sorter {
        task: task.clone(),
        order,
        unsorted: Vec::new(),
        runs: Vec::new(),
        spilled: Vec::new(),
        memory,
    };
    let mut bytes = 0;
    for mut batch in task.checked(batches) {
        bytes += size_of_val(batch.as_slice()) + batch.iter().map(heap_bytes).sum::<usize>();
        sorter.unsorted.append(&mut batch);
        if !sorter.memory.covers(bytes) {
            sorter.spill();
            bytes = 0;
        } else if sorter.unsorted.len() >= run_length {
            sorter.end_run();
        }
    }
    sorter.finish()
}

struct Sorter<T, F> {
    task: Task,
    order: F,
    unsorted: Vec<T>,
    runs: Vec<Vec<T>>,
    /// Sorted blocks, each with how many merges it has been through. That never rises along the list.
    spilled: Vec<(Arc<Block<T>>, u32)>,
    memory: Reservation,
}

impl<T: Data, F: Fn(&T, &T) -> Ordering + Clone + 'static> Sorter<T, F> {
    fn end_run(&mut self) {
        if !self.task.should_stop() {
            self.unsorted.sort_unstable_by(&self.order);
        }
        self.runs.push(mem::take(&mut self.unsorted));
    }

    fn spill(&mut self) {
        self.end_run();
        let (runs, mut blocks, mut merges) = (mem::take(&mut self.runs), Vec::new(), 0);
        let mut block = self.write(self.merge(runs, Vec::new()));
        while self.spilled.iter().rev().take_while(|(_, own)| *own == merges).count()
            == MERGE_WIDTH - 1
        {
            blocks.extend(
                self.spilled
                    .drain(self.spilled.len() + 1 - MERGE_WIDTH..)
                    .map(|(block, _)| block)
                    .chain([block]),
            );
            (block, merges) =
                (self.write(self.merge(Vec::new(), mem::take(&mut blocks))), merges + 1);
        }
        self.spilled.push((block, merges));
        self.memory.resize(0);
    }

    fn write(&self, records: impl Iterator<Item = T>) -> Arc<Block<T>> {
        let mut writer = self.task.writer(1);
        records.for_each(|record| writer.push(0, record));
        writer.finish()
    }

    fn merge(
        &self,
        runs: Vec<Vec<T>>,
        blocks: Vec<Arc<Block<T>>>,
    ) -> impl Iterator<Item = T> + use<T, F> {
        let in_memory = runs.into_iter().map(|run| Either::Left(run.into_iter()));
        let spilled =
            blocks.iter().map(|block| Either::Right(self.task.read_back(block.read_all())));
        let (sources, order): (Vec<_>, _) =
            (in_memory.chain(spilled).collect(), self.order.clone());
        self.task.checked(sources.into_iter().kmerge_by(move |a: &T, b: &T| order(a, b).is_lt()))
    }

    fn finish(mut self) -> Batches<T> {
        self.end_run();
        let (mut runs, blocks) = (
            mem::take(&mut self.runs),
            self.spilled.drain(..).map(|(block, _)| block).collect::<Vec<_>>(),
        );
        let mut only = (runs.len() == 1 && blocks.is_empty()).then(|| runs.pop()).flatten();
        let mut merged = self.merge(runs, blocks);
        // The reservation lasts as long as the records that it stands for.
        let memory = self.memory;
        Batches::new(std::iter::from_fn(move || {
            let _held = &memory;
            only.take().or_else(|| {
                let mut bytes = 0;
                let batch = merged.by_ref().take_while_inclusive(|record| {
                    bytes += size_of::<T>().max(1) + heap_bytes(record);
                    bytes < BATCH_BYTES
                });
                Some(batch.collect_vec()).filter(|batch| !batch.is_empty())
            })
        }))
    }
}
