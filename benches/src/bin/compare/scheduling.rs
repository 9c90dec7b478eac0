//! What the schedulers cost.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tindra::Engine;
use tindra_benches::{churn, quantile};

use crate::measure::{Row, interleave};

pub fn job_latency() -> Result<Vec<Row>> {
    let (engine, runtime) =
        (Engine::new()?, tokio::runtime::Builder::new_current_thread().build()?);
    runtime.block_on(async {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..40 {
            for _ in 0..500 {
                let start = Instant::now();
                ensure!(engine.range(0..1, 1).count().await? == 1);
                ours.push(start.elapsed());
            }
            for _ in 0..500 {
                let start = Instant::now();
                ensure!(tokio::task::spawn_blocking(|| (0..1).count()).await? == 1);
                theirs.push(start.elapsed());
            }
        }
        Ok(vec![Row::new("spawn_blocking", [ours, theirs].map(|times| quantile(times, 0.5)))])
    })
}

pub fn empty_tasks() -> Result<Vec<Row>> {
    const TASKS: u64 = 1_000_000;
    static ENDED: AtomicU64 = AtomicU64::new(0);
    let engine = Engine::new()?;
    let theirs = || {
        ENDED.store(0, Ordering::Relaxed);
        let (sender, all_ended) = mpsc::channel();
        // A reference that costs a task nothing to copy.
        let sender: &'static mpsc::Sender<u64> = Box::leak(Box::new(sender));
        for _ in 0..TASKS {
            rayon::spawn(move || {
                if ENDED.fetch_add(1, Ordering::Relaxed) + 1 == TASKS {
                    let _ = sender.send(TASKS);
                }
            });
        }
        Ok(all_ended.recv()?)
    };
    interleave(
        "rayon_spawn",
        9,
        || Ok(engine.range(0..TASKS, TASKS as usize).count().wait()?),
        theirs,
    )
}

pub fn short_tasks() -> Result<Vec<Row>> {
    const TASKS: u64 = 50_000;
    let start = Instant::now();
    std::hint::black_box(churn(std::hint::black_box(1), 10_000_000));
    let steps = (1e7 * Duration::from_micros(10).div_duration_f64(start.elapsed())) as u64;
    let (engine, task) = (Engine::new()?, move |seed| churn(seed, steps) >> 20);
    let ours = || Ok(engine.range(0..TASKS, TASKS as usize).map(task).sum().wait()?);
    interleave("rayon", 9, ours, || Ok((0..TASKS).into_par_iter().map(task).sum()))
}

/// Against a limit, since there is no peer. Includes the first job, which starts the first worker.
pub fn engine_start() -> Result<Vec<Row>> {
    let start_one = |_| {
        let start = Instant::now();
        let engine = Engine::new()?;
        engine.range(0..1, 1).count().wait()?;
        Ok(start.elapsed())
    };
    let times = (0..101).map(start_one).collect::<Result<_>>()?;
    Ok(vec![Row::new("limit", [quantile(times, 0.5), Duration::from_millis(2)])])
}
