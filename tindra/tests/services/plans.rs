//! Limits and resources inside plans, and on a cluster.

use std::time::{Duration, Instant};

use tindra::services::Limit;
use tindra::{Action, Dataset, Engine, ErrorKind, Plans};

use crate::repeats::USES;
use crate::service::Service;
use crate::support::{Gate, kind};

fn answers(engine: &Engine, (limit, partitions): (Limit, usize)) -> Dataset<u64> {
    let service = engine.resource::<Service>("service");
    engine.range(0..200, partitions).try_map_async(limit, |n| async move {
        Ok::<_, tindra::Error>(service.get().await?.clone().echo(n).await)
    })
}

fn apply(engine: &Engine, (answers, position): (Dataset<u64>, usize)) -> Action<u64> {
    USES[position].1(engine, answers).sum()
}

fn plans_for(service: &Service) -> Plans {
    let service = service.clone();
    Plans::new()
        .with(answers)
        .with(apply)
        .provide("service", move || std::future::ready(Ok(service.clone())))
}

fn cluster(workers: usize, service: &Service) -> Engine {
    let builder = Engine::builder().locality_wait(Duration::ZERO);
    builder.in_process_cluster(workers, plans_for(service)).build().unwrap()
}

#[test]
fn workers_together_reach_a_limit_and_never_pass_it() {
    for (concurrency, partitions) in [(2, 8), (10, 8), (10, 1)] {
        let service = Service::closed();
        let engine = cluster(3, &service);
        let limit = engine.limit().concurrency(concurrency);
        let start = || engine.plan(answers, (limit.clone(), partitions)).count().submit().unwrap();
        let jobs = [start(), start()];
        service.begun.wait_for(concurrency);
        service.answer_all();
        assert_eq!((jobs.map(|job| job.wait().unwrap()), service.peak()), ([200; 2], concurrency));
    }
}

#[test]
fn workers_together_keep_to_a_rate() {
    let engine = cluster(3, &Service::open());
    let (limit, start) = (engine.limit().per_second(500), Instant::now());
    assert_eq!(engine.plan(answers, (limit, 6)).count().wait().unwrap(), 200);
    assert!(start.elapsed() >= Duration::from_millis(380), "{:?}", start.elapsed());
}

#[test]
fn the_places_of_a_lost_worker_go_to_the_others() {
    let service = Service::closed();
    let engine = cluster(1, &service);
    let job = engine.plan(answers, (engine.limit().concurrency(4), 1)).count().submit().unwrap();
    service.begun.wait_for(4);
    engine.faults().lose_worker();
    service.begun.wait_for(8);
    service.answer_all();
    assert_eq!(job.wait().unwrap(), 200);
}

#[test]
fn no_operator_repeats_a_call_on_a_cluster() {
    let service = Service::open();
    let (engine, threads) = (cluster(3, &service), Engine::new().unwrap());
    for (position, (name, plain)) in USES.into_iter().enumerate() {
        let answers = engine.plan(answers, (engine.limit(), 4));
        let sum = engine.plan(apply, (answers, position)).wait().unwrap();
        let expected = plain(&threads, threads.range(0..200, 4).boxed()).sum().wait().unwrap();
        assert_eq!((sum, service.begun.count()), (expected, 200 * (position + 1)), "{name}");
    }
}

#[test]
fn a_resource_is_made_once_in_the_runtime_and_again_only_after_a_failure() {
    let tries = Gate::default();
    let counted = tries.clone();
    let plans = Plans::new().with(answers).provide("service", move || {
        let (is_first, _) = (counted.pass() == 0, tokio::runtime::Handle::current());
        async move { if is_first { Err("refused".into()) } else { Ok(Service::open()) } }
    });
    let engine = Engine::builder().plans(plans).build().unwrap();
    let error = engine.resource::<Service>("service").wait().map(drop).unwrap_err();
    assert_eq!(error.message(), r#"cannot make the resource "service": refused"#);
    for _ in 0..2 {
        assert_eq!(engine.plan(answers, (engine.limit(), 4)).count().wait().unwrap(), 200);
    }
    assert_eq!(tries.count(), 2);
}

#[test]
fn a_resource_of_another_name_or_type_says_so() {
    let engine = Engine::builder().plans(plans_for(&Service::open())).build().unwrap();
    assert_eq!(kind(engine.resource::<u8>("service").wait()), ErrorKind::Invalid);
    let bare = Engine::new().unwrap();
    let error = bare.plan(answers, (bare.limit(), 1)).count().wait().unwrap_err();
    assert!(error.message().contains("`Plans::provide`"), "{error}");
}

#[test]
fn a_scope_on_a_cluster_runs_plans() {
    let engine = cluster(2, &Service::open());
    let inner = engine.clone();
    let both = engine.scope(async move {
        let answers = inner.plan(answers, (inner.limit(), 2));
        Ok((answers.count().await?, inner.plan(apply, (answers, 0)).await?))
    });
    assert_eq!(both.wait().unwrap(), (200, 19_900));
}
