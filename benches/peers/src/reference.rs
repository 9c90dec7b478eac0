//! The right answers to the spilling workloads, in memory and with std alone.

use std::collections::HashMap;

use tindra_benches::records::{Digest, Pair, distinct_pair, uniform_pair};

/// Sums `count` pairs, with keys below `count`.
pub fn reduce(count: u64) -> Digest {
    let mut pairs: Vec<Pair> = (0..count).map(|index| uniform_pair(index, count)).collect();
    pairs.sort_unstable();
    let sum = |group: &[Pair]| (group[0].0, group.iter().map(|pair| pair.1).sum::<u64>());
    pairs.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}

/// Joins `count` pairs with the same again, and adds the values of each match.
pub fn join(count: u64) -> Digest {
    let side = || (0..count).map(distinct_pair);
    let right: HashMap<u64, u64> = side().collect();
    side().filter_map(|(key, value)| Some((key, value + right.get(&key)?))).collect()
}
