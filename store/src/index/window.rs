//! One window's share of some runs, sorted by bucket.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::{Source, Unreadable};
use crate::block::chunk::{Chunk, Mark};
use crate::block::run::Piece;
use crate::space::{Derived, Space};
use crate::{BlockError, Purpose, RecordType, Reservation};

pub(super) struct Shard {
    pub(super) buckets: Range<u32>,
    /// For each bucket and one more, where its entries start.
    starts: Vec<u32>,
    entries: Vec<ShardEntry>,
    /// The mixed chunks, or as much of each as lies in the window.
    pub(super) held: Vec<Arc<Chunk>>,
    held_bytes: usize,
    /// What was decoded for it, and so is not counted elsewhere.
    memory: Reservation,
}

/// Where some of a bucket's records are.
#[derive(Clone, Copy)]
pub(super) enum ShardEntry {
    /// In chunks of their own, which are read when they are wanted.
    Pages {
        run: u32,
        first: u32,
        count: u32,
    },
    Mixed {
        held: u32,
        start: u16,
        records: u16,
        bytes: u16,
    },
}

impl Shard {
    pub(super) fn load(
        sources: &[Source],
        runs: Range<usize>,
        buckets: &Range<u32>,
        space: &Space,
    ) -> Result<Self, Unreadable> {
        let mut shard = Self {
            buckets: buckets.clone(),
            starts: vec![0; buckets.len() + 1],
            entries: Vec::new(),
            held: Vec::with_capacity(runs.len()),
            held_bytes: 0,
            memory: space.engine.reserve(Purpose::Working),
        };
        let (mut found, mut decoded) = (Vec::with_capacity(runs.len().max(32)), 0);
        for number in runs {
            let Source { block, run } = &sources[number];
            let mut chunks = run.chunks_of(buckets);
            while !chunks.is_empty() {
                let rest = &run.outlines[chunks.clone()];
                let (first, bucket, is_mixed) =
                    (chunks.start, rest[0].first_bucket, rest[0].is_mixed());
                let alike = rest.iter().take_while(|chunk| {
                    chunk.is_mixed() == is_mixed && (is_mixed || chunk.first_bucket == bucket)
                });
                chunks.start += alike.count();
                if !is_mixed {
                    let (first, count) = (first as u32, (chunks.start - first) as u32);
                    found.push((bucket, ShardEntry::Pages { run: number as u32, first, count }));
                    continue;
                }
                let hold = |_: &_, piece| {
                    shard.hold(piece, run.record_type, &mut found).map(|bytes| decoded += bytes)
                };
                run.for_each(first..chunks.start, hold)
                    .map_err(|error| Unreadable { block: *block, error })?;
            }
        }
        shard.sort(found);
        if decoded > 0 {
            shard.memory.resize(decoded + size_of_val(shard.entries.as_slice()));
        }
        Ok(shard)
    }

    /// Keeps a mixed chunk and lists its records. Returns how many bytes of it had to be decoded.
    fn hold(
        &mut self,
        piece: Piece,
        of: RecordType,
        found: &mut Vec<(u32, ShardEntry)>,
    ) -> Result<usize, BlockError> {
        let (was_frame, mut chunk) = (matches!(piece, Piece::Frame(_)), piece.into_chunk(of)?);
        let (marks, span) = chunk.select(&self.buckets);
        let (held, mut start) =
            (self.held.len() as u32, if was_frame { 0 } else { span.start as u16 });
        let mut total = 0;
        for &Mark { bucket, records, bytes } in marks {
            found.push((bucket, ShardEntry::Mixed { held, start, records, bytes }));
            start += records;
            total += usize::from(bytes);
        }
        if was_frame {
            Arc::get_mut(&mut chunk).expect("it has just been decoded").cut_to(span);
        }
        self.held.push(chunk);
        self.held_bytes += total;
        Ok(if was_frame { total } else { 0 })
    }

    /// A counting sort, which keeps each bucket's entries in the order of their runs.
    fn sort(&mut self, found: Vec<(u32, ShardEntry)>) {
        let place = |bucket: u32| (bucket - self.buckets.start) as usize;
        // First where each bucket ends. Filling it from there leaves where it starts.
        found.iter().for_each(|(bucket, _)| self.starts[place(*bucket)] += 1);
        (1..self.starts.len()).for_each(|at| self.starts[at] += self.starts[at - 1]);
        self.entries = vec![ShardEntry::Pages { run: 0, first: 0, count: 0 }; found.len()];
        for (bucket, entry) in found.into_iter().rev() {
            self.starts[place(bucket)] -= 1;
            self.entries[self.starts[place(bucket)] as usize] = entry;
        }
    }

    pub(super) fn entries(&self, bucket: u32) -> &[ShardEntry] {
        let place = (bucket - self.buckets.start) as usize;
        &self.entries[self.starts[place] as usize..self.starts[place + 1] as usize]
    }

    /// The first of `buckets` that has entries, or else their end or that of the window.
    pub(super) fn next_bucket(&self, buckets: Range<u32>) -> u32 {
        let rest = &self.starts[(buckets.start - self.buckets.start) as usize..];
        let ends = rest[1..].iter().take(buckets.len());
        buckets.start + ends.take_while(|end| **end == rest[0]).count() as u32
    }
}

/// Holds a shard from when it is first wanted until newer ones need the room.
#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Arc<Shard>>>);

type Loaded = Result<Arc<Shard>, Unreadable>;

impl Slot {
    /// The shard. If another thread is loading it, this waits.
    pub(super) fn get(
        self: &Arc<Self>,
        space: &Space,
        load: impl FnOnce() -> Result<Shard, Unreadable>,
    ) -> Loaded {
        self.fill(self.0.lock(), space, load)
    }

    /// The same, unless it would wait.
    pub(super) fn try_get(
        self: &Arc<Self>,
        space: &Space,
        load: impl FnOnce() -> Result<Shard, Unreadable>,
    ) -> Option<Loaded> {
        self.0.try_lock().map(|slot| self.fill(slot, space, load))
    }

    /// Those who are reading the shard keep it until they are done.
    pub(super) fn forget_if_decoded(&self) {
        let shard = self.0.lock().take_if(|shard| shard.memory.bytes() > 0);
        drop(shard);
    }

    fn fill(
        self: &Arc<Self>,
        mut slot: MutexGuard<'_, Option<Arc<Shard>>>,
        space: &Space,
        load: impl FnOnce() -> Result<Shard, Unreadable>,
    ) -> Loaded {
        if let Some(shard) = &*slot {
            return Ok(Arc::clone(shard));
        }
        let shard = Arc::clone(slot.insert(Arc::new(load()?)));
        drop(slot);
        // Even chunks that it only shares would outlast their run's eviction.
        let lists = size_of_val(shard.starts.as_slice()) + size_of_val(shard.entries.as_slice());
        space.keep_derived(Arc::downgrade(self) as Weak<dyn Derived>, shard.held_bytes + lists);
        Ok(shard)
    }
}

impl Derived for Slot {
    fn forget(&self) {
        let shard = self.0.lock().take();
        // The records may be another job's, whose destructors must not harm this one.
        crate::codec::unless_it_panics(|| shard.map(drop));
    }
}
