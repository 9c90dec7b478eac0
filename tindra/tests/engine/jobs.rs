//! Submitting jobs, hearing their outcomes, and what a failure says.

use std::error::Error as _;
use std::num::ParseIntError;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use futures_util::StreamExt;
use tindra::{Action, Engine, ErrorKind};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::support::{Gate, OnDrop, engine, kind};

fn two_stages(engine: &Engine) -> Action<u64> {
    engine.range(0..100, 4).map(|n| (n % 7, n)).reduce_by_key(|a, b| a + b).values().sum()
}

#[test]
fn a_job_runs_from_a_plain_thread() {
    assert_eq!(two_stages(&engine(2)).wait().unwrap(), 4950);
}

#[actix_web::test]
async fn a_job_runs_from_actix() {
    assert_eq!(two_stages(&engine(2)).await.unwrap(), 4950);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_runs_from_tokio_even_when_it_is_waited_for_by_mistake() {
    let engine = engine(2);
    assert_eq!(tokio::spawn(two_stages(&engine).into_future()).await.unwrap().unwrap(), 4950);
    assert!((0..300).all(|_| two_stages(&engine).wait().unwrap() == 4950));
}

#[test]
fn a_submitted_action_of_several_jobs_ends_without_being_polled() {
    let engine = engine(2);
    let handle = engine.range(0..100, 4).sort_by(|n| 99 - n).take(2).submit().unwrap();
    crate::support::eventually("the action ends", || handle.is_finished());
    assert_eq!((handle.progress().tasks_done(), handle.progress().tasks_total()), (12, 12));
    assert_eq!(handle.wait().unwrap(), [99, 98]);
}

#[test]
fn a_result_handler_hears_positions_in_the_request() {
    let (engine, first_heard, (sender, heard)) = (engine(2), Gate::default(), mpsc::channel());
    let gate = first_heard.clone();
    let compute = move |task: tindra::TaskContext, _| {
        gate.wait_for(usize::from(task.partition() == 3));
        task.partition()
    };
    let on_result = move |position, partition| {
        first_heard.pass();
        Ok(sender.send((position, partition))?)
    };
    engine.range(0..4, 4).run_job([3, 1], compute, on_result).wait().unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [(1, 1), (0, 3)]);
}

#[test]
fn a_job_of_no_partitions_has_ended_when_it_is_submitted() {
    let engine = engine(1);
    assert!(
        engine
            .range(0..4, 4)
            .run_job([], |_, _| (), |_, ()| Ok(()))
            .submit()
            .unwrap()
            .is_finished()
    );
}

#[test]
fn a_stray_partition_is_refused_without_using_a_job_id() {
    let engine = engine(1);
    let error = engine.range(0..4, 4).run_job([4], |_, _| (), |_, ()| Ok(())).submit().unwrap_err();
    assert_eq!(error.message(), "there is no partition 4: the dataset has 4");
    assert_eq!(engine.range(0..4, 4).count().submit().unwrap().id().get(), 0);
}

#[test]
fn a_failing_result_handler_ends_only_its_own_job() {
    let (engine, runs) = (Engine::builder().max_attempts(4).build().unwrap(), Gate::default());
    let counter = runs.clone();
    let job = engine.range(0..1, 1).run_job(
        [0],
        move |_, _| counter.pass(),
        |_, _| Ok("x".parse::<u8>().map(drop)?),
    );
    let error = job.wait().unwrap_err();
    assert_eq!((error.kind(), runs.count()), (ErrorKind::HandlerFailed, 1));
    assert!(error.source().unwrap().is::<ParseIntError>());
    assert_eq!(
        kind(engine.range(0..2, 2).reduce(|_, _| panic!("in the last merge")).wait()),
        ErrorKind::HandlerFailed
    );
    assert_eq!(two_stages(&engine).wait().unwrap(), 4950);
}

#[test]
fn a_panic_names_its_stage_partition_and_operator() {
    let engine = engine(2);
    let (line, numbers) = (line!() + 1, engine.range(0..8, 4).map(|n| n + 1));
    let risky = numbers.filter(|n| *n != 6 || panic!("no sixes")).name("risky");
    let error = risky.map(|n| (n, n)).group_by_key().count().name("nightly").wait().unwrap_err();
    let place = format!(
        r#"in filter "risky" at {}:{line}, job 0 "nightly", stage 0, partition 2"#,
        file!()
    );
    assert_eq!(error.to_string(), format!("panicked: no sixes ({place})"));
}

#[test]
fn a_panic_in_a_lazy_iterator_or_a_combiner_is_laid_at_its_own_operator() {
    let engine = engine(2);
    let operator = |action: Action<u64>| {
        action.wait().unwrap_err().operator().unwrap().split(' ').next().unwrap().to_owned()
    };
    assert_eq!(
        operator(engine.range(0..4, 1).flat_map(|n| (0..n).map(|n| 1 / n)).map(|n| n).sum()),
        "flat_map"
    );
    assert_eq!(
        operator(engine.range(0..4, 1).map(|n| (0, n)).reduce_by_key(|a, b| b / a).count()),
        "reduce_by_key"
    );
    assert_eq!(
        operator(engine.range(0..4, 1).map(|n| 1 / n).map_partitions(|_, part| [part.sum()]).sum()),
        "map"
    );
    assert_eq!(operator(engine.range(0..4, 1).fold(0, |a, b| b / a)), "fold");
}

#[test]
fn panics_cost_the_engine_no_thread() {
    let (engine, both) = (engine(2), Gate::default());
    for _ in 0..5 {
        assert!(
            engine
                .range(0..2, 2)
                .for_each(|_| panic!("boom"))
                .wait()
                .unwrap_err()
                .message()
                .contains("boom")
        );
    }
    let meet = move |n| {
        both.pass();
        both.wait_for(2);
        n
    };
    assert_eq!(engine.range(1..11, 2).map(meet).sum().wait().unwrap(), 55);
}

#[test]
fn a_source_that_fails_gives_its_error_as_the_source() {
    let error = engine(1).from_fn(1, |_| Ok(["x".parse::<u8>()?])).count().wait().unwrap_err();
    assert!(
        error.source().unwrap().is::<ParseIntError>()
            && error.operator().unwrap().starts_with("from_fn")
    );
}

#[test]
fn user_code_cannot_swallow_a_failure_of_its_input() {
    let (engine, committed) = (engine(1), Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&committed);
    let job =
        engine.range(0..300, 1).try_map(u8::try_from).for_each_partition(move |task, part| {
            flag.store(part.count() > 0 && task.claim_commit(), Ordering::SeqCst);
            Ok(())
        });
    assert_eq!(
        (kind(job.wait()), committed.load(Ordering::SeqCst)),
        (ErrorKind::TaskFailed, false)
    );
}

#[test]
fn a_job_started_inside_a_task_is_refused() {
    let engine = engine(1);
    let inner = engine.range(0..1, 1);
    let error =
        engine.range(0..1, 1).try_map(move |_| inner.count().wait()).count().wait().unwrap_err();
    assert!(error.message().contains("inside a task"), "{error}");
}

#[test]
fn a_slow_source_does_not_hold_up_another_job() {
    let (engine, started, release) = (engine(1), Gate::default(), Gate::default());
    let (entered, gate) = (started.clone(), release.clone());
    let slow = engine.from_fn(1, move |_| {
        entered.pass();
        gate.wait_for(1);
        Ok([1])
    });
    let slow = slow.sum().submit().unwrap();
    started.wait_for(1);
    assert_eq!(engine.parallelize([4, 5], 2).sum().wait().unwrap(), 9);
    release.pass();
    assert_eq!(slow.wait().unwrap(), 1);
}

#[test]
fn a_job_that_only_writes_a_shuffle_lets_later_ones_skip_it() {
    let (engine, computed) = (engine(2), Gate::default());
    let counter = computed.clone();
    let spread = engine.range(0..6, 2).filter(move |_| counter.pass() < 99).repartition(3);
    for _ in 0..2 {
        assert_eq!(spread.write_shuffles().wait().unwrap(), [[2, 2, 2]]);
    }
    assert_eq!((spread.sum().wait().unwrap(), computed.count()), (15, 6));
}

#[tokio::test]
async fn a_stream_computes_only_as_far_as_it_is_read() {
    let (engine, computed) = (engine(2), Gate::default());
    let counter = computed.clone();
    let mut records =
        engine.range(0..100, 100).filter(move |_| counter.pass() < 999).stream().await.unwrap();
    assert_eq!((records.next().await.unwrap().unwrap(), computed.count()), (0, 2));
    engine.cancel_all();
    assert_eq!(kind(records.next().await.unwrap()), ErrorKind::Cancelled);
    assert!(records.next().await.is_none());
}

#[test]
fn no_destructor_of_the_users_runs_on_the_schedulers_thread() {
    #[derive(Debug)]
    struct Witness(Arc<Mutex<Vec<String>>>);
    impl std::fmt::Display for Witness {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("witness")
        }
    }
    impl std::error::Error for Witness {}
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.lock().unwrap().push(thread::current().name().unwrap_or_default().to_owned());
        }
    }
    let (engine, threads, closure_gone) = (
        Engine::builder().max_attempts(3).history(0).build().unwrap(),
        Arc::default(),
        Gate::default(),
    );
    let captured = (Witness(Arc::clone(&threads)), OnDrop(closure_gone.clone()));
    let failing = engine
        .range(0..1, 1)
        .try_map(move |_| Err::<u64, _>(Witness(Arc::clone(&{ &captured }.0.0))));
    failing.distinct().count().submit().unwrap().detach();
    closure_gone.wait_for(1);
    crate::support::eventually("the closure and three errors are dropped", || {
        threads.lock().unwrap().len() == 4
    });
    assert!(threads.lock().unwrap().iter().all(|name| name != "tindra-scheduler"));
}

#[test]
fn task_spans_descend_from_the_span_that_submitted_the_job() {
    struct Paths(Arc<Mutex<Vec<String>>>);
    impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Paths {
        fn on_new_span(
            &self,
            _: &tracing::span::Attributes<'_>,
            id: &tracing::Id,
            context: Context<'_, S>,
        ) {
            let names: Vec<_> =
                context.span(id).unwrap().scope().from_root().map(|span| span.name()).collect();
            self.0.lock().unwrap().push(names.join("/"));
        }
    }
    // With one subscriber, tracing would cache what another test's thread thinks of each span.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let paths = Arc::default();
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(Paths(Arc::clone(&paths))),
        || tracing::info_span!("request").in_scope(|| two_stages(&engine(2)).wait().unwrap()),
    );
    let count = |path: &str| paths.lock().unwrap().iter().filter(|own| *own == path).count();
    assert_eq!(
        [count("request/job"), count("request/job/stage"), count("request/job/stage/task")],
        [1, 2, 8]
    );
}

#[test]
fn a_streams_timeout_holds_between_its_jobs() {
    let engine = Engine::new().unwrap();
    // However long the first record takes, some timeout outlasts it.
    for millis in (0..16).map(|doublings| 20 << doublings) {
        let (start, timeout) =
            (std::time::Instant::now(), std::time::Duration::from_millis(millis));
        let stream = engine.range(0..100_000, 1).stream().timeout(timeout).wait().unwrap();
        let mut records = stream.blocking();
        if records.next().unwrap().is_ok() {
            crate::support::eventually("the timeout has passed", || start.elapsed() > 2 * timeout);
            assert_eq!(records.find_map(Result::err).unwrap().kind(), ErrorKind::TimedOut);
            return;
        }
    }
    panic!("no record came in time");
}

#[test]
fn result_handlers_that_block_do_not_hold_up_other_jobs() {
    let engine = Engine::builder().threads(1).build().unwrap();
    let (entered, released) = (crate::support::Gate::default(), crate::support::Gate::default());
    let block = |_| {
        let (entered, released) = (entered.clone(), released.clone());
        let handler = move |_, ()| {
            entered.pass();
            released.wait_for(1);
            Ok(())
        };
        engine.range(0..1, 1).run_job([0], |_, _| (), handler).submit().unwrap()
    };
    let blocked: Vec<_> = (0..20).map(block).collect();
    entered.wait_for(9);
    assert_eq!(engine.range(0..4, 2).sum().wait().unwrap(), 6);
    released.pass();
    blocked.into_iter().for_each(|job| job.wait().unwrap());
}
