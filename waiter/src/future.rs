//! The two ends of a job's outcome. However either is dropped, the other is not left waiting.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tindra_eventloop::Poster;
use tindra_lineage::{Failure, FailureKind, JobId};
use tokio::sync::oneshot;

use crate::{CancelJob, Winner};

/// A job that succeeded.
#[derive(Debug)]
pub struct Finished<I> {
    /// The winners that no result handler was given, in no order.
    pub winners: Vec<Winner>,
    /// What the results were computed from, if there were any.
    pub inputs: Option<I>,
}

/// How a job ended.
pub type Outcome<I> = Result<Finished<I>, Failure>;

type Announce = Box<dyn FnOnce(Option<&Failure>) + Send>;

/// Resolves a [`JobFuture`] exactly once; as shut down, if it is dropped unused.
pub struct Completion<I> {
    job: JobId,
    unused: Option<(Announce, oneshot::Sender<Box<Outcome<I>>>)>,
}

impl<I> Completion<I> {
    /// The job that it belongs to.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// Announces the outcome, then resolves the future, so the two always agree.
    pub fn complete(&mut self, outcome: Outcome<I>) {
        if let Some((announce, future)) = self.unused.take() {
            let outcome = outcome.map_err(|failure| Failure { job: Some(self.job), ..failure });
            announce(outcome.as_ref().err());
            // The caller may have stopped listening.
            let _ = future.send(Box::new(outcome));
        }
    }
}

impl<I> Drop for Completion<I> {
    fn drop(&mut self) {
        if self.unused.is_some() {
            self.complete(Err(Failure::shut_down()));
        }
    }
}

/// A job's outcome. Dropping it early cancels the job.
pub struct JobFuture<I, E: From<CancelJob> + Send + 'static> {
    job: JobId,
    /// Boxed, so that a queued job has no room kept for it.
    outcome: oneshot::Receiver<Box<Outcome<I>>>,
    /// `None` once there is nothing left to cancel.
    scheduler: Option<Poster<E>>,
}

impl<I, E: From<CancelJob> + Send + 'static> JobFuture<I, E> {
    /// Makes both ends. `announce` hears the outcome just before the future does.
    pub fn new(
        job: JobId,
        scheduler: Poster<E>,
        announce: impl FnOnce(Option<&Failure>) + Send + 'static,
    ) -> (Self, Completion<I>) {
        let (sender, outcome) = oneshot::channel();
        let completion = Completion { job, unused: Some((Box::new(announce), sender)) };
        (Self { job, outcome, scheduler: Some(scheduler) }, completion)
    }
}

impl<I, E: From<CancelJob> + Send + 'static> Future for JobFuture<I, E> {
    type Output = Outcome<I>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<I>> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(context));
        self.scheduler = None;
        // A completion sends even when it is dropped, unless announcing the outcome panics.
        let unannounced = "the job's end could not be announced; this is a bug in Tindra";
        Poll::Ready(
            outcome
                .map_or_else(|_| Err(Failure::new(FailureKind::Internal, unannounced)), |it| *it),
        )
    }
}

impl<I, E: From<CancelJob> + Send + 'static> Drop for JobFuture<I, E> {
    fn drop(&mut self) {
        if let Some(scheduler) = &self.scheduler {
            let failure = Failure::dropped();
            // A stopped scheduler has no jobs left.
            let _ = scheduler.post(CancelJob { job: self.job, failure }.into());
        }
    }
}
