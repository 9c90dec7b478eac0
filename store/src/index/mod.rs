//! Reads the same buckets of many blocks, as the reducers of a shuffle do.
//!
//! In a wide shuffle each block has a record or two for each reducer, and fetching those one by one
//! would cost a disk read for each. So the buckets are cut into *windows*. The first reader to need
//! a window loads every block's share of it, and the readers of its other buckets find it there.

mod builder;
mod reader;
mod tally;
mod window;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

pub(crate) use self::builder::IndexBuilder;
pub use self::reader::{IndexReader, Reading};
use self::tally::Tally;
use self::window::{Shard, Slot};
use crate::block::OftenOne;
use crate::block::chunk::MIXED_BYTES;
use crate::block::run::Run;
use crate::space::Group;
use crate::{Account, BlockError, BlockKey};

/// A window's mixed chunks take about so many least shares at most: a 16th of the limit, or less in a crowd.
const LEAST_SHARES_PER_WINDOW: usize = 8;
const USUAL_WINDOW: usize = 256 << 10;
const LEAST_WINDOW: usize = 128 << 10;
/// A window is loaded in shards of at least so many runs, so that threads can share the work.
const SHARD_RUNS: usize = 64;
const MOST_SHARDS: usize = 16;

/// Those of one window. There are no more than threads.
type Shards = SmallVec<[Arc<Shard>; 4]>;

/// A block that could not be read.
#[derive(Debug)]
pub struct Unreadable {
    /// Which.
    pub block: BlockKey,
    /// Why.
    pub error: BlockError,
}

/// Some blocks, ready to be read by bucket.
pub struct Index {
    runs: Arc<[Source]>,
    /// For each bucket and one more, about how many records come before it.
    records_before: Vec<u64>,
    /// For each bucket and one more, how many of those before it lie within some chunk.
    occupied_before: Vec<u32>,
    /// The mean size of a record.
    record_bytes: usize,
    windows: OftenOne<Window>,
    group: Arc<Group>,
}

struct Source {
    block: BlockKey,
    run: Arc<Run>,
}

struct Window {
    buckets: Range<u32>,
    shards: OftenOne<Arc<Slot>>,
    /// How many times a bucket of it has been read.
    reads: AtomicUsize,
}

impl Index {
    /// A bucket's records are read in the order of `runs`, which `tally` is of.
    fn new(runs: Arc<[Source]>, tally: Tally, group: &Arc<Group>, reader: &Account) -> Self {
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
        let windows = tally.windows(window_bytes).into_iter().map(window).collect();
        Self {
            runs,
            record_bytes: tally.record_bytes(),
            records_before: tally.records_before(),
            occupied_before: tally.occupied_before(),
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
    pub fn read(self: &Arc<Self>, buckets: Range<u32>, positions: Range<usize>) -> IndexReader {
        IndexReader::new(Arc::clone(self), buckets, positions)
    }

    /// For each run, its block if its scratch file is damaged. Each step reads one run, if that is on disk.
    pub fn damaged(&self) -> impl Iterator<Item = Option<BlockKey>> {
        self.runs.iter().map(|source| (!source.run.is_intact()).then_some(source.block))
    }

    fn window_of(&self, bucket: u32) -> &Window {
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
    fn load_window(&self, bucket: u32) -> Result<Shards, Unreadable> {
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
