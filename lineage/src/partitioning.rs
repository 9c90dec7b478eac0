//! What is known about where a dataset's keys are.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A rule that places keys. Two datasets with equal rules hold each key in the same partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields repeat their variant")]
pub enum Partitioning {
    /// By the key's hash.
    Hash { partitions: usize },
    /// By the sampled bounds of one sort.
    Range { partitions: usize, id: u64 },
    /// By one function of the user's.
    Custom { partitions: usize, id: u64 },
}

impl Partitioning {
    /// How many partitions the rule spreads keys over.
    pub fn partitions(self) -> usize {
        let (Self::Hash { partitions }
        | Self::Range { partitions, .. }
        | Self::Custom { partitions, .. }) = self;
        partitions
    }
}

/// The part of `0..total` that falls to `index` when it is cut into `parts` nearly equal ranges.
pub fn even_share(total: u64, parts: usize, index: usize) -> Range<u64> {
    let edge = |index: usize| match total.checked_mul(index as u64) {
        Some(product) => product / parts as u64,
        None => (u128::from(total) * index as u128 / parts as u128) as u64,
    };
    edge(index)..edge(index + 1)
}
