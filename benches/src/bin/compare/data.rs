//! Numeric workloads against rayon. Both sides generate their records, and hash with foldhash.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::fast::FixedState;
use rayon::prelude::*;
use tindra::{Dataset, Engine, Pipe};
use tindra_benches::mix;

use crate::measure::{Row, interleave};

type Table<V> = hashbrown::HashMap<u64, V, FixedState>;

const PAIRS: u64 = 20_000_000;

/// How many pairs there are, and a sum that depends on each.
type Digest = (u64, u64);

fn add((count, sum): Digest, (key, value): (u64, u64)) -> Digest {
    (count + 1, sum.wrapping_add(key ^ value))
}

fn merge(a: Digest, b: Digest) -> Digest {
    (a.0 + b.0, a.1.wrapping_add(b.1))
}

fn numbers(engine: &Engine, count: u64) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    engine.range(0..count, 4 * engine.parallelism())
}

pub fn narrow_chain() -> Result<Vec<Row>> {
    const RECORDS: u64 = 50_000_000;
    let (engine, keep, shrink) = (Engine::new()?, |n: &u64| !n.is_multiple_of(3), |n: u64| n >> 32);
    let ours = || Ok(numbers(&engine, RECORDS).map(mix).filter(keep).map(shrink).sum().wait()?);
    interleave("rayon", 21, ours, || {
        Ok((0..RECORDS).into_par_iter().map(mix).filter(keep).map(shrink).sum())
    })
}

pub fn reduce_few_keys() -> Result<Vec<Row>> {
    reduce(15, |i| (mix(i) >> 1) % 1000)
}

pub fn reduce_many_keys() -> Result<Vec<Row>> {
    reduce(5, |i| (mix(i) >> 1) % 5_000_000)
}

/// Zipf with exponent 1 over 5M keys: the logarithm of the key is uniform.
pub fn reduce_skewed() -> Result<Vec<Row>> {
    reduce(5, |i| ((mix(i) >> 11) as f64 / (1_u64 << 53) as f64 * 5e6_f64.log2()).exp2() as u64)
}

fn reduce(
    rounds: usize,
    key: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static,
) -> Result<Vec<Row>> {
    let engine = Engine::new()?;
    let ours = || {
        Ok(numbers(&engine, PAIRS)
            .map(move |i| (key(i), i))
            .reduce_by_key(|a, b| a + b)
            .aggregate((0, 0), add, merge)
            .wait()?)
    };
    let theirs = || {
        let threads = rayon::current_num_threads() as u64;
        let fill = |thread| {
            let mut table = Table::<u64>::default();
            (PAIRS * thread / threads..PAIRS * (thread + 1) / threads)
                .for_each(|i| *table.entry(key(i)).or_default() += i);
            table
        };
        let absorb = |a: Table<u64>, b: Table<u64>| {
            let (mut larger, smaller) = if a.len() >= b.len() { (a, b) } else { (b, a) };
            smaller.into_iter().for_each(|(key, sum)| *larger.entry(key).or_default() += sum);
            larger
        };
        let table = (0..threads).into_par_iter().map(fill).reduce_with(absorb).unwrap_or_default();
        Ok(table.into_iter().fold((0, 0), add))
    };
    interleave("rayon", rounds, ours, theirs)
}

/// Each right key is distinct, and half of the left pairs find one.
pub fn join() -> Result<Vec<Row>> {
    const SIDE: u64 = 10_000_000;
    let (engine, left, right) =
        (Engine::new()?, |i| (mix(mix(i) % (2 * SIDE)), i), |i| (mix(i), i));
    let ours = || {
        let joined = numbers(&engine, SIDE).map(left).join(numbers(&engine, SIDE).map(right));
        Ok(joined.map_values(|(a, b)| a + b).aggregate((0, 0), add, merge).wait()?)
    };
    let theirs = || {
        // Each thread builds the table of its share of the keys, at its final size. A join must
        // allow for repeated keys, so further values have a table of their own.
        let threads = rayon::current_num_threads();
        let owner = |key: u64| {
            (((FixedState::default().hash_one(key) >> 24) as u32 as u64 * threads as u64) >> 32)
                as usize
        };
        let build = |thread| {
            let mut first =
                Table::with_capacity_and_hasher(SIDE as usize / threads, FixedState::default());
            let mut further = Table::<Vec<u64>>::default();
            for (key, value) in (0..SIDE).map(right).filter(|(key, _)| owner(*key) == thread) {
                if first.try_insert(key, value).is_err() {
                    further.entry(key).or_default().push(value);
                }
            }
            (first, further)
        };
        let tables: Vec<_> = (0..threads).into_par_iter().map(build).collect();
        let probe = |digest, (key, a): (u64, u64)| {
            let (first, further) = &tables[owner(key)];
            let matches =
                first.get(&key).into_iter().chain(further.get(&key).into_iter().flatten());
            matches.fold(digest, |digest, b| add(digest, (key, a + b)))
        };
        Ok((0..SIDE).into_par_iter().map(left).fold(|| (0, 0), probe).reduce(|| (0, 0), merge))
    };
    interleave("rayon", 5, ours, theirs)
}

pub fn sort() -> Result<Vec<Row>> {
    const RECORDS: u64 = 5_000_000;
    /// A digest, the first and last keys, and whether all were in order.
    type Run = Option<(Digest, u64, u64, bool)>;
    let join_runs = |a: Run, b: Run| match (a, b) {
        (Some(a), Some(b)) => Some((merge(a.0, b.0), a.1, b.2, a.3 && b.3 && a.2 <= b.1)),
        _ => a.or(b),
    };
    let extend = move |run, pair: (u64, u64)| {
        join_runs(run, Some((add((0, 0), pair), pair.0, pair.0, true)))
    };
    let (engine, pair) = (Engine::new()?, |i| (mix(i) >> 1, i));
    let ours = || {
        Ok(numbers(&engine, RECORDS)
            .map(pair)
            .sort_by_key()
            .aggregate(None, extend, join_runs)
            .wait()?)
    };
    let theirs = || {
        let mut pairs: Vec<_> =
            (0..RECORDS as usize).into_par_iter().map(|i| pair(i as u64)).collect();
        pairs.par_sort_unstable_by_key(|(key, _)| *key);
        Ok(pairs.par_iter().copied().fold(|| None, extend).reduce(|| None, join_runs))
    };
    interleave("rayon", 9, ours, theirs)
}
