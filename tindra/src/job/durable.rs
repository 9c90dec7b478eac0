//! An action's part in a state folder: readying each job's memos, and ending its runs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Runner;
use super::code::AnyJob;
use crate::Error;
use crate::reuse::{DurableAction, Effect, Provenance, ResultStage};

/// What the status calls the work.
const STATE: &str = "the state folder";

/// What a job on durable lineage needs before it starts.
pub(super) struct Durable {
    pub(super) dataset: Arc<Provenance>,
    /// `None` if the job was made outside a durable call, so that only its lineage is stored.
    pub(super) stage: Option<ResultStage>,
}

impl Runner {
    /// Readies `job` for these partitions, if it is on durable lineage.
    pub(super) async fn prepare(
        &self,
        job: &AnyJob,
        partitions: &[u32],
    ) -> Result<Option<Effect>, Error> {
        let Some(durable) = job.durable.clone() else { return Ok(None) };
        self.prepare_durable(durable, partitions.to_vec(), job.record_limit).await
    }

    /// Boxed, since every queued action would otherwise have room for it.
    pub(super) fn prepare_durable(
        &self,
        durable: Arc<Durable>,
        partitions: Vec<u32>,
        record_limit: Option<u64>,
    ) -> BoxFuture<'_, Result<Option<Effect>, Error>> {
        let action = Arc::clone(self.action.durable.get_or_init(|| {
            let (core, control) = (self.core(), self.control());
            let state = core.state.as_ref().expect("only an engine with a state has provenance");
            DurableAction::new(&state.vault, control, core.executor.steps(&control.pool))
        }));
        let prepare = move || {
            action.prepare(&durable.dataset, durable.stage.as_ref(), (&partitions, record_limit))
        };
        Box::pin(async move { Ok(self.blocking(STATE, prepare).await??) })
    }

    pub(super) fn durable(&self) -> Option<&Arc<DurableAction>> {
        self.action.durable.get()
    }

    /// Returns `outcome`, once all that the action has stored is on disk and its runs have ended.
    pub(crate) async fn finish<R>(&self, outcome: Result<R, Error>) -> Result<R, Error> {
        let Some(finishing) = self.begin_finish(outcome.as_ref().err()) else {
            return outcome;
        };
        finishing.await?;
        outcome
    }

    /// What is left to do, if anything. It fails only if the action has not.
    fn begin_finish(&self, error: Option<&Error>) -> Option<BoxFuture<'_, Result<(), Error>>> {
        let Some(action) = self.durable().cloned() else {
            self.action.on_outcome(error);
            return None;
        };
        let (error, failure) = (error.cloned(), error.map(|error| error.failure().kind));
        failure.inspect(|kind| action.on_failure(*kind));
        let finish = move || action.finish(failure.is_none());
        Some(Box::pin(async move {
            let finished = async { Ok(self.change_output(STATE, finish).await??) }.await;
            self.action.on_outcome(error.as_ref().or(finished.as_ref().err()));
            if error.is_some() { Ok(()) } else { finished }
        }))
    }
}
