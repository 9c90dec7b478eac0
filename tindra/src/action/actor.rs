//! Delivers an action's progress and outcome to an actor of the user's.

use std::pin::pin;

use actix::{Message, Recipient};
use futures_util::future::{self, Either};

use super::handle::drive;
use crate::{Error, JobHandle, JobId, Progress};

/// Tells an actor how an action ended. See [`JobHandle::deliver_to`].
#[derive(Debug)]
pub struct JobOutcome<R> {
    job: JobId,
    result: Result<R, Error>,
}

impl<R> JobOutcome<R> {
    /// The [`JobHandle::id`] of the action.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// Its result.
    pub fn into_result(self) -> Result<R, Error> {
        self.result
    }
}

impl<R> Message for JobOutcome<R> {
    type Result = ();
}

/// Tells an actor how far an action has come. See [`JobHandle::deliver_with_progress`].
#[derive(Clone, Copy, Debug)]
pub struct JobProgress {
    job: JobId,
    progress: Progress,
}

impl JobProgress {
    /// The [`JobHandle::id`] of the action.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }
}

impl Message for JobProgress {
    type Result = ();
}

impl<R: Send + 'static> JobHandle<R> {
    /// Lets the action run on, and sends its outcome to an actor. Returns the id to cancel it by.
    ///
    /// The `actor` example shows this in use.
    pub fn deliver_to(self, outcome: Recipient<JobOutcome<R>>) -> JobId {
        self.deliver(outcome, future::pending())
    }

    /// Like [`deliver_to`](Self::deliver_to), and sends progress meanwhile, never after the outcome.
    ///
    /// A message is sent only when the last has been handled, so a busy actor is not flooded.
    pub fn deliver_with_progress(
        self,
        outcome: Recipient<JobOutcome<R>>,
        progress: Recipient<JobProgress>,
    ) -> JobId {
        let (job, tracker) = (self.id(), self.watcher.action().tracker.clone());
        self.deliver(outcome, async move {
            let mut sent = Progress::default();
            loop {
                sent = tracker.until(|| Some(tracker.progress()).filter(|now| *now != sent)).await;
                if progress.send(JobProgress { job, progress: sent }).await.is_err() {
                    return;
                }
            }
        })
    }

    fn deliver(
        self,
        outcome: Recipient<JobOutcome<R>>,
        meanwhile: impl Future<Output = ()> + Send + 'static,
    ) -> JobId {
        let (job, action) = (self.id(), self.watcher.action().clone());
        let delivery = async move {
            // Dropping `meanwhile` also withdraws a progress message that is still in the mailbox.
            let result = match future::select(pin!(meanwhile), self).await {
                Either::Left(((), handle)) => handle.await,
                Either::Right((result, _)) => result,
            };
            outcome.do_send(JobOutcome { job, result });
        };
        drive(&action, delivery).detach();
        job
    }
}
