//! A sink gets all of a job's records once, or none.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use futures_util::stream::{self, Stream, StreamExt};
use tindra::services::AsyncSource;
use tindra::{Action, BoxError, Dataset, Engine, ErrorKind, Plans};

use crate::service::Service;
use crate::support::{Gate, engine, kind};
use crate::table::Table;

type Write = fn(&Dataset<u64>, Table) -> Action<u64>;

const WRITERS: [Write; 2] = [Dataset::write_to, Dataset::write_to_async];

fn committed(records: u64) -> (Vec<u64>, usize, Vec<&'static str>) {
    (Vec::from_iter(0..records), 0, vec!["commit"])
}

fn aborted() -> (Vec<u64>, usize, Vec<&'static str>) {
    (Vec::new(), 0, vec!["abort"])
}

#[test]
fn each_job_commits_once_under_a_token_of_its_own_even_with_no_records() {
    for write in WRITERS {
        let (engine, table) = (engine(2), Table::new());
        for (records, partitions) in [(0, 0), (0, 2), (2500, 2)] {
            let numbers = engine.range(0..records, partitions).boxed();
            assert_eq!(write(&numbers, table.clone()).wait().unwrap(), records);
        }
        assert_eq!(table.state(), (Vec::from_iter(0..2500), 0, vec!["commit"; 3]));
        let endings = &table.contents.lock().unwrap().endings;
        assert!(endings[0] != endings[1] && endings[1] != endings[2]);
    }
}

#[test]
fn input_that_fails_halfway_is_never_prepared_and_leaves_nothing() {
    for write in WRITERS {
        let table =
            Table::with(
                |step, _| if step == "prepare" { panic!("half a partition") } else { Ok(()) },
            );
        let engine = engine(2);
        let numbers =
            engine.range(0..3000, 1).try_map(|n| if n < 1500 { Ok(n) } else { Err("bad row") });
        let error = write(&numbers.boxed(), table.clone()).max_attempts(3).wait().unwrap_err();
        assert!(error.message().starts_with("bad row"), "{error}");
        assert_eq!(table.state(), aborted());
    }
}

#[test]
fn retried_tasks_add_no_row_twice() {
    for (write, flaky) in
        WRITERS.into_iter().flat_map(|it| ["open", "write", "prepare"].map(|step| (it, step)))
    {
        let (engine, failures) = (engine(2), Gate::default());
        let table =
            Table::with(move |step, partition| match step == flaky && partition == Some(1) {
                true if failures.pass() < 2 => Err("connection reset".into()),
                _ => Ok(()),
            });
        // These fail after they have prepared.
        engine.faults().fail_tasks(|task| task.partition() == 2 && task.attempt() == 0);
        write(&engine.range(0..4000, 3).boxed(), table.clone()).max_attempts(3).wait().unwrap();
        assert_eq!(table.state(), committed(4000), "{flaky}");
    }
}

#[test]
fn an_error_or_a_panic_on_the_driver_fails_the_job_and_aborts() {
    for (write, failing) in
        WRITERS.into_iter().flat_map(|it| ["begin", "commit"].map(|step| (it, step)))
    {
        let numbers = |engine: &Engine| engine.range(0..10, 2).boxed();
        let engine = engine(2);
        let table = Table::with(move |step, _| {
            if step == failing { Err(io::Error::other("full").into()) } else { Ok(()) }
        });
        let error = write(&numbers(&engine), table.clone()).wait().unwrap_err();
        assert_eq!(error.message(), format!("the sink could not {failing}: full"));
        assert!(error.source().unwrap().is::<io::Error>());
        assert_eq!(table.state(), aborted());

        let table =
            Table::with(move |step, _| if step == failing { panic!("full") } else { Ok(()) });
        assert_eq!(kind(write(&numbers(&engine), table.clone()).wait()), ErrorKind::HandlerFailed);
        assert_eq!(table.state(), aborted());
    }
}

/// A table whose every `step` passes the first gate, and then waits for the second.
fn held_at(step: &'static str) -> (Table, Gate, Gate) {
    let (reached, go_on) = (Gate::default(), Gate::default());
    let gates = (reached.clone(), go_on.clone());
    let table = Table::with(move |own, _| {
        if own == step {
            gates.0.pass();
            gates.1.wait_for(1);
        }
        Ok(())
    });
    (table, reached, go_on)
}

#[test]
fn a_cancelled_job_aborts_after_its_tasks_have_stopped() {
    for (write, step) in
        WRITERS.into_iter().flat_map(|it| ["begin", "open", "write"].map(|step| (it, step)))
    {
        let (engine, (table, reached, go_on)) = (engine(2), held_at(step));
        let job = write(&engine.range(0..u64::MAX, 4).boxed(), table.clone()).submit().unwrap();
        reached.wait_for(1);
        job.cancel();
        // The scheduler has heard of it by now.
        engine.range(0..1, 1).count().pool("other").wait().unwrap();
        go_on.pass();
        assert_eq!((kind(job.wait()), table.state()), (ErrorKind::Cancelled, aborted()), "{step}");
    }
}

#[tokio::test]
async fn a_dropped_future_aborts_in_the_background() {
    for write in WRITERS {
        let (engine, (table, reached, go_on)) = (engine(2), held_at("write"));
        let job =
            tokio::spawn(write(&engine.range(0..u64::MAX, 2).boxed(), table.clone()).into_future());
        tokio::task::spawn_blocking(move || reached.wait_for(1)).await.unwrap();
        job.abort();
        assert!(job.await.unwrap_err().is_cancelled());
        go_on.pass();
        table.aborted.wait_for(1);
        assert_eq!(table.state(), aborted());
    }
}

#[test]
fn a_shutdown_aborts_before_it_ends() {
    let (engine, table) = (engine(2), Table { service: Service::closed(), ..Table::new() });
    let job = engine.range(0..100, 2).write_to_async(table.clone()).submit().unwrap();
    table.service.begun.wait_for(2);
    engine.shutdown(Duration::ZERO).wait();
    assert_eq!((table.state(), kind(job.wait())), (aborted(), ErrorKind::ShutDown));
}

#[test]
fn once_the_commit_has_begun_it_decides_the_outcome_also_of_a_scope() {
    type Way = fn(&Engine, Action<u64>) -> Action<u64>;
    let ways: [Way; 3] = [
        |_, alone| alone,
        |engine, awaited| engine.scope(async { Ok(awaited.await?) }),
        |engine, submitted| {
            engine.scope(async {
                let count = submitted.submit()?.await?;
                Ok(tokio::spawn(async move { count }).await?)
            })
        },
    ];
    for (write, way) in WRITERS.into_iter().flat_map(|it| ways.map(|way| (it, way))) {
        let (engine, (table, reached, go_on)) = (engine(2), held_at("commit"));
        let action = write(&engine.range(0..10, 2).boxed(), table.clone());
        let job = way(&engine, action).submit().unwrap();
        reached.wait_for(1);
        job.cancel();
        engine.range(0..1, 1).count().wait().unwrap();
        go_on.pass();
        assert_eq!((job.wait().unwrap(), table.state()), (10, committed(10)));
    }
}

#[test]
fn a_cancelled_scope_ends_and_aborts_although_its_body_has_stopped_polling_a_writer() {
    let (engine, (table, begun, go_on)) = (engine(1), held_at("begin"));
    let mut write = engine.range(0..10, 1).write_to_async(table.clone()).into_future();
    let polled = go_on.clone();
    let scope = engine.scope(async move {
        assert!(futures_util::FutureExt::now_or_never(&mut write).is_none());
        polled.pass();
        std::future::pending::<Result<(), BoxError>>().await
    });
    let job = scope.submit().unwrap();
    begun.wait_for(1);
    // Neither the sink nor the cancel may go on sooner, or that one poll could end the writer.
    go_on.wait_for(1);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    table.aborted.wait_for(1);
}

#[test]
fn an_async_sink_has_only_so_many_writers_and_they_hold_no_slot() {
    let engine = Engine::builder().threads(4).lending(false).build().unwrap();
    let table = Table { service: Service::closed(), ..Table::new() };
    let job = engine.range(0..100, 50).write_to_async(table.clone()).submit().unwrap();
    table.service.begun.wait_for(3);
    assert_eq!(engine.range(0..10, 10).count().wait().unwrap(), 10);
    table.service.answer_all();
    assert_eq!(
        (job.wait().unwrap(), table.service.peak(), table.state()),
        (100, 3, committed(100))
    );
}

/// Its partitions never end.
struct Endless(Gate);

impl AsyncSource for Endless {
    type Item = u64;

    fn partitions(&self) -> usize {
        20
    }

    async fn open(&self, _: usize) -> Result<impl Stream<Item = Result<u64, BoxError>>, BoxError> {
        self.0.pass();
        Ok(stream::iter(0..).map(Ok))
    }

    fn open_at_once(&self) -> usize {
        2
    }
}

#[test]
fn a_slow_sink_opens_no_more_partitions_of_a_source_than_that_allows() {
    let (engine, opened) = (engine(1), Gate::default());
    let table = Table { service: Service::closed(), ..Table::new() };
    let records = engine.read_from_async(Endless(opened.clone()));
    let _job = records.write_to_async(table.clone()).submit().unwrap();
    table.service.begun.wait_for(2);
    engine.range(0..10, 10).count().wait().unwrap();
    assert_eq!(opened.count(), 2);
}

fn save(engine: &Engine, writer: usize) -> Action<u64> {
    let table = engine.resource::<Table>("table").wait().unwrap().clone();
    WRITERS[writer](&engine.range(0..2000, 20).boxed(), table)
}

fn cluster_with(table: &Table) -> Engine {
    let table = table.clone();
    let plans =
        Plans::new().with(save).provide("table", move || std::future::ready(Ok(table.clone())));
    Engine::builder().speculation(true).in_process_cluster(2, plans).build().unwrap()
}

#[test]
fn of_a_straggler_and_its_copy_only_one_is_committed() {
    let (tries, go_on) = (Gate::default(), Gate::default());
    let gates = (tries.clone(), go_on.clone());
    let table = Table::with(move |step, partition| {
        if (step, partition) == ("prepare", Some(19)) && gates.0.pass() == 0 {
            gates.1.wait_for(1);
        }
        Ok(())
    });
    let engine = cluster_with(&table);
    assert_eq!((engine.plan(save, 0).wait().unwrap(), tries.count()), (2000, 2));
    go_on.pass();
    assert_eq!(table.state(), committed(2000));
}

#[test]
fn on_a_cluster_the_driver_commits_or_aborts_what_workers_staged() {
    for writer in 0..WRITERS.len() {
        let table = Table::new();
        let engine = cluster_with(&table);
        assert_eq!(
            (engine.plan(save, writer).wait().unwrap(), table.state()),
            (2000, committed(2000))
        );

        let table = Table::with(
            |_, partition| if partition == Some(9) { Err("no".into()) } else { Ok(()) },
        );
        let engine = cluster_with(&table);
        assert_eq!(
            (kind(engine.plan(save, writer).wait()), table.state()),
            (ErrorKind::TaskFailed, aborted())
        );
    }
}
