//! A call that was stopped from outside goes on where it was.

use std::time::Duration;

use tindra::durable::TicketState;
use tindra::{Accumulator, Action, Dataset, Engine, ErrorKind, Pipe, Plans, TaskContext};

use crate::scene::{Ledger, Place, engine_on, files_below, joined, scene, state};
use crate::support::{eventually, kind};

/// Numbers from a source that we cannot see into. Its last partition stalls until `open` is passed.
fn numbers(engine: &Engine, place: &Place) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    let place = place.clone();
    engine.from_fn(4, move |task: TaskContext| {
        let first = task.partition() as u64 * 10;
        place.gate("reads").pass();
        if task.partition() == 3 && place.gate("open").count() == 0 {
            eventually("it is stopped", || task.is_cancelled());
        }
        Ok(first..first + 10)
    })
}

fn total(engine: &Engine, (place, seen): (Place, Accumulator<u64>)) -> Action<u64> {
    let pairs = numbers(engine, &place).accumulate(&seen, |_| 1).key_by(|n| n % 3);
    pairs.reduce_by_key(|a, b| a + b).values().sum()
}

fn to_files(engine: &Engine, place: Place) -> Action<u64> {
    numbers(engine, &place).write_lines(place.path("out"))
}

fn to_sink(engine: &Engine, place: Place) -> Action<u64> {
    numbers(engine, &place).write_to(Ledger(place))
}

fn plans() -> Plans {
    Plans::new().named("total", total).named("files", to_files).named("sink", to_sink)
}

fn on_threads(place: &Place) -> Engine {
    place.engine(plans())
}

fn on_a_cluster(place: &Place) -> Engine {
    let builder = Engine::builder().state_dir(place.state(), plans());
    builder.in_process_cluster(2, plans()).build().unwrap()
}

/// Shuts the engine down when all but the stalled partition are done.
fn interrupt(engine: Engine, place: &Place, action: impl FnOnce(&Engine) -> Action<u64>) {
    let job = action(&engine).submit().unwrap();
    place.gate("reads").wait_for(4);
    eventually("three tasks are done", || job.progress().tasks_done() == 3);
    engine.shutdown(Duration::ZERO).wait();
    assert_eq!(kind(job.wait()), ErrorKind::ShutDown);
    place.gate("open").pass();
}

#[test]
fn only_work_in_flight_is_done_again_and_accumulators_are_exact() {
    for start in [on_threads, on_a_cluster] {
        let (_folder, place) = scene();
        interrupt(start(&place), &place, |it| it.durable(total, (place.clone(), it.accumulator())));
        let engine = start(&place);
        // The second is a new run, and nothing says that the source is as it was.
        for reads in [5, 9] {
            let seen = engine.accumulator();
            let sum = engine.durable(total, (place.clone(), seen.clone())).wait().unwrap();
            assert_eq!((sum, seen.value(), place.gate("reads").count()), (780, 40, reads));
        }
    }
}

#[test]
fn files_appear_once_and_parts_that_were_written_are_kept() {
    for start in [on_threads, on_a_cluster] {
        let (_folder, place) = scene();
        interrupt(start(&place), &place, |engine| engine.durable(to_files, place.clone()));
        assert!(!place.path("out").exists());
        let engine = start(&place);
        assert_eq!(engine.durable(to_files, place.clone()).wait().unwrap(), 40);
        let lines: String = (0..40).map(|n| format!("{n}\n")).collect();
        assert_eq!((joined(&place.path("out")), place.gate("reads").count()), (lines, 5));
        assert_eq!(kind(engine.durable(to_files, place.clone()).wait()), ErrorKind::OutputExists);
    }
}

#[test]
fn a_staged_part_that_has_gone_is_written_again() {
    let (_folder, place) = scene();
    interrupt(on_threads(&place), &place, |engine| engine.durable(to_files, place.clone()));
    let is_part = |path: &std::path::PathBuf| std::fs::read(path).unwrap().starts_with(b"10\n");
    std::fs::remove_file(files_below(&place.path("")).into_iter().find(is_part).unwrap()).unwrap();
    assert_eq!(on_threads(&place).durable(to_files, place.clone()).wait().unwrap(), 40);
    assert_eq!((joined(&place.path("out")).lines().count(), place.gate("reads").count()), (40, 6));
}

#[test]
fn a_sink_keeps_what_was_staged_and_a_later_call_writes_anew() {
    for start in [on_threads, on_a_cluster] {
        let (_folder, place) = scene();
        interrupt(start(&place), &place, |engine| engine.durable(to_sink, place.clone()));
        let (engine, ledger) = (start(&place), Ledger(place.clone()));
        assert_eq!(engine.durable(to_sink, place.clone()).wait().unwrap(), 40);
        assert_eq!((ledger.sums(), place.gate("reads").count()), (vec![780], 5));
        engine.durable(to_sink, place.clone()).wait().unwrap();
        assert_eq!(ledger.sums(), [780, 780]);
    }
}

#[test]
fn a_queued_job_waits_out_a_cluster_with_no_workers_and_keeps_what_was_staged() {
    let (_folder, place) = scene();
    let plans = || Plans::new().queued("sink", to_sink);
    let builder = Engine::builder().state_dir(place.state(), plans()).worker_wait(Duration::ZERO);
    let engine = builder.in_process_cluster(1, plans()).build().unwrap();
    let ticket = engine.enqueue("key", to_sink, place.clone()).wait().unwrap();
    place.gate("reads").wait_for(4);
    let is_stalled =
        || matches!(state(&engine, "key"), TicketState::Running(it) if it.tasks_done() == 3);
    eventually("three tasks are done", is_stalled);
    engine.faults().lose_worker();
    let is_waiting =
        || matches!(state(&engine, "key"), TicketState::Blocked(why) if why.contains("no worker"));
    eventually("it waits", is_waiting);
    place.gate("open").pass();
    assert_eq!(ticket.result().wait().unwrap(), 40);
    assert_eq!((Ledger(place.clone()).sums(), place.gate("reads").count()), (vec![780], 5));
}

#[test]
fn a_cancelled_call_is_not_resumed_and_leaves_nothing_staged() {
    let (_folder, place) = scene();
    let engine = on_threads(&place);
    let job = engine.durable(to_sink, place.clone()).submit().unwrap();
    place.gate("reads").wait_for(4);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    eventually("it is aborted", || place.path("staged").read_dir().unwrap().count() == 0);
    engine.shutdown(Duration::from_secs(60)).wait();
    place.gate("open").pass();
    on_threads(&place).durable(to_sink, place.clone()).wait().unwrap();
    assert_eq!(place.gate("reads").count(), 8);
}

#[test]
fn for_each_skips_the_partitions_that_it_has_finished() {
    fn visit(engine: &Engine, place: Place) -> Action<u64> {
        numbers(engine, &place).for_each(|_| ()).map(|()| 0)
    }
    let (_folder, place) = scene();
    let start = || place.engine(Plans::new().named("visit", visit));
    interrupt(start(), &place, |engine| engine.durable(visit, place.clone()));
    start().durable(visit, place.clone()).wait().unwrap();
    assert_eq!(place.gate("reads").count(), 5);
}

#[test]
fn a_run_that_has_lapsed_is_not_resumed() {
    let (_folder, place) = scene();
    interrupt(on_threads(&place), &place, |engine| engine.durable(to_files, place.clone()));
    let engine = engine_on(place.state().keep_for(Duration::ZERO), plans());
    assert_eq!(engine.durable(to_files, place.clone()).wait().unwrap(), 40);
    assert_eq!(place.gate("reads").count(), 8);
}

#[test]
fn one_run_outlasts_a_shutdown_in_a_later_step_and_ends_with_the_program() {
    fn export(engine: &Engine, place: Place) -> Action<u64> {
        engine.range(0..4, 2).write_to(Ledger(place))
    }
    fn stall(engine: &Engine, place: Place) -> Action<u64> {
        let started = move |_: &u64| place.gate("stalled").pass() == usize::MAX;
        engine.range(0..u64::MAX, 1).filter(started).count()
    }
    let (_folder, place) = scene();
    let exported = || {
        let plans = Plans::new().named("export", export).named("stall", stall);
        let engine = engine_on(place.state().one_run(), plans);
        engine.durable(export, place.clone()).wait().unwrap();
        (Ledger(place.clone()).sums().len(), engine)
    };
    let (_, engine) = exported();
    let _job = engine.durable(stall, place.clone()).submit().unwrap();
    place.gate("stalled").wait_for(1);
    engine.shutdown(Duration::ZERO).wait();
    assert_eq!([(); 2].map(|()| exported().0), [1, 2]);
}
