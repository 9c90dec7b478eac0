//! What the engine decides at run time: a join's side, a hot key's tasks, and empty partitions.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;
use tindra::files::CsvStyle;
use tindra::{Dataset, Engine, Pipe};
use tindra_benches::records::{Digest, distinct_pair};
use tindra_benches::timing::with_freeing;
use tindra_benches::{churn, mix};

use crate::contest::Contest;
use crate::row::Row;
use crate::source::numbers;
use crate::threads;

const LOOKUP: u64 = 100_000;

/// Our side has the small dataset on the left. Each of the large one's records finds one match.
pub fn join_order() -> Result<Vec<Row>> {
    let engine = threads::engine()?;
    let small = || numbers(&engine, LOOKUP).map(distinct_pair);
    let large = || numbers(&engine, 20_000_000).map(|n| (distinct_pair(mix(n) % LOOKUP).0, n));
    let small_left = || {
        let add = |digest: Digest, (key, (small, large))| digest.with_match(&key, &large, &small);
        with_freeing(&engine, || {
            small().join(large()).aggregate(Digest::default(), add, Digest::merge).wait()
        })
    };
    let small_right = || {
        let add = |digest: Digest, (key, (large, small))| digest.with_match(&key, &large, &small);
        with_freeing(&engine, || {
            large().join(small()).aggregate(Digest::default(), add, Digest::merge).wait()
        })
    };
    Contest::new(small_left).against("other_order", small_right).run(7)
}

/// Half of a million records have one key, and each row then takes a few microseconds.
fn heavy_rows(engine: &Engine) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    let key = |n| distinct_pair(if n % 2 == 0 { 0 } else { mix(n) % LOOKUP }).0;
    let events = engine.range(0..1_000_000, 4).map(move |n| (key(n), n));
    let rows = events.join(engine.range(0..LOOKUP, 4).map(distinct_pair));
    rows.map(|(_, (event, found))| churn(event ^ found, 500))
}

pub fn hot_key_join() -> Result<Vec<Row>> {
    let on = |threads| -> Result<_> {
        let engine = Engine::builder().threads(threads).build()?;
        Ok(move || Ok(heavy_rows(&engine).reduce(u64::wrapping_add).wait()?))
    };
    Contest::new(on(2)?).against("one_thread", on(1)?).run(5)
}

/// The same rows, written as CSV.
pub fn hot_key_write() -> Result<Vec<Row>> {
    let on = |threads| -> Result<_> {
        let engine = Engine::builder().threads(threads).build()?;
        Ok(move || {
            let folder = tempfile::tempdir()?;
            heavy_rows(&engine).write_csv(&folder, CsvStyle::new().header(["value"])).wait()?;
            Ok(Parts(folder))
        })
    };
    Contest::new(on(2)?).against("one_thread", on(1)?).run(5)
}

/// A folder of output, which is read only when it is compared, and so outside the time.
#[derive(Debug)]
struct Parts(TempDir);

impl Parts {
    fn sorted_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for part in fs::read_dir(&self.0).expect("the job has made the folder") {
            let text = part.and_then(|part| fs::read_to_string(part.path()));
            lines.extend(text.expect("the job has written text").lines().map(String::from));
        }
        lines.sort_unstable();
        lines
    }
}

impl PartialEq for Parts {
    fn eq(&self, other: &Self) -> bool {
        self.sorted_lines() == other.sorted_lines()
    }
}

/// Connected components of 21 nodes in 16 rounds, which end with 65,536 partitions. The peer is as many
/// tasks, in one stage, that do nothing.
pub fn doubling_loop() -> Result<Vec<Row>> {
    const ROUNDS: u32 = 16;
    let engine = threads::engine()?;
    let components = || {
        let edges = engine.range(0..20, 1).map(|n| (n, n + 1)).boxed();
        let mut labels: Dataset<(u64, u64)> = engine.range(0..21, 1).map(|n| (n, n)).boxed();
        for _ in 0..ROUNDS {
            let passed_on = edges.clone().join(labels.clone()).values();
            labels = passed_on.union(labels).reduce_by_key(u64::min).boxed();
        }
        Ok(labels.filter(|(_, label)| *label == 0).count().wait()?)
    };
    let empty = || Ok(engine.range(0..u64::from(ROUNDS) + 1, 3 << ROUNDS).count().wait()?);
    Contest::new(components).against("empty_tasks", empty).run(5)
}
