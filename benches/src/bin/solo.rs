//! Times one workload in a process of its own, so that its peak memory is its own.
//!
//! All but the spilling ones do what `peers/spark/Bench.java` does, under the same names.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Parser;
use serde_json::{Value, json};
use tindra::{Dataset, Engine, Files, Pipe};
use tindra_benches::records::{Digest, Pair, distinct_pair, pairs_in, uniform_pair};
use tindra_benches::text;
use tindra_benches::timing::{report_alone, with_freeing};

/// Prints a workload's median time, peak memory and result, as one line of JSON.
#[derive(Parser)]
struct Args {
    workload: String,
    /// The text or the edge list, for a workload that reads one.
    file: Option<PathBuf>,
}

const THREADS: usize = 2;
const PARTITIONS: usize = 8;
const SPILL_BUDGET: usize = 64 << 20;

fn main() -> Result<()> {
    let Args { workload, file } = Args::parse();
    let builder = Engine::builder().threads(THREADS);
    let spills = workload.starts_with("spill_");
    let engine = &if spills { builder.memory_limit(SPILL_BUDGET) } else { builder }.build()?;
    let files = || anyhow::Ok(Files::find(file.as_ref().context("this workload needs a file")?)?);
    let tasks = |tasks| Ok(json!(engine.range(0..tasks, tasks as usize).count().wait()?));
    let reduce = |records, keys| digest(pairs(engine, records, keys).reduce_by_key(|a, b| a + b));
    let heavy = |run: &dyn Fn() -> Result<Value>| report_alone(1, 5, || with_freeing(engine, run));
    match workload.as_str() {
        "noop_job" => report_alone(100, 301, || tasks(1)),
        "tasks_10k" => heavy(&|| tasks(10_000)),
        "shuffle_chain_100" => heavy(&|| shuffle_chain(engine, 100)),
        "shuffle_1000x1000_sparse" => heavy(&|| wide_shuffle(engine, 10)),
        "shuffle_1000x1000_dense" => heavy(&|| wide_shuffle(engine, 1000)),
        "word_count" => heavy(&|| word_count(engine, files()?)),
        "reduce_20m_1k_keys" => heavy(&|| reduce(20_000_000, 1000)),
        "reduce_20m_5m_keys" => heavy(&|| reduce(20_000_000, 5_000_000)),
        "sort_5m" => heavy(&|| digest(pairs(engine, 5_000_000, i64::MAX as u64).sort_by_key())),
        "pagerank" => heavy(&|| page_rank(engine, files()?)),
        "spill_reduce_64mb" => heavy(&|| reduce(pairs_in(64), pairs_in(64))),
        "spill_reduce_640mb" => heavy(&|| reduce(pairs_in(640), pairs_in(640))),
        "spill_join_64mb" => heavy(&|| join(engine, pairs_in(64) / 2)),
        "spill_join_640mb" => heavy(&|| join(engine, pairs_in(640) / 2)),
        _ => bail!("there is no workload {workload:?}; benches/peers/compare.py lists them"),
    }
}

fn pairs(
    engine: &Engine,
    records: u64,
    keys: u64,
) -> Dataset<Pair, impl Pipe<Item = Pair> + use<>> {
    engine.range(0..records, PARTITIONS).map(move |index| uniform_pair(index, keys))
}

fn digest(pairs: Dataset<Pair, impl Pipe<Item = Pair>>) -> Result<Value> {
    Ok(json!(pairs.aggregate(Digest::default(), Digest::with, Digest::merge).wait()?))
}

fn shuffle_chain(engine: &Engine, depth: usize) -> Result<Value> {
    let mut pairs = engine.range(0..20, 2).map(|n| (n, 1_u64)).boxed();
    for _ in 0..depth {
        pairs = pairs.map(|(key, n)| (key + 1, n)).reduce_by_key(|a, b| a + b).boxed();
    }
    Ok(pairs.count().wait()?.into())
}

fn wide_shuffle(engine: &Engine, per_map: u64) -> Result<Value> {
    let ones = engine.range(0..1000 * per_map, 1000).map(|n| (n % 1000, 1_u64));
    Ok(ones.reduce_by_key(|a, b| a + b).count().wait()?.into())
}

/// The dictionary has no letters but ASCII ones, so these words are Spark's.
fn word_count(engine: &Engine, files: Files) -> Result<Value> {
    digest(text::count_words(engine, files).map(|(word, count)| (word.len() as u64, count)))
}

fn join(engine: &Engine, side: u64) -> Result<Value> {
    let side = || engine.range(0..side, PARTITIONS).map(distinct_pair);
    digest(side().join(side()).map_values(|(a, b)| a + b))
}

/// Ten rounds from rank 1, in which a node that receives nothing drops out.
fn page_rank(engine: &Engine, files: Files) -> Result<Value> {
    let parse = |line: String| {
        let (from, to) = line.split_once(' ').context("an edge is two numbers")?;
        anyhow::Ok((from.parse::<u64>()?, to.parse::<u64>()?))
    };
    let lines = engine.read_lines(files).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let links = lines.try_map(parse).shuffle_partitions(PARTITIONS).group_by_key().cache();
    let mut ranks = links.clone().map_values(|_| 1.0).boxed();
    for _ in 0..10 {
        let shares = links.clone().join(ranks).flat_map(|(_, (targets, rank))| {
            let share = rank / targets.len() as f64;
            targets.into_iter().map(move |target| (target, share))
        });
        ranks = shares.reduce_by_key(|a, b| a + b).map_values(|sum| 0.15 + 0.85 * sum).boxed();
    }
    let all = ranks.collect().wait()?;
    let (top_node, top_rank) = all.iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("no edges")?;
    let rank_sum: f64 = all.iter().map(|(_, rank)| rank).sum();
    Ok(
        json!({ "nodes": all.len(), "rank_sum": rank_sum, "top_node": top_node, "top_rank": top_rank }),
    )
}
