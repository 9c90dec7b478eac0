//! What an async operator gives.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tindra::{Engine, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::service::Service;
use crate::support::{engine, engine_within, eventually, kind, sorted};

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn answers_are_those_of_a_plain_map(
        sizes in prop::collection::vec(prop_oneof![4 => 0..20_usize, 1 => 0..200_000_usize], 0..300),
        partitions in 1..40_usize,
        concurrency in prop::sample::select(vec![1, 2, 7, 1000]),
        threads in 1..4_usize,
        is_ordered: bool,
    ) {
        let engine = Engine::builder().threads(threads).memory_limit(4 << 20).build().unwrap();
        let calls = engine.limit().concurrency(concurrency).calls();
        let calls = if is_ordered { calls } else { calls.unordered() };
        let grow = |size: usize| async move {
            for _ in 0..size % 7 {
                tokio::task::yield_now().await;
            }
            "x".repeat(size)
        };
        // Two operators of one task share the limit, and must not wait for each other.
        let texts = engine.parallelize(sizes.clone(), partitions).map_async(&calls, grow);
        let lengths = texts.map_async(calls, |text| async move { text.len() }).collect().wait().unwrap();
        match is_ordered {
            true => prop_assert_eq!(lengths, sizes),
            false => prop_assert_eq!(sorted(lengths), sorted(sizes)),
        }
    }
}

#[test]
fn unordered_answers_pass_a_call_that_never_returns() {
    let engine = engine(1);
    let answers =
        engine.range(0..6, 1).map_async(engine.limit().calls().unordered(), |n| async move {
            if n == 0 { std::future::pending().await } else { n }
        });
    assert_eq!(sorted(answers.take(5).wait().unwrap()), [1, 2, 3, 4, 5]);
}

#[test]
fn take_ends_although_later_calls_hang_and_its_input_is_endless() {
    let engine = engine(1);
    let answers = engine.range(0..u64::MAX, 1).map_async(engine.limit(), |n| async move {
        if n < 5 { n } else { std::future::pending().await }
    });
    assert_eq!(answers.take(5).wait().unwrap(), [0, 1, 2, 3, 4]);
}

#[test]
fn first_makes_few_more_calls_than_are_in_flight() {
    let (engine, service) = (engine(2), Service::open());
    let answers =
        engine.range(0..100_000, 4).map_async(engine.limit().concurrency(4), service.call());
    assert_eq!(answers.first().wait().unwrap(), Some(0));
    assert!(service.begun.count() <= 16, "{} calls", service.begun.count());
}

#[test]
fn answers_are_passed_on_although_calls_keep_up_with_a_slow_input() {
    let (engine, service) = (engine(2), Service::open());
    let answered = service.ended.clone();
    let slow = engine.range(0..2000, 1).map(move |n| answered.wait_for(n as usize));
    let answers = slow.map_async(engine.limit().concurrency(4), service.call());
    assert_eq!(answers.first().wait().unwrap(), Some(()));
    assert!(service.begun.count() <= 16, "{} calls", service.begun.count());
}

#[test]
fn a_batch_is_one_call() {
    let (engine, service) = (engine(2), Service::open());
    let answers = engine.range(0..25, 2).batches(10).map_async(engine.limit(), service.call());
    assert_eq!(answers.flat_map(|batch| batch).collect().wait().unwrap(), Vec::from_iter(0..25));
    assert_eq!(service.begun.count(), 4);
    assert_eq!(kind(engine.range(0..1, 1).batches(0).count().wait()), ErrorKind::Invalid);
}

#[test]
fn tokio_sockets_and_spawned_tasks_work_in_a_call() {
    let server = Runtime::new().unwrap();
    let listener = server.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    server.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let asked = client.read_u64().await.unwrap();
            client.write_u64(asked * asked).await.unwrap();
        }
    });
    let engine = engine(2);
    let squares = engine.range(0..20, 3).try_map_async(engine.limit(), move |n| async move {
        let mut socket = tokio::spawn(TcpStream::connect(address)).await??;
        socket.write_u64(n).await?;
        socket.read_u64().await
    });
    assert_eq!(squares.sum().wait().unwrap(), 2470);
}

#[test]
fn calls_use_the_runtime_that_the_engine_was_given() {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_name("ours").enable_all().build();
    let runtime = runtime.unwrap();
    let engine = Engine::builder().runtime(runtime.handle().clone()).build().unwrap();
    let names = engine.range(0..1, 1).try_map_async(engine.limit(), |_| {
        tokio::spawn(async { std::thread::current().name().map(String::from) })
    });
    assert_eq!(names.collect().wait().unwrap(), [Some("ours".into())]);
}

#[test]
fn a_job_fails_and_does_not_hang_once_that_runtime_is_gone() {
    let runtime = Runtime::new().unwrap();
    let engine = Engine::builder().runtime(runtime.handle().clone()).build().unwrap();
    drop(runtime);
    let slept = engine.range(0..3, 1).map_async(engine.limit().per_second(1000), |_| async {
        tokio::time::sleep(std::time::Duration::from_secs(1000)).await;
    });
    assert_eq!(kind(slept.count().wait()), ErrorKind::TaskFailed);
}

#[test]
fn a_panic_names_its_operator_and_drops_the_other_calls() {
    let (engine, service) = (engine(1), Service::closed());
    let (limit, hung) = (engine.limit().concurrency(4), service.clone());
    let answers = engine.range(0..4, 1).map_async(&limit, move |n| async move {
        assert!(n < 3, "no such record");
        hung.echo(n).await
    });
    let error = answers.count().wait().unwrap_err();
    assert!(error.message().contains("no such record"), "{error}");
    assert!(error.operator().unwrap().starts_with("map_async at "), "{error}");
    assert_eq!(service.ended.count(), service.begun.count());
    assert_eq!(
        engine.range(0..9, 1).map_async(limit, Service::open().call()).count().wait().unwrap(),
        9
    );
}

#[test]
fn a_job_started_from_a_call_or_from_what_it_spawns_is_refused() {
    let engine = engine(2);
    let inner = engine.range(0..1, 1);
    let kinds = engine.range(0..1, 1).map_async(engine.limit(), move |_| async move {
        let spawned = tokio::spawn(inner.count().into_future()).await.unwrap();
        [inner.count().await, spawned].map(|outcome| kind(outcome) == ErrorKind::Invalid)
    });
    assert_eq!(kinds.collect().wait().unwrap(), [[true, true]]);
}

#[test]
fn answers_that_pile_up_behind_a_slow_call_stop_at_the_budget() {
    const ANSWER: usize = 100_000;
    let (engine, first, rest) = (engine_within(24 << 20), Service::closed(), Service::open());
    let services = (first.clone(), rest.clone());
    let answers =
        engine.range(0..2000, 1).map_async(engine.limit().concurrency(8), move |n| async move {
            let service = if n == 20 { services.0 } else { services.1 };
            vec![service.echo(n).await as u8; ANSWER]
        });
    let job = answers.map(|answer| answer.len()).sum().submit().unwrap();
    eventually("the answers are counted", || {
        engine.status().memory().working() >= 30 * ANSWER as u64
    });
    // Another task's calls have all been made, so those that were to be made here have been too.
    engine
        .range(0..2000, 1)
        .map_async(engine.limit(), Service::open().call())
        .count()
        .wait()
        .unwrap();
    assert!(rest.begun.count() * ANSWER <= 8 << 20, "{} answers wait", rest.begun.count());
    first.answer_all();
    assert_eq!(job.wait().unwrap(), 2000 * ANSWER);
}
