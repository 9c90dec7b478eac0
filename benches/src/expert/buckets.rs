//! Scatters records into buckets, on every thread of the current rayon pool.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::fast::FixedState;
use prefetch_index::prefetch_index;
use rayon::prelude::*;

use crate::records::Pair;

/// Enough that a bucket's table fits the CPU's cache. From 64 to 1,024 do about as well.
pub const BUCKETS: usize = 256;

/// What the threads have put in one bucket: a part from each.
pub(super) type Bucket<Part> = Vec<Part>;

#[inline]
pub(super) fn hash(key: &impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

/// Uses the middle bits of the hash, since a table uses the lowest and the highest.
#[inline]
pub fn bucket_of(key: &impl Hash) -> usize {
    (hash(key) >> 32) as usize % BUCKETS
}

/// How far ahead of its writing a part is fetched into the cache.
pub(super) const AHEAD_BYTES: usize = 128;

#[inline]
pub(super) fn push<T>(part: &mut Vec<T>, record: T) {
    prefetch_index(&*part, part.len() + AHEAD_BYTES / size_of::<T>());
    part.push(record);
}

/// Runs `work` on each thread's share of `0..count`.
pub(super) fn each_share<T: Send>(count: u64, work: impl Fn(Range<u64>) -> T + Sync) -> Vec<T> {
    let threads = rayon::current_num_threads();
    let edge = |thread: usize| count * thread as u64 / threads as u64;
    (0..threads).into_par_iter().map(|thread| work(edge(thread)..edge(thread + 1))).collect()
}

/// Has each thread `fill` a part of every bucket from its share of `0..count`. `with_capacity`
/// makes a part, with room for somewhat more than its even share of records.
pub(super) fn scatter<Part: Send>(
    count: u64,
    with_capacity: impl Fn(usize) -> Part + Sync,
    fill: impl Fn(Range<u64>, &mut [Part; BUCKETS]) + Sync,
) -> Vec<Bucket<Part>> {
    let by_thread = each_share(count, |share| {
        let capacity = (share.end - share.start) as usize / BUCKETS * 5 / 4 + 64;
        let mut parts = std::array::from_fn(|_| with_capacity(capacity));
        fill(share, &mut parts);
        parts
    });
    let mut buckets: Vec<Bucket<Part>> = (0..BUCKETS).map(|_| Vec::new()).collect();
    for parts in by_thread {
        buckets.iter_mut().zip(parts).for_each(|(bucket, part)| bucket.push(part));
    }
    buckets
}

/// Scatters `count` pairs to the buckets that `place` gives their keys.
pub(super) fn scatter_pairs(
    count: u64,
    pair: impl Fn(u64) -> Pair + Sync,
    place: impl Fn(&u64) -> usize + Sync,
) -> Vec<Bucket<Vec<Pair>>> {
    scatter(count, Vec::with_capacity, |share, parts| {
        for index in share {
            let pair = pair(index);
            push(&mut parts[place(&pair.0)], pair);
        }
    })
}
