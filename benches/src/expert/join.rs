//! Inner joins with both sides partitioned. Keys may repeat on either side.

use std::hash::Hash;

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
    let (left, right) =
        (scatter_pairs(count, left, bucket_of), scatter_pairs(count, right, bucket_of));
    join_buckets(&left, &right, |part| part.iter().copied())
}

/// Joins `count` purchases with as many.
pub fn join_purchases(
    count: u64,
    left: impl Fn(u64) -> (String, Purchase) + Sync,
    right: impl Fn(u64) -> (String, Purchase) + Sync,
) -> Digest {
    join_buckets(&scatter_purchases(count, left), &scatter_purchases(count, right), Packed::iter)
}

fn join_buckets<'a, Part: Sync, K, V, Records>(
    left: &'a [Bucket<Part>],
    right: &'a [Bucket<Part>],
    read: impl Fn(&'a Part) -> Records + Sync,
) -> Digest
where
    K: Hash + Eq + Copy + Fingerprint,
    V: Fingerprint,
    Records: ExactSizeIterator<Item = (K, V)>,
{
    let join = |table: &mut JoinTable<K, V>, (left, right): (&'a Bucket<_>, &'a Bucket<_>)| {
        table.reset(right.iter().map(|part| read(part).len()).sum());
        // Plain loops, since the closures of `flat_map` are not inlined here.
        for part in right {
            for (key, value) in read(part) {
                table.insert(key, value);
            }
        }
        let mut digest = Digest::default();
        for part in left {
            for record in read(part) {
                digest = table.probe(digest, record);
            }
        }
        digest
    };
    (left, right)
        .into_par_iter()
        .map_init(JoinTable::new, join)
        .reduce(Digest::default, Digest::merge)
}

/// The right side of one bucket. Only a key that is repeated pays for a list.
struct JoinTable<K, V> {
    first: Table<K, V>,
    further: Table<K, Vec<V>>,
}

impl<K: Hash + Eq + Copy + Fingerprint, V: Fingerprint> JoinTable<K, V> {
    fn new() -> Self {
        Self { first: Table::default(), further: Table::default() }
    }

    fn reset(&mut self, records: usize) {
        self.first.clear();
        self.further.clear();
        self.first.reserve(records);
    }

    #[inline]
    fn insert(&mut self, key: K, value: V) {
        if let Err(taken) = self.first.try_insert(key, value) {
            self.further.entry(key).or_default().push(taken.value);
        }
    }

    #[inline]
    fn probe(&self, digest: Digest, (key, value): (K, V)) -> Digest {
        let Some(matched) = self.first.get(&key) else { return digest };
        let add = |digest: Digest, matched| digest.with_match(&key, &value, matched);
        self.further.get(&key).into_iter().flatten().fold(add(digest, matched), add)
    }
}
