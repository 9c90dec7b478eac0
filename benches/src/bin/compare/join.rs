//! Inner joins. Each right key is distinct, and half of the left records find one.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::fast::FixedState;
use hashbrown::hash_map::Entry;
use rayon::prelude::*;
use tindra::{Data, Key};
use tindra_benches::records::{Digest, Fingerprint, distinct_pair, purchase};
use tindra_benches::timing::with_freeing;
use tindra_benches::{Table, expert, mix};

use crate::contest::Contest;
use crate::row::Row;
use crate::source::numbers;
use crate::threads;

const SIDE: u64 = 10_000_000;

pub fn number_keys() -> Result<Vec<Row>> {
    let (left, right) = (|index| (mix(mix(index) % (2 * SIDE)), index), distinct_pair);
    let expert = || Ok(expert::join(SIDE, left, right));
    contest(SIDE, left, right)?.against_rayon("rayon_expert", expert).run(7)
}

/// A quarter of the records, since each takes nine times the memory.
pub fn string_keys() -> Result<Vec<Row>> {
    const PURCHASES: u64 = SIDE / 4;
    let left = |index| purchase(mix(index) % (2 * PURCHASES), index);
    let right = |index| purchase(index, index);
    let expert = || Ok(expert::join_purchases(PURCHASES, left, right));
    contest(PURCHASES, left, right)?.against_rayon("rayon_expert", expert).run(5)
}

/// Our side, and rayon as most people write it.
fn contest<K: Key + Fingerprint, V: Data + Fingerprint>(
    count: u64,
    left: impl Fn(u64) -> (K, V) + Copy + Send + Sync + 'static,
    right: impl Fn(u64) -> (K, V) + Copy + Send + Sync + 'static,
) -> Result<Contest<'static, Digest>> {
    let engine = threads::engine()?;
    let add = |digest: Digest, (key, (left, right))| digest.with_match(&key, &left, &right);
    let ours = move || {
        with_freeing(&engine, || {
            let joined = numbers(&engine, count).map(left).join(numbers(&engine, count).map(right));
            joined.aggregate(Digest::default(), add, Digest::merge).wait()
        })
    };
    let theirs = move || Ok(one_table_a_thread(count, left, right));
    Ok(Contest::new(ours).against_rayon("rayon", theirs))
}

/// Each thread builds the table of its share of the keys, at its final size. A join must allow for
/// repeated keys, so further values have a table of their own.
fn one_table_a_thread<K: Key + Fingerprint, V: Data + Fingerprint>(
    count: u64,
    left: impl Fn(u64) -> (K, V) + Sync,
    right: impl Fn(u64) -> (K, V) + Sync,
) -> Digest {
    let threads = rayon::current_num_threads();
    let owner = |key: &K| {
        let middle_bits = u64::from((FixedState::default().hash_one(key) >> 24) as u32);
        ((middle_bits * threads as u64) >> 32) as usize
    };
    let build = |thread| {
        let mut first =
            Table::<K, V>::with_capacity_and_hasher(count as usize / threads, Default::default());
        let mut further = Table::<K, Vec<V>>::default();
        for (key, value) in (0..count).map(&right).filter(|(key, _)| owner(key) == thread) {
            match first.entry(key) {
                Entry::Vacant(place) => _ = place.insert(value),
                Entry::Occupied(taken) => {
                    further.entry(taken.key().clone()).or_default().push(value)
                }
            }
        }
        (first, further)
    };
    let tables: Vec<_> = (0..threads).into_par_iter().map(build).collect();
    let probe = |digest: Digest, (key, value): (K, V)| {
        let (first, further) = &tables[owner(&key)];
        let matches = first.get(&key).into_iter().chain(further.get(&key).into_iter().flatten());
        matches.fold(digest, |digest, matched| digest.with_match(&key, &value, matched))
    };
    let digests = (0..count).into_par_iter().map(&left).fold(Digest::default, probe);
    digests.reduce(Digest::default, Digest::merge)
}
