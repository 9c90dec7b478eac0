//! How time grows with the size of a job, and falls with threads.

use anyhow::{Result, ensure};
use tindra::{Dataset, Engine, JobHandle};
use tindra_benches::mix;
use tindra_benches::text::Text;
use tindra_benches::timing::with_freeing;

use crate::contest::Contest;
use crate::row::Row;
use crate::text::count_words;
use crate::threads;

/// Runs at a size, and returns a count that should equal it.
type Scaled = fn(&Engine, u64) -> Result<u64>;

const SCALED: [(&str, u64, Scaled); 5] = [
    ("_records", 4_000_000, records),
    ("_tasks", 100_000, |engine, tasks| {
        Ok(engine.range(0..tasks, tasks as usize).count().wait()?)
    }),
    ("_stages", 1000, stages),
    ("_partitions", 1000, partitions),
    ("_jobs", 2000, jobs),
];

/// Ten times the size, against a limit of thirteen times the time.
pub fn growth() -> Result<Vec<Row>> {
    tenfold(&SCALED, 13.0)
}

/// Ten times the rounds of a loop, against a limit of fifteen times the time.
pub fn long_lineage() -> Result<Vec<Row>> {
    let loops: [(_, _, Scaled); 5] = [
        ("_cached_maps", 200, |engine, rounds| cached_rounds(engine, rounds, false)),
        ("_cached_shuffles", 200, |engine, rounds| cached_rounds(engine, rounds, true)),
        ("_self_joins", 200, |engine, joins| {
            chain(engine, joins, |pairs| pairs.clone().join(pairs).map(next_key).boxed())
        }),
        // Only one side is shuffled, so each stage takes in the joins before it.
        ("_self_joins_in_place", 200, |engine, joins| {
            chain(engine, joins, |pairs| {
                let joined = pairs.clone().join(pairs.map(|pair| pair));
                joined.map_values(|(a, b)| a.max(b) + 1).cache()
            })
        }),
        // Each sort begins with a job of its own.
        ("_self_joins_sorted", 200, |engine, joins| {
            chain(engine, joins, |pairs| {
                pairs.clone().join(pairs).map(next_key).sort_by_key().boxed()
            })
        }),
    ];
    tenfold(&loops, 15.0)
}

fn tenfold(workloads: &[(&str, u64, Scaled)], limit: f64) -> Result<Vec<Row>> {
    let (engine, mut rows) = (threads::engine()?, Vec::new());
    for &(suffix, size, run) in workloads {
        let at = |size| {
            let count = with_freeing(&engine, || run(&engine, size))?;
            ensure!(count == size, "growth{suffix} counted wrongly");
            Ok(())
        };
        let measured = Contest::new(|| at(10 * size)).against("limit", || at(size)).run(7)?;
        rows.extend(measured.into_iter().map(|row| row.allowing(limit).suffixed(suffix)));
    }
    Ok(rows)
}

fn records(engine: &Engine, records: u64) -> Result<u64> {
    let ones = engine.range(0..records, 8).map(move |n| (mix(n) % (records / 4), 1_u64));
    Ok(ones.reduce_by_key(|a, b| a + b).values().sum().wait()?)
}

fn stages(engine: &Engine, stages: u64) -> Result<u64> {
    let mut pairs = engine.range(0..20, 2).map(|n| (n, 0_u64)).boxed();
    for _ in 0..stages {
        pairs = pairs.map(|(key, n)| (key + 1, n + 1)).reduce_by_key(u64::max).boxed();
    }
    Ok(pairs.values().max().wait()?.unwrap_or(0))
}

/// A job for each round, which caches its result and uncaches the last round's.
fn cached_rounds(engine: &Engine, rounds: u64, shuffles: bool) -> Result<u64> {
    let mut pairs = engine.range(0..20, 2).map(|n| (n, 0_u64)).cache();
    let mut most = 0;
    for _ in 0..rounds {
        let next = pairs.clone().map(|(key, n)| (key + 1, n + 1));
        let next = if shuffles { next.reduce_by_key(u64::max).cache() } else { next.cache() };
        most = next.clone().values().max().wait()?.unwrap_or(0);
        std::mem::replace(&mut pairs, next).uncache();
    }
    Ok(most)
}

type Pairs = Dataset<(u64, u64)>;

/// One action after so many steps, each of which adds one to every value.
fn chain(engine: &Engine, steps: u64, step: fn(Pairs) -> Pairs) -> Result<u64> {
    let first = engine.range(0..20, 2).map(|n| (n, 0)).boxed();
    Ok((0..steps).fold(first, |pairs, _| step(pairs)).values().max().wait()?.unwrap_or(0))
}

fn next_key((key, (a, b)): (u64, (u64, u64))) -> (u64, u64) {
    (key + 1, a.max(b) + 1)
}

/// A square shuffle with ten records a map task, so that nearly all its blocks are empty.
fn partitions(engine: &Engine, partitions: u64) -> Result<u64> {
    let pairs = engine.range(0..10 * partitions, partitions as usize).map(|n| (n, n));
    Ok(pairs.reduce_by_key(u64::max).count().wait()? / 10)
}

/// Two-stage jobs, all submitted before any is waited for.
fn jobs(engine: &Engine, jobs: u64) -> Result<u64> {
    let submit = |job| {
        let one = engine.range(0..20, 2).map(|n| ((), n)).reduce_by_key(u64::max).count();
        one.pool(format!("tenant-{}", job % 10)).submit()
    };
    let handles = (0..jobs).map(submit).collect::<Result<Vec<_>, _>>()?;
    Ok(handles.into_iter().map(JobHandle::wait).sum::<Result<_, _>>()?)
}

/// Two threads against one.
pub fn two_threads() -> Result<Vec<Row>> {
    let several = threads::chosen().unwrap_or(2);
    let (two, one) =
        (Engine::builder().threads(several).build()?, Engine::builder().threads(1).build()?);
    let text = Text::load()?;
    let reduce = |engine| with_freeing(engine, || records(engine, 20_000_000));
    let count = |engine| count_words(engine, &text);
    let reduces = Contest::new(|| reduce(&two)).against("one_thread", || reduce(&one)).run(5)?;
    let counts = Contest::new(|| count(&two)).against("one_thread", || count(&one)).run(7)?;
    let reduces = reduces.into_iter().map(|row| row.suffixed("_reduce"));
    let counts = counts.into_iter().map(|row| row.suffixed("_word_count").reading(text.name()));
    Ok(reduces.chain(counts).collect())
}
