//! Inner joins with both sides partitioned. Keys may repeat on either side.

use std::hash::Hash;

use foldhash::fast::FixedState;
use hashbrown::hash_map::Entry;
use rayon::prelude::*;

use super::buckets::{Bucket, bucket_of, scatter_pairs};
use super::packed::{Packed, scatter_purchases};
use crate::Table;
use crate::records::{Digest, Fingerprint, Pair, Purchase};

/// Joins `count` pairs with as many.
pub fn join(
    count: u64,
    left: impl Fn(u64) -> Pair + Sync,
    right: impl Fn(u64) -> Pair + Sync,
) -> Digest {
    let sides = (scatter_pairs(count, left, bucket_of), scatter_pairs(count, right, bucket_of));
    let join = |(left, right): (Bucket<Vec<Pair>>, Bucket<Vec<Pair>>)| {
        let right_len = right.iter().map(Vec::len).sum();
        join_bucket(left.into_iter().flatten(), right.into_iter().flatten(), right_len)
    };
    sides.into_par_iter().map(join).reduce(Digest::default, Digest::merge)
}

/// Joins `count` purchases with as many.
pub fn join_purchases(
    count: u64,
    left: impl Fn(u64) -> (String, Purchase) + Sync,
    right: impl Fn(u64) -> (String, Purchase) + Sync,
) -> Digest {
    let sides = (scatter_purchases(count, left), scatter_purchases(count, right));
    let join = |(left, right): (Bucket<Packed>, Bucket<Packed>)| {
        let right_len = right.iter().map(Packed::len).sum();
        join_bucket(
            left.iter().flat_map(Packed::iter),
            right.iter().flat_map(Packed::iter),
            right_len,
        )
    };
    sides.into_par_iter().map(join).reduce(Digest::default, Digest::merge)
}

fn join_bucket<K: Hash + Eq + Copy + Fingerprint, V: Fingerprint>(
    left: impl Iterator<Item = (K, V)>,
    right: impl Iterator<Item = (K, V)>,
    right_len: usize,
) -> Digest {
    // Only a key that is repeated pays for a list.
    let mut first = Table::with_capacity_and_hasher(right_len, FixedState::default());
    let mut further = Table::<K, Vec<V>>::default();
    right.for_each(|(key, value)| match first.entry(key) {
        Entry::Vacant(place) => _ = place.insert(value),
        Entry::Occupied(_) => further.entry(key).or_default().push(value),
    });
    left.fold(Digest::default(), |digest, (key, value)| {
        let Some(matched) = first.get(&key) else { return digest };
        let others = further.get(&key).into_iter().flatten();
        let add = |digest: Digest, matched| digest.with_match(&key, &value, matched);
        others.fold(add(digest, matched), add)
    })
}
