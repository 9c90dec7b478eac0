//! A limit holds over all who use it, and is shared fairly.

use std::time::{Duration, Instant};

use tindra::{Engine, ErrorKind, PoolOptions};

use crate::service::Service;
use crate::support::{engine, kind};

#[test]
fn the_limit_is_reached_and_never_passed_however_the_records_are_partitioned() {
    for partitions in [1, 7, 300] {
        let (engine, service) = (engine(1), Service::closed());
        let limit = engine.limit().concurrency(100);
        let job =
            engine.range(0..300, partitions).map_async(limit, service.call()).count().submit();
        service.begun.wait_for(100);
        service.answer_all();
        assert_eq!((job.unwrap().wait().unwrap(), service.peak()), (300, 100));
    }
}

#[test]
fn jobs_share_a_limit_by_clone_or_by_name() {
    let engine = engine(2);
    let (limit, named) = (engine.limit(), || engine.limit_named("geocoder"));
    for limits in [[limit.clone(), limit], [named(), named()]] {
        let service = Service::closed();
        let jobs = limits.map(|limit| {
            let answers = engine.range(0..500, 5).map_async(limit.concurrency(6), service.call());
            answers.count().submit().unwrap()
        });
        service.begun.wait_for(6);
        service.answer_all();
        assert_eq!((jobs.map(|job| job.wait().unwrap()), service.peak()), ([500, 500], 6));
    }
}

#[test]
fn a_pool_that_comes_later_gets_its_weight_of_the_places_and_keeps_it() {
    let weight = |pool: &str| PoolOptions::new().weight(if pool == "heavy" { 3 } else { 1 });
    let engine = Engine::builder().threads(2).pools(weight).build().unwrap();
    let (limit, light, heavy) = (engine.limit().concurrency(8), Service::open(), Service::closed());
    let start = |pool, partitions, service: &Service| {
        let answers = engine.range(0..u64::MAX, partitions).map_async(&limit, service.call());
        answers.count().pool(pool).submit().unwrap()
    };
    let _light = start("light", 50, &light);
    light.begun.wait_for(100);
    let _heavy = start("heavy", 1, &heavy);
    heavy.begun.wait_for(6);

    // By now it reads well ahead. From here on, the other pool keeps any place that it gets.
    heavy.answer(1000);
    heavy.begun.wait_for(1006);
    light.close();
    for round in 1..=5 {
        heavy.answer(6);
        heavy.begun.wait_for(1006 + 6 * round);
    }
}

#[test]
fn a_small_job_does_not_queue_behind_all_of_a_big_ones_calls() {
    let (engine, big) = (engine(2), Service::open());
    let limit = engine.limit().concurrency(2);
    let _big = engine.range(0..u64::MAX, 8).map_async(&limit, big.call()).count().submit().unwrap();
    big.begun.wait_for(100);
    let small = engine.range(0..50, 2).map_async(&limit, Service::open().call());
    assert_eq!(small.count().wait().unwrap(), 50);
}

#[test]
fn the_rate_holds_from_one_job_to_the_next_and_counts_retries() {
    let (engine, start) = (engine(2), Instant::now());
    let calls = engine
        .limit()
        .per_second(100)
        .calls()
        .max_attempts(2)
        .backoff(Duration::ZERO, Duration::ZERO);
    for _ in 0..10 {
        let failing =
            engine.range(0..1, 1).map_async_results(&calls, |_| async { Err::<(), _>("no") });
        assert_eq!(failing.count().wait().unwrap(), 1);
        // A new limit has idle ones forgotten.
        engine
            .range(0..1, 1)
            .map_async(engine.limit(), |n| async move { n })
            .count()
            .wait()
            .unwrap();
    }
    assert!(start.elapsed() >= Duration::from_millis(180), "{:?}", start.elapsed());
}

#[test]
fn a_limit_that_allows_nothing_is_refused() {
    let engine = engine(1);
    let limit = || engine.limit();
    let rates = [0.0, -1.0, f64::NAN].map(|rate| limit().per_second(rate));
    for limit in rates.into_iter().chain([limit().concurrency(0), limit().concurrency(usize::MAX)])
    {
        let answers = engine.range(0..1, 1).map_async(limit, |n| async move { n });
        assert_eq!(kind(answers.count().wait()), ErrorKind::Invalid);
    }
}
