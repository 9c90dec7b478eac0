//! Range bounds, from a sample of the keys.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use tindra_executor::Task;
use tindra_store::{heap_bytes, tighten};

use super::Layout;
use crate::graph::{Meta, Prelude};
use crate::job::{Gathered, JobKind};
use crate::{Data, Pipe};

const SAMPLES_PER_BUCKET: usize = 32;
const MAX_SAMPLES: usize = 1 << 17;
const MAX_SAMPLE_BYTES: usize = 32 << 20;

/// Which bucket each range of keys goes to. Equal keys always go together.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bounds<K> {
    /// The greatest key of each range but the last.
    limits: Vec<K>,
    /// One more than `limits`.
    buckets: Vec<u32>,
}

impl<K> Bounds<K> {
    #[inline]
    pub(crate) fn bucket(&self, key: &K, order: impl Fn(&K, &K) -> Ordering) -> u32 {
        self.buckets[self.limits.partition_point(|limit| order(limit, key).is_lt())]
    }
}

/// The bounds that spread the keys of `input` evenly over the buckets of `layout`.
pub(crate) fn sample_bounds<K: Data, V>(
    input: &Meta,
    pairs: impl Pipe<Item = (K, V)>,
    layout: Layout,
    order: impl Fn(&K, &K) -> Ordering + Send + Sync + 'static,
) -> Prelude<Bounds<K>> {
    let partitions = input.node.partitions().max(1);
    let wanted = (layout.buckets() as usize * SAMPLES_PER_BUCKET)
        .min(MAX_SAMPLES)
        .div_ceil(partitions)
        .max(8);
    let sample = move |task: &Task, partition: usize| {
        let room = ((task.account().limit() / 8).min(MAX_SAMPLE_BYTES) / partitions).max(1);
        let keys = pairs.open(task, partition).map(|(key, _)| key);
        let (count, keys) = sample_keys(keys, wanted, room, partition as u64);
        // Where even one key is past a partition's room, one partition speaks for several.
        let speaks_for = keys.iter().map(key_bytes).sum::<usize>().div_ceil(room).max(1);
        let weight = (speaks_for as u64 * count) as f64 / keys.len() as f64;
        let kept = keys.into_iter().filter(|_| partition.is_multiple_of(speaks_for));
        Gathered::of(task, kept.map(|key| (key, weight)))
    };
    let job = input.job(JobKind::by_position("sample keys"), sample).in_shares();
    Prelude::new("sample", input, job, move |samples| {
        Ok(bounds(Gathered::join(samples)?, layout.buckets(), &order))
    })
}

fn key_bytes<K: Data>(key: &K) -> usize {
    size_of::<K>() + heap_bytes(key)
}

/// Returns how many keys there were, and an even sample of up to twice `wanted` of them, or fewer
/// if those would pass `room` bytes.
fn sample_keys<K: Data>(
    keys: impl Iterator<Item = K>,
    wanted: usize,
    room: usize,
    seed: u64,
) -> (u64, Vec<K>) {
    let (mut random, mut sample, mut bytes, mut gap) =
        (fastrand::Rng::with_seed(seed), Vec::new(), 0, 1_u64);
    let (count, _) = keys.fold((0, 0), |(seen, next), mut key| {
        if seen < next {
            return (seen + 1, next);
        }
        bytes += size_of::<K>() + tighten(&mut key).heap;
        sample.push(key);
        if sample.len() >= 2 * wanted || (bytes > room && sample.len() > 1) {
            sample = sample.drain(..).skip(random.usize(..2)).step_by(2).collect();
            (bytes, gap) = (sample.iter().map(key_bytes).sum(), gap.saturating_mul(2).min(1 << 40));
        }
        // Uneven gaps, so that keys that repeat with a period are not all missed.
        (seen + 1, seen + random.u64(1..2 * gap))
    });
    (count, sample)
}

/// Each of `keys` comes with how many it stands for.
fn bounds<K>(
    mut keys: Vec<(K, f64)>,
    buckets: u32,
    order: impl Fn(&K, &K) -> Ordering,
) -> Bounds<K> {
    let total: f64 = keys.iter().map(|(_, weight)| weight).sum();
    keys.sort_unstable_by(|a, b| order(&a.0, &b.0));
    let (mut bounds, mut below) = (Bounds { limits: Vec::new(), buckets: Vec::new() }, 0.0);
    for (key, weight) in keys {
        let bucket = ((below / total * f64::from(buckets)) as u32).min(buckets - 1);
        below += weight;
        match bounds.limits.last_mut() {
            Some(last) if bounds.buckets.last() == Some(&bucket) || order(last, &key).is_eq() => {
                *last = key
            }
            _ => {
                bounds.limits.push(key);
                bounds.buckets.push(bucket);
            }
        }
    }
    if bounds.limits.pop().is_none() {
        bounds.buckets.push(0);
    }
    bounds
}
