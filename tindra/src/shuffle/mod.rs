//! The typed side of shuffles, and the algorithms that wide operators are made of.
//!
//! Each reduce partition is written as several *buckets*: by further bits of the hash, or by finer
//! ranges. A reducer then works through a few buckets at a time, so its table or sort stays in the
//! CPU's cache and nearly always within the budget. What still does not fit is spilled.

mod aggregate;
mod bounds;
mod broadcast_table;
mod combiner;
mod groups;
mod input;
mod join;
mod join_table;
mod output;
mod pace;
mod pair;
mod partitioner;
mod share;
mod sides;
mod sorter;
mod table;
mod target;

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_store::Block;

pub(crate) use self::aggregate::{Aggregate, Merge, NextPiece, aggregate};
pub(crate) use self::bounds::{Bounds, sample_bounds};
pub(crate) use self::broadcast_table::{BroadcastTable, Keys, Link};
pub(crate) use self::combiner::{Combine, Combiner, Outlet};
pub use self::groups::Values;
pub(crate) use self::groups::{Group, groups};
pub(crate) use self::input::{ShuffleInput, pieces};
pub(crate) use self::join::Keep;
pub(crate) use self::output::{Placing, hasher_digest};
pub(crate) use self::pair::{PairInputs, Sides};
pub use self::partitioner::Partitioner;
use self::share::buckets_in_share;
pub(crate) use self::share::{ALL, positions_in_share};
pub(crate) use self::sorter::sort;
pub(crate) use self::target::Target;
use crate::Data;
use crate::graph::{Batches, MAX_PARTITIONS};

/// How many ways a table that does not fit is split.
const SPILL_BUCKETS: u32 = 16;
/// How often it is split again before what is left is taken to be a few huge keys.
const MAX_SPILL_LEVEL: u32 = 4;
/// About how many buckets a shuffle with few partitions has in all.
const USUAL_BUCKETS: u32 = 256;
/// The fewest buckets to a partition, unless the shuffle is wide.
const LEAST_FAN: u32 = 4;
/// A shuffle with more partitions than this is wide.
const WIDE_SHUFFLE_PARTITIONS: u32 = 512;

/// The seed is fixed, so that every process places a key alike.
#[inline]
pub(crate) fn hash<K: Hash>(key: &K) -> u64 {
    foldhash::fast::FixedState::default().hash_one(key)
}

/// One function, so that all the tables of a type share their code.
fn hash_of_pair<K: Hash, V>((key, _): &(K, V)) -> u64 {
    hash(key)
}

/// Splits keys in a way that is independent of the shuffle's, and of every other level's.
fn spill_bucket(hash: u64, level: u32) -> u32 {
    (foldhash::quality::FixedState::with_seed(u64::from(level)).hash_one(hash)
        % u64::from(SPILL_BUCKETS)) as u32
}

/// One of the parts that `block` was split into by [`spill_bucket`].
fn read_spill_bucket<T: Data>(task: &Task, block: &Arc<Block>, bucket: u32) -> Batches<T> {
    Batches::new(task.read_back_batches(block.cursor(bucket..bucket + 1)))
}

/// How a shuffle's partitions are divided into buckets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    partitions: u32,
    /// Buckets to a partition. A power of two.
    fan: u32,
}

impl Layout {
    pub(crate) fn of(partitions: usize) -> Self {
        let partitions = partitions.clamp(1, MAX_PARTITIONS) as u32;
        // Each map task keeps a note of each bucket that it wrote, so a wide shuffle has no extra ones.
        let least = if partitions > WIDE_SHUFFLE_PARTITIONS { 1 } else { LEAST_FAN };
        Self { partitions, fan: (USUAL_BUCKETS / partitions).next_power_of_two().max(least) }
    }

    #[inline]
    pub(crate) fn buckets(self) -> u32 {
        self.partitions * self.fan
    }

    pub(crate) fn buckets_of(self, partition: usize) -> Range<u32> {
        partition as u32 * self.fan..(partition as u32 + 1) * self.fan
    }

    #[inline]
    pub(crate) fn partition_of(self, bucket: u32) -> usize {
        (bucket >> self.fan.trailing_zeros()) as usize
    }

    /// The first bucket of the same partition.
    #[inline]
    pub(crate) fn coarse(self, bucket: u32) -> u32 {
        bucket & !(self.fan - 1)
    }

    /// The bucket that is to `partition` as `bucket` is to its own.
    pub(crate) fn moved_to(self, partition: usize, bucket: u32) -> u32 {
        self.buckets_of(partition).start + (bucket - self.coarse(bucket))
    }

    /// Uses the middle bits, since hash tables use those at both ends.
    #[inline]
    pub(crate) fn by_hash(self, hash: u64) -> u32 {
        ((u64::from((hash >> 24) as u32) * u64::from(self.buckets())) >> 32) as u32
    }
}
