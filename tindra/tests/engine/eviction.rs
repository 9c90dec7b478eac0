//! Which blocks stay in memory, and who pays for them.

use std::collections::HashMap;
use std::sync::OnceLock;

use tindra::status::CacheStatus;
use tindra::{Dataset, Engine, JobHandle, Plans, PoolOptions};

use crate::support::{Gate, engine_within, eventually};

const BUDGET: usize = 4 << 20;
/// So many numbers fill three quarters of the room for blocks.
const LARGE: u64 = (BUDGET as u64) * 3 / 64;

fn filled(engine: &Engine, name: &str, numbers: u64) -> Dataset<u64> {
    let cached = engine.range(0..numbers, 4).cache().name(name);
    read(&cached, numbers);
    cached
}

fn read(cached: &Dataset<u64>, numbers: u64) {
    assert_eq!(cached.sum().wait().unwrap(), numbers * (numbers - 1) / 2);
}

fn cache(engine: &Engine, name: &str) -> CacheStatus {
    let status = engine.status();
    status.caches().iter().find(|cache| cache.dataset().name() == Some(name)).unwrap().clone()
}

fn spilled_by_last_job(engine: &Engine) -> u64 {
    engine.status().jobs().last().unwrap().metrics().spilled_bytes()
}

#[test]
fn the_cache_used_longest_ago_makes_room_for_a_new_one() {
    let engine = engine_within(BUDGET);
    let (first, _second) =
        (filled(&engine, "first", LARGE / 2), filled(&engine, "second", LARGE / 2));
    read(&first, LARGE / 2);
    let _third = filled(&engine, "third", LARGE / 2);
    let on_disk = ["first", "second", "third"].map(|name| cache(&engine, name).disk_bytes() > 0);
    assert_eq!(on_disk, [false, true, false]);
}

#[test]
fn an_unused_cache_does_not_send_later_shuffles_to_disk() {
    let engine = engine_within(BUDGET);
    let _stale = filled(&engine, "stale", LARGE);
    let shuffle = || engine.range(0..LARGE, 4).repartition(4).count().wait().unwrap();
    shuffle();
    let on_disk = engine.status().memory().on_disk();
    assert!(cache(&engine, "stale").memory_bytes() < LARGE * 8 / 2);
    eventually("the first shuffle goes", || engine.status().memory().stored() < LARGE * 8 / 2);
    shuffle();
    assert_eq!((spilled_by_last_job(&engine), engine.status().memory().on_disk()), (0, on_disk));
}

#[test]
fn an_evicted_cache_comes_back_when_it_is_read_again_and_again() {
    let engine = engine_within(BUDGET);
    let (old, _new) = (filled(&engine, "old", LARGE), filled(&engine, "new", LARGE));
    read(&old, LARGE);
    assert!(cache(&engine, "old").disk_bytes() > 0, "one read should not evict a newer cache");
    assert_eq!(cache(&engine, "new").disk_bytes(), 0);
    read(&old, LARGE);
    assert_eq!(cache(&engine, "old").disk_bytes(), 0);
}

#[test]
fn an_evicted_cache_comes_back_at_once_to_room_that_is_free() {
    let engine = engine_within(BUDGET);
    let old = filled(&engine, "old", LARGE);
    drop(filled(&engine, "new", LARGE));
    eventually("the new cache goes", || engine.status().memory().stored() < LARGE * 8 / 2);
    read(&old, LARGE);
    assert_eq!((cache(&engine, "old").disk_bytes(), engine.status().memory().on_disk()), (0, 0));
}

#[test]
fn scanning_a_cache_larger_than_memory_moves_nothing() {
    let engine = engine_within(BUDGET);
    let large = filled(&engine, "large", 4 * LARGE);
    for _ in 0..3 {
        read(&large, 4 * LARGE);
        assert_eq!(spilled_by_last_job(&engine), 0);
    }
    assert!(cache(&engine, "large").memory_bytes() > LARGE * 8);
}

fn filled_by(engine: &Engine, pool: &str, name: &str, numbers: u64) -> Dataset<u64> {
    let cached = engine.range(0..numbers, 16).cache().name(name);
    assert_eq!(cached.count().pool(pool).wait().unwrap(), numbers);
    cached
}

#[test]
fn a_pool_s_blocks_do_not_push_another_pool_under_its_share() {
    let engine = engine_within(BUDGET);
    let _modest = filled_by(&engine, "modest", "modest", LARGE / 2);
    let _greedy = ["a", "b", "c"].map(|name| filled_by(&engine, "greedy", name, LARGE));
    engine.range(0..4 * LARGE, 4).repartition(4).count().pool("greedy").wait().unwrap();
    assert_eq!(cache(&engine, "modest").disk_bytes(), 0);
}

#[test]
fn a_pool_takes_its_weighted_share_of_memory_from_one_that_has_it_all() {
    let weights = |pool: &str| PoolOptions::new().weight(if pool == "heavy" { 3 } else { 1 });
    let engine = Engine::builder().threads(2).memory_limit(BUDGET).pools(weights).build().unwrap();
    let _light = filled_by(&engine, "light", "light", 2 * LARGE);
    let _heavy = filled_by(&engine, "heavy", "heavy", 2 * LARGE);
    let [light, heavy] = ["light", "heavy"].map(|name| cache(&engine, name).memory_bytes());
    assert!(light > 0 && (2 * light..=6 * light).contains(&heavy), "{light} and {heavy}");
}

fn with_small_pool() -> tindra::EngineBuilder {
    let limits = |name: &str| match name {
        "small" => PoolOptions::new().memory_limit(1 << 20),
        _ => PoolOptions::new(),
    };
    Engine::builder().threads(2).pools(limits)
}

#[test]
fn a_shared_cache_is_not_charged_to_whoever_first_asks() {
    let engine = with_small_pool().build().unwrap();
    let shared = engine.range(0..LARGE, 4).cache().name("shared");
    shared.count().pool("small").wait().unwrap();
    assert_eq!(cache(&engine, "shared").disk_bytes(), 0);
    engine.range(0..20_000, 2).repartition(2).count().pool("small").wait().unwrap();
    assert_eq!(spilled_by_last_job(&engine), 0);
}

fn cached_in_small_pool(engine: &Engine, (): ()) -> Dataset<u64> {
    engine.range(0..LARGE, 4).cache_in("small")
}

#[test]
fn a_cache_in_a_named_pool_keeps_to_that_pool_s_limit_whoever_fills_it() {
    let plans = Plans::new().with(cached_in_small_pool);
    for builder in [with_small_pool(), with_small_pool().in_process_cluster(1, plans)] {
        let engine = builder.build().unwrap();
        let cached = engine.plan(cached_in_small_pool, ());
        assert_eq!(cached.count().wait().unwrap(), LARGE);
        let status = engine.status();
        let [cache] = status.caches() else { panic!("{:?}", status.caches()) };
        assert!(cache.disk_bytes() > 0 && cache.memory_bytes() <= 1 << 19, "{cache:?}");
    }
}

#[test]
fn broadcasts_and_input_are_counted_and_push_blocks_out() {
    type Hold = fn(&Engine, Vec<u64>) -> Box<dyn std::any::Any>;
    let holders: [Hold; 2] = [
        |engine, numbers| Box::new(engine.broadcast(numbers)),
        |engine, numbers| Box::new(engine.parallelize(numbers, 2)),
    ];
    for hold in holders {
        let engine = engine_within(BUDGET);
        let cached = filled(&engine, "cache", LARGE);
        let held = hold(&engine, (0..LARGE).collect());
        eventually("the cache is evicted", || cache(&engine, "cache").memory_bytes() < LARGE * 4);
        assert!(engine.status().memory().stored() >= LARGE * 8);
        read(&cached, LARGE);
        drop((held, cached));
        eventually("all is given back", || engine.status().memory().stored() == 0);
    }
}

#[test]
fn broadcasts_and_input_larger_than_the_budget_fail_no_job() {
    let engine = engine_within(1 << 20);
    let doubles = engine.broadcast(Vec::from_iter((0..400_000_u64).map(|n| 2 * n)));
    let numbers = engine.parallelize(0..400_000_u64, 4);
    let groups = numbers.map(move |n| (n % 1000, doubles[n as usize])).group_by_key();
    let sums = groups.map(|(_, group)| group.iter().sum::<u64>()).collect().wait().unwrap();
    assert_eq!(sums.iter().sum::<u64>(), 400_000 * 399_999);
}

#[test]
fn collects_that_each_fit_alone_all_succeed_together() {
    let engine = engine_within(4 * BUDGET);
    let (numbers, all_submitted) = (4 * LARGE, Gate::default());
    let collect = |_| {
        let gate = all_submitted.clone();
        let held = engine.range(0..numbers, 4).map_partitions(move |_, part| {
            gate.wait_for(1);
            part
        });
        held.collect().submit().unwrap()
    };
    let handles = Vec::from_iter((0..20).map(collect));
    all_submitted.pass();
    for all in handles.into_iter().map(JobHandle::wait) {
        assert!(all.unwrap().into_iter().eq(0..numbers));
    }
}

#[test]
fn memory_that_a_closure_takes_for_itself_does_not_fail_a_collect() {
    let (engine, taken) = (engine_within(4 * BUDGET), OnceLock::new());
    let maps = engine.range(0..20_000, 1).map(move |n| {
        if n == 1000 {
            taken.get_or_init(|| vec![1_u8; 64 << 20]);
        }
        HashMap::from([(n, n)])
    });
    assert_eq!(maps.collect().wait().unwrap().len(), 20_000);
}
