//! The durable queue: keys, tickets, restarts, and how the status shows them.

use std::future;
use std::num::ParseIntError;
use std::path::Path;
use std::time::Duration;

use actix_web::ResponseError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra::durable::{Enqueue, Queueable, Reply, StateDir, Ticket, TicketState};
use tindra::status::{DurableStatus, EnqueuedJob, EnqueuedState, Hold};
use tindra::{Action, BoxError, Engine, Error, ErrorKind, Files, JobId, Plans, Progress};

use super::support::{Outcome, PATIENCE, builder, eventually, kind, numbers};

fn lines(engine: &Engine, files: Files) -> Action<u64> {
    engine.read_lines(files).boxed().count()
}

fn count_to(engine: &Engine, end: String) -> Result<Action<u64>, ParseIntError> {
    Ok(numbers(engine, 0..end.parse()?).count())
}

async fn growth(engine: Engine, (old, new): (Files, Files)) -> Result<u64, Error> {
    Ok(engine.durable(lines, new).await? - engine.durable(lines, old).await?)
}

pub async fn endless(_: Engine, (): ()) -> Result<u64, BoxError> {
    future::pending().await
}

fn plans() -> Plans {
    let plans = Plans::new().queued("lines", lines).queued(String::from("count to"), count_to);
    plans.queued("growth", growth).queued("endless", endless)
}

/// It runs one queued job of a pool at a time.
fn open(folder: &Path, plans: Plans) -> Engine {
    builder().state_dir(StateDir::new(folder).max_running_jobs(1), plans).build().unwrap()
}

fn upload(text: &'static str) -> Files {
    Files::from_bytes("upload", text)
}

fn state(ticket: &Ticket<u64>) -> TicketState<u64> {
    let state: Reply<TicketState<u64>> = ticket.state();
    state.wait().unwrap()
}

fn queue_when(engine: &Engine, is_ready: fn(&DurableStatus) -> bool) -> DurableStatus {
    eventually(|| engine.status().durable().filter(|queue| is_ready(queue)).cloned())
}

#[test]
fn plans_fallible_plans_and_async_functions_are_queued() -> Outcome {
    fn run<F, A, Kind>(engine: &Engine, key: &str, job: F, argument: A) -> Result<F::Output, Error>
    where
        F: Queueable<A, Kind>,
        A: Serialize + DeserializeOwned + Send + 'static,
    {
        let enqueue: Enqueue<F::Output> = engine.enqueue(key, job, argument);
        enqueue.wait()?.result().wait()
    }

    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), plans());
    assert_eq!(run(&engine, "plan", lines, upload("a\nb\n"))?, 2_u64);
    assert_eq!(run(&engine, "fallible", count_to, String::from("4"))?, 4_u64);
    assert!(run(&engine, "failing", count_to, String::from("many")).is_err());
    assert_eq!(run(&engine, "function", growth, (upload("a\n"), upload("a\nb\nc\nd\n")))?, 3_u64);
    Ok(())
}

#[actix_web::test]
async fn a_key_is_one_jobs_until_that_is_forgotten() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), plans());
    let enqueue = |text| engine.enqueue(String::from("report"), lines, upload(text));
    let stored: Reply<Ticket<u64>> = enqueue("a\n").pool("acme").timeout(PATIENCE).into_future();
    let ticket: Ticket<u64> = stored.await?;
    let (key, result): (&str, Reply<u64>) = (ticket.key(), ticket.result());
    assert_eq!((key, result.await?), ("report", 1));
    assert_eq!(enqueue("a\n").await?.result().await?, 1);

    let taken = enqueue("a\nb\n").await.unwrap_err();
    assert_eq!((taken.kind(), taken.status_code().as_u16()), (ErrorKind::KeyTaken, 409));
    assert_eq!(serde_json::to_value(taken.kind())?, "key_taken");
    assert_eq!(kind(engine.ticket::<String>("report").state().await), ErrorKind::Codec);

    let forgotten: Reply<bool> = ticket.forget();
    assert!(forgotten.await? && !ticket.forget().await?);
    assert!(matches!(ticket.state().await?, TicketState::Unknown));
    assert_eq!(kind(ticket.result().await), ErrorKind::Invalid);
    assert_eq!(enqueue("a\nb\n").await?.result().await?, 2);
    engine.shutdown(PATIENCE).await;
    Ok(())
}

#[test]
fn a_job_waits_for_its_turn_until_the_one_before_is_cancelled() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), plans());
    let first = engine.enqueue("first", endless, ()).pool("acme").wait()?;
    let second = engine.enqueue("second", lines, upload("a\n")).pool("acme").wait()?;
    let queue = queue_when(&engine, |queue| (queue.running_jobs(), queue.queued_jobs()) == (1, 1));
    let TicketState::Running(progress) = state(&first) else { panic!("it is not running") };
    assert!(Progress::fraction(&progress) < 1.0 && matches!(state(&second), TicketState::Queued));

    let _: [u64; 4] = [queue.size_limit(), queue.block_bytes(), queue.job_bytes(), queue.evicted_bytes()];
    let counts: [usize; 4] =
        [queue.max_running_jobs(), queue.running_jobs(), queue.queued_jobs(), queue.blocked_jobs()];
    assert_eq!(counts, [1, 1, 1, 0]);
    let [running, waiting]: &[EnqueuedJob] = queue.jobs() else { panic!("there are not two jobs") };
    let names: [&str; 3] = [running.key(), running.plan(), running.pool()];
    assert_eq!(
        (names, running.state(), running.deaths()),
        (["first", "endless", "acme"], EnqueuedState::Running, 0_u32)
    );
    let actions: [Option<JobId>; 2] = [running.action_id(), waiting.action_id()];
    assert!(matches!(actions, [Some(_), None]) && waiting.state() == EnqueuedState::Queued);
    let hold: Option<&Hold> = waiting.hold();
    assert!(matches!(hold, Some(Hold::DurableJobs { limit: 1_usize, .. })));

    let cancelled: Reply<bool> = first.cancel();
    assert!(cancelled.wait()? && !first.cancel().wait()?);
    assert!(matches!(state(&first), TicketState::Failed(error) if Error::kind(&error) == ErrorKind::Cancelled));
    assert_eq!(second.result().wait()?, 1);
    Ok(())
}

#[test]
fn a_job_that_passes_its_timeout_fails() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), plans());
    let ticket = engine.enqueue("slow", endless, ()).timeout(Duration::from_millis(1)).wait()?;
    assert_eq!(kind(ticket.result().wait()), ErrorKind::TimedOut);
    Ok(())
}

#[test]
fn a_job_outlives_engines_until_one_has_its_plan() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), plans());
    engine.enqueue("first", endless, ()).wait()?;
    engine.enqueue("second", lines, upload("a\nb\n")).wait()?;
    drop(engine);

    let engine = open(folder.path(), Plans::new().queued("endless", endless));
    let TicketState::Blocked(reason) = state(&engine.ticket("second")) else { panic!("it is not blocked") };
    assert!(!String::is_empty(&reason));
    let queue = queue_when(&engine, |queue| queue.blocked_jobs() == 1);
    let blocked = queue.jobs().iter().find(|job| job.state() == EnqueuedState::Blocked).unwrap();
    let reason: Option<&str> = blocked.reason();
    assert!(blocked.key() == "second" && reason.is_some());
    drop(engine);

    let engine = open(folder.path(), Plans::new().queued("lines", lines));
    assert_eq!(engine.ticket::<u64>("second").result().wait()?, 2);
    drop(engine);

    let engine = open(folder.path(), Plans::new());
    assert!(matches!(state(&engine.ticket("second")), TicketState::Succeeded(2)));
    Ok(())
}

#[test]
fn states_keep_their_names() {
    let states = [EnqueuedState::Queued, EnqueuedState::Running, EnqueuedState::Blocked];
    let names: [&'static str; 3] = states.map(EnqueuedState::as_str);
    assert_eq!(names, ["queued", "running", "blocked"]);
}
