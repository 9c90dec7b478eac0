//! Range bounds, from a sample of the keys.

use std::cmp::Ordering;
use std::mem;

use tindra_executor::Task;
use tindra_lineage::Failure;
use tindra_store::{Digest, codec, heap_bytes, tighten};

use super::Layout;
use crate::graph::{Meta, Portable, Prelude};
use crate::job::{Gathered, JobKind};
use crate::reuse::value_digest;
use crate::{Data, Pipe};

const SAMPLES_PER_BUCKET: usize = 32;
const MAX_SAMPLES: usize = 1 << 17;
const MAX_SAMPLE_BYTES: usize = 32 << 20;

/// Which bucket each range of keys goes to. Equal keys always go together.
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

/// By hand, since a list of keys can use the code that the sample has had compiled.
impl<K: Data> Portable for Bounds<K> {
    fn heap_bytes(&self) -> usize {
        let mut bytes = size_of_val(&*self.limits) + size_of_val(&*self.buckets);
        for limit in &self.limits {
            bytes += heap_bytes(limit);
        }
        bytes
    }

    fn digest(&self) -> Digest {
        value_digest(&(&self.limits, &self.buckets))
    }

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        codec::encode_all(&self.limits, encode_buckets(&self.buckets))
    }

    fn decode(bytes: &[u8]) -> Result<Self, Box<Failure>> {
        let (buckets, rest) = decode_buckets(bytes)?;
        Ok(Self { limits: codec::decode_all(rest)?, buckets })
    }
}

fn encode_buckets(buckets: &[u32]) -> Vec<u8> {
    codec::encode_message(&buckets)
}

fn decode_buckets(bytes: &[u8]) -> Result<(Vec<u32>, &[u8]), Box<Failure>> {
    codec::split_message(bytes)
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
        let Sample { count, mut keys, bytes } = sample_keys(keys, wanted, room, partition as u64);
        // Where even one key is past a partition's room, one partition speaks for several.
        let speaks_for = bytes.div_ceil(room).max(1);
        let weight = (speaks_for as u64 * count) as f64 / keys.len() as f64;
        if !partition.is_multiple_of(speaks_for) {
            keys.clear();
        }
        Gathered::of(task, keys.into_iter()).weighing(weight)
    };
    let job = input.job(JobKind::by_position("sample keys"), sample).in_shares();
    Prelude::new("sample", input, job, move |samples| {
        let (keys, weights) = Gathered::join_weighted(samples)?;
        let compare = |a: usize, b: usize| order(&keys[a], &keys[b]);
        let Bounds { limits: positions, buckets } = choose(&weights, layout.buckets(), &compare);
        let mut limits = Vec::new();
        for position in positions {
            limits.push(keys[position].clone());
        }
        Ok(Bounds { limits, buckets })
    })
}

struct Sample<K> {
    /// How many keys there were.
    count: u64,
    keys: Vec<K>,
    bytes: usize,
}

/// An even sample of up to twice `wanted` keys, or fewer if those would pass `room` bytes.
fn sample_keys<K: Data>(
    keys: impl Iterator<Item = K>,
    wanted: usize,
    room: usize,
    seed: u64,
) -> Sample<K> {
    let (mut sample, mut gaps) = (Sample { count: 0, keys: Vec::new(), bytes: 0 }, Gaps::new(seed));
    (sample.count, _) = keys.fold((0, 0), |(seen, next), key| {
        (seen + 1, if seen < next { next } else { seen + sample.add(key, wanted, room, &mut gaps) })
    });
    sample
}

impl<K: Data> Sample<K> {
    /// Returns how much later the next key is to be taken.
    #[inline(never)]
    fn add(&mut self, mut key: K, wanted: usize, room: usize, gaps: &mut Gaps) -> u64 {
        self.bytes += size_of::<K>() + tighten(&mut key).heap;
        self.keys.push(key);
        if self.keys.len() >= 2 * wanted || (self.bytes > room && self.keys.len() > 1) {
            let mut keeps = gaps.widen();
            self.bytes = 0;
            for key in mem::take(&mut self.keys) {
                if keeps {
                    self.bytes += size_of::<K>() + heap_bytes(&key);
                    self.keys.push(key);
                }
                keeps = !keeps;
            }
        }
        gaps.next()
    }
}

/// Uneven, so that keys that repeat with a period are not all missed.
struct Gaps {
    random: fastrand::Rng,
    mean: u64,
}

impl Gaps {
    fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), mean: 1 }
    }

    /// Doubles them, and says whether the first of every two keys so far is to be kept.
    fn widen(&mut self) -> bool {
        self.mean = self.mean.saturating_mul(2).min(1 << 40);
        self.random.usize(..2) == 0
    }

    fn next(&mut self) -> u64 {
        self.random.u64(1..2 * self.mean)
    }
}

/// Bounds that are positions in a sample, each of whose keys stands for so many.
fn choose(
    weights: &[f64],
    buckets: u32,
    compare: &dyn Fn(usize, usize) -> Ordering,
) -> Bounds<usize> {
    let (total, mut keys) = (weights.iter().sum::<f64>(), Vec::from_iter(0..weights.len()));
    keys.sort_unstable_by(|a, b| compare(*a, *b));
    let (mut bounds, mut below) = (Bounds { limits: Vec::new(), buckets: Vec::new() }, 0.0);
    for key in keys {
        let bucket = ((below / total * f64::from(buckets)) as u32).min(buckets - 1);
        below += weights[key];
        match bounds.limits.last_mut() {
            Some(last) if bounds.buckets.last() == Some(&bucket) || compare(*last, key).is_eq() => {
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
