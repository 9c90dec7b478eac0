//! What sharing the slots costs, how exact it is, and how soon a cancelled job lets go of them.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tindra::{Engine, PoolOptions};
use tindra_benches::{churn, mix};

use crate::contest::Contest;
use crate::guest::{SHORT_TASK, big_record};
use crate::row::Row;
use crate::threads;

pub fn lone_big_job() -> Result<Vec<Row>> {
    let (lending, keeping) = (threads::engine()?, threads::builder().lending(false).build()?);
    let run =
        |engine: &Engine| Ok(engine.range(0..16 * SHORT_TASK, 16).map(big_record).sum().wait()?);
    Contest::new(|| run(&lending)).against("no_lending", || run(&keeping)).run(11)
}

/// The work done by a pool of weight 3, over three times that of a pool of weight 1. Best at 1.
pub fn pool_weights() -> Result<Vec<Row>> {
    let engine = threads::builder()
        .pools(|name| PoolOptions::new().weight(if name == "heavy" { 3 } else { 1 }))
        .build()?;
    let start = |pool| {
        let done = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&done);
        let work = move |n| counter.fetch_add(1, Relaxed) ^ churn(n, 5000);
        engine.range(0..u64::MAX, 64).map(work).max().pool(pool).submit().map(|job| (job, done))
    };
    let jobs = [start("light")?, start("heavy")?];
    thread::sleep(Duration::from_secs(3));
    let [light, heavy] = jobs.each_ref().map(|(_, done)| done.load(Relaxed));
    Ok(vec![Row::new("ideal", Duration::from_micros(3 * light), Duration::from_micros(heavy))])
}

/// From `cancel` until every task has left its loop, at worst, against a limit of 10 ms.
pub fn cancel_delay() -> Result<Vec<Row>> {
    /// Dropped with the job's closures, which is once its last task has returned.
    struct Farewell(std::sync::mpsc::Sender<Instant>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            let _ = self.0.send(Instant::now());
        }
    }
    let engine = threads::engine()?;
    let mut worst = Duration::ZERO;
    for round in 0..30 {
        let (sender, stopped) = std::sync::mpsc::channel();
        let farewell = Farewell(sender);
        let keep = move |_: &u64| black_box(&farewell) as *const Farewell as usize == 1;
        // In a narrow loop, and at various points of a sort.
        let job = match round % 2 {
            0 => engine.range(0..u64::MAX, 8).map(big_record).filter(keep).count(),
            _ => engine.range(0..6_000_000, 8).map(mix).sort().filter(keep).count(),
        };
        let job = job.submit()?;
        thread::sleep(Duration::from_millis(5 + 3 * round));
        let start = Instant::now();
        drop(job);
        worst = worst.max(stopped.recv()?.saturating_duration_since(start));
    }
    Ok(vec![Row::new("limit", worst, Duration::from_millis(10))])
}
