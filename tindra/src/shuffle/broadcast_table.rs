//! Finds the records of a broadcast by key. The tasks that first need it build it together.
//!
//! They hash a stretch of the records each, and then each fills the table for a range of the hashes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::HashTable;
use tindra_executor::Task;
use tindra_store::Reservation;

/// A stretch has so many records, and a shard about as many, so that either takes about a millisecond.
const PART_RECORDS: usize = 1 << 15;
const MOST_SHARDS: usize = 256;
/// What a record adds to a table that is half full.
const RECORD_BYTES: usize = 2 * (size_of::<Link>() + 1);

/// The keys of the records, by position.
pub(crate) struct Keys<'a> {
    pub(crate) count: usize,
    pub(crate) hash: &'a dyn Fn(usize) -> u64,
    pub(crate) are_equal: &'a dyn Fn(usize, usize) -> bool,
}

pub(crate) struct BroadcastTable {
    /// For each stretch and shard, the positions of the records.
    stretches: SharedParts<Vec<Vec<usize>>>,
    shards: SharedParts<Shard>,
    _memory: Reservation,
}

struct Shard {
    firsts: HashTable<Link>,
    further: Vec<Link>,
}

/// One of the records that have a key.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) position: usize,
    /// Where the next is in its shard's `further`, if that is within it.
    next: u32,
    shard: u32,
}

/// Parts that are each made by whichever task comes to them first.
struct SharedParts<T> {
    parts: Vec<OnceLock<T>>,
    claimed: AtomicUsize,
    is_whole: OnceLock<()>,
}

impl<T> SharedParts<T> {
    fn new(parts: usize) -> Self {
        let parts = (0..parts.max(1)).map(|_| OnceLock::new()).collect();
        Self { parts, claimed: AtomicUsize::new(0), is_whole: OnceLock::new() }
    }

    /// Returns false if the task is stopped first. No task parks while others wait for its part.
    fn make(&self, task: &Task, make: impl Fn(usize) -> T) -> bool {
        if self.is_whole.get().is_some() {
            return true;
        }
        let unclaimed = std::iter::repeat_with(|| self.claimed.fetch_add(1, Ordering::Relaxed));
        // Then all of them, since a task that claimed one may have failed.
        for at in unclaimed.take_while(|at| *at < self.parts.len()).chain(0..self.parts.len()) {
            self.parts[at].get_or_init(|| make(at));
            if task.should_stop() {
                return false;
            }
        }
        self.is_whole.get_or_init(|| ());
        true
    }

    #[inline]
    fn part(&self, at: usize) -> &T {
        self.parts[at].get().expect("it has been made")
    }
}

impl BroadcastTable {
    pub(crate) fn new(task: &Task, records: usize) -> Self {
        let parts = records.div_ceil(PART_RECORDS);
        Self {
            stretches: SharedParts::new(parts),
            shards: SharedParts::new(parts.min(MOST_SHARDS)),
            _memory: task.executor().pin(records * (RECORD_BYTES + size_of::<usize>())),
        }
    }

    /// Helps to build it, unless that is done. Returns false if the task is stopped first.
    pub(crate) fn build(&self, task: &Task, keys: &Keys<'_>) -> bool {
        self.stretches.make(task, |stretch| self.divide(stretch, keys))
            && self.shards.make(task, |shard| self.fill(shard, keys))
    }

    /// The first record whose key has this hash, and `is_key`.
    #[inline]
    pub(crate) fn first(&self, hash: u64, is_key: impl Fn(usize) -> bool) -> Option<Link> {
        self.shards.part(self.shard_of(hash)).firsts.find(hash, |it| is_key(it.position)).copied()
    }

    /// The next with the same key.
    #[inline]
    pub(crate) fn after(&self, link: Link) -> Option<Link> {
        self.shards.part(link.shard as usize).further.get(link.next as usize).copied()
    }

    /// Uses the middle bits, since hash tables use those at both ends.
    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        (usize::from((hash >> 32) as u16) * self.shards.parts.len()) >> 16
    }

    fn divide(&self, stretch: usize, keys: &Keys<'_>) -> Vec<Vec<usize>> {
        let mut by_shard = vec![Vec::new(); self.shards.parts.len()];
        for position in stretch * PART_RECORDS..keys.count.min((stretch + 1) * PART_RECORDS) {
            by_shard[self.shard_of((keys.hash)(position))].push(position);
        }
        by_shard.iter_mut().for_each(Vec::shrink_to_fit);
        by_shard
    }

    fn fill(&self, shard: usize, keys: &Keys<'_>) -> Shard {
        let own = (0..self.stretches.parts.len()).map(|at| &self.stretches.part(at)[shard]);
        let mut firsts = HashTable::with_capacity(own.clone().map(Vec::len).sum());
        let (mut further, rehash) = (Vec::new(), |link: &Link| (keys.hash)(link.position));
        // Backwards, since each goes before those of its key that are there already.
        for &position in own.flatten().rev() {
            let link = Link { position, next: u32::MAX, shard: shard as u32 };
            let key_hash = rehash(&link);
            match firsts.find_mut(key_hash, |it: &Link| (keys.are_equal)(it.position, position)) {
                Some(first) => {
                    let next = further.len().try_into().expect("a shard has under 2^32 records");
                    further.push(std::mem::replace(first, Link { next, ..link }));
                }
                None => drop(firsts.insert_unique(key_hash, link, rehash)),
            }
        }
        firsts.shrink_to_fit(rehash);
        Shard { firsts, further }
    }
}
