//! Runs the body of a scope, in whose name the actions that it starts are admitted.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, Either};
use tindra_executor::catch_panic;
use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::STUCK_AFTER;
use tokio::sync::oneshot;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::Runner;
use super::errand::Errand;
use super::steps::Awaited;
use crate::context::OutputPhase;
use crate::{BoxError, Error};

/// Cancels what is left of a scope that has not succeeded.
struct Unfinished<'a>(Option<&'a Runner>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(runner) = self.0 {
            let failure = Failure::new(FailureKind::Cancelled, "cancelled with its scope");
            runner.control().cancel(runner.core(), failure);
        }
    }
}

impl Runner {
    /// Polls `body` on the engine's threads, where it can use tokio and stalls no caller.
    pub(crate) async fn run_scope<R: Send + 'static>(
        &self,
        body: impl Future<Output = Result<R, BoxError>> + Send + 'static,
    ) -> Result<R, Error> {
        let (runtime, mut unfinished) = (self.core().executor.runtime()?, Unfinished(Some(self)));
        self.tracker().inspect(|tracker| tracker.set_tasks_left(0));
        let (awaited, (mut sender, outcome)) =
            (Awaited(self.errand("the scope")), oneshot::channel());
        let (subscriber, span) = self.action.trace.clone();
        let polled = self.clone().poll_body(Arc::clone(&awaited.0), body);
        let delivery = async move {
            let outcome = match future::select(pin!(polled), pin!(sender.closed())).await {
                Either::Left((outcome, _)) => outcome,
                Either::Right(_) => return,
            };
            drop(sender.send(outcome));
        };
        // Only a destructor of the user's can still panic.
        let delivery = AssertUnwindSafe(delivery.instrument(span).with_subscriber(subscriber));
        runtime.spawn_scope(&self.control().pool, delivery.catch_unwind().map(drop));
        let outcome = match future::select(outcome, pin!(self.patience_ends())).await {
            Either::Left((outcome, _)) => outcome.unwrap_or_else(|_| Err(Error::in_destructor())),
            Either::Right((failure, _)) => Err(failure.into()),
        };
        unfinished.0.take_if(|_| outcome.is_ok());
        outcome
    }

    async fn poll_body<R>(
        self,
        errand: Arc<Errand>,
        body: impl Future<Output = Result<R, BoxError>>,
    ) -> Result<R, Error> {
        let mut body = pin!(body);
        let enclosed = poll_fn(|context| {
            let poll = || catch_panic(FailureKind::HandlerFailed, || body.as_mut().poll(context));
            match errand.run(|| self.action.enclose(poll)) {
                Ok(polled) => polled.map_err(|error| self.explain(error)),
                Err(panic) => Poll::Ready(Err(panic.into())),
            }
        });
        // The body goes first, so that a commit that has gone through is reported.
        match future::select(enclosed, pin!(self.control().given_up())).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((failure, _)) => Err(failure.into()),
        }
    }

    /// Passes on an action's error as it is, and keeps any other as the source.
    fn explain(&self, error: BoxError) -> Error {
        error.downcast::<Error>().map(|error| *error).unwrap_or_else(|error| {
            self.chores().failure(FailureKind::HandlerFailed, error.to_string(), error).into()
        })
    }

    /// Resolves when a body has had the time to end, and is blocked or has left a writer unpolled.
    async fn patience_ends(&self) -> Box<Failure> {
        let failure = self.interruption(Duration::ZERO).await;
        let is_committing = || self.control().has_output(OutputPhase::Committing);
        loop {
            let was_committing = is_committing();
            self.sleep_until(self.core().clock.now() + STUCK_AFTER).await;
            if !was_committing && !is_committing() {
                return failure;
            }
        }
    }
}
