//! What an action does between its jobs: heavy or blocking work, away from whoever polls it.
//!
//! The scheduler sees to timeouts and cancelling only during a job, so a step heeds them itself.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, Either};
use tindra_executor::catch_panic;
use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::{Event, STUCK_AFTER, Time};
use tindra_store::{List, RecordType, typed_mut};
use tokio::sync::oneshot;

use super::errand::Errand;
use super::gathered::Part;
use super::{Gathered, Runner};
use crate::{Data, Error};

/// Results smaller than this are put together by whoever awaits them.
const SMALL_RESULT: usize = 1 << 20;

struct Step {
    what: &'static str,
    /// Whether it takes its turn with the spilled results of all pools.
    takes_turn: bool,
    /// How long it is still waited for once the action is cancelled or overdue.
    patience: Duration,
}

const READING: Step =
    Step { what: "reading the results", takes_turn: false, patience: Duration::ZERO };

/// Gives up its errand when the action stops waiting.
pub(super) struct Awaited(pub(super) Arc<Errand>);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.give_up();
    }
}

impl Runner {
    /// Reads what a job has left in the store.
    pub(crate) async fn read_results<O: Send + 'static>(
        &self,
        work: impl FnOnce() -> O + Send + 'static,
    ) -> Result<O, Error> {
        self.step(READING, work).await
    }

    /// Does other work that may block. `what` names it in the status.
    pub(crate) async fn blocking<O: Send + 'static>(
        &self,
        what: &'static str,
        work: impl FnOnce() -> O + Send + 'static,
    ) -> Result<O, Error> {
        self.step(Step { what, ..READING }, work).await
    }

    /// Makes or removes staged output. A cancelled action waits a while for that, so as to leave
    /// none behind.
    pub(super) async fn change_output<O: Send + 'static>(
        &self,
        what: &'static str,
        work: impl FnOnce() -> O + Send + 'static,
    ) -> Result<O, Error> {
        self.step(Step { what, takes_turn: false, patience: STUCK_AFTER }, work).await
    }

    /// Puts the parts of a result together.
    pub(crate) async fn join<T: Data>(&self, parts: Vec<Gathered<T>>) -> Result<Vec<T>, Error> {
        let mut all = self.join_parts(Gathered::into_parts(parts), RecordType::of::<T>()).await?;
        Ok(mem::take(typed_mut(&mut *all)))
    }

    fn join_parts(
        &self,
        parts: Vec<Part>,
        of: RecordType,
    ) -> future::BoxFuture<'_, Result<Box<dyn List>, Error>> {
        let (sizes, join) = (Part::sizes(&parts), move || Part::join(parts, of));
        Box::pin(async move {
            let joined = match sizes.on_disk {
                0 if sizes.in_memory < SMALL_RESULT => join(),
                0 => self.read_results(join).await?,
                _ => self.step(Step { takes_turn: true, ..READING }, join).await?,
            };
            Ok(joined?)
        })
    }

    /// Boxed, since every queued action would otherwise have room for it.
    fn step<O: Send + 'static>(
        &self,
        Step { what, takes_turn, patience }: Step,
        work: impl FnOnce() -> O + Send + 'static,
    ) -> future::BoxFuture<'_, Result<O, Error>> {
        let (awaited, (sender, output)) = (Awaited(self.errand(what)), oneshot::channel());
        let (errand, executor) = (Arc::clone(&awaited.0), &self.core().executor);
        let run = move || {
            if !sender.is_closed() {
                drop(sender.send(errand.run(|| catch_panic(FailureKind::HandlerFailed, work))));
            }
        };
        match takes_turn {
            true => executor.assemble(run),
            false => executor.steps(&self.control().pool).spawn(run),
        }
        Box::pin(async move {
            let _awaited = awaited;
            match future::select(output, pin!(self.interruption(patience))).await {
                Either::Left((output, _)) => Ok(output.expect("a lane runs all that it is given")?),
                Either::Right((failure, _)) => Err(failure.into()),
            }
        })
    }

    /// Resolves, to why, `patience` after the action is cancelled or overdue.
    pub(super) async fn interruption(&self, patience: Duration) -> Box<Failure> {
        let timeout = async {
            match self.deadline() {
                Some(deadline) => self.sleep_until(deadline).await,
                None => future::pending().await,
            }
            self.control().cancel(self.core(), Failure::timed_out());
        };
        future::select(pin!(timeout), pin!(self.control().cancelled())).await;
        if !patience.is_zero() {
            self.sleep_until(self.core().clock.now() + patience).await;
        }
        self.control().cancelled().await
    }

    /// The clock is the scheduler's. Once that has stopped, the step itself is waited for.
    pub(super) async fn sleep_until(&self, time: Time) {
        let (reminder, reminded) = oneshot::channel();
        if let Some(scheduler) = self.core().backend.scheduler() {
            let _ = scheduler.post(Event::Remind(time, reminder));
        }
        if reminded.await.is_err() {
            future::pending().await
        }
    }
}
