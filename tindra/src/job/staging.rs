//! A job whose tasks stage their output, which is then committed whole or taken away.

use std::sync::Arc;

use tindra_executor::Lane;
use tindra_lineage::{Failure, FailureKind};

use super::{Job, JobResult, Runner};
use crate::Error;
use crate::context::OutputPhase;

impl Runner {
    /// Calls `begin` for a staging place, runs `job`, and calls `commit` with its results. Dropping
    /// the staging place must take away what was not committed; that is done off the caller's thread.
    ///
    /// `what` names the output in the status.
    pub(crate) async fn run_staged<S, R, O>(
        &self,
        what: &'static str,
        begin: impl FnOnce() -> Result<S, Box<Failure>> + Send + 'static,
        job: &Job<R>,
        commit: impl FnOnce(&S, Vec<R>) -> Result<O, Box<Failure>> + Send + 'static,
    ) -> Result<O, Error>
    where
        S: Send + Sync + 'static,
        R: JobResult,
        O: Send + 'static,
    {
        let (action, unsettled) =
            (Arc::clone(self.control()), self.control().enter(OutputPhase::Unsettled));
        let lane = self.core().executor.steps(&self.control().pool);
        let begin = move || begin().map(|staging| Lease(Some(Arc::new(staging)), lane));
        let mut lease = self.change_output(what, begin).await??;
        let staging =
            Arc::downgrade(lease.0.as_ref().expect("a new lease holds its staging place"));
        let commit = move |parts| {
            let _committing = action.enter(OutputPhase::Committing);
            let dropped = || {
                Failure::new(FailureKind::Cancelled, "cancelled before its output was committed")
            };
            commit(&*staging.upgrade().ok_or_else(dropped)?, parts)
        };
        let outcome = self.run_and_commit(job, commit).await;
        // The caller may exit as soon as it has the outcome, so tidy up first.
        let staging = lease.0.take();
        // If that is not waited for to its end, the outcome still stands.
        let _ = self.change_output(what, move || drop(staging)).await;
        if outcome.is_ok() && self.control().check().is_err() {
            unsettled.until_heard();
        }
        outcome
    }
}

/// Keeps a staging place. If the action is dropped, which may be on an async worker that must not
/// wait, the place is dropped in the background.
struct Lease<S: Send + Sync + 'static>(Option<Arc<S>>, Lane);

impl<S: Send + Sync + 'static> Drop for Lease<S> {
    fn drop(&mut self) {
        if let Some(staging) = self.0.take() {
            self.1.spawn(move || drop(staging));
        }
    }
}
