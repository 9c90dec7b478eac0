//! A task that waits is in nobody's way.

use std::time::Duration;

use tindra::{Engine, ErrorKind, PoolOptions};

use crate::service::Service;
use crate::support::{Gate, engine, kind};

#[test]
fn waiting_tasks_hold_no_slot_even_without_lending() {
    let engine = Engine::builder().threads(1).lending(false).build().unwrap();
    let (service, limit) = (Service::closed(), engine.limit().concurrency(1000));
    let waiting: Vec<_> = (0..40)
        .map(|tenant| {
            let answers = engine.range(0..5, 5).map_async(&limit, service.call());
            answers.count().pool(tenant.to_string()).submit().unwrap()
        })
        .collect();
    service.begun.wait_for(200);
    assert_eq!(engine.range(0..100, 8).repartition(4).sum().wait().unwrap(), 4950);
    service.answer_all();
    waiting.into_iter().for_each(|job| assert_eq!(job.wait().unwrap(), 5));
}

#[test]
fn a_pool_has_no_more_waiting_tasks_than_its_limit() {
    let pools = |_: &str| PoolOptions::new().max_waiting_tasks(5);
    let (engine, service) =
        (Engine::builder().threads(2).pools(pools).build().unwrap(), Service::closed());
    let job = engine.range(0..200, 200).map_async(engine.limit(), service.call()).count().submit();
    service.begun.wait_for(5);
    // Slots have been offered since.
    engine.range(0..100, 100).count().pool("other").wait().unwrap();
    service.answer_all();
    assert_eq!((job.unwrap().wait().unwrap(), service.peak()), (200, 5));
}

#[test]
fn cancelling_drops_the_futures_and_frees_their_places() {
    let (engine, service) = (engine(2), Service::closed());
    let limit = engine.limit().concurrency(10);
    let job = engine.range(0..1000, 4).map_async(&limit, service.call()).count().submit().unwrap();
    service.begun.wait_for(10);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    service.ended.wait_for(10);

    let next = Service::closed();
    let _next = engine.range(0..10, 1).map_async(&limit, next.call()).count().submit().unwrap();
    next.begun.wait_for(10);
    assert_eq!(service.ended.count(), service.begun.count());
}

#[test]
fn a_shutdown_has_dropped_the_futures_when_it_ends() {
    let (engine, service) = (engine(2), Service::closed());
    let job =
        engine.range(0..10, 2).map_async(engine.limit(), service.call()).count().submit().unwrap();
    service.begun.wait_for(10);
    engine.shutdown(Duration::ZERO).wait();
    assert_eq!((kind(job.wait()), service.ended.count()), (ErrorKind::ShutDown, 10));
}

#[test]
fn futures_that_block_their_threads_hold_up_no_other_pools_calls() {
    let (engine, blocked, unblock) = (engine(1), Gate::default(), Gate::default());
    let gates = (blocked.clone(), unblock.clone());
    let rude = engine.range(0..50, 50).map_async(engine.limit(), move |_| async move {
        gates.0.pass();
        gates.1.wait_for(1);
    });
    let rude = rude.count().pool("rude").submit().unwrap();
    blocked.wait_for(6);
    let polite = engine.range(0..100, 4).map_async(engine.limit(), |_| async {
        tokio::time::sleep(Duration::from_millis(1)).await;
    });
    assert_eq!(polite.count().wait().unwrap(), 100);
    unblock.pass();
    assert_eq!(rude.wait().unwrap(), 50);
}

#[test]
fn calls_go_on_while_their_task_is_held_up() {
    let (engine, service) = (engine(1), Service::closed());
    let (limit, held_up) = (engine.limit().concurrency(4), service.clone());
    let answers = engine.range(0..4, 1).map_async(limit, service.call()).map(move |n| {
        held_up.answer_all();
        held_up.ended.wait_for(4);
        n
    });
    service.answer(1);
    assert_eq!(answers.count().wait().unwrap(), 4);
}
