//! Jobs to look at.

use tindra::{Dataset, Engine, JobHandle};

use crate::support::{Gate, Tap, eventually};

pub const MARKUP: &str = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>\"&";

/// Sums in four map tasks and two reduce tasks.
pub fn sums(engine: &Engine) -> Dataset<(u64, u64)> {
    engine
        .range(0..100, 4)
        .map(|n| (n % 5, n))
        .shuffle_partitions(2)
        .reduce_by_key(|a, b| a + b)
        .boxed()
}

/// Submits a job of two stages, and returns once its second stage is held at `gate`.
pub fn held(engine: &Engine, gate: &Gate, name: &str) -> (u64, JobHandle<u64>) {
    let gate = gate.clone();
    let job = sums(engine).tap(move |_| gate.pass()).count().name(name).submit().unwrap();
    let id = eventually("the second stage", || {
        let status = engine.status();
        let job = status.jobs().iter().find(|job| job.info().name() == Some(name))?;
        (job.stages_done() == 1 && job.tasks().running() > 0).then(|| job.info().id().get())
    });
    (id, job)
}

/// Runs a job that has markup in every text that a user controls, and returns what it cached.
pub fn marked_up(engine: &Engine) -> Dataset<u64> {
    let numbers = engine.range(0..4, 2).cache().name(MARKUP);
    numbers.count().wait().unwrap();
    let job =
        numbers.clone().tap(|_| panic!("{MARKUP}")).count().name(MARKUP).pool(MARKUP).tag(MARKUP);
    job.wait().unwrap_err();
    numbers
}

pub fn chain(engine: &Engine, stages: usize) -> Dataset<(u64, u64)> {
    let mut pairs = engine.range(0..200, 2).map(|n| (n, n)).boxed();
    for _ in 1..stages {
        pairs = pairs.map(|(key, n)| (key + 1, n)).reduce_by_key(|a, b| a + b).boxed();
    }
    pairs
}

pub fn last_job(engine: &Engine) -> u64 {
    engine.status().jobs().last().unwrap().info().id().get()
}
