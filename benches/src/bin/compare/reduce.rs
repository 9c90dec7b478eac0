//! Sums by key.

use std::ops::AddAssign;

use anyhow::Result;
use rayon::prelude::*;
use tindra::{Data, Key};
use tindra_benches::records::{Digest, Fingerprint, purchase, uniform_pair};
use tindra_benches::timing::with_freeing;
use tindra_benches::{Table, expert, mix};

use crate::contest::Contest;
use crate::row::Row;
use crate::source::numbers;
use crate::threads;

const PAIRS: u64 = 20_000_000;
const KEYS: u64 = 5_000_000;

/// With so few keys, one table a thread is also what an expert writes.
pub fn few_keys() -> Result<Vec<Row>> {
    contest(PAIRS, |index| uniform_pair(index, 1000))?.run(15)
}

pub fn many_keys() -> Result<Vec<Row>> {
    let pair = |index| uniform_pair(index, KEYS);
    contest(PAIRS, pair)?.against_rayon("rayon_expert", || Ok(expert::reduce(PAIRS, pair))).run(7)
}

/// Zipf with exponent 1: the logarithm of the key is uniform.
pub fn skewed() -> Result<Vec<Row>> {
    let pair = |index| {
        let share = (mix(index) >> 11) as f64 / (1_u64 << 53) as f64;
        ((share * (KEYS as f64).log2()).exp2() as u64, index)
    };
    let expert = || Ok(expert::reduce_hot_keys_first(PAIRS, pair));
    contest(PAIRS, pair)?.against_rayon("rayon_expert", expert).run(7)
}

/// The many-key reduce with a quarter of the records and keys, since each takes nine times the memory.
pub fn string_keys() -> Result<Vec<Row>> {
    const PURCHASES: u64 = PAIRS / 4;
    let record = |index| purchase(uniform_pair(index, KEYS / 4).0, index);
    let expert = || Ok(expert::reduce_purchases(PURCHASES, record));
    contest(PURCHASES, record)?.against_rayon("rayon_expert", expert).run(5)
}

/// Our side, and rayon as most people write it.
fn contest<K, V>(
    count: u64,
    record: impl Fn(u64) -> (K, V) + Copy + Send + Sync + 'static,
) -> Result<Contest<'static, Digest>>
where
    K: Key + Fingerprint,
    V: Data + Default + AddAssign + Fingerprint,
{
    let engine = threads::engine()?;
    let add = |mut sum: V, value| {
        sum += value;
        sum
    };
    let ours = move || {
        with_freeing(&engine, || {
            let sums = numbers(&engine, count).map(record).reduce_by_key(add);
            sums.aggregate(Digest::default(), Digest::with, Digest::merge).wait()
        })
    };
    Ok(Contest::new(ours).against_rayon("rayon", move || Ok(one_table_a_thread(count, record))))
}

fn one_table_a_thread<K, V>(count: u64, record: impl Fn(u64) -> (K, V) + Sync) -> Digest
where
    K: Key + Fingerprint,
    V: Data + Default + AddAssign + Fingerprint,
{
    let threads = rayon::current_num_threads() as u64;
    let fill = |thread| {
        let mut table = Table::<K, V>::default();
        let share = count * thread / threads..count * (thread + 1) / threads;
        share.map(&record).for_each(|(key, value)| *table.entry(key).or_default() += value);
        table
    };
    let absorb = |a: Table<K, V>, b: Table<K, V>| {
        let (mut larger, smaller) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        smaller.into_iter().for_each(|(key, sum)| *larger.entry(key).or_default() += sum);
        larger
    };
    (0..threads).into_par_iter().map(fill).reduce_with(absorb).into_iter().flatten().collect()
}
