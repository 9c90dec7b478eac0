//! The DAG scheduler as the event loop's handler. It starts a waiter for each job.

use std::convert::Infallible;

use actix::dev::channel::AddressReceiver;
use actix::{Actor, Addr, Context};
use tindra_eventloop::{Fault, Handler, Poster};
use tindra_lineage::{Failure, FailureKind, JobId};
use tindra_waiter::{JobWaiter, Verdict};

use super::alarm::{Alarm, remind};
use super::tasks::TaskActor;
use super::{Event, Submission, Wiring};
use crate::backend::Inputs;
use crate::dag::{self, Command, DagScheduler, Progress};
use crate::{Map, Settings};

pub(super) struct DagActor {
    machine: DagScheduler,
    settings: Settings,
    wiring: Wiring,
    tasks: Addr<TaskActor>,
    /// The task scheduler's mailbox, until that actor is started.
    unstarted: Option<AddressReceiver<TaskActor>>,
    waiters: Map<JobId, Waiter>,
    alarm: Alarm,
    /// What jobs fail with once the engine cannot go on.
    broken: Option<Failure>,
}

struct Waiter {
    /// Its actor is started by its first news, since an actor is most of what a queued job would cost.
    unstarted: Option<Box<JobWaiter<Inputs, Event>>>,
    address: Option<Addr<JobWaiter<Inputs, Event>>>,
    on_progress: Box<dyn Fn(Progress) + Send>,
}

impl Waiter {
    fn tell(&mut self, verdict: Verdict<Inputs>) {
        match (self.unstarted.take(), verdict) {
            (Some(waiter), Verdict::Fail(failure)) => waiter.fail_unstarted(failure),
            (Some(waiter), verdict) => self.address.insert(waiter.start()).do_send(verdict),
            (None, verdict) => {
                if let Some(address) = &self.address {
                    address.do_send(verdict);
                }
            }
        }
    }
}

impl DagActor {
    pub(super) fn new(
        settings: Settings,
        wiring: Wiring,
        tasks: Addr<TaskActor>,
        mailbox: AddressReceiver<TaskActor>,
    ) -> Self {
        Self {
            machine: DagScheduler::new(settings.clone()),
            settings,
            wiring,
            tasks,
            unstarted: Some(mailbox),
            waiters: Map::default(),
            alarm: Alarm::default(),
            broken: None,
        }
    }

    fn on_job_submitted(&mut self, submission: Submission, this: &Poster<Event>) {
        let Submission { spec, delivery, mut completion, on_progress } = submission;
        if let Some(failure) = &self.broken {
            return completion.complete(Err(failure.clone()));
        }
        let waiter = JobWaiter::new(spec.goal.results(), delivery, completion, this.clone());
        let unstarted = Some(Box::new(waiter));
        self.waiters.insert(spec.id, Waiter { unstarted, address: None, on_progress });
        self.step(dag::Event::JobSubmitted(spec), Some(this));
    }

    fn step(&mut self, event: dag::Event, this: Option<&Poster<Event>>) {
        let now = self.wiring.clock.now();
        if let dag::Event::JobSettled(job) = &event {
            self.waiters.remove(job);
        }
        for command in self.machine.handle(now, event) {
            match command {
                Command::Tasks(order) => self.tasks.do_send(order),
                Command::Backend(command) => self.wiring.backend.send(command),
                Command::Notify(notice) => self.wiring.observer.notice(now, notice),
                Command::Waiter(job, verdict) => {
                    if let Some(waiter) = self.waiters.get_mut(&job) {
                        waiter.tell(verdict);
                    }
                }
                Command::Progress(job, progress) => {
                    if let Some(waiter) = self.waiters.get(&job) {
                        (waiter.on_progress)(progress);
                    }
                }
            }
        }
        if let Some(this) = this {
            self.alarm.set(now, self.machine.next_wake(), || {
                let this = this.clone();
                move || drop(this.post(Event::Machine(dag::Event::Woke)))
            });
        }
    }

    /// Fails every job, now and from now on, without trusting the state machine to do it.
    fn on_broken(&mut self, failure: Failure) {
        if self.broken.is_some() {
            return;
        }
        tracing::error!(message = failure.message, "the engine cannot go on");
        for waiter in self.waiters.values_mut() {
            waiter.tell(Verdict::Fail(failure.clone()));
        }
        self.broken = Some(failure.clone());
        // Stops the tasks. If this panics too, the event loop logs it.
        self.step(dag::Event::Stopping(failure), None);
        self.waiters.clear();
    }
}

impl Handler for DagActor {
    type Event = Event;
    type Error = Infallible;

    fn on_start(&mut self, this: &Poster<Event>) {
        let mailbox = self.unstarted.take().expect("a loop starts once");
        Context::with_receiver(mailbox).run(TaskActor::new(
            self.settings.clone(),
            self.wiring.clone(),
            this.clone(),
        ));
    }

    fn on_receive(&mut self, event: Event, this: &Poster<Event>) -> Result<(), Infallible> {
        match event {
            Event::JobSubmitted(submission) => self.on_job_submitted(*submission, this),
            Event::Machine(event) => self.step(event, Some(this)),
            Event::Remind(due, reminder) => remind(due - self.wiring.clock.now(), reminder),
            Event::Broken(failure) => self.on_broken(failure),
        }
        Ok(())
    }

    fn on_error(&mut self, fault: Fault<Infallible>, _: &Poster<Event>) {
        self.on_broken(internal_error("DAG", &fault.to_string()));
    }

    // A waiter that does not live to hear this fails its job in the same way when it is dropped.
    fn on_stop(&mut self) {
        self.step(dag::Event::Stopping(Failure::shut_down()), None);
    }
}

pub(super) fn internal_error(scheduler: &str, what: &str) -> Failure {
    let message = format!(
        "the {scheduler} scheduler {what}; this is a bug in Tindra, and the engine must be built again"
    );
    Failure::new(FailureKind::Internal, message)
}
