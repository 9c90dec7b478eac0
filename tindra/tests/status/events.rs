//! What streams and listeners hear, and that neither can hold up a job.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use futures_util::StreamExt;
use tindra::status::{EventKind, Events, Input, TaskOutcome};
use tindra::{Engine, ErrorKind};

use crate::{Gate, PATIENCE, Tap, drain, engine, sums};

/// The events about jobs, in short. Stages are named by their place in the latest job.
fn story(events: &[EventKind]) -> Vec<String> {
    let mut listed = Vec::new();
    let mut tell = |event: &EventKind| {
        if let EventKind::JobStarted { stages, .. } = event {
            listed = stages.iter().map(|stage| stage.id()).collect();
        }
        let place = |stage| listed.iter().position(|id| *id == stage).unwrap();
        let ending = |error: &Option<tindra::Error>| match error {
            Some(error) => format!("{:?}", error.kind()),
            None => "done".to_owned(),
        };
        Some(match event {
            EventKind::JobSubmitted { job, .. } => format!("submit {}", job.action()),
            EventKind::JobStarted { stages, .. } => format!("start with {}", stages.len()),
            EventKind::StageSubmitted { stage, tasks, .. } => {
                format!("stage {} of {tasks}", place(*stage))
            }
            EventKind::TaskStarted { task, .. } => {
                format!("task {}.{}", place(task.stage()), task.index())
            }
            EventKind::TaskEnded { task, outcome, .. } => {
                format!("task {}.{} {outcome:?}", place(task.stage()), task.index())
            }
            EventKind::StageEnded { stage, error, .. } => {
                format!("stage {} {}", place(*stage), ending(error))
            }
            EventKind::JobEnded { error, .. } => format!("job {}", ending(error)),
            _ => return None,
        })
    };
    events.iter().filter_map(&mut tell).collect()
}

fn await_event(events: &mut Events, wanted: impl Fn(&EventKind) -> bool) -> EventKind {
    let mut all = std::iter::from_fn(|| pollster::block_on(events.next()));
    all.find(|event| wanted(event.kind())).unwrap().kind().clone()
}

fn is_job_end(event: &EventKind) -> bool {
    matches!(event, EventKind::JobEnded { .. })
}

#[test]
fn a_clean_job_tells_its_story_in_order() {
    let engine = engine(1);
    let mut events = engine.events();
    let sums =
        engine.range(0..10, 1).map(|n| (n, n)).shuffle_partitions(1).reduce_by_key(|a, b| a + b);
    sums.count().wait().unwrap();
    let expected = [
        "submit count",
        "start with 2",
        "stage 0 of 1",
        "task 0.0",
        "task 0.0 Succeeded",
        "stage 0 done",
        "stage 1 of 1",
        "task 1.0",
        "task 1.0 Succeeded",
        "stage 1 done",
        "job done",
    ];
    assert_eq!(story(&drain(&mut events)), expected);
}

#[test]
fn batched_tasks_each_start_and_then_end_within_their_stage() {
    let engine = engine(2);
    let mut events = engine.events();
    engine.range(0..5000, 5000).count().wait().unwrap();
    let (mut seen, mut records) = (vec![0; 5000], 0);
    for event in drain(&mut events) {
        match event {
            EventKind::TaskStarted { task, .. } => seen[task.partition()] += 1,
            EventKind::TaskEnded { task, metrics, .. } => {
                seen[task.partition()] *= 10;
                records += metrics.records_read();
            }
            EventKind::StageEnded { .. } => assert!(seen.iter().all(|mark| *mark == 10)),
            _ => {}
        }
    }
    assert_eq!((records, events.dropped()), (5000, 0));
}

#[test]
fn a_skipped_stage_is_listed_and_has_no_events() {
    let engine = engine(1);
    let sums = sums(&engine);
    sums.count().wait().unwrap();
    let mut events = engine.events();
    sums.count().wait().unwrap();
    let events = drain(&mut events);
    let expected = [
        "submit count",
        "start with 2",
        "stage 1 of 1",
        "task 1.0",
        "task 1.0 Succeeded",
        "stage 1 done",
        "job done",
    ];
    assert_eq!(story(&events), expected);

    let EventKind::JobStarted { stages, .. } = &events[1] else { panic!("{events:?}") };
    let [map, result] = &stages[..] else { panic!("{stages:?}") };
    assert_eq!((map.skipped(), result.skipped(), result.parents()), (true, false, &[map.id()][..]));
    assert_eq!(result.end().inputs(), [Input::Shuffle(map.writes().unwrap())]);
    assert_eq!(map.end().inputs(), [Input::Dataset(map.datasets()[0].id())]);
    assert!(map.end().location().file().ends_with("main.rs"));
}

#[test]
fn a_stage_that_cannot_run_is_submitted_and_then_fails() {
    let engine = engine(1);
    let mut events = engine.events();
    engine.range(0..1, 1).tap(|_| panic!("no")).count().wait().unwrap_err();
    let expected =
        ["stage 0 of 1", "task 0.0", "task 0.0 Failed", "stage 0 TaskFailed", "job TaskFailed"];
    assert_eq!(story(&drain(&mut events))[2..], expected);
}

#[test]
fn a_task_that_outlives_its_job_still_ends_and_changes_nothing() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    let mut events = engine.events();
    let job = engine.range(0..1, 1).tap(move |_| pass()).count().submit().unwrap();
    gate.await_arrival();
    job.cancel();
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(story(&drain(&mut events))[3..], ["task 0.0", "stage 0 Cancelled", "job Cancelled"]);
    let before = format!("{:?}", crate::last_job(&engine));

    drop(gate);
    let ended = await_event(&mut events, |event| matches!(event, EventKind::TaskEnded { .. }));
    assert!(matches!(ended, EventKind::TaskEnded { outcome: TaskOutcome::Killed, .. }));
    assert!(story(&drain(&mut events)).is_empty());
    assert_eq!(format!("{:?}", crate::last_job(&engine)), before);
}

#[test]
fn a_listener_that_always_panics_stays_and_disturbs_nobody() {
    let engine = engine(1);
    let calls = Arc::new(AtomicUsize::new(0));
    let (counter, (sender, heard)) = (Arc::clone(&calls), mpsc::channel());
    let panics = move |_: &_| {
        counter.fetch_add(1, Ordering::SeqCst);
        std::panic::resume_unwind(Box::new("on purpose"));
    };
    sums(&engine).count().wait().unwrap();
    let mut events = engine.events();
    engine.on_event(panics).unwrap();
    engine.on_event(move |event| sender.send(event.kind().clone()).unwrap()).unwrap();
    assert_eq!(sums(&engine).count().wait().unwrap(), 5);
    engine.shutdown(crate::PATIENCE).wait();

    let heard: Vec<_> = heard.try_iter().collect();
    assert_eq!(story(&heard), story(&drain(&mut events)));
    assert_eq!(story(&heard).len(), 13);
    assert!(calls.load(Ordering::SeqCst) >= heard.len());
}

#[test]
fn a_blocked_listener_misses_events_but_no_jobs_end_and_is_drained_at_shutdown() {
    let (engine, (gate, pass)) = (engine(2), Gate::new());
    let (sender, heard) = mpsc::channel();
    let listener = engine.on_event(move |event| {
        pass();
        sender.send(is_job_end(event.kind())).unwrap();
    });
    let listener = listener.unwrap();
    for _ in 0..3 {
        assert_eq!(engine.range(0..40_000, 40_000).count().wait().unwrap(), 40_000);
    }
    let dropped = listener.dropped();
    assert!(dropped > 100_000);
    assert_eq!(engine.status().totals().events_dropped(), dropped);

    drop(gate);
    engine.shutdown(crate::PATIENCE).wait();
    let heard: Vec<_> = heard.try_iter().collect();
    assert_eq!(heard.iter().filter(|is_end| **is_end).count(), 3);
    assert!(heard.len() as u64 + dropped >= 3 * (2 * 40_000 + 5));
}

#[test]
fn a_full_stream_counts_exactly_what_it_drops() {
    let engine = engine(2);
    engine.range(0..1, 1).count().wait().unwrap();
    let (mut short, mut long) = (engine.events_with_capacity(101), engine.events());
    engine.range(0..1000, 1000).count().wait().unwrap();
    let (kept, all) = (drain(&mut short), drain(&mut long));
    assert_eq!((kept.len(), short.dropped() as usize), (102, all.len() - 102));
    assert!(is_job_end(&kept[101]));
}

#[test]
fn a_waiting_stream_is_woken_for_every_job_and_ends_with_the_engine() {
    let engine = engine(2);
    let (mut events, (sender, ends)) = (engine.events(), mpsc::channel());
    let reader = thread::spawn(move || {
        while let Some(event) = pollster::block_on(events.next()) {
            if is_job_end(event.kind()) {
                sender.send(()).unwrap();
            }
        }
    });
    for _ in 0..500 {
        engine.range(0..1, 1).count().wait().unwrap();
        ends.recv_timeout(PATIENCE).unwrap();
    }
    drop(engine);
    reader.join().unwrap();
}

#[test]
fn a_stopped_listener_gets_what_came_before_and_nothing_after() {
    let engine = engine(1);
    let (sender, heard) = mpsc::channel();
    let listener = engine.on_event(move |event| sender.send(event.kind().clone()).unwrap());
    sums(&engine).count().wait().unwrap();
    listener.unwrap().stop();
    sums(&engine).count().wait().unwrap();
    assert_eq!(heard.iter().filter(is_job_end).count(), 1);
}

#[test]
fn events_flow_even_when_no_status_is_kept() {
    let engine = Engine::builder().history(0).build().unwrap();
    sums(&engine).count().wait().unwrap();
    let mut events = engine.events();
    sums(&engine).count().wait().unwrap();
    assert_eq!(story(&drain(&mut events)).len(), 13);
    assert!(engine.status().jobs().is_empty());
}
