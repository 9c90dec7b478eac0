//! Blocks: the one form in which the engine keeps records.
//!
//! A block's records never change, but they move. They lie in numbered buckets, as [runs](run) of
//! [chunks](chunk), and each run is in memory or in a scratch file.

mod buffer;
pub(crate) mod chunk;
mod cursor;
mod destination;
mod draft;
mod loan;
mod page;
pub(crate) mod run;
mod writer;

use std::ops::{Add, Range};
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::cursor::Cursor;
pub use self::destination::Destination;
pub use self::loan::Loan;
pub use self::page::{Page, Slice};
use self::run::Run;
pub use self::writer::BlockWriter;
use crate::space::Group;
use crate::{BlockError, Client, List, Record};

const ALL_BUCKETS: Range<u32> = 0..u32::MAX;

/// A small block is one run of one chunk, and lists of one need no allocation.
pub(crate) type OftenOne<T> = SmallVec<[T; 1]>;

/// Records in buckets. Those of one bucket are in the order written. It must be read as their type.
pub struct Block {
    pub(crate) runs: OftenOne<Arc<Run>>,
    group: Arc<Group>,
}

/// How much there is of some blocks. Bytes are what the records would take in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// How many records.
    pub records: usize,
    /// The bytes of those in memory.
    pub in_memory: usize,
    /// The bytes of those in scratch files.
    pub on_disk: usize,
}

impl Sizes {
    /// The bytes of all.
    pub fn bytes(self) -> usize {
        self.in_memory + self.on_disk
    }
}

impl Add for Sizes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            in_memory: self.in_memory + other.in_memory,
            on_disk: self.on_disk + other.on_disk,
        }
    }
}

impl Block {
    /// Its size, and where it is just now.
    pub fn sizes(&self) -> Sizes {
        let of_run = |run: &Arc<Run>| {
            let bytes = run.outlines.iter().map(|chunk| chunk.bytes).sum();
            let (in_memory, on_disk) = if run.is_on_disk() { (0, bytes) } else { (bytes, 0) };
            Sizes {
                records: run.outlines.iter().map(|chunk| chunk.records).sum(),
                in_memory,
                on_disk,
            }
        };
        self.runs.iter().map(of_run).fold(Sizes::default(), Sizes::add)
    }

    /// Starts reading these buckets. If there are several, their records may be interleaved.
    pub fn cursor<T: Record>(self: &Arc<Self>, buckets: Range<u32>) -> Cursor<T> {
        Cursor::new(Arc::clone(self), buckets)
    }

    /// Starts reading all of it.
    pub fn read_all<T: Record>(self: &Arc<Self>) -> Cursor<T> {
        self.cursor(ALL_BUCKETS)
    }

    /// Reads all of a block that is likely to be read again, and brings it back to memory if it is hot.
    pub fn reread<T: Record, C: Client>(
        self: &Arc<Self>,
        client: C,
    ) -> impl Iterator<Item = Result<Vec<T>, BlockError>> + use<T, C> {
        let mut cursor = self.read_all();
        std::iter::from_fn(move || cursor.next_warming(Some(&client)))
    }

    /// Appends all its records to `out`. They are moved if this is the last hold on it.
    pub fn drain_into(self: Arc<Self>, out: &mut dyn List) -> Result<(), BlockError> {
        let runs = Arc::try_unwrap(self).map_or_else(|shared| shared.runs.clone(), |own| own.runs);
        runs.into_iter().try_for_each(|run| run.drain_into(out))
    }

    /// Tells `count` how many records its buckets have, as well as that can be seen without decoding.
    /// A bucket may come more than once.
    pub fn for_each_bucket_size(&self, mut count: impl FnMut(u32, usize)) {
        self.runs.iter().for_each(|run| run.for_each_bucket_size(&mut count));
    }

    /// How many records there are in each bucket that has any. A bucket may be listed more than once.
    pub fn bucket_records(&self) -> Result<Vec<(u32, u64)>, BlockError> {
        let mut counts = Vec::new();
        let mut count = |bucket, records| match counts.last_mut() {
            Some((last, total)) if *last == bucket => *total += records,
            _ => counts.push((bucket, records)),
        };
        for run in &self.runs {
            for (at, outline) in run.outlines.iter().enumerate() {
                if !outline.is_mixed() {
                    count(outline.first_bucket, outline.records as u64);
                    continue;
                }
                run.for_each(at..at + 1, |_, piece| {
                    let chunk = piece.into_chunk(run.record_type)?;
                    chunk.marks.iter().for_each(|mark| count(mark.bucket, mark.records.into()));
                    Ok(())
                })?;
            }
        }
        Ok(counts)
    }
}
