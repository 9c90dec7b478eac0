//! Gates and counters, so that no test depends on timing.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use tindra::status::DecisionKind;
use tindra::{Dataset, Engine, Error, ErrorKind, Pipe};

/// Only a test that would otherwise hang ever waits this long.
const HANG: Duration = Duration::from_secs(120);

pub fn engine(threads: usize) -> Engine {
    Engine::builder().threads(threads).build().unwrap()
}

pub fn engine_within(budget: usize) -> Engine {
    Engine::builder().threads(2).memory_limit(budget).build().unwrap()
}

/// A count that can be waited for.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<usize>, Condvar)>);

impl Gate {
    /// Adds one, and returns the count before.
    pub fn pass(&self) -> usize {
        let mut count = self.0.0.lock().unwrap();
        *count += 1;
        self.0.1.notify_all();
        *count - 1
    }

    pub fn wait_for(&self, least: usize) {
        let waited =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), HANG, |count| *count < least);
        assert!(!waited.unwrap().1.timed_out(), "the gate never reached {least}");
    }

    pub fn count(&self) -> usize {
        *self.0.0.lock().unwrap()
    }
}

/// Passes its gate when it is dropped.
pub struct OnDrop(pub Gate);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.pass();
    }
}

/// Waits for something that happens in the background and has no gate.
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < HANG, "never happened: {what}");
        std::thread::yield_now();
    }
}

/// Partitions that never end and give nothing. Each passes `started`, and `ended` once it is stopped.
pub fn endless(
    engine: &Engine,
    partitions: usize,
    started: &Gate,
    ended: &Gate,
) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    let (started, ended) = (started.clone(), ended.clone());
    let read = move |_| {
        started.pass();
        let ended = OnDrop(ended.clone());
        Ok((0_u64..).inspect(move |_| {
            std::hint::black_box(&ended);
        }))
    };
    engine.from_fn(partitions, read).filter(|_| false)
}

pub fn sorted<T: Ord>(records: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut records = Vec::from_iter(records);
    records.sort();
    records
}

pub fn kind<R: std::fmt::Debug>(outcome: Result<R, Error>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// What was decided for the stages of the latest job.
pub fn decisions(engine: &Engine) -> Vec<DecisionKind> {
    let job = engine.status().jobs().last().unwrap().info().id();
    let details = engine.job_details(job).unwrap();
    details.stages().iter().flat_map(|stage| stage.decisions()).map(|it| it.kind()).collect()
}

/// Whether the last job shared a partition among tasks.
pub fn was_shared(engine: &Engine) -> bool {
    decisions(engine).iter().any(|it| matches!(it, DecisionKind::SharedPartition { .. }))
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
