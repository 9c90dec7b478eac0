//! What the schedulers cost, on jobs that shuffle nothing.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tindra_benches::timing::quantile;
use tindra_benches::{churn, mix};

use crate::contest::Contest;
use crate::row::Row;
use crate::source::numbers;
use crate::threads;

pub fn job_latency() -> Result<Vec<Row>> {
    let (engine, runtime) =
        (threads::engine()?, tokio::runtime::Builder::new_current_thread().build()?);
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
        Ok(vec![Row::new("spawn_blocking", quantile(ours, 0.5), quantile(theirs, 0.5))])
    })
}

/// Every side runs each task, keeps its result, and adds those up.
pub fn empty_tasks() -> Result<Vec<Row>> {
    const TASKS: usize = 1_000_000;
    let (engine, task) = (threads::engine()?, |index| black_box(index..index + 1).count() as u64);
    let one_job_a_task = || {
        let mut results = vec![0; TASKS];
        rayon::scope(|scope| {
            for (index, result) in results.iter_mut().enumerate() {
                scope.spawn(move |_| *result = task(index));
            }
        });
        Ok(results.iter().sum())
    };
    // Tindra hands out short tasks in batches, and so does a parallel iterator.
    let batched = || Ok((0..TASKS).into_par_iter().map(task).collect::<Vec<_>>().iter().sum());
    Contest::new(|| Ok(engine.range(0..TASKS as u64, TASKS).count().wait()?))
        .against_rayon("rayon_spawn", one_job_a_task)
        .against_rayon("rayon_expert", batched)
        .run(9)
}

pub fn short_tasks() -> Result<Vec<Row>> {
    const TASKS: u64 = 50_000;
    let start = Instant::now();
    black_box(churn(black_box(1), 10_000_000));
    let steps = (1e7 * Duration::from_micros(10).div_duration_f64(start.elapsed())) as u64;
    let (engine, task) = (threads::engine()?, move |seed| churn(seed, steps) >> 20);
    let ours = || Ok(engine.range(0..TASKS, TASKS as usize).map(task).sum().wait()?);
    let theirs = || Ok((0..TASKS).into_par_iter().map(task).sum());
    Contest::new(ours).against_rayon("rayon", theirs).run(9)
}

pub fn narrow_chain() -> Result<Vec<Row>> {
    const RECORDS: u64 = 50_000_000;
    let (engine, keep, shrink) =
        (threads::engine()?, |n: &u64| !n.is_multiple_of(3), |n: u64| n >> 32);
    let ours = || Ok(numbers(&engine, RECORDS).map(mix).filter(keep).map(shrink).sum().wait()?);
    let theirs = || Ok((0..RECORDS).into_par_iter().map(mix).filter(keep).map(shrink).sum());
    Contest::new(ours).against_rayon("rayon", theirs).run(21)
}

/// Against a limit, since there is no peer. Includes the first job, which starts the first worker.
pub fn engine_start() -> Result<Vec<Row>> {
    let start_one = |_| {
        let start = Instant::now();
        let engine = threads::engine()?;
        engine.range(0..1, 1).count().wait()?;
        Ok(start.elapsed())
    };
    let times = (0..101).map(start_one).collect::<Result<_>>()?;
    Ok(vec![Row::new("limit", quantile(times, 0.5), Duration::from_millis(2))])
}
