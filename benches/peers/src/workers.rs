//! How the work is divided among a peer's workers.

use std::ops::Range;

use tindra_benches::records::{Pair, uniform_pair};

pub const WORKERS: u64 = 2;

/// One worker's share of `0..count`.
pub fn share(count: u64, worker: u64) -> Range<u64> {
    count * worker / WORKERS..count * (worker + 1) / WORKERS
}

/// One worker's pairs of the many-key reduce.
pub fn pairs_of(worker: u64) -> impl Iterator<Item = Pair> {
    share(20_000_000, worker).map(|index| uniform_pair(index, 5_000_000))
}
