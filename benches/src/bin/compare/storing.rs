//! What it costs when blocks do not fit in memory.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tindra::{Data, Dataset, Engine};
use tindra_benches::records::{Digest, purchase, uniform_pair};
use tindra_benches::timing::with_freeing;

use crate::contest::Contest;
use crate::row::Row;
use crate::threads;

const BUDGET: usize = 64 << 20;

fn small_engine() -> Result<Engine> {
    Ok(threads::builder().memory_limit(BUDGET).build()?)
}

/// A spilled reduce with 1,000 partitions a side, against a limit of three times its time with 16.
pub fn wide_spill() -> Result<Vec<Row>> {
    const PAIRS: u64 = 8_000_000;
    let engine = small_engine()?;
    let reduce = |partitions| {
        with_freeing(&engine, || {
            let pairs = engine.range(0..PAIRS, partitions).map(|index| uniform_pair(index, PAIRS));
            let sums = pairs.reduce_by_key(|a, b| a + b);
            sums.aggregate(Digest::default(), Digest::with, Digest::merge).wait()
        })
    };
    let rows = Contest::new(|| reduce(1000)).against("limit", || reduce(16)).run(5)?;
    Ok(rows.into_iter().map(|row| row.allowing(3.0)).collect())
}

/// Thirty reads of a new cache in an engine that an unused one fills, against a limit of one and a
/// half times their time in an empty engine. Filling the new cache is timed too.
pub fn busy_cache() -> Result<Vec<Row>> {
    const PAIRS: u64 = 1_500_000;
    const ROUNDS: usize = 7;
    let cache = |engine: &Engine| {
        engine.range(0..PAIRS, 8).map(|index| uniform_pair(index, u64::MAX)).cache()
    };
    let read_often = |pairs: &Dataset<(u64, u64)>| {
        let digest = || pairs.aggregate(Digest::default(), Digest::with, Digest::merge).wait();
        (0..30).map(|_| Ok(digest()?)).collect::<Result<Vec<_>>>()
    };
    // An engine for each round, so that every round finds the unused cache in memory.
    let (mut crowded, mut empty) = (Vec::new(), Vec::new());
    for _ in 0..=ROUNDS {
        let engine = small_engine()?;
        let stale = cache(&engine);
        ensure!(stale.count().wait()? == PAIRS, "the stale cache counted wrongly");
        crowded.push((engine, stale));
        empty.push(small_engine()?);
    }
    let (mut crowded, mut empty) = (crowded.iter().map(|(engine, _)| engine), empty.iter());
    let in_next = |engine: Option<&Engine>| read_often(&cache(engine.expect("one for each round")));
    let contest = Contest::new(|| in_next(crowded.next()));
    let rows = contest.against("limit", || in_next(empty.next())).run(ROUNDS)?;
    Ok(rows.into_iter().map(|row| row.allowing(1.5)).collect())
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer: String,
    time: u64,
    cents: u64,
    item: String,
}

/// A spilled shuffle of structs, whose encoding is checked, against a limit of a quarter more than
/// that of tuples. Those have the same bytes, and need no check.
pub fn checked_encoding() -> Result<Vec<Row>> {
    let engine = small_engine()?;
    let as_struct = |(customer, time, cents, item)| Order { customer, time, cents, item };
    let structs = || shuffle_orders(&engine, as_struct, |order| order.cents);
    let tuples = || shuffle_orders(&engine, |fields| fields, |order| order.2);
    let rows = Contest::new(structs).against("limit", tuples).run(7)?;
    Ok(rows.into_iter().map(|row| row.allowing(1.25)).collect())
}

fn shuffle_orders<T: Data>(
    engine: &Engine,
    make: impl Fn((String, u64, u64, String)) -> T + Send + Sync + 'static,
    cents: impl Fn(T) -> u64 + Send + Sync + 'static,
) -> Result<u64> {
    let order = move |index| {
        let (customer, purchase) = purchase(index % 100_000, index);
        make((customer, purchase.time, purchase.cents, purchase.item))
    };
    with_freeing(engine, || {
        engine.range(0..3_000_000, 8).map(order).repartition(8).map(cents).sum().wait()
    })
}
