//! Jobs that are queued under a key.

use std::future;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tindra::durable::{Ticket, TicketState};
use tindra::status::{EnqueuedState, Hold};
use tindra::{Action, BoxError, Dataset, Engine, Error, ErrorKind, Files, Plans};

use crate::scene::{Place, engine_on, scene, state};
use crate::support::{eventually, kind};

fn total(engine: &Engine, files: Files) -> Action<u64> {
    engine.read_lines(files).try_map(|line| line.parse::<u64>()).sum()
}

/// Never ends if it starts before `open` has been passed.
async fn held(engine: Engine, (place, files): (Place, Files)) -> Result<u64, Error> {
    let is_open = place.gate("open").count() > 0;
    place.gate("started").pass();
    if is_open { engine.durable(total, files).await } else { future::pending().await }
}

fn plans() -> Plans {
    Plans::new().queued("total", total).queued("held", held)
}

fn upload(text: &'static str) -> Files {
    Files::from_bytes("upload", text)
}

fn hold(engine: &Engine, place: &Place, key: &str) -> Ticket<u64> {
    engine.enqueue(key, held, (place.clone(), upload("1\n2"))).wait().unwrap()
}

fn result(engine: &Engine, key: &str) -> Result<u64, Error> {
    engine.ticket(key).result().wait()
}

fn reason_to_wait(engine: &Engine, key: &str) -> String {
    eventually("it waits", || matches!(state(engine, key), TicketState::Blocked(_)));
    let TicketState::Blocked(reason) = state(engine, key) else { panic!("it waits no more") };
    reason
}

/// Leaves the job `key` suspended in the folder.
fn suspend(place: &Place) {
    let engine = place.engine(plans());
    let outcome = hold(&engine, place, "key").result();
    place.gate("started").wait_for(1);
    engine.shutdown(Duration::ZERO).wait();
    assert_eq!(kind(outcome.wait()), ErrorKind::ShutDown);
    place.gate("open").pass();
}

#[test]
fn results_and_errors_outlast_the_engine() {
    let (_folder, place) = scene();
    let engine = place.engine(plans());
    let odd_key = "a/../'; DROP TABLE jobs; --\0é";
    for (key, text) in [(odd_key, "1\n2"), ("bad", "x")] {
        drop(engine.enqueue(key, total, upload(text)).wait().unwrap().result().wait());
    }
    drop(engine);
    let engine = place.engine(Plans::new());
    assert_eq!(result(&engine, odd_key).unwrap(), 3);
    let error = result(&engine, "bad").unwrap_err();
    assert!(error.kind() == ErrorKind::TaskFailed && error.message().contains("invalid digit"));
    assert!(matches!(state(&engine, "other"), TicketState::Unknown));
    assert_eq!(kind(result(&engine, "other")), ErrorKind::Invalid);
    assert_eq!(kind(engine.ticket::<String>(odd_key).result().wait()), ErrorKind::Codec);
}

#[test]
fn an_outcome_lapses_and_frees_its_key() {
    let (_folder, place) = scene();
    let engine = engine_on(place.state().keep_for(Duration::from_millis(1)), plans());
    for text in ["1", "2"] {
        engine.enqueue("key", total, upload(text)).wait().unwrap();
        eventually("it lapses", || matches!(state(&engine, "key"), TicketState::Unknown));
    }
}

#[test]
fn the_same_key_is_one_job_and_with_another_argument_an_error() {
    let (_folder, place) = scene();
    let engine = place.engine(plans());
    place.gate("open").pass();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| hold(&engine, &place, "key"))));
    });
    assert_eq!(result(&engine, "key").unwrap(), 3);
    drop(engine);
    let engine = place.engine(plans());
    assert_eq!(hold(&engine, &place, "key").result().wait().unwrap(), 3);
    assert_eq!(place.gate("started").count(), 1);
    let other = || engine.enqueue("key", held, (place.clone(), upload("1\n3"))).wait();
    assert_eq!(kind(other()), ErrorKind::KeyTaken);
    assert_eq!(kind(engine.enqueue("key", total, upload("1\n2")).wait()), ErrorKind::KeyTaken);
    assert!(engine.ticket::<u64>("key").forget().wait().unwrap());
    assert_eq!(other().unwrap().result().wait().unwrap(), 4);
}

#[test]
fn shutdown_suspends_and_the_next_engine_goes_on_with_the_upload() {
    let (_folder, place) = scene();
    suspend(&place);
    assert_eq!(result(&place.engine(plans()), "key").unwrap(), 3);
}

#[test]
fn no_number_of_shutdowns_counts_against_a_job() {
    let (_folder, place) = scene();
    for starts in 1..=3 {
        let engine = engine_on(place.state().max_deaths(1), plans());
        hold(&engine, &place, "key");
        place.gate("started").wait_for(starts);
        engine.shutdown(Duration::ZERO).wait();
    }
}

#[test]
fn cancelling_lasts_whether_the_job_had_started_or_not() {
    let (_folder, place) = scene();
    let engine = engine_on(place.state().max_running_jobs(1), plans());
    let tickets = ["running", "queued"].map(|key| hold(&engine, &place, key));
    place.gate("started").wait_for(1);
    assert!(matches!(state(&engine, "queued"), TicketState::Queued));
    assert!(!tickets[0].forget().wait().unwrap());
    assert!(tickets.iter().rev().all(|ticket| ticket.cancel().wait().unwrap()));
    assert!(!tickets[0].cancel().wait().unwrap());
    engine.shutdown(Duration::ZERO).wait();
    let engine = place.engine(plans());
    assert_eq!(
        ["running", "queued"].map(|key| kind(result(&engine, key))),
        [ErrorKind::Cancelled; 2]
    );
    assert_eq!(place.gate("started").count(), 1);
}

#[test]
fn a_pool_with_a_backlog_does_not_hold_up_another() {
    let (_folder, place) = scene();
    let engine = engine_on(place.state().max_running_jobs(1), plans());
    ["a", "b"].into_iter().for_each(|key| drop(hold(&engine, &place, key)));
    let ticket = engine.enqueue("c", total, upload("5")).pool("other").wait().unwrap();
    assert_eq!(ticket.result().wait().unwrap(), 5);
    assert!(matches!(state(&engine, "b"), TicketState::Queued));
}

#[test]
fn a_timeout_or_a_panic_is_the_jobs_outcome() {
    async fn panics(_: Engine, _: ()) -> Result<u64, BoxError> {
        panic!("no luck")
    }
    let (_folder, place) = scene();
    let engine = place.engine(plans().queued("panics", panics));
    let slow = engine.enqueue("slow", held, (place.clone(), upload("")));
    slow.timeout(Duration::from_millis(1)).wait().unwrap();
    engine.enqueue("panics", panics, ()).wait().unwrap();
    assert_eq!(kind(result(&engine, "slow")), ErrorKind::TimedOut);
    assert!(result(&engine, "panics").unwrap_err().message().contains("no luck"));
}

#[test]
fn a_job_whose_plan_is_gone_waits_and_says_why() {
    let (_folder, place) = scene();
    suspend(&place);
    assert!(reason_to_wait(&place.engine(Plans::new()), "key").contains("no plan named \"held\""));
    let renamed = Plans::new().queued("new name", held).queued("held", held).named("total", total);
    assert_eq!(result(&place.engine(renamed), "key").unwrap(), 3);
}

#[test]
fn a_job_whose_argument_no_longer_decodes_waits_and_says_why() {
    #[derive(Serialize, Deserialize)]
    struct Other {
        month: u8,
    }
    async fn changed(_: Engine, other: Other) -> Result<u64, Error> {
        Ok(other.month.into())
    }
    let (_folder, place) = scene();
    suspend(&place);
    let engine = place.engine(Plans::new().queued("held", changed));
    assert!(reason_to_wait(&engine, "key").contains("no longer decodes"));
    drop(engine);
    assert_eq!(result(&place.engine(plans()), "key").unwrap(), 3);
}

#[test]
fn what_cannot_be_queued_is_refused_with_the_remedy() {
    fn count(_: &Engine, numbers: Dataset<u64>) -> Action<u64> {
        numbers.count()
    }
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().queued("count", count).queued("total", total));
    let refusals = [
        (engine.enqueue("key", count, engine.range(0..1, 1).boxed()), "cannot hold a dataset"),
        (engine.enqueue("key", held, (place.clone(), upload(""))), "`Plans::queued`"),
        (engine.enqueue("", total, upload("")), "1 to 1024 bytes"),
    ];
    for (enqueue, remedy) in refusals {
        let error = enqueue.wait().unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.message().contains(remedy), "{error}");
    }
    assert!(matches!(state(&engine, "key"), TicketState::Unknown));
}

#[test]
fn a_queued_plan_runs_on_a_cluster() {
    let (_folder, place) = scene();
    let builder = Engine::builder().state_dir(place.state(), plans());
    let engine = builder.in_process_cluster(2, plans()).build().unwrap();
    let ticket = engine.enqueue("key", total, upload("1\n2")).wait().unwrap();
    assert_eq!(ticket.result().wait().unwrap(), 3);
}

#[test]
fn a_job_whose_files_have_changed_since_it_was_queued_fails() {
    let (_folder, place) = scene();
    place.write("in/a", "1\n");
    let engine = engine_on(place.state().max_running_jobs(1), plans());
    let ahead = hold(&engine, &place, "ahead");
    engine.enqueue("key", total, place.files()).wait().unwrap();
    place.write("in/a", "1\n2\n");
    ahead.cancel().wait().unwrap();
    assert!(result(&engine, "key").unwrap_err().message().contains("changed"));
}

#[test]
fn the_status_lists_unfinished_jobs_with_what_holds_each() {
    let (_folder, place) = scene();
    let engine = engine_on(place.state().max_running_jobs(1), plans());
    let _tickets = [hold(&engine, &place, "first"), hold(&engine, &place, "second")];
    let durable = |engine: &Engine| engine.status().durable().unwrap().clone();
    eventually("one runs", || durable(&engine).running_jobs() == 1);
    let status = durable(&engine);
    let [first, second] = status.jobs() else { panic!("{status:?}") };
    let action = engine.status().actions()[0].overall().info().clone();
    assert_eq!((first.action_id(), action.location().file()), (Some(action.id()), file!()));
    assert_eq!((second.key(), second.state()), ("second", EnqueuedState::Queued));
    assert!(matches!(second.hold(), Some(Hold::DurableJobs { limit: 1, .. })));
    assert!(status.job_bytes() > 0);

    engine.shutdown(Duration::ZERO).wait();
    let engine = place.engine(Plans::new());
    assert!(durable(&engine).jobs()[0].reason().unwrap().contains("no plan named"));
    assert!(engine.ticket::<u64>("first").cancel().wait().unwrap());
    assert_eq!((durable(&engine).blocked_jobs(), durable(&engine).jobs()[0].key()), (1, "second"));
}

#[test]
fn the_status_gives_the_size_of_stored_work_and_what_was_evicted() {
    let (_folder, place) = scene();
    let engine = place.engine(plans());
    engine.durable(total, upload("1\n2")).wait().unwrap();
    let stored = engine.status().durable().unwrap().block_bytes();
    assert!(stored > 0);
    drop(engine);
    assert_eq!(place.engine(plans()).status().durable().unwrap().block_bytes(), stored);

    let engine = engine_on(place.state().size_limit(1), plans());
    eventually("it is trimmed", || engine.status().durable().unwrap().evicted_bytes() == stored);
    assert_eq!(engine.status().durable().unwrap().block_bytes(), 0);
}
