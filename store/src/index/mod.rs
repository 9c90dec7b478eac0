//! Reads the same buckets of many blocks, as the reducers of a shuffle do.
//!
//! In a wide shuffle each block has a record or two for each reducer, and fetching those one by one
//! would cost a disk read for each. So the buckets are cut into *windows*. The first reader to need
//! a window loads every block's share of it, and the readers of its other buckets find it there.

mod reader;
mod spread;
mod window;

use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

pub use self::reader::IndexReader;
use self::spread::{occupied_before, totals_before};
use self::window::{Shard, Slot};
use crate::block::OftenOne;
use crate::block::chunk::{MIXED_BYTES, Outline};
use crate::block::run::Run;
use crate::space::Group;
use crate::{Account, Block, BlockError, BlockKey, Record};

/// A window's mixed chunks take about so many least shares at most: a 16th of the limit, or less in a crowd.
const LEAST_SHARES_PER_WINDOW: usize = 8;
const USUAL_WINDOW: usize = 256 << 10;
const LEAST_WINDOW: usize = 128 << 10;
/// A window is loaded in shards of at least so many runs, so that threads can share the work.
const SHARD_RUNS: usize = 64;
const MOST_SHARDS: usize = 16;

/// Those of one window. There are no more than threads.
type Shards<T> = SmallVec<[Arc<Shard<T>>; 4]>;

/// A block that could not be read.
#[derive(Debug)]
pub struct Unreadable {
    /// Which.
    pub block: BlockKey,
    /// Why.
    pub error: BlockError,
}

/// Some blocks, ready to be read by bucket.
pub struct Index<T> {
    runs: Vec<Source<T>>,
    /// For each bucket and one more, about how many records come before it.
    records_before: Vec<u64>,
    /// For each bucket and one more, how many of those before it lie within some chunk.
    occupied_before: Vec<u32>,
    /// The mean size of a record.
    record_bytes: usize,
    windows: OftenOne<Window<T>>,
    group: Arc<Group>,
}

struct Source<T> {
    block: BlockKey,
    run: Arc<Run<T>>,
}

struct Window<T> {
    buckets: Range<u32>,
    shards: OftenOne<Arc<Slot<T>>>,
    /// How many times a bucket of it has been read.
    reads: AtomicUsize,
}

impl<T: Record> Index<T> {
    /// A bucket's records are read in the order of `blocks`, which have so many `buckets`.
    pub(crate) fn new(
        blocks: Vec<(BlockKey, Arc<Block<T>>)>,
        buckets: u32,
        group: &Arc<Group>,
        reader: &Account,
    ) -> Self {
        let mut runs = Vec::with_capacity(blocks.len());
        for (key, block) in blocks {
            runs.extend(block.runs.iter().map(|run| Source { block: key, run: Arc::clone(run) }));
        }
        let chunks = || runs.iter().flat_map(|source| &source.run.outlines);
        let records_before = totals_before(chunks(), buckets, |chunk| chunk.records);
        let occupied_before = occupied_before(chunks(), buckets);
        let total = |amount: fn(&Outline) -> usize| chunks().map(amount).sum::<usize>();
        let record_bytes = total(|chunk| chunk.bytes) / total(|chunk| chunk.records).max(1);
        // A window should take several chunks of each run, since those at its edges are read twice.
        let enough = runs.len() * 4 * MIXED_BYTES;
        let most = reader.least_share() * LEAST_SHARES_PER_WINDOW;
        let window_bytes = enough.max(USUAL_WINDOW).min(most).max(LEAST_WINDOW);
        let shards = (runs.len() / SHARD_RUNS).clamp(1, group.space.slots.min(MOST_SHARDS));
        let window = |buckets| Window {
            buckets,
            shards: (0..shards).map(|_| Arc::default()).collect(),
            reads: 0.into(),
        };
        let mixed = chunks().filter(|chunk| chunk.is_mixed());
        let windows = cut_windows(mixed, buckets, window_bytes).into_iter().map(window).collect();
        Self {
            runs,
            records_before,
            occupied_before,
            record_bytes,
            windows,
            group: Arc::clone(group),
        }
    }

    /// About how many records these buckets hold.
    pub fn records(&self, buckets: Range<u32>) -> usize {
        let before = |bucket: u32| self.records_before[bucket as usize];
        (before(buckets.end) - before(buckets.start)) as usize
    }

    /// Whether these buckets are sure to hold no record.
    pub fn is_empty(&self, buckets: &Range<u32>) -> bool {
        self.occupied_before[buckets.start as usize] == self.occupied_before[buckets.end as usize]
    }

    /// The mean size of a record in memory.
    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    /// Starts reading these buckets, one after another, for the records at these positions among
    /// theirs. Every index over the same blocks has them in the same order.
    pub fn read(self: &Arc<Self>, buckets: Range<u32>, positions: Range<usize>) -> IndexReader<T> {
        IndexReader::new(Arc::clone(self), buckets, positions)
    }

    /// The blocks whose scratch files are damaged. It reads them all.
    pub fn damaged(&self) -> impl Iterator<Item = Option<BlockKey>> {
        self.runs.iter().map(|source| (!source.run.is_intact()).then_some(source.block))
    }

    fn window_of(&self, bucket: u32) -> &Window<T> {
        &self.windows[self.windows.partition_point(|window| window.buckets.end <= bucket)]
    }

    /// Frees what was decoded for a window, once each of its buckets has probably been read.
    fn on_read(&self, buckets: Range<u32>) {
        let window = self.window_of(buckets.start);
        let before = window.reads.fetch_add(buckets.len(), Ordering::Relaxed);
        if before % window.buckets.len() + buckets.len() >= window.buckets.len() {
            window.shards.iter().for_each(|slot| slot.forget_if_decoded());
        }
    }

    /// The shards of the window that holds `bucket`.
    fn load_window(&self, bucket: u32) -> Result<Shards<T>, Unreadable> {
        let window = self.window_of(bucket);
        let load = |number: usize| {
            let edge = |number| self.runs.len() * number / window.shards.len();
            Shard::load(
                &self.runs,
                edge(number)..edge(number + 1),
                &window.buckets,
                &self.group.space,
            )
        };
        let space = &self.group.space;
        // First those that no other thread is loading.
        let mut shards = SmallVec::<[_; 4]>::new();
        for (number, slot) in window.shards.iter().enumerate() {
            shards.push(slot.try_get(space, || load(number)).transpose()?);
        }
        let slots = shards.into_iter().zip(&window.shards).enumerate();
        slots
            .map(|(number, (shard, slot))| {
                shard.map_or_else(|| slot.get(space, || load(number)), Ok)
            })
            .collect()
    }
}

/// Cuts so many buckets into ranges, whose shares of the `mixed` chunks take about `bytes` each.
fn cut_windows<'a>(
    mixed: impl Iterator<Item = &'a Outline> + Clone,
    buckets: u32,
    bytes: usize,
) -> OftenOne<Range<u32>> {
    if mixed.clone().map(Outline::footprint).sum::<usize>() <= bytes {
        return iter::once(0..buckets).collect();
    }
    let before = totals_before(mixed, buckets, Outline::footprint);
    let (mut windows, mut start) = (OftenOne::new(), 0);
    while start < buckets {
        let full = before[start as usize] + bytes as u64;
        let end = buckets.min(before.partition_point(|before| *before < full) as u32);
        windows.push(start..end);
        start = end;
    }
    windows
}
