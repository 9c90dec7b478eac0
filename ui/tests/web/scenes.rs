//! Jobs to look at.

use std::future;
use std::path::Path;

use tindra::durable::StateDir;
use tindra::{Action, Dataset, Engine, Error, Files, JobHandle, Plans, PoolOptions};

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
    lengthen(engine.range(0..200, 2).map(|n| (n, n)).boxed(), stages - 1)
}

pub fn lengthen(mut pairs: Dataset<(u64, u64)>, stages: usize) -> Dataset<(u64, u64)> {
    for _ in 0..stages {
        pairs = pairs.map(|(key, n)| (key + 1, n)).reduce_by_key(|a, b| a + b).boxed();
    }
    pairs
}

pub fn last_job(engine: &Engine) -> u64 {
    engine.status().jobs().last().unwrap().info().id().get()
}

/// A job that runs until it is cancelled, waiting for a service that never answers.
pub fn endless(engine: &Engine) -> Action<u64> {
    let limit = engine.limit_named("geocoder").concurrency(3);
    engine.range(0..1, 1).map_async(&limit, |_| future::pending::<u64>()).count()
}

/// Submits a job of eight tasks, of which that of partition 3 is held at `gate`.
pub fn skewed(engine: &Engine, gate: &Gate) -> JobHandle<u64> {
    let gate = gate.clone();
    let numbers = engine.range(0..8, 8).filter(move |n| (*n == 3).then(|| gate.pass()).is_none());
    numbers.count().name("skewed").pool("acme").submit().unwrap()
}

pub fn failing(engine: &Engine) -> Action<u64> {
    engine.range(300..301, 1).try_map(u8::try_from).count()
}

fn lines(engine: &Engine, files: Files) -> Action<u64> {
    engine.read_lines(files).count()
}

async fn stalled(engine: Engine, _: u32) -> Result<u64, Error> {
    endless(&engine).await
}

/// An engine with something in every part of its page, and markup in each name.
pub fn busy(state: &Path) -> (Engine, impl Sized + use<>) {
    let pools =
        |_: &str| PoolOptions::new().max_running_jobs(2).max_queued_jobs(7).memory_limit(32 << 20);
    let plans = Plans::new().named("lines", lines).queued("stalled", stalled);
    let engine = Engine::builder().threads(2).pools(pools);
    let engine = engine.state_dir(StateDir::new(state).max_running_jobs(1), plans).build().unwrap();
    let cached = marked_up(&engine);
    for _ in 0..2 {
        engine
            .durable(lines, Files::from_bytes("upload", "one\ntwo"))
            .name("lines")
            .wait()
            .unwrap();
    }
    for key in ["first", MARKUP] {
        engine.enqueue(key, stalled, 0).pool("nightly").wait().unwrap();
    }
    let jobs =
        ["a", "b", "third"].map(|name| endless(&engine).name(name).pool(MARKUP).submit().unwrap());
    eventually("three calls", || {
        (engine.status().limits().first()?.in_flight() == 3).then_some(())
    });
    (engine, (cached, jobs))
}
