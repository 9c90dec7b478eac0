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

    /// Takes the action's result, or its error.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use actix::{Actor, Context, Handler, System};
    /// # use tindra::JobOutcome;
    /// # struct Collector(mpsc::Sender<Result<u64, tindra::Error>>);
    /// # impl Actor for Collector { type Context = Context<Self>; }
    /// impl Handler<JobOutcome<u64>> for Collector {
    ///     type Result = ();
    ///
    ///     fn handle(&mut self, outcome: JobOutcome<u64>, _: &mut Context<Self>) {
    ///         match outcome.into_result() {
    ///             Ok(sum) => println!("{sum} in all"),
    ///             Err(error) => eprintln!("{error}"),
    ///         }
    ///     }
    /// }
    /// ```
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
    /// Lets the action run on, and sends its outcome to an actor. Returns at once, with the id to
    /// [cancel](crate::Engine::cancel_job) it by.
    ///
    /// The delivery keeps the actor alive until it has handled the outcome, unless it stops itself.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use actix::{Actor, Context, Handler, System};
    /// # use tindra::JobOutcome;
    /// # struct Collector(mpsc::Sender<Result<u64, tindra::Error>>);
    /// # impl Actor for Collector { type Context = Context<Self>; }
    /// # impl Handler<JobOutcome<u64>> for Collector {
    /// #     type Result = ();
    /// #     fn handle(&mut self, outcome: JobOutcome<u64>, _: &mut Context<Self>) {
    /// #         self.0.send(outcome.into_result()).ok();
    /// #         System::current().stop();
    /// #     }
    /// # }
    /// # let engine = tindra::Engine::new()?;
    /// # let (system, (sender, results)) = (System::new(), mpsc::channel());
    /// # let collector = system.block_on(async { Collector(sender).start() });
    /// // `collector` is the address of an actor that handles `JobOutcome<u64>`, and passes it on to `results`.
    /// let job = engine.range(0..10, 2).sum().submit()?;
    /// job.deliver_to(collector.clone().recipient());
    /// # system.run()?;
    /// assert_eq!(results.recv()??, 45);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deliver_to(self, outcome: Recipient<JobOutcome<R>>) -> JobId {
        self.deliver(outcome, future::pending())
    }

    /// Like [`deliver_to`](Self::deliver_to), and sends progress meanwhile, never after the outcome.
    ///
    /// A message is sent only when the last has been handled, so a busy actor is not flooded.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use actix::{Actor, Context, Handler, System};
    /// # use tindra::JobOutcome;
    /// # struct Collector(mpsc::Sender<Result<u64, tindra::Error>>);
    /// # impl Actor for Collector { type Context = Context<Self>; }
    /// # impl Handler<JobOutcome<u64>> for Collector {
    /// #     type Result = ();
    /// #     fn handle(&mut self, outcome: JobOutcome<u64>, _: &mut Context<Self>) {
    /// #         self.0.send(outcome.into_result()).ok();
    /// #         System::current().stop();
    /// #     }
    /// # }
    /// impl Handler<tindra::JobProgress> for Collector {
    ///     type Result = ();
    ///
    ///     fn handle(&mut self, update: tindra::JobProgress, _: &mut Context<Self>) {
    ///         println!("job {}: {:.0}%", update.job(), 100.0 * update.progress().fraction());
    ///     }
    /// }
    ///
    /// # let engine = tindra::Engine::new()?;
    /// # let (system, (sender, results)) = (System::new(), mpsc::channel());
    /// # let collector = system.block_on(async { Collector(sender).start() });
    /// let job = engine.range(0..10, 2).sum().submit()?;
    /// job.deliver_with_progress(collector.clone().recipient(), collector.clone().recipient());
    /// # system.run()?;
    /// # assert_eq!(results.recv()??, 45);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
            // Holds the address until the message is handled: actix stops an actor that has none left,
            // even with a message in its mailbox. An error means that it has stopped itself.
            outcome.send(JobOutcome { job, result }).await.ok();
        };
        drive(&action, delivery).detach();
        job
    }
}
