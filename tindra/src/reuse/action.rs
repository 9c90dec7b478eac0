//! An action on durable lineage: it holds the runs that its jobs need, and ends them when it ends.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_executor::Lane;
use tindra_lineage::{Failure, FailureKind};
use tindra_store::codec;
use tindra_store::vault::{Vault, VaultResult};

use super::{Provenance, ResultStage, Work};
use crate::context::{Control, Keeper, Run, RunEnding};

/// The subject of the note on how far a run's output has come.
const OUTPUT: &str = "output";

pub(crate) struct DurableAction {
    vault: Arc<dyn Vault>,
    control: Arc<Control>,
    lane: Lane,
    losses_before: u64,
    runs: Mutex<Vec<Arc<Run>>>,
    keeper: OnceLock<Arc<Keeper>>,
    interruption: OnceLock<FailureKind>,
    has_committed: AtomicBool,
}

/// The output of a durable call, which is to take effect once however often the call is resumed.
pub(crate) struct Effect {
    action: Arc<DurableAction>,
    run: Arc<Run>,
    /// Whether its job must run even if its output has been committed.
    pub(crate) may_accumulate: bool,
}

impl DurableAction {
    /// `lane` is where it may block if it is dropped unfinished.
    pub(crate) fn new(vault: &Arc<dyn Vault>, control: &Arc<Control>, lane: Lane) -> Arc<Self> {
        let (vault, control) = (Arc::clone(vault), Arc::clone(control));
        let (runs, keeper, interruption, has_committed) = Default::default();
        let losses_before = vault.losses().count;
        Arc::new(Self {
            vault,
            control,
            lane,
            losses_before,
            runs,
            keeper,
            interruption,
            has_committed,
        })
    }

    /// Readies the memos for a job on `dataset`, which wants so many records of these partitions. Blocks.
    pub(crate) fn prepare(
        self: &Arc<Self>,
        dataset: &Arc<Provenance>,
        stage: Option<&ResultStage>,
        wanted: (&[u32], Option<u64>),
    ) -> VaultResult<Option<Effect>> {
        let site = stage.map(|stage| &stage.site).or(dataset.site());
        if let Some(keeper) = site.and_then(|site| site.call.keeper.as_ref())
            && self.keeper.set(Arc::clone(keeper)).is_ok()
        {
            keeper.on_action_begun(&self.control);
        }
        let identity = dataset.identify(&*self.vault)?;
        let with_effects = stage.filter(|stage| stage.work == Work::WithEffects);
        let own_run = with_effects.map(|stage| stage.site.call.run()).transpose()?;
        let mut held = self.runs.lock();
        for run in identity.runs.iter().chain(&own_run) {
            if !held.iter().any(|held| Arc::ptr_eq(held, run)) {
                run.hold()?;
                held.push(Arc::clone(run));
            }
        }
        drop(held);
        stage.inspect(|stage| stage.give_script(dataset, identity, own_run.as_ref(), wanted));
        let may_accumulate = identity.lineage.may_accumulate;
        Ok(own_run.map(|run| Effect { action: Arc::clone(self), run, may_accumulate }))
    }

    /// Hears of a failure. One that is not the job's own leaves all as it is, to be resumed.
    pub(crate) fn on_failure(&self, kind: FailureKind) {
        if matches!(kind, FailureKind::ShutDown | FailureKind::Cluster | FailureKind::StateFolder) {
            self.interruption.get_or_init(|| kind);
        }
    }

    fn is_suspended(&self) -> bool {
        self.control.check().unwrap_or_else(|failure| self.on_failure(failure.kind));
        self.interruption.get().is_some()
    }

    /// Waits until all that its tasks have stored is on disk, and fails if some of it is not.
    pub(crate) fn flush(&self) -> VaultResult<()> {
        self.vault.flush().since(self.losses_before)
    }

    /// Notes that its output is there, so that a block that could not be stored fails it no more.
    pub(crate) fn on_committed(&self) {
        self.has_committed.store(true, SeqCst);
    }

    /// Blocks until a call like this one would be a new one, unless this one is suspended or that fails.
    pub(crate) fn finish(&self, has_succeeded: bool) -> VaultResult<()> {
        let flushed = match self.flush() {
            Err(_) if self.has_committed.load(SeqCst) => Ok(()),
            flushed => flushed,
        };
        let ending = match (has_succeeded, &flushed) {
            (true, Ok(())) => RunEnding::Succeeded,
            (true, Err(_)) => RunEnding::Suspended,
            (false, _) => self.ending_of_failure(),
        };
        if let Some(keeper) = self.keeper.get() {
            let cause = self.interruption.get().copied().unwrap_or(FailureKind::StateFolder);
            keeper
                .on_action_ended(&self.control, (ending == RunEnding::Suspended).then_some(cause));
        }
        release(mem::take(&mut self.runs.lock()), ending).and(flushed)
    }

    fn ending_of_failure(&self) -> RunEnding {
        if self.is_suspended() { RunEnding::Suspended } else { RunEnding::Failed }
    }
}

fn release(runs: Vec<Arc<Run>>, ending: RunEnding) -> VaultResult<()> {
    let released = Vec::from_iter(runs.iter().map(|run| run.release(ending)));
    released.into_iter().collect()
}

impl Drop for DurableAction {
    fn drop(&mut self) {
        let (runs, ending) = (mem::take(self.runs.get_mut()), self.ending_of_failure());
        if !runs.is_empty() {
            self.lane.spawn(move || drop(release(runs, ending)));
        }
    }
}

impl Effect {
    /// 32 hexadecimal digits, which are the same whenever the call is resumed, by any build.
    pub(crate) fn token(&self) -> String {
        self.run.name.run.to_string()
    }

    pub(crate) fn is_resumed(&self) -> bool {
        self.run.is_resumed
    }

    /// Whether what is staged must be left for the call to resume.
    pub(crate) fn is_suspended(&self) -> bool {
        self.action.is_suspended()
    }

    /// Has the failure that follows leave the call to be resumed.
    pub(crate) fn suspend(&self) {
        self.action.interruption.get_or_init(|| FailureKind::HandlerFailed);
    }

    /// How far the output had come. It is stored data, since a deploy may come between.
    pub(crate) fn note<N: DeserializeOwned>(&self) -> VaultResult<Option<N>> {
        let unreadable = |reason| {
            let message =
                format!("the state folder's note on this output cannot be read: {reason}");
            Box::new(Failure::new(FailureKind::StateFolder, message))
        };
        self.run
            .note(OUTPUT)?
            .map(|it| codec::decode_described(&it).map_err(unreadable))
            .transpose()
    }

    pub(crate) fn set_note<N: Serialize + DeserializeOwned>(&self, note: &N) -> VaultResult<()> {
        self.write_note(Some(&codec::encode_described(note)?))
    }

    pub(crate) fn clear_note(&self) -> VaultResult<()> {
        self.write_note(None)
    }

    fn write_note(&self, note: Option<&[u8]>) -> VaultResult<()> {
        self.run.set_note(OUTPUT, note).inspect_err(|failure| self.action.on_failure(failure.kind))
    }
}
