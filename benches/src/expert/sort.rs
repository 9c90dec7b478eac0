//! A sample sort over std's sort. Like Tindra's, it never makes one sorted vector.

use rayon::prelude::*;

use super::buckets::{BUCKETS, Bucket, scatter_pairs};
use crate::records::{Pair, SequenceDigest};

const SAMPLES_A_BUCKET: usize = 64;

/// Sorts `count` pairs by key.
pub fn sort(count: u64, pair: impl Fn(u64) -> Pair + Sync) -> SequenceDigest {
    let samples = (SAMPLES_A_BUCKET * BUCKETS) as u64;
    let mut sample: Vec<u64> = (0..samples).map(|n| pair(n * count / samples).0).collect();
    sample.sort_unstable();
    let bounds: Vec<u64> = sample.into_iter().step_by(SAMPLES_A_BUCKET).skip(1).collect();
    let buckets = scatter_pairs(count, pair, |key| bounds.partition_point(|bound| bound <= key));
    let sort_bucket = |all: &mut Vec<Pair>, bucket: &Bucket<Vec<Pair>>| {
        bucket.iter().for_each(|part| all.extend_from_slice(part));
        all.sort_unstable_by_key(|pair| pair.0);
        all.drain(..).fold(SequenceDigest::default(), SequenceDigest::with)
    };
    let sorted = buckets.par_iter().map_init(Vec::new, sort_bucket);
    sorted.reduce(SequenceDigest::default, SequenceDigest::then)
}
