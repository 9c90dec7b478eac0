//! Engines, inputs and ways of waiting that the tests share.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{future, thread};

use serde_json::Value;
use tindra::services::Limit;
use tindra::{Action, BoxError, Data, Dataset, Engine, EngineBuilder, Error, ErrorKind, JobId, Pipe};

/// A time that no test should ever reach.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub type Outcome = Result<(), BoxError>;
pub type Pair = (u64, u64);

pub fn builder() -> EngineBuilder {
    Engine::builder().threads(2).memory_limit(64 << 20)
}

pub fn engine() -> Engine {
    builder().build().unwrap()
}

/// In two partitions.
pub fn numbers(engine: &Engine, range: Range<u64>) -> Dataset<u64> {
    engine.range(range, 2).boxed()
}

/// In two partitions.
pub fn pairs(engine: &Engine, pairs: &[Pair]) -> Dataset<Pair> {
    engine.parallelize(pairs.to_vec(), 2).boxed()
}

pub fn in_order<T: Data>(dataset: Dataset<T, impl Pipe<Item = T>>) -> Vec<T> {
    dataset.boxed().collect().wait().unwrap()
}

/// The pairs of each key keep their order.
pub fn by_key<V: Data>(dataset: Dataset<(u64, V), impl Pipe<Item = (u64, V)>>) -> Vec<(u64, V)> {
    let mut pairs = in_order(dataset);
    pairs.sort_by_key(|(key, _)| *key);
    pairs
}

pub fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}

#[track_caller]
pub fn kind<R: Debug>(outcome: Result<R, Error>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

#[track_caller]
pub fn assert_fields(object: &Value, fields: &str) {
    for field in fields.split_whitespace() {
        assert!(object.get(field).is_some(), "no {field} in {object}");
    }
}

/// Asks until there is an answer.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "it never came about");
        thread::sleep(Duration::from_millis(5));
    }
}

/// An action whose calls are never answered, so that it ends only if it is stopped.
pub fn unanswered(engine: &Engine, limit: &Limit) -> Action<u64> {
    numbers(engine, 0..8).map_async(limit, |_| future::pending::<u64>()).count()
}

/// A task of the pool `stuck` that has outlived its job, and keeps its thread until this is dropped.
pub struct StuckTask {
    pub job: JobId,
    is_released: Arc<AtomicBool>,
}

impl StuckTask {
    pub fn start(engine: &Engine) -> Self {
        let (has_begun, is_released) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (begun, released) = (has_begun.clone(), is_released.clone());
        let stick = move |n: u64| {
            begun.store(true, Ordering::SeqCst);
            eventually(|| released.load(Ordering::SeqCst).then_some(n))
        };
        let handle = engine.range(0..1, 1).map(stick).boxed().collect().name("sticky").pool("stuck").submit().unwrap();
        eventually(|| has_begun.load(Ordering::SeqCst).then_some(()));
        handle.cancel();
        let task = Self { job: handle.id(), is_released };
        eventually(|| engine.status().stuck_threads().first().map(|_| ()));
        task
    }
}

impl Drop for StuckTask {
    fn drop(&mut self) {
        self.is_released.store(true, Ordering::SeqCst);
    }
}
