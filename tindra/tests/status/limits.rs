//! A job that waits or spills names the limit, and its value.

use std::time::Duration;

use tindra::status::{DiagnosisKind, Hold};
use tindra::{Engine, JobHandle, PoolOptions};

use crate::{Gate, Tap, eventually, last_job};

/// Keeps a slot until its gate is dropped.
fn occupy(engine: &Engine, pool: &str) -> (Gate, JobHandle<u64>) {
    let (gate, pass) = Gate::new();
    let job = engine.range(0..1, 1).tap(move |_| pass()).count().pool(pool).submit().unwrap();
    gate.await_arrival();
    (gate, job)
}

fn await_hold(engine: &Engine, kind: &str) -> Hold {
    let of_last = || engine.status().actions().last()?.overall().hold().cloned();
    eventually(|| of_last().filter(|hold| hold.as_str() == kind))
}

#[test]
fn a_queued_job_names_its_pools_limit_or_the_engines_then_and_afterwards() {
    let pools = |name: &str| PoolOptions::new().max_running_jobs(if name == "a" { 1 } else { 9 });
    for (pool, kind, limit, words) in [
        ("a", "pool_jobs", 1.0, "`PoolOptions::max_running_jobs`, is 1"),
        ("b", "engine_jobs", 2.0, "`EngineBuilder::max_running_jobs`, is 2"),
    ] {
        let engine = Engine::builder().threads(2).max_running_jobs(2).pools(pools).build().unwrap();
        let running = [occupy(&engine, "a"), occupy(&engine, "b")];
        let job = engine.range(0..1, 1).count().pool(pool).submit().unwrap();
        assert_eq!(await_hold(&engine, kind).limit(), limit);
        let queued = || last_job(&engine).status().queued();
        eventually(|| (queued() > Duration::from_millis(300)).then_some(()));
        let finding = || last_job(&engine).diagnoses()[0].finding().to_owned();
        assert!(finding().contains(words), "{}", finding());
        running.into_iter().for_each(|(_gate, job)| job.detach());
        job.wait().unwrap();
        assert!(finding().contains(words), "{}", finding());
        assert!(last_job(&engine).status().hold().is_none());
    }
}

#[test]
fn a_job_held_by_the_places_that_are_kept_for_other_pools_says_so() {
    let pools = |_: &str| PoolOptions::new().max_running_jobs(1000);
    let engine = Engine::builder().threads(1).max_running_jobs(70).pools(pools).build().unwrap();
    let _first = occupy(&engine, "a");
    let start = |_| engine.range(0..u64::MAX, 1).tap(|_| ()).count().pool("a").submit().unwrap();
    let _others = Vec::from_iter((0..66).map(start));
    let hold = await_hold(&engine, "engine_jobs");
    assert!(matches!(hold, Hold::EngineJobs { limit: 70, kept: 4, .. }), "{hold:?}");
}

#[test]
fn a_job_with_no_slot_says_how_many_there_are() {
    let engine = Engine::builder().threads(1).lending(false).build().unwrap();
    let _running = occupy(&engine, "a");
    let _job = engine.range(0..1, 1).count().pool("b").submit().unwrap();
    assert_eq!(await_hold(&engine, "slots").limit(), 1.0);
    assert!(engine.status().jobs()[0].hold().is_none());
}

#[test]
fn a_job_whose_calls_wait_names_their_limit() {
    let engine = Engine::new().unwrap();
    for (limit, kind, value) in [
        (engine.limit_named("maps").concurrency(3), "calls_in_flight", 3.0),
        (engine.limit_named("mail").per_second(0.01), "call_rate", 0.01),
    ] {
        let calls = engine.range(0..9, 1).map_async(&limit, |_| std::future::pending::<u8>());
        let job = calls.count().submit().unwrap();
        let hold = await_hold(&engine, kind);
        assert!(hold.limit() == value && hold.to_string().contains("to \"ma"), "{hold}");
        drop(job);
        eventually(|| engine.status().limits().iter().all(|it| it.in_flight() == 0).then_some(()));
    }
}

#[test]
fn a_job_whose_pool_has_all_the_waiting_tasks_that_it_may_says_so() {
    let pools = |_: &str| PoolOptions::new().max_waiting_tasks(3);
    let engine = Engine::builder().threads(1).pools(pools).build().unwrap();
    let calls = engine.range(0..9, 9).map_async(engine.limit(), |_| std::future::pending::<u8>());
    let _job = calls.count().submit().unwrap();
    assert_eq!(await_hold(&engine, "waiting_tasks").limit(), 3.0);
    assert_eq!(engine.status().limits()[0].name(), "unnamed");
}

#[test]
fn a_spill_names_the_tightest_memory_limit() {
    let pools =
        |name: &str| PoolOptions::new().memory_limit(if name == "a" { 6 } else { 99 } << 20);
    let engine = Engine::builder().threads(1).memory_limit(8 << 20).pools(pools).build().unwrap();
    for (pool, own, words) in [
        ("b", 99, "`EngineBuilder::memory_limit`, which is 8.0 MiB"),
        ("a", 99, "`PoolOptions::memory_limit`, which is 6.0 MiB"),
        ("a", 4, "`Action::memory_limit`, which is 4.0 MiB"),
    ] {
        let rows = engine.range(0..10_000, 4).map(|n| (n, "x".repeat(1000))).repartition(4);
        rows.count().pool(pool).memory_limit(own << 20).wait().unwrap();
        let job = last_job(&engine);
        let spill = job.diagnoses().iter().find(|it| it.kind() == DiagnosisKind::Spill).unwrap();
        assert!(spill.remedy().contains(words), "{spill}");
    }
}

#[test]
fn a_cache_that_gives_way_to_another_counts_as_evicted() {
    let engine = Engine::builder().threads(1).memory_limit(16 << 20).build().unwrap();
    let fill = || {
        let cache = engine.range(0..5000, 5).map(|_| "x".repeat(1000)).cache();
        cache.count().wait().unwrap();
        (cache, engine.status().totals().evicted_bytes())
    };
    let (first, second) = (fill(), fill());
    assert!(first.1 == 0 && second.1 > 1 << 20, "{} and {}", first.1, second.1);
}
