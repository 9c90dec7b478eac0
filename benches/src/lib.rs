//! What Tindra's benchmarks share. Its doctests are the Rust snippets of the manual.

pub mod process;
pub mod text;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

/// One step of splitmix64.
#[inline]
pub fn mix(z: u64) -> u64 {
    let z = z.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Work that takes a few nanoseconds a step, and that no compiler can shorten.
pub fn churn(seed: u64, steps: u64) -> u64 {
    (0..steps).fold(seed, |state, _| mix(state))
}

/// The time that `share` of the times do not exceed.
pub fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort();
    times[((times.len() - 1) as f64 * share).round() as usize]
}

/// Times a workload that has this process to itself, and prints the line that Spark's side prints.
pub fn report_alone(
    warm_ups: usize,
    runs: usize,
    mut run: impl FnMut() -> Result<Value>,
) -> Result<()> {
    const BRIEF: Duration = Duration::from_millis(1);
    let (mut times, mut result) = (Vec::new(), Value::Null);
    for round in 0..warm_ups + runs {
        // A brief run leaves nothing to free, and a pause would put the cores to sleep.
        if times.last().is_none_or(|last| *last > BRIEF) {
            process::settle();
        }
        let start = Instant::now();
        result = run()?;
        times.extend((round >= warm_ups).then(|| start.elapsed()));
    }
    let median_ms = quantile(times, 0.5).as_secs_f64() * 1000.0;
    let peak_rss_mb = process::peak_memory().map(|bytes| bytes >> 20);
    println!("{}", json!({ "median_ms": median_ms, "peak_rss_mb": peak_rss_mb, "result": result }));
    Ok(())
}

macro_rules! test_snippets {
    ($($page:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $page {}
    )*};
}

test_snippets! {
    readme: "../../README.md",
    actix: "../../docs/actix.md",
    architecture: "../../docs/architecture.md",
    failure: "../../docs/failure.md",
    files: "../../docs/files.md",
    guide: "../../docs/guide.md",
    memory: "../../docs/memory.md",
    observing: "../../docs/observing.md",
    performance: "../../docs/performance.md",
    ray: "../../docs/ray.md",
    spark: "../../docs/spark.md",
}
