//! Sums by key, a bucket at a time.

use std::hash::Hash;
use std::ops::AddAssign;

use foldhash::fast::FixedState;
use rayon::prelude::*;

use super::buckets::{Bucket, bucket_of, hash, scatter, scatter_pairs};
use super::packed::{Packed, scatter_purchases};
use crate::Table;
use crate::records::{Digest, Fingerprint, Pair, Purchase};

/// Sums `count` pairs by key.
pub fn reduce(count: u64, pair: impl Fn(u64) -> Pair + Sync) -> Digest {
    sum_buckets(scatter_pairs(count, pair, bucket_of))
}

/// As [`reduce`], behind a direct-mapped table of 256 KiB that absorbs the hot keys. No key may be
/// `u64::MAX`.
pub fn reduce_hot_keys_first(count: u64, pair: impl Fn(u64) -> Pair + Sync) -> Digest {
    const SLOTS: usize = 1 << 14;
    const EMPTY: u64 = u64::MAX;
    let half_size = |capacity: usize| Vec::with_capacity(capacity / 2);
    sum_buckets(scatter(count, half_size, |share, parts| {
        let mut hot: Vec<Pair> = vec![(EMPTY, 0); SLOTS];
        let mut evict = |pair: Pair| {
            if pair.0 != EMPTY {
                parts[bucket_of(&pair.0)].push(pair);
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
    }))
}

/// Adds up `count` purchases by key.
pub fn reduce_purchases(count: u64, record: impl Fn(u64) -> (String, Purchase) + Sync) -> Digest {
    // A table borrows from its bucket, so only its size can be passed on to the next.
    let sum_bucket = |keys: &mut usize, bucket: Bucket<Packed>| {
        let mut table = Table::with_capacity_and_hasher(*keys, FixedState::default());
        let digest = sum_by_key(&mut table, bucket.iter().flat_map(Packed::iter));
        *keys = table.capacity();
        digest
    };
    let buckets = scatter_purchases(count, record).into_par_iter();
    buckets.map_init(|| 0, sum_bucket).reduce(Digest::default, Digest::merge)
}

fn sum_buckets(buckets: Vec<Bucket<Vec<Pair>>>) -> Digest {
    let sum_bucket =
        |table: &mut _, bucket: Bucket<_>| sum_by_key(table, bucket.into_iter().flatten());
    buckets
        .into_par_iter()
        .map_init(Table::default, sum_bucket)
        .reduce(Digest::default, Digest::merge)
}

/// Sums one bucket's records in `table`, and leaves that empty for the next.
pub fn sum_by_key<K, V>(table: &mut Table<K, V>, records: impl Iterator<Item = (K, V)>) -> Digest
where
    K: Hash + Eq + Fingerprint,
    V: Default + AddAssign + Fingerprint,
{
    records.for_each(|(key, value)| *table.entry(key).or_default() += value);
    table.drain().collect()
}
