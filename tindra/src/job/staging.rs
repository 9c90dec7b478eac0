//! A job whose tasks stage their output, which is then committed whole or taken away.

use std::sync::Arc;

use tindra_executor::Lane;
use tindra_lineage::{Failure, FailureKind};

use super::runner::all_partitions;
use super::{Job, JobResult, Runner};
use crate::Error;
use crate::context::OutputPhase;
use crate::reuse::Effect;

/// How an output stands before its job.
pub(crate) enum Begun<S> {
    Staging(S),
    /// An earlier process has committed so many records. Tasks that run must write nothing.
    Committed(u64),
}

impl Runner {
    /// Calls `begin` for a staging place, runs `job`, and calls `commit` with its results. Dropping
    /// the staging place must take away what was not committed; that is done off the caller's thread.
    ///
    /// `what` names the output in the status. `begin` gets an effect if the job is a durable one.
    pub(crate) async fn run_staged<S, R>(
        &self,
        what: &'static str,
        begin: impl FnOnce(Option<Effect>) -> Result<Begun<S>, Box<Failure>> + Send + 'static,
        job: &Job<R>,
        commit: impl FnOnce(&S, Vec<R>) -> Result<u64, Box<Failure>> + Send + 'static,
    ) -> Result<u64, Error>
    where
        S: Send + Sync + 'static,
        R: JobResult,
    {
        let effect = self.prepare(job, &all_partitions(job)).await?;
        let may_accumulate = effect.as_ref().is_some_and(|effect| effect.may_accumulate);
        let (action, unsettled) =
            (Arc::clone(self.control()), self.control().enter(OutputPhase::Unsettled));
        let lane = self.core().executor.steps(&self.control().pool);
        let begin = move || {
            begin(effect).map(|begun| match begun {
                Begun::Staging(staging) => Begun::Staging(Lease(Some(Arc::new(staging)), lane)),
                Begun::Committed(records) => Begun::Committed(records),
            })
        };
        let mut lease = match self.change_output(what, begin).await?? {
            Begun::Staging(lease) => lease,
            Begun::Committed(records) if may_accumulate => {
                return self.run(job).await.map(|_| records);
            }
            Begun::Committed(records) => return Ok(records),
        };
        let durable = self.durable().cloned();
        let staging =
            Arc::downgrade(lease.0.as_ref().expect("a new lease holds its staging place"));
        let commit = move |parts| {
            let _committing = action.enter(OutputPhase::Committing);
            let dropped = || {
                Failure::new(FailureKind::Cancelled, "cancelled before its output was committed")
            };
            durable.as_ref().map_or(Ok(()), |durable| durable.flush())?;
            let records = commit(&*staging.upgrade().ok_or_else(dropped)?, parts)?;
            durable.inspect(|durable| durable.on_committed());
            Ok(records)
        };
        let outcome = self.run_and_commit(job, commit).await;
        if let (Some(durable), Err(error)) = (self.durable(), &outcome) {
            durable.on_failure(error.failure().kind);
        }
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
