//! What a timer covers, and how its readings are summed up.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tindra::Engine;

use crate::process;

/// Runs `job`, and waits until the engine has freed all that it stored.
///
/// An engine frees shuffles in the background. A peer frees before it returns, and is timed for it.
pub fn with_freeing<R, E>(engine: &Engine, job: impl FnOnce() -> Result<R, E>) -> Result<R>
where
    anyhow::Error: From<E>,
{
    let result = job()?;
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let memory = engine.status().memory();
        if memory.stored() + memory.on_disk() == 0 {
            return Ok(result);
        }
        ensure!(Instant::now() < deadline, "a dataset has outlived its job: {memory:?}");
        thread::sleep(Duration::from_micros(50));
    }
}

/// The time that `share` of the times do not exceed.
pub fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort();
    times[((times.len() - 1) as f64 * share).round() as usize]
}

/// Times a workload that has this process to itself, and prints the line that Spark's side prints.
pub fn report_alone<R: Serialize>(
    warm_ups: usize,
    runs: usize,
    mut run: impl FnMut() -> Result<R>,
) -> Result<()> {
    const BRIEF: Duration = Duration::from_millis(1);
    let (mut times, mut result) = (Vec::new(), Value::Null);
    for round in 0..warm_ups + runs {
        // After a brief run, a pause would put the cores to sleep.
        if times.last().is_none_or(|last| *last > BRIEF) {
            process::settle();
        }
        let start = Instant::now();
        let output = run()?;
        times.extend((round >= warm_ups).then(|| start.elapsed()));
        result = serde_json::to_value(output)?;
    }
    let median_ms = quantile(times, 0.5).as_secs_f64() * 1000.0;
    let peak_rss_mb = process::peak_memory().map(|bytes| bytes >> 20);
    println!("{}", json!({ "median_ms": median_ms, "peak_rss_mb": peak_rss_mb, "result": result }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn no_shuffled_record_outlives_the_timer() -> Result<()> {
        let (engine, shared) = (Engine::new()?, Arc::new(0_u8));
        let source = Arc::downgrade(&shared);
        let record = move |_| source.upgrade().expect("the test holds it");
        let job = || engine.range(0..500_000, 4).map(record).repartition(4).count().wait();
        assert_eq!(with_freeing(&engine, job)?, 500_000);
        assert_eq!(Arc::strong_count(&shared), 1);
        Ok(())
    }
}
