//! Processes that die: at every write of a job, and by a job's own fault.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, future, process};

use serde::{Deserialize, Serialize};
use tindra::durable::{StateDir, TicketState};
use tindra::{Accumulator, Action, Dataset, Engine, Error, ErrorKind, Files, Plans};

use crate::scene::{KILLED, Ledger, Place, as_child, engine_on, files_below, joined, scene};
use crate::support::eventually;

const LINES: u64 = 300;
/// Enough that an upload and a map output each need a file of their own.
const PADDING: usize = 500;

type Pairs = Dataset<(u64, u64)>;

fn upload() -> Files {
    let text: String = (0..LINES).map(|n| format!("{n:0PADDING$}\n")).collect();
    Files::from_bytes("numbers", text).split_size(LINES * PADDING as u64 / 2 + 200)
}

fn read(engine: &Engine, (files, lines): (Files, Accumulator<u64>)) -> Pairs {
    let lines = engine.read_lines(files).accumulate(&lines, |_| 1).shuffle_partitions(2);
    let groups = lines.key_by(|line| line.parse::<u64>().unwrap() % 10).group_by_key();
    groups.map_values(|lines| lines.len() as u64).boxed()
}

fn double(_: &Engine, pairs: Pairs) -> Pairs {
    pairs.clone().join(pairs).map_values(|(a, b)| a + b).boxed()
}

fn write_sorted(_: &Engine, (pairs, place): (Pairs, Place)) -> Action<u64> {
    pairs.sort_by_key().map(|(key, n)| format!("{key}:{n}")).write_lines(place.path("out"))
}

fn write_answers(engine: &Engine, (pairs, place): (Pairs, Place)) -> Action<u64> {
    pairs.map_async(engine.limit(), async |(_, n)| n + 1).write_to(Ledger(place))
}

/// A shuffle, a loop with a join, a sort into files and calls into a sink. Gives the lines read.
async fn pipeline(engine: Engine, (files, place): (Files, Place)) -> Result<u64, Error> {
    let lines = engine.accumulator();
    let mut pairs = engine.durable(read, (files, lines.clone()));
    for _ in 0..2 {
        pairs = engine.durable(double, pairs).checkpoint().await?;
    }
    engine.durable(write_sorted, (pairs.clone(), place.clone())).await?;
    engine.durable(write_answers, (pairs, place)).await?;
    Ok(lines.value())
}

fn plans() -> Plans {
    let plans = Plans::new().queued("pipeline", pipeline).named("read", read);
    let plans = plans.named("double", double).named("sorted", write_sorted);
    plans.named("answers", write_answers)
}

/// Cuts the power before the write with this number, from 0.
fn failing_at(state: StateDir, write: usize) -> StateDir {
    let writes = AtomicUsize::new(0);
    state.before_each_write(move |unsynced| {
        if writes.fetch_add(1, SeqCst) >= write {
            unsynced.iter().for_each(|path| drop(fs::write(path, "")));
            process::exit(KILLED);
        }
        Ok(())
    })
}

/// Kills a child at each write in turn, and each time has `finish` go on from there.
fn kill_at_every_write(finish: impl Fn(&Place) -> u64) {
    let lines: String = (0..10).map(|key| format!("{key}:{}\n", LINES / 10 * 4)).collect();
    for write in 0.. {
        let (_folder, place) = scene();
        match place.run_child(&write.to_string()) {
            KILLED => assert_eq!(finish(&place), LINES, "after write {write}"),
            code => return assert!(code == 0 && write > 10, "code {code} at write {write}"),
        }
        assert_eq!(joined(&place.path("out")), lines, "after write {write}");
        assert_eq!(Ledger(place.clone()).sums(), [LINES * 4 + 10], "after write {write}");
        assert!(files_below(&place.path("staged")).is_empty(), "after write {write}");
        let names = fs::read_dir(place.path("")).unwrap().map(|it| it.unwrap().file_name());
        assert!(names.into_iter().all(|it| !it.to_string_lossy().starts_with('.')), "{write}");
    }
}

#[test]
fn a_queued_job_survives_a_power_cut_at_every_write() {
    let enqueue = |engine: &Engine, place: &Place| {
        engine.enqueue("key", pipeline, (upload(), place.clone())).wait().unwrap()
    };
    if let Some((place, write)) = as_child() {
        let engine = engine_on(failing_at(place.state(), write.parse().unwrap()), plans());
        let ticket = enqueue(&engine, &place);
        place.write("accepted", "yes");
        return assert_eq!(ticket.result().wait().unwrap(), LINES);
    }
    kill_at_every_write(|place| {
        let engine = place.engine(plans());
        if place.read("accepted").is_empty() {
            enqueue(&engine, place);
        }
        engine.ticket("key").result().wait().unwrap()
    });
}

#[test]
fn a_program_that_is_run_again_survives_a_power_cut_at_every_write() {
    let run = |state: StateDir, place: &Place| {
        let engine = engine_on(state.one_run(), plans());
        let body = pipeline(engine.clone(), (upload(), place.clone()));
        let lines = engine.scope(async { Ok(body.await?) }).wait().unwrap();
        (engine, lines)
    };
    if let Some((place, write)) = as_child() {
        let _engine = run(failing_at(place.state(), write.parse().unwrap()), &place);
        // Dropping the engine would end the run, and the next would be a new one.
        process::exit(0);
    }
    kill_at_every_write(|place| run(place.state(), place).1);
}

/// Takes a child process down.
async fn fatal(_: Engine, place: Place) -> Result<u64, Error> {
    if as_child().is_some() {
        place.append("deaths", "x");
        process::exit(KILLED);
    }
    Ok(1)
}

/// Runs beside whatever else there is, and ends only if there is not.
async fn innocent(engine: Engine, _: ()) -> Result<u64, Error> {
    match engine.ticket::<u64>("fatal").state().await? {
        TicketState::Running(_) | TicketState::Unknown => future::pending().await,
        _ => Ok(2),
    }
}

#[test]
fn a_job_that_takes_the_process_down_is_failed_and_its_neighbour_is_not() {
    let start = |place: &Place| {
        let plans = Plans::new().queued("fatal", fatal).queued("innocent", innocent);
        engine_on(place.state().max_deaths(2), plans)
    };
    if let Some((place, _)) = as_child() {
        let engine = start(&place);
        engine.enqueue("innocent", innocent, ()).wait().unwrap();
        let ticket = engine.enqueue("fatal", fatal, place).wait().unwrap();
        return drop(ticket.result().wait());
    }
    let (_folder, place) = scene();
    let deaths = (0..20).take_while(|_| place.run_child("") == KILLED).count();
    // Two deaths are in company, and count against neither.
    assert_eq!(deaths, 4);
    let engine = start(&place);
    let error = engine.ticket::<u64>("fatal").result().wait().unwrap_err();
    assert!(error.kind() == ErrorKind::TaskFailed && error.message().contains("died 2 times"));
    assert_eq!(engine.ticket::<u64>("innocent").result().wait().unwrap(), 2);
}

fn number(engine: &Engine, number: u64) -> Action<u64> {
    engine.range(number..number + 1, 1).sum()
}

/// Gets one step further in each process.
async fn plodding(engine: Engine, place: Place) -> Result<u64, Error> {
    let step = engine.durable(number, place.read("deaths").len() as u64).await?;
    fatal(engine, place).await.map(|_| step)
}

#[test]
fn a_job_that_stores_something_new_between_deaths_is_not_blamed() {
    let plans = Plans::new().queued("plodding", plodding).named("number", number);
    let start = |place: &Place| engine_on(place.state().max_deaths(1), plans.clone());
    if let Some((place, _)) = as_child() {
        let engine = start(&place);
        return drop(engine.enqueue("key", plodding, place).wait().unwrap().result().wait());
    }
    let (_folder, place) = scene();
    assert_eq!([(); 3].map(|()| place.run_child("")), [KILLED; 3]);
    assert_eq!(start(&place).ticket::<u64>("key").result().wait().unwrap(), 3);
}

/// In a child, the last call is never answered.
fn calls(engine: &Engine, place: Place) -> Action<u64> {
    let call = move |n: u64| async move {
        place.gate("calls").pass();
        if n == 99 && as_child().is_some() {
            // This is the promise: an answer is on disk within a second.
            tokio::time::sleep(Duration::from_secs(1)).await;
            eventually("the rest are answered", || place.gate("calls").count() == 100);
            process::exit(KILLED);
        }
        n * 2
    };
    engine.range(0..100, 1).map_async(engine.limit().concurrency(4), call).sum()
}

#[test]
fn answers_are_kept_as_they_arrive() {
    let run = |place: &Place| {
        place.engine(Plans::new().named("calls", calls)).durable(calls, place.clone()).wait()
    };
    if let Some((place, _)) = as_child() {
        return drop(run(&place));
    }
    let (_folder, place) = scene();
    assert_eq!(place.run_child(""), KILLED);
    assert_eq!((run(&place).unwrap(), place.gate("calls").count()), (9900, 1));
    // That run has ended, and the service has no version.
    assert_eq!((run(&place).unwrap(), place.gate("calls").count()), (9900, 101));
}

#[test]
fn a_queued_plan_keeps_its_token_when_its_name_and_argument_change() {
    #[derive(Serialize, Deserialize)]
    struct Old {
        place: Place,
    }
    #[derive(Serialize, Deserialize)]
    struct New {
        #[serde(alias = "place")]
        folder: Place,
        #[serde(default)]
        extra: u64,
    }
    fn old(engine: &Engine, Old { place }: Old) -> Action<u64> {
        engine.range(0..4, 2).write_to(Ledger(place)).map(|_| process::exit(KILLED))
    }
    fn new(engine: &Engine, New { folder, extra }: New) -> Action<u64> {
        engine.range(0..4 + extra, 2).write_to(Ledger(folder))
    }
    if let Some((place, _)) = as_child() {
        let engine = place.engine(Plans::new().queued("old", old));
        return drop(engine.enqueue("key", old, Old { place }).wait().unwrap().result().wait());
    }
    let (_folder, place) = scene();
    assert_eq!(place.run_child(""), KILLED);
    let engine = place.engine(Plans::new().queued("new", new).queued("old", new));
    let records = engine.ticket::<u64>("key").result().wait().unwrap();
    assert_eq!((records, Ledger(place).sums()), (4, vec![6]));
}

#[test]
fn only_a_version_keeps_work_through_a_change_of_executable() {
    fn counted(engine: &Engine, (place, name): (Place, String)) -> Action<u64> {
        engine.range(0..1, 1).map(move |n| (place.append(&name, "x"), n).1).repartition(2).sum()
    }
    let run = |place: &Place| {
        let plans = Plans::new().named("plan", counted);
        for (name, plans) in [("plain", plans.clone()), ("versioned", plans.version("plan", 1))] {
            place.engine(plans).durable(counted, (place.clone(), name.into())).wait().unwrap();
        }
    };
    if let Some((place, _)) = as_child() {
        return run(&place);
    }
    let (_folder, place) = scene();
    run(&place);
    // A shell writes it, since one that this process had open for writing might still be busy.
    let mut copy = process::Command::new("sh");
    copy.args(["-c", r#"cp "$0" "$1" && echo >> "$1""#]);
    let program = place.path("program");
    assert!(copy.arg(env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    assert_eq!(place.run_child_from(&program, ""), 0);
    assert_eq!([place.read("plain"), place.read("versioned")], ["xx", "x"]);
}
