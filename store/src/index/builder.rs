//! Builds an index once, with the help of every reducer that would otherwise wait for it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::tally::Tally;
use super::{Index, Source};
use crate::block::OftenOne;
use crate::space::Group;
use crate::{Account, Block, BlockKey};

/// A part has at least so many chunks, and more than there are buckets, or merging would cost more.
const PART_CHUNKS: usize = 2048;

pub(crate) struct IndexBuilder {
    runs: Arc<[Source]>,
    buckets: u32,
    /// Each is locked while it is tallied.
    parts: OftenOne<Mutex<Part>>,
    index: OnceLock<Arc<Index>>,
}

enum Part {
    Waiting,
    Tallied(Tally),
    Merged,
}

impl IndexBuilder {
    /// A bucket's records will be read in the order of `blocks`, which have so many `buckets`.
    pub(crate) fn new(blocks: Vec<(BlockKey, &Block)>, buckets: u32, slots: usize) -> Self {
        let mut runs = Vec::with_capacity(blocks.len());
        for (key, block) in blocks {
            runs.extend(block.runs.iter().map(|run| Source { block: key, run: Arc::clone(run) }));
        }
        let chunks: usize = runs.iter().map(|source| source.run.outlines.len()).sum();
        let parts = (chunks / PART_CHUNKS.max(buckets as usize)).clamp(1, slots);
        let parts = (0..parts).map(|_| Mutex::new(Part::Waiting)).collect();
        Self { runs: runs.into(), buckets, parts, index: OnceLock::new() }
    }

    pub(crate) fn finish(&self, group: &Arc<Group>, reader: &Account) -> Arc<Index> {
        // First the parts that no other thread is tallying.
        for (number, part) in self.parts.iter().enumerate() {
            if self.index.get().is_some() {
                break;
            }
            if let Some(mut part) = part.try_lock().filter(|part| matches!(**part, Part::Waiting)) {
                *part = Part::Tallied(self.tally(number));
            }
        }
        let take = |number: usize| match std::mem::replace(
            &mut *self.parts[number].lock(),
            Part::Merged,
        ) {
            Part::Tallied(tally) => tally,
            Part::Waiting | Part::Merged => self.tally(number),
        };
        Arc::clone(self.index.get_or_init(|| {
            let tally = (1..self.parts.len()).map(take).fold(take(0), Tally::merge);
            Arc::new(Index::new(Arc::clone(&self.runs), tally, group, reader))
        }))
    }

    fn tally(&self, part: usize) -> Tally {
        let edge = |part| self.runs.len() * part / self.parts.len();
        let runs = self.runs[edge(part)..edge(part + 1)].iter();
        Tally::of(runs.flat_map(|source| &source.run.outlines), self.buckets)
    }
}
