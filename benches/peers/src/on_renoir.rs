//! The workloads on renoir.

use anyhow::{Context, Result};
use renoir::prelude::{BatchMode, RuntimeConfig, StreamContext};
use tindra_benches::Table;
use tindra_benches::expert::{BUCKETS, bucket_of, sum_by_key};
use tindra_benches::records::{Digest, Pair};
use tindra_benches::text::words;

use crate::workers::{WORKERS, pairs_of};

/// Each worker scatters its pairs into buckets that fit the cache. Whole buckets are exchanged,
/// which is faster than single pairs, and then summed.
pub fn reduce() -> Result<Digest> {
    let context = StreamContext::new(RuntimeConfig::local(WORKERS)?);
    let scatter = |worker| {
        let mut buckets = vec![Vec::<Pair>::new(); BUCKETS];
        pairs_of(worker).for_each(|pair| buckets[bucket_of(&pair.0)].push(pair));
        buckets.into_iter().enumerate()
    };
    let parts = context.stream_par_iter(|worker, _| worker..worker + 1).flat_map(scatter);
    let buckets = parts.group_by(|part| part.0).fold(Vec::new(), |all, part| all.push(part.1));
    let mut table = Table::default();
    let digests = buckets.drop_key().rich_map(move |parts| sum_by_key(&mut table, parts));
    let digests = digests.collect_vec();
    context.execute_blocking();
    let digests = digests.get().context("renoir gave no result")?;
    Ok(digests.into_iter().fold(Digest::default(), Digest::merge))
}

pub fn word_count(path: &str) -> Result<Digest> {
    let context = StreamContext::new(RuntimeConfig::local(WORKERS)?);
    let all = context.stream_file(path).batch_mode(BatchMode::fixed(4096)).flat_map(words);
    let counts = all.group_by_count(Clone::clone).unkey();
    let digest = counts
        .map(|(word, count)| (word.len() as u64, count as u64))
        .fold_assoc(Digest::default(), |all, pair| *all = all.with(pair), |a, b| *a = a.merge(b))
        .collect_vec();
    context.execute_blocking();
    digest.get().and_then(|mut digests| digests.pop()).context("renoir gave no result")
}
