//! Plans, on a cluster whose workers share only bytes with the driver.

use std::collections::HashSet;
use std::sync::LazyLock;

use tindra::{Accumulator, Action, Broadcast, Dataset, Engine, ErrorKind, Files, Plans};

use crate::support::{Gate, kind, sorted};

type Pairs = Dataset<(u64, u64)>;

fn load(engine: &Engine, (end, loaded): (u64, Accumulator<u64>)) -> Pairs {
    engine.range(0..end, 4).accumulate(&loaded, |_| 1).map(|n| (n * 7 % 10, n)).cache()
}

fn shift(_: &Engine, (pairs, by): (Pairs, Broadcast<u64>)) -> Pairs {
    pairs.map_values(move |n| n + *by).reduce_by_key(|a, b| a + b).boxed()
}

fn ranked(_: &Engine, pairs: Pairs) -> Action<Vec<((u64, u64), u64)>> {
    pairs
        .clone()
        .broadcast_join(pairs)
        .map_values(|(a, _)| a)
        .sort_by_key_descending()
        .zip_with_index()
        .take(3)
}

fn unsteady(engine: &Engine, (): ()) -> Action<u64> {
    static CALLS: LazyLock<Gate> = LazyLock::new(Gate::default);
    engine.range(0..10, 1 + CALLS.pass()).map(|_| -> u64 { panic!("a task ran") }).sum()
}

fn eager(engine: &Engine, (): ()) -> Action<u64> {
    let refused = engine
        .range(0..1, 1)
        .count()
        .wait()
        .is_err_and(|error| error.message().contains("a plan must not"));
    engine.range(0..u64::from(refused), 1).count()
}

static STARTED: LazyLock<Gate> = LazyLock::new(Gate::default);
static ENDED: LazyLock<Gate> = LazyLock::new(Gate::default);

fn endless(engine: &Engine, (): ()) -> Action<u64> {
    crate::support::endless(engine, 2, &STARTED, &ENDED).count()
}

fn giant_group(engine: &Engine, (): ()) -> Action<u64> {
    engine.range(0..200_000, 2).key_by(|_| 0).group_by_key().count()
}

fn scattered(engine: &Engine, words: HashSet<String>) -> Action<Vec<String>> {
    engine.parallelize(words, 5).collect()
}

fn lister(engine: &Engine, (): ()) -> Action<u64> {
    let refused = Files::find("Cargo.toml").is_err_and(|error| error.kind() == ErrorKind::Invalid);
    engine.range(0..u64::from(refused), 1).count()
}

fn cluster() -> Engine {
    let plans = Plans::new()
        .with(scattered)
        .with(lister)
        .with(load)
        .with(shift)
        .with(ranked)
        .with(unsteady)
        .with(eager)
        .with(endless)
        .with(giant_group);
    Engine::builder().in_process_cluster(2, plans).build().unwrap()
}

#[test]
fn a_plan_gives_the_same_on_threads_and_on_a_cluster_that_loses_workers() {
    let run = |engine: Engine| {
        let loaded = engine.accumulator();
        let mut pairs = engine.plan(load, (1000, loaded.clone()));
        for round in 0..6 {
            pairs = engine.plan(shift, (pairs, engine.broadcast(round)));
            assert_eq!(pairs.count().wait().unwrap(), 10);
            pairs = if round == 3 { pairs.checkpoint().wait().unwrap() } else { pairs };
            engine.faults().lose_worker();
        }
        (
            sorted(pairs.collect().wait().unwrap()),
            engine.plan(ranked, pairs).wait().unwrap(),
            loaded.value(),
        )
    };
    let on_threads = run(Engine::new().unwrap());
    assert_eq!((on_threads.1[0], on_threads.2), (((9, 50_215), 0), 1000));
    assert_eq!(run(cluster()), on_threads);
}

#[test]
fn a_cache_carries_across_actions_and_can_be_switched_off() {
    let engine = Engine::builder()
        .in_process_cluster(2, Plans::new().with(load))
        .locality_wait(std::time::Duration::MAX)
        .build()
        .unwrap();
    let loaded = engine.accumulator();
    let pairs = engine.plan(load, (100, loaded.clone()));
    let computed = || pairs.count().wait().map(|_| loaded.take()).unwrap();
    assert_eq!([computed(), computed()], [100, 0]);
    pairs.unpersist();
    assert_eq!([computed(), computed()], [100, 100]);
}

#[test]
fn what_workers_could_not_build_is_refused_before_any_task_runs() {
    fn unlisted(engine: &Engine, (): ()) -> Action<u64> {
        engine.range(0..1, 1).count()
    }
    let engine = cluster();
    let planned = engine.plan(load, (10, engine.accumulator()));
    let refusals = [
        (engine.range(0..1, 1).count(), "inside a plan"),
        (planned.clone().filter(|_| true).count(), "inside a plan"),
        (engine.plan(unlisted, ()), "add it to the engine's `Plans`"),
        (
            engine.plan(shift, (planned.filter(|_| true).boxed(), engine.broadcast(0))).count(),
            "built outside any plan",
        ),
        (engine.plan(unsteady, ()), "another lineage"),
    ];
    for (action, advice) in refusals {
        let error = action.wait().unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.message().contains(advice), "{error}");
    }
    assert_eq!(engine.plan(eager, ()).wait().unwrap(), 1);
}

#[test]
fn cancellation_and_memory_limits_reach_the_workers() {
    let engine = cluster();
    let handle = engine.plan(endless, ()).submit().unwrap();
    STARTED.wait_for(2);
    assert_eq!(engine.plan(giant_group, ()).pool("beside").wait().unwrap(), 1);
    handle.cancel();
    ENDED.wait_for(2);
    assert_eq!(
        kind(engine.plan(giant_group, ()).memory_limit(1 << 20).wait()),
        ErrorKind::OutOfMemory
    );
}

#[test]
fn records_that_each_worker_orders_differently_are_each_read_once() {
    let engine = cluster();
    // The longer ones take several requests a partition.
    for width in [1, 60_000] {
        let words: HashSet<_> = (0..200).map(|n| format!("{n:width$}")).collect();
        assert!(sorted(engine.plan(scattered, words.clone()).wait().unwrap()) == sorted(words));
    }
}

#[test]
fn files_cannot_be_listed_inside_a_plan() {
    assert_eq!(cluster().plan(lister, ()).wait().unwrap(), 1);
}

#[test]
fn a_clusters_reducers_read_what_threads_do_in_the_same_order_at_any_width() {
    type Record = (u64, Option<String>, (i8, f32));

    fn shuffled(engine: &Engine, (records, partitions): (u64, usize)) -> Action<Vec<Record>> {
        let numbers = engine.range(0..records, 5).map(|n| (n * n % 1009, (n as i8, n as f32)));
        let texts = numbers
            .repartition(partitions)
            .map(|(key, rest)| (key, (key % 3 > 0).then(|| "é".repeat(key as usize % 9)), rest));
        texts.sort_by(|record| record.0).repartition(partitions).collect()
    }

    // With the small budget, each map output is many runs, and what is fetched spills.
    for budget in [1 << 20, 1 << 30] {
        let builder = Engine::builder().threads(2).memory_limit(budget);
        let threads = builder.clone().memory_limit(1 << 30).build().unwrap();
        let cluster = builder.in_process_cluster(3, Plans::new().with(shuffled)).build().unwrap();
        for shape in [(7, 3), (3000, 1), (3000, 700), (5000, 7)] {
            let [ours, theirs] =
                [&cluster, &threads].map(|it| it.plan(shuffled, shape).wait().unwrap());
            assert!(ours.len() as u64 == shape.0 && ours == theirs, "{shape:?}");
        }
    }
}
