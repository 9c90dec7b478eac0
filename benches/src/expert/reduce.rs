//! Sums by key, a bucket at a time.

use std::hash::Hash;
use std::ops::AddAssign;

use hashbrown::hash_map::Entry;
use rayon::prelude::*;

use super::buckets::{Bucket, bucket_of, hash, push, scatter, scatter_pairs};
use super::packed::{Packed, scatter_purchases};
use crate::Table;
use crate::records::{Digest, Fingerprint, Pair, Purchase};

/// Sums `count` pairs by key.
pub fn reduce(count: u64, pair: impl Fn(u64) -> Pair + Sync) -> Digest {
    sum_buckets(&scatter_pairs(count, pair, bucket_of), |part| part.iter().copied())
}

/// As [`reduce`], behind a direct-mapped table of 256 KiB that absorbs the hot keys. No key may be
/// `u64::MAX`.
pub fn reduce_hot_keys_first(count: u64, pair: impl Fn(u64) -> Pair + Sync) -> Digest {
    const SLOTS: usize = 1 << 14;
    const EMPTY: u64 = u64::MAX;
    let half_size = |capacity: usize| Vec::with_capacity(capacity / 2);
    let buckets = scatter(count, half_size, |share, parts| {
        let mut hot: Vec<Pair> = vec![(EMPTY, 0); SLOTS];
        let mut evict = |pair: Pair| {
            if pair.0 != EMPTY {
                push(&mut parts[bucket_of(&pair.0)], pair);
            }
        };
        for (key, value) in share.map(&pair) {
            let slot = &mut hot[hash(&key) as usize % SLOTS];
            if slot.0 == key {
                slot.1 += value;
            } else {
                evict(std::mem::replace(slot, (key, value)));
            }
        }
        hot.into_iter().for_each(evict);
    });
    sum_buckets(&buckets, |part| part.iter().copied())
}

/// Adds up `count` purchases by key.
pub fn reduce_purchases(count: u64, record: impl Fn(u64) -> (String, Purchase) + Sync) -> Digest {
    sum_buckets(&scatter_purchases(count, record), Packed::iter)
}

fn sum_buckets<'a, Part: Sync, K, V, Records>(
    buckets: &'a [Bucket<Part>],
    read: impl Fn(&'a Part) -> Records + Sync,
) -> Digest
where
    K: Hash + Eq + Fingerprint,
    V: AddAssign + Fingerprint,
    Records: Iterator<Item = (K, V)>,
{
    let sum = |table: &mut _, bucket: &'a Bucket<_>| sum_by_key(table, bucket.iter().map(&read));
    buckets.par_iter().map_init(Table::default, sum).reduce(Digest::default, Digest::merge)
}

/// Sums the parts of one bucket in `table`, and leaves that empty for the next.
pub fn sum_by_key<K: Hash + Eq + Fingerprint, V: AddAssign + Fingerprint>(
    table: &mut Table<K, V>,
    parts: impl IntoIterator<Item: IntoIterator<Item = (K, V)>>,
) -> Digest {
    for part in parts {
        for (key, value) in part {
            match table.entry(key) {
                Entry::Occupied(mut sum) => *sum.get_mut() += value,
                Entry::Vacant(place) => _ = place.insert(value),
            }
        }
    }
    table.drain().collect()
}
