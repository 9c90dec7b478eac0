//! A sort by key, whose digest shows that the order is right.

use anyhow::Result;
use rayon::prelude::*;
use tindra_benches::records::SequenceDigest;
use tindra_benches::timing::with_freeing;
use tindra_benches::{expert, mix};

use crate::contest::Contest;
use crate::row::Row;
use crate::source::numbers;
use crate::threads;

const PAIRS: u64 = 5_000_000;

pub fn sort() -> Result<Vec<Row>> {
    let (engine, pair) = (threads::engine()?, |index| (mix(index) >> 1, index));
    let ours = || {
        let sorted = numbers(&engine, PAIRS).map(pair).sort_by_key();
        sorted
            .aggregate(SequenceDigest::default(), SequenceDigest::with, SequenceDigest::then)
            .wait()
    };
    let in_place = || {
        let mut pairs: Vec<_> =
            (0..PAIRS as usize).into_par_iter().map(|index| pair(index as u64)).collect();
        pairs.par_sort_unstable_by_key(|(key, _)| *key);
        let digests = pairs.into_par_iter().fold(SequenceDigest::default, SequenceDigest::with);
        Ok(digests.reduce(SequenceDigest::default, SequenceDigest::then))
    };
    Contest::new(|| with_freeing(&engine, ours))
        .against_rayon("rayon", in_place)
        .against_rayon("rayon_expert", || Ok(expert::sort(PAIRS, pair)))
        .run(15)
}
