//! The task scheduler as an actor. Backends report straight to it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use actix::{Actor, AsyncContext, Context, Handler, Message};
use tindra_eventloop::Poster;

use super::alarm::Alarm;
use super::dag::internal_error;
use super::vigil::Vigil;
use super::{Event, Wiring};
use crate::backend::Report;
use crate::tasks::{self, Command, Order, TaskScheduler};
use crate::{Activity, LeftoverChange, Settings, dag};

pub(super) struct TaskActor {
    machine: TaskScheduler,
    wiring: Wiring,
    dag: Poster<Event>,
    alarm: Alarm,
    vigil: Vigil,
}

struct Woke;

impl Message for Woke {
    type Result = ();
}

impl Message for Order {
    type Result = ();
}

impl Message for Report {
    type Result = ();
}

impl TaskActor {
    pub(super) fn new(settings: Settings, wiring: Wiring, dag: Poster<Event>) -> Self {
        let vigil = Vigil::new(wiring.clock);
        Self { machine: TaskScheduler::new(settings), wiring, dag, alarm: Alarm::default(), vigil }
    }

    /// A panic would kill this actor and leave every job waiting, so it breaks the engine instead.
    fn guarded_step(&mut self, event: tasks::Event, context: &mut Context<Self>) {
        if catch_unwind(AssertUnwindSafe(|| self.step(event, context))).is_err() {
            self.tell_dag(Event::Broken(internal_error("task", "panicked")));
        }
    }

    fn step(&mut self, event: tasks::Event, context: &mut Context<Self>) {
        let now = self.wiring.clock.now();
        for command in self.machine.handle(now, event) {
            match command {
                Command::Backend(command) => self.wiring.backend.send(command),
                Command::Notify(notice) => self.wiring.observer.notice(now, notice),
                Command::Stuck(change) => on_stuck_changed(&self.wiring, change),
                Command::Dag(news) => drop(self.dag.post(Event::Machine(dag::Event::Tasks(news)))),
            }
        }
        self.vigil.on_event(now, self.machine.has_free_slot());
        self.alarm.set(now, self.machine.next_wake(), || {
            let this = context.address();
            move || this.do_send(Woke)
        });
    }

    fn tell_dag(&self, event: Event) {
        // If the loop has stopped, its jobs have failed already.
        let _ = self.dag.post(event);
    }
}

fn on_stuck_changed(wiring: &Wiring, change: LeftoverChange) {
    if let LeftoverChange::Added(_, thread) = &change
        && let Activity::Helper(_, helper) = &thread.activity
    {
        helper.demote();
    }
    wiring.observer.on_stuck_changed(change);
}

impl Actor for TaskActor {
    type Context = Context<Self>;
}

impl Handler<Order> for TaskActor {
    type Result = ();

    fn handle(&mut self, order: Order, context: &mut Context<Self>) {
        self.guarded_step(tasks::Event::Ordered(order), context);
    }
}

impl Handler<Report> for TaskActor {
    type Result = ();

    fn handle(&mut self, report: Report, context: &mut Context<Self>) {
        let event = match report {
            Report::WorkerAdded(spec) => tasks::Event::WorkerAdded(spec),
            Report::WorkerLost(worker, loss, reason) => {
                tasks::Event::WorkerLost(worker, loss, reason)
            }
            Report::Run(run, news) => tasks::Event::Run(run, news),
            Report::HelperLeftOver(id, thread) => tasks::Event::HelperLeftOver(id, thread),
            Report::HelperReturned(id) => tasks::Event::HelperReturned(id),
            Report::Broken(failure) => return self.tell_dag(Event::Broken(failure)),
        };
        self.guarded_step(event, context);
    }
}

impl Handler<Woke> for TaskActor {
    type Result = ();

    fn handle(&mut self, _: Woke, context: &mut Context<Self>) {
        self.guarded_step(tasks::Event::Woke, context);
    }
}
