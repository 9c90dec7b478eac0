//! An estimate of how many distinct values there are, which does not depend on their order.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::{FixedState, FoldHasher};
use hyperloglockless::HyperLogLog;
use serde::{Deserialize, Serialize};

use super::summary::Summary;

/// 16,384 registers of a byte each, for a standard error of 0.8%.
const PRECISION: u8 = 14;
/// Most keys have few values, and would waste a whole sketch.
const MOST_LISTED: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum DistinctSketch {
    /// Their hashes, in order.
    Few(Vec<u64>),
    Many(Box<HyperLogLog<SameEverywhere>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SameEverywhere;

impl BuildHasher for SameEverywhere {
    type Hasher = FoldHasher<'static>;

    fn build_hasher(&self) -> Self::Hasher {
        FixedState::default().build_hasher()
    }
}

impl DistinctSketch {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Few(hashes) => hashes.len() as u64,
            Self::Many(sketch) => sketch.raw_count().round() as u64,
        }
    }

    fn add_hash(&mut self, hash: u64) {
        let hashes = match self {
            Self::Few(hashes) => hashes,
            Self::Many(sketch) => return sketch.insert_hash(hash),
        };
        if let Err(place) = hashes.binary_search(&hash) {
            hashes.insert(place, hash);
        }
        if hashes.len() > MOST_LISTED {
            let mut sketch = HyperLogLog::with_hasher(PRECISION, SameEverywhere);
            hashes.iter().for_each(|hash| sketch.insert_hash(*hash));
            *self = Self::Many(Box::new(sketch));
        }
    }
}

impl Default for DistinctSketch {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<V: Hash> Summary<V> for DistinctSketch {
    fn add(&mut self, value: V) {
        self.add_hash(SameEverywhere.hash_one(value));
    }

    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Many(own), Self::Many(other)) => {
                own.union(&other).expect("all have one precision")
            }
            (_, Self::Few(hashes)) => hashes.into_iter().for_each(|hash| self.add_hash(hash)),
            (Self::Few(_), many) => {
                let few = std::mem::replace(self, many);
                Summary::<V>::merge(self, few);
            }
        }
    }
}
