//! Runs one job that is hard on a memory budget, and reports the process's peak.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tindra::{Data, Engine, ErrorKind, Files, JobHandle, Partitioner};
use tindra_benches::records::{distinct_pair, uniform_pair};
use tindra_benches::{mix, process};

/// Prints a job's peak resident memory, and fails if that passes 1.5 x budget + 32 MiB.
#[derive(Parser)]
struct Args {
    job: Job,
    /// Divide the budget of 64 MiB, and the data, by this
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=16))]
    shrink: u64,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Job {
    /// Cache 300,000 strings of 4 KB, each cut to 16 bytes
    CutStrings,
    /// Sort them
    CutStringsSorted,
    /// Cache 300,000 lists of 4 KB, each cut to two pairs
    CutLists,
    /// Cache 100,000 hash maps of 1,000 entries' capacity, each with one entry
    RoomyMaps,
    /// Reduce them by key
    RoomyMapsReduced,
    /// Cache 160,000 lists of empty options of a large type
    EmptyOptions,
    /// The same, each inside a tagged enum
    TaggedOptions,
    /// Cache a million one-entry B-trees
    SmallTrees,
    /// Cache 300,000 JSON documents
    Documents,
    /// Add 4 KB to a key's list for each of 160,000 numbers, over 1,000 keys
    GrowingLists,
    /// Gather 30M numbers in one set, until that fails
    GrowingSet,
    /// 24 sorts of 2M pairs, begun 60 ms apart
    ManySorts,
    /// 250 pools, each with a sort of 400,000 pairs, all at once
    ManyTenants,
    /// A reduce of 8M pairs, 2,000 partitions a side
    WideReduce,
    /// Sorted groups of 20M pairs, half of them with one key and the rest with 2M
    HugeGroup,
    /// A join of 8M with 8M pairs that are partitioned already, so that their sizes are not known
    PlacedJoin,
    /// Approximate quantiles and distinct counts of 16M values, over 20,000 keys
    ManySketches,
    /// A loop of 4,000 small reduces
    LongLoop,
    /// Sort 10,000 strings of 64 KB in 1,000 partitions
    LongKeys,
    /// 20 collects at once, each of three eighths of the budget
    ManyCollects,
    /// 4,000 async answers of 256 KB, 16 at a time, in order behind one that takes a second
    SlowAnswer,
    /// The same in 1,000 partitions
    SlowAnswerWide,
    /// Endless calls with futures of 4 KB, under a limit of a million in flight, for a second
    LargeFutures,
    /// Write 2M rows of 150 bytes as Parquet, into 50 folders from each task, and read them back
    ParquetFolders,
    /// The same with 4,000 rows of 64 KB and one folder
    ParquetLongRows,
}

const TENANTS: u64 = 250;
/// About how much of this program is resident in a release build.
const OPTIMIZED_CODE: u64 = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Big([u64; 32]);

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Slots { slots: Vec<Option<Big>> },
}

fn main() -> Result<()> {
    let Args { job, shrink } = Args::parse();
    let budget = (64 << 20) / shrink;
    let engine = Engine::builder().threads(2).memory_limit(budget as usize).build()?;
    run(job, &engine, shrink)?;
    let peak = process::peak_memory().context("this system does not tell its peak memory")?;
    let outside = match job {
        // Results are outside the bound once they are handed over, and two overlap.
        Job::ManyCollects => 2 * (budget / 8 * 3),
        // So are the least buffers of each of a crowd of jobs that run at once.
        Job::ManyTenants => TENANTS / shrink * (1 << 20),
        _ => 0,
    };
    // Unoptimized code is over twice as large, and grows with each job that is added here.
    let code = process::code_memory().filter(|_| cfg!(debug_assertions)).unwrap_or(0);
    let bound = process::memory_bound(budget) + outside + code.saturating_sub(OPTIMIZED_CODE);
    println!("{job:?} peaked at {} MiB; the bound is {} MiB", peak >> 20, bound >> 20);
    ensure!(peak <= bound, "the budget did not hold");
    Ok(())
}

fn run(job: Job, engine: &Engine, shrink: u64) -> Result<()> {
    match job {
        Job::CutStrings => cache(engine, 300_000 / shrink, cut_string),
        Job::CutStringsSorted => sort(engine, 300_000 / shrink, 8, cut_string),
        Job::CutLists => cache(engine, 300_000 / shrink, |n| {
            let mut list = vec![(n, 1_u64); 256];
            list.truncate(2);
            list
        }),
        Job::SlowAnswer => slow_answer(engine, 4000 / shrink, 1),
        Job::SlowAnswerWide => slow_answer(engine, 4000 / shrink, 1000),
        Job::ParquetFolders => parquet(engine, 2_000_000 / shrink, 8, 50),
        Job::ParquetLongRows => parquet(engine, 4000 / shrink, 4096, 1),
        Job::LargeFutures => large_futures(engine),
        Job::RoomyMaps => cache(engine, 100_000 / shrink, roomy_map),
        Job::RoomyMapsReduced => reduce_roomy_maps(engine, 100_000 / shrink),
        Job::EmptyOptions => cache(engine, 160_000 / shrink, |_| vec![None::<Big>; 12]),
        Job::TaggedOptions => {
            cache(engine, 160_000 / shrink, |_| Tagged::Slots { slots: vec![None; 12] })
        }
        Job::SmallTrees => cache(engine, 1_000_000 / shrink, |n| BTreeMap::from([(n, n)])),
        Job::Documents => cache(
            engine,
            300_000 / shrink,
            |n| json!({ "id": n, "tags": ["a", null], "owner": { "name": format!("user {n}") } }),
        ),
        Job::GrowingLists => growing_lists(engine, 160_000 / shrink, 1000 / shrink),
        Job::GrowingSet => growing_set(engine, 30_000_000 / shrink),
        Job::ManySorts => many_sorts(engine, 2_000_000 / shrink),
        Job::ManyTenants => many_tenants(engine, TENANTS / shrink, 400_000 / shrink),
        Job::WideReduce => wide_reduce(engine, 8_000_000 / shrink),
        Job::HugeGroup => huge_group(engine, 20_000_000 / shrink),
        Job::PlacedJoin => placed_join(engine, 8_000_000 / shrink),
        Job::ManySketches => many_sketches(engine, 16_000_000 / shrink, 20_000 / shrink),
        Job::LongLoop => long_loop(engine, 4000 / shrink),
        Job::LongKeys => sort(engine, 10_000 / shrink, 1000, |n| {
            format!("{:016x}", distinct_pair(n).0).repeat(4096)
        }),
        Job::ManyCollects => many_collects(engine, (3 << 20) / shrink),
    }
}

fn parquet(engine: &Engine, rows: u64, words: u64, folders: u64) -> Result<()> {
    let text = move |n| {
        String::from_iter((0..words).map(|word| format!("{:016x}", mix(n * words + word))))
    };
    let folder = tempfile::tempdir()?;
    let pairs = engine.range(0..rows, 2).map(move |n| (n % folders, (n, text(n))));
    pairs.in_folders(["key"]).write_parquet(folder.path()).wait()?;
    let lengths = engine
        .scan_parquet::<(u64, &str)>(Files::find(folder.path())?)
        .map(|(_, text)| text.len() as u64);
    ensure!(lengths.sum().wait()? == rows * words * 16, "text is missing");
    Ok(())
}

fn cut_string(n: u64) -> String {
    let mut text = format!("{:016x}", distinct_pair(n).0).repeat(256);
    text.truncate(16);
    text
}

fn roomy_map(n: u64) -> HashMap<u64, u64> {
    let mut map = HashMap::with_capacity(1000);
    map.insert(n, n);
    map
}

fn reduce_roomy_maps(engine: &Engine, records: u64) -> Result<()> {
    let maps = engine.range(0..records, 4).map(|n| (n, roomy_map(n)));
    let count = maps.reduce_by_key(|first, _| first).count().wait()?;
    ensure!(count == records, "the reduce gave {count} records");
    Ok(())
}

fn huge_group(engine: &Engine, count: u64) -> Result<()> {
    let key = move |n| if n % 2 == 0 { 0 } else { mix(n) % (count / 10) };
    let groups = engine.range(0..count, 8).map(move |n| (key(n), mix(!n))).groups().sorted();
    let rises = groups.map(|_, values| {
        let mut last = 0;
        values.take_while(|value| mem::replace(&mut last, *value) <= *value).count() as u64
    });
    ensure!(rises.values().sum().wait()? == count, "a group is short or out of order");
    Ok(())
}

fn placed_join(engine: &Engine, count: u64) -> Result<()> {
    let side = || engine.range(0..count, 8).map(distinct_pair).partition_by(Partitioner::hash(4));
    ensure!(side().join(side()).count().wait()? == count, "rows are missing");
    Ok(())
}

fn many_sketches(engine: &Engine, count: u64, keys: u64) -> Result<()> {
    // Each key's values come together, so that a map task's table fills with whole sketches.
    let per_key = || engine.range(0..count, 8).map(move |n| (n / (count / keys), mix(n))).per_key();
    let counts =
        [per_key().approx_quantiles([0.5]).count(), per_key().approx_count_distinct().count()];
    for count in counts {
        ensure!(count.wait()? == keys, "keys are missing");
    }
    Ok(())
}

fn long_loop(engine: &Engine, rounds: u64) -> Result<()> {
    let mut pairs = engine.range(0..3000, 2).map(|n| (n, 0_u64)).boxed();
    for _ in 0..rounds {
        pairs = pairs.map(|(key, n)| (key + 1, n + 1)).reduce_by_key(u64::max).boxed();
    }
    ensure!(pairs.values().sum().wait()? == 3000 * rounds, "the loop is wrong");
    Ok(())
}

fn cache<T: Data>(engine: &Engine, records: u64, make: fn(u64) -> T) -> Result<()> {
    let cached = engine.range(0..records, 8).map(make).cache();
    let counts = [cached.count().wait()?, cached.count().wait()?];
    ensure!(counts == [records; 2], "the cache gave {counts:?} records");
    Ok(())
}

fn sort(engine: &Engine, records: u64, partitions: usize, make: fn(u64) -> String) -> Result<()> {
    let sorted = engine.range(0..records, partitions).map(make).sort();
    let starts = sorted.map(|text| text[..16].to_owned()).collect().wait()?;
    ensure!(starts.len() as u64 == records && starts.is_sorted(), "the sort is wrong");
    Ok(())
}

fn growing_lists(engine: &Engine, records: u64, keys: u64) -> Result<()> {
    let add = |mut list: Vec<u64>, n| {
        list.extend([n; 512]);
        list
    };
    let merge = |mut first: Vec<u64>, second| {
        first.extend(second);
        first
    };
    let lists = engine.range(0..records, 2).key_by(move |n| n % keys);
    let lists = lists.aggregate_by_key(Vec::new(), add, merge);
    let total = lists.map(|(_, list)| list.len() as u64).sum().wait()?;
    ensure!(total == 512 * records, "the lists hold {total} numbers");
    Ok(())
}

fn growing_set(engine: &Engine, numbers: u64) -> Result<()> {
    let add = |mut set: HashSet<u64>, n| {
        set.insert(n);
        set
    };
    let outcome = engine.range(0..numbers, 2).aggregate(HashSet::new(), add, |a, b| &a | &b).wait();
    let kind = outcome.err().map(|error| error.kind());
    ensure!(kind == Some(ErrorKind::OutOfMemory), "the job ended with {kind:?}");
    Ok(())
}

fn many_sorts(engine: &Engine, pairs: u64) -> Result<()> {
    let begin = |_| {
        thread::sleep(Duration::from_millis(60));
        engine.range(0..pairs, 8).map(distinct_pair).sort_by_key().count().submit()
    };
    let handles = (0..24).map(begin).collect::<Result<Vec<_>, _>>()?;
    let total = handles.into_iter().map(JobHandle::wait).sum::<Result<u64, _>>()?;
    ensure!(total == 24 * pairs, "the sorts gave {total} pairs");
    Ok(())
}

fn many_tenants(engine: &Engine, tenants: u64, pairs: u64) -> Result<()> {
    let begin = |tenant: u64| {
        let sorted = engine.range(0..pairs, 4).map(distinct_pair).sort_by_key();
        sorted.count().pool(tenant.to_string()).submit()
    };
    let handles = (0..tenants).map(begin).collect::<Result<Vec<_>, _>>()?;
    let total = handles.into_iter().map(JobHandle::wait).sum::<Result<u64, _>>()?;
    ensure!(total == tenants * pairs, "the sorts gave {total} pairs");
    Ok(())
}

fn wide_reduce(engine: &Engine, pairs: u64) -> Result<()> {
    let ones = engine.range(0..pairs, 2000).map(move |n| (uniform_pair(n, pairs).0, 1_u64));
    let total = ones.reduce_by_key(|a, b| a + b).values().sum().wait()?;
    ensure!(total == pairs, "the reduce counted {total} pairs");
    Ok(())
}

fn many_collects(engine: &Engine, numbers: u64) -> Result<()> {
    let collect = || {
        let all = engine.range(0..numbers, 4).collect().wait()?;
        ensure!(all.len() as u64 == numbers && all.last() == Some(&(numbers - 1)), "it is cut");
        Ok(())
    };
    thread::scope(|scope| {
        let callers: Vec<_> = (0..20).map(|_| scope.spawn(collect)).collect();
        callers.into_iter().try_for_each(|caller| caller.join().expect("a caller does not panic"))
    })
}

fn slow_answer(engine: &Engine, records: u64, partitions: usize) -> Result<()> {
    const ANSWER: usize = 256 << 10;
    let calls = engine.range(0..records, partitions);
    let answers = calls.map_async(engine.limit().concurrency(16), |n| async move {
        tokio::time::sleep(Duration::from_millis(if n == 40 { 1000 } else { 1 })).await;
        "x".repeat(ANSWER)
    });
    let bytes = answers.map(|answer| answer.len()).sum().wait()?;
    ensure!(bytes == records as usize * ANSWER, "the answers have {bytes} bytes");
    Ok(())
}

fn large_futures(engine: &Engine) -> Result<()> {
    let limit = engine.limit().concurrency(1_000_000).per_second(100);
    let answers = engine.range(0..u64::MAX, 4).map_async(limit, |n| async move {
        let scratch = [n as u8; 4 << 10];
        tokio::task::yield_now().await;
        std::hint::black_box(scratch)[0]
    });
    let outcome = answers.count().timeout(Duration::from_secs(1)).wait();
    ensure!(outcome.is_err_and(|error| error.kind() == ErrorKind::TimedOut), "it did not time out");
    Ok(())
}
