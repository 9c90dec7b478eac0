//! The actor round a [`Tally`]: one a job, on the scheduler's thread.

use std::sync::Arc;

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};
use tindra_eventloop::Poster;
use tindra_lineage::{Failure, JobId};

use crate::{Calls, Completion, Finished, Step, Tally, Winner};

/// Asks the scheduler to stop a job's work and fail it.
#[derive(Debug)]
pub struct CancelJob {
    /// The job, which may have ended already.
    pub job: JobId,
    /// What it fails with.
    pub failure: Failure,
}

/// Tells the scheduler that a job's outcome is decided.
#[derive(Debug)]
pub struct JobSettled(pub JobId);

/// Runs the user's result handler on a worker thread.
pub trait ResultHandler: Send + Sync {
    /// Starts the call and returns at once. `done` is called when the handler has returned.
    fn call(&self, winners: Vec<Winner>, done: Box<dyn FnOnce(Result<(), Failure>) + Send>);

    /// Hears that the job has been given up, so that a call still under way is left over.
    fn on_given_up(&self) {}

    /// Whether a call makes something final. Once it has begun, it alone decides the outcome.
    fn commits(&self) -> bool {
        false
    }
}

/// How a job's results reach the user.
pub enum Delivery {
    /// With the outcome.
    ToCaller,
    /// Through one call when all are in.
    AtEnd(Arc<dyn ResultHandler>),
    /// Through calls as they come in.
    Eager(Arc<dyn ResultHandler>),
}

impl Delivery {
    /// When the handler is called.
    pub fn calls(&self) -> Calls {
        match self {
            Self::ToCaller => Calls::Never,
            Self::AtEnd(_) => Calls::AtEnd,
            Self::Eager(_) => Calls::Eagerly,
        }
    }
}

/// What the scheduler tells a waiter.
#[derive(Debug)]
pub enum Verdict<I> {
    /// These attempts won, reading these inputs.
    Commit(Vec<Winner>, I),
    /// The winners so far no longer count.
    Revoke,
    /// The job has failed.
    Fail(Failure),
}

impl<I> Message for Verdict<I> {
    type Result = ();
}

struct Handled(Result<(), Failure>);

impl Message for Handled {
    type Result = ();
}

/// Decides one job's outcome. `I` describes a task's inputs; `E` is the scheduler's event.
pub struct JobWaiter<I, E: Send + 'static> {
    tally: Tally,
    delivery: Delivery,
    inputs: Option<I>,
    completion: Completion<I>,
    scheduler: Poster<E>,
}

impl<I, E> JobWaiter<I, E>
where
    I: Send + Unpin + 'static,
    E: From<CancelJob> + From<JobSettled> + Send + 'static,
{
    /// Makes a waiter for a job of `tasks` results.
    pub fn new(
        tasks: usize,
        delivery: Delivery,
        completion: Completion<I>,
        scheduler: Poster<E>,
    ) -> Self {
        Self {
            tally: Tally::new(tasks, delivery.calls()),
            delivery,
            inputs: None,
            completion,
            scheduler,
        }
    }

    /// Fails a job whose waiter was never started, and so has been told nothing.
    pub fn fail_unstarted(mut self, failure: Failure) {
        self.tell(JobSettled(self.completion.job()));
        self.completion.complete(Err(failure));
    }

    fn on_failed(&mut self, failure: Failure) -> Option<Step> {
        if let Delivery::AtEnd(handler) | Delivery::Eager(handler) = &self.delivery {
            handler.on_given_up();
        }
        if self.is_committing() { None } else { self.tally.on_failed(failure) }
    }

    fn take(&mut self, step: Option<Step>, context: &mut Context<Self>) {
        match (step, &self.delivery) {
            (Some(Step::Call(winners)), Delivery::AtEnd(handler) | Delivery::Eager(handler)) => {
                let this = context.address();
                handler.call(winners, Box::new(move |result| this.do_send(Handled(result))));
            }
            (Some(Step::Settle(result)), _) => {
                self.tell(JobSettled(self.completion.job()));
                self.completion.complete(
                    result.map(|winners| Finished { winners, inputs: self.inputs.take() }),
                );
                context.stop();
            }
            (None, _) | (Some(Step::Call(_)), Delivery::ToCaller) => {}
        }
    }

    fn is_committing(&self) -> bool {
        self.tally.is_calling() && matches!(&self.delivery, Delivery::AtEnd(call) if call.commits())
    }

    fn tell(&self, news: impl Into<E>) {
        // A stopped scheduler has no jobs left.
        let _ = self.scheduler.post(news.into());
    }
}

impl<I: Unpin + 'static, E: Send + 'static> Actor for JobWaiter<I, E> {
    type Context = Context<Self>;
}

impl<I, E> Handler<Verdict<I>> for JobWaiter<I, E>
where
    I: Send + Unpin + 'static,
    E: From<CancelJob> + From<JobSettled> + Send + 'static,
{
    type Result = ();

    fn handle(&mut self, verdict: Verdict<I>, context: &mut Context<Self>) {
        let step = match verdict {
            Verdict::Commit(winners, inputs) => {
                self.inputs = Some(inputs);
                self.tally.on_committed(winners)
            }
            Verdict::Revoke => return self.tally.on_revoked(),
            Verdict::Fail(failure) => self.on_failed(failure),
        };
        self.take(step, context);
    }
}

impl<I, E> Handler<Handled> for JobWaiter<I, E>
where
    I: Send + Unpin + 'static,
    E: From<CancelJob> + From<JobSettled> + Send + 'static,
{
    type Result = ();

    fn handle(&mut self, Handled(result): Handled, context: &mut Context<Self>) {
        let step = match result {
            Ok(()) => self.tally.on_handled(),
            Err(failure) => {
                self.tell(CancelJob { job: self.completion.job(), failure: failure.clone() });
                self.tally.on_failed(failure)
            }
        };
        self.take(step, context);
    }
}
