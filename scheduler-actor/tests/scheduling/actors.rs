//! The real actors on their thread, with the test as their backend.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, JobId, Node, WorkerId};
use tindra_scheduler_actor::backend::{
    Backend, Command, Inputs, Launch, Report, RunNews, Signal, TaskOutcome, TaskReport, WorkerSpec,
};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{
    Clock, Event, Inbox, Notice, Observer, Scheduler, Settings, Submission, Time,
};
use tindra_waiter::{Delivery, JobFuture};

use crate::graph::{Graph, job};

type Job = JobFuture<Inputs, Event>;

/// Panics when it is told to launch a task for this job.
const CURSED: JobId = JobId(13);

struct Relay<T>(Sender<T>);

impl Backend for Relay<Command> {
    fn send(&self, command: Command) {
        assert!(!matches!(&command, Command::Launch(launch) if launch.attempt.job == CURSED));
        _ = self.0.send(command);
    }
}

impl Observer for Relay<String> {
    fn notice(&self, _: Time, notice: Notice) {
        _ = self.0.send(match notice {
            Notice::JobStarted(job, stages) => format!("job {job} has {} stages", stages.len()),
            Notice::StageSubmitted(attempt, _) => format!("stage {} is submitted", attempt.stage),
            Notice::StageEnded(attempt, None) => format!("stage {} completes", attempt.stage),
            Notice::StageEnded(attempt, Some(_)) => format!("stage {} fails", attempt.stage),
            Notice::RunStarted(launch) => format!("run {} starts", launch.run),
            Notice::RunEnded(run) => format!("run {} ends", run.launch.run),
            _ => return,
        });
    }
}

struct Engine {
    scheduler: Scheduler,
    clock: Clock,
    inbox: Inbox,
    commands: Receiver<Command>,
    log: Sender<String>,
    heard: Receiver<String>,
}

impl Engine {
    fn start() -> Self {
        let ((backend, commands), (log, heard), mut inbox) = (channel(), channel(), None);
        let connect = |given| {
            inbox = Some(given);
            Arc::new(Relay(backend))
        };
        let (clock, observer) = (Clock::start(), Arc::new(Relay(log.clone())));
        let (scheduler, _) =
            Scheduler::start(Settings::default(), clock, observer, connect).unwrap();
        let (id, host, batch_time) = (WorkerId(0), "a".into(), Duration::ZERO);
        let inbox: Inbox = inbox.unwrap();
        inbox.report(Report::WorkerAdded(WorkerSpec {
            id,
            host,
            slots: 2,
            spare_threads: 0,
            batch_time,
        }));
        Self { scheduler, clock, inbox, commands, log, heard }
    }

    fn submit(&self, spec: JobSpec) -> Job {
        let (id, log) = (spec.id, self.log.clone());
        let announce = move |failure: Option<&Failure>| {
            _ = log
                .send(format!("job {id} {}", if failure.is_some() { "fails" } else { "succeeds" }));
        };
        let (future, completion) = JobFuture::new(id, self.scheduler.poster(), announce);
        let submission = Submission {
            spec,
            delivery: Delivery::ToCaller,
            completion,
            on_progress: Box::new(|_| ()),
        };
        _ = self.scheduler.poster().post(Event::JobSubmitted(Box::new(submission)));
        future
    }

    fn next_launch(&self) -> Arc<Launch> {
        let launch =
            |command| if let Command::Launch(launch) = command { Some(launch) } else { None };
        self.commands.iter().find_map(launch).unwrap()
    }

    fn end(&self, launch: &Launch, outcome: TaskOutcome) {
        let report = TaskReport { outcome, ..TaskReport::default() };
        self.inbox.report(Report::Run(launch.run, RunNews::Ended(vec![report])));
    }

    fn succeed_next(&self) {
        self.end(&self.next_launch(), TaskOutcome::Succeeded);
    }

    fn await_kill(&self) {
        self.commands.iter().find(|command| matches!(command, Command::Signal(.., Signal::Kill)));
    }

    /// What is heard up to and including `last`.
    fn hear_until(&self, last: &str) -> String {
        let before: Vec<_> = self.heard.iter().take_while(|line| line != last).collect();
        format!("{}, {last}", before.join(", "))
    }
}

fn one_task() -> Arc<Node> {
    Graph::default().source(1)
}

fn failure_of(job: Job) -> FailureKind {
    pollster::block_on(job).unwrap_err().kind
}

#[test]
fn events_come_in_order_and_a_skipped_stage_has_none() {
    let (engine, graph) = (Engine::start(), Graph::default());
    let last = graph.shuffle(&graph.source(1), 1);
    let first = engine.submit(job(0, &last));
    (0..2).for_each(|_| engine.succeed_next());
    assert_eq!(pollster::block_on(first).unwrap().winners.len(), 1);
    assert_eq!(
        engine.hear_until("job 0 succeeds"),
        "job 0 has 2 stages, stage 0 is submitted, run 0 starts, run 0 ends, stage 0 completes, \
         stage 1 is submitted, run 1 starts, run 1 ends, stage 1 completes, job 0 succeeds"
    );
    let _second = engine.submit(job(1, &last));
    engine.succeed_next();
    assert_eq!(
        engine.hear_until("job 1 succeeds"),
        "job 1 has 2 stages, stage 3 is submitted, run 2 starts, run 2 ends, stage 3 completes, job 1 succeeds"
    );
}

#[test]
fn a_stage_whose_tasks_cannot_be_built_is_submitted_and_then_fails() {
    let engine = Engine::start();
    let _job = engine.submit(job(0, &one_task()));
    let failure = Failure::new(FailureKind::Codec, "it cannot be sent");
    engine.end(&engine.next_launch(), TaskOutcome::Failed(failure.into()));
    assert_eq!(
        engine.hear_until("job 0 fails"),
        "job 0 has 1 stages, stage 0 is submitted, run 0 starts, run 0 ends, stage 0 fails, job 0 fails"
    );
}

#[test]
fn dropping_a_future_stops_its_task_whose_late_end_is_only_announced() {
    let engine = Engine::start();
    let dropped = engine.submit(job(0, &one_task()));
    let launch = engine.next_launch();
    drop(dropped);
    engine.await_kill();
    engine.hear_until("job 0 fails");
    engine.end(&launch, TaskOutcome::Succeeded);
    assert_eq!(engine.heard.recv().unwrap(), "run 0 ends");
    let _next = engine.submit(job(1, &one_task()));
    assert_eq!(engine.heard.recv().unwrap(), "job 1 has 1 stages");
}

#[test]
fn a_deadline_is_met_with_no_other_event_to_prompt_it() {
    let engine = Engine::start();
    let deadline = Some(engine.clock.now() + Duration::from_millis(5));
    assert_eq!(
        failure_of(engine.submit(JobSpec { deadline, ..job(0, &one_task()) })),
        FailureKind::TimedOut
    );
}

#[test]
fn an_internal_error_in_either_scheduler_fails_every_job_now_and_later() {
    let no_stages = JobSpec { stages: Vec::new(), ..job(1, &one_task()) };
    for culprit in [no_stages, job(CURSED.0, &one_task())] {
        let engine = Engine::start();
        let bystander = engine.submit(job(0, &one_task()));
        engine.next_launch();
        assert_eq!(failure_of(engine.submit(culprit)), FailureKind::Internal);
        assert_eq!(failure_of(bystander), FailureKind::Internal);
        engine.await_kill();
        assert_eq!(failure_of(engine.submit(job(2, &one_task()))), FailureKind::Internal);
    }
}

#[test]
fn a_broken_backend_fails_every_job_with_its_own_reason() {
    let engine = Engine::start();
    let running = engine.submit(job(0, &one_task()));
    engine.inbox.report(Report::Broken(Failure::new(FailureKind::Cluster, "the head has gone")));
    assert_eq!(failure_of(running), FailureKind::Cluster);
}

#[test]
fn stopping_resolves_and_announces_every_job() {
    let engine = Engine::start();
    let jobs = [0, 1].map(|id| engine.submit(job(id, &one_task())));
    (0..2).for_each(|_| _ = engine.next_launch());
    engine.scheduler.poster().stop();
    assert_eq!(jobs.map(failure_of), [FailureKind::ShutDown; 2]);
    assert_eq!(failure_of(engine.submit(job(2, &one_task()))), FailureKind::ShutDown);
    let mut endings: Vec<_> =
        engine.heard.try_iter().filter(|line| line.ends_with("fails")).collect();
    endings.sort();
    assert_eq!(
        endings,
        ["job 0 fails", "job 1 fails", "job 2 fails", "stage 0 fails", "stage 1 fails"]
    );
}
