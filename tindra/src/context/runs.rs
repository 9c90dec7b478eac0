//! Runs: what makes a call the same call after a restart, and a new one once it has finished.
//!
//! What has no identity, and what has side effects, is stored under the random name of a run. A note in
//! the state folder ties that name to the call, for just as long as the run is unfinished.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::{mem, thread};

use parking_lot::Mutex;
use tindra_lineage::FailureKind;
use tindra_store::Digest;
use tindra_store::vault::{Receipt, RunName, Vault, VaultResult};

use super::Control;

/// A name that nothing else has.
pub(crate) fn unique_digest() -> Digest {
    Digest(uuid::Uuid::new_v4().into_bytes())
}

/// The runs of one engine.
pub(crate) struct Runs {
    vault: Arc<dyn Vault>,
    /// The notes of those that are live, so that two equal calls at once are two runs.
    taken: Mutex<HashSet<Digest>>,
}

/// How an action left its runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunEnding {
    Succeeded,
    Failed,
    /// It was stopped from outside, and the same call is to go on from here.
    Suspended,
}

/// Keeps runs that have succeeded unfinished, since they are steps of something that may start again:
/// a queued job, or a whole program.
#[derive(Default)]
pub(crate) struct Keeper {
    /// The queued job, if it is one.
    pub(crate) job: Option<QueuedJob>,
    kept: Mutex<Kept>,
}

pub(crate) struct QueuedJob {
    pub(crate) owner: Digest,
    pub(crate) on_stored: Receipt,
    /// If it makes only one call, that is the same whatever a deploy does to its name or argument.
    pub(crate) is_one_plan: bool,
}

#[derive(Default)]
struct Kept {
    runs: Vec<Arc<Run>>,
    /// What stopped its last action from outside, if anything did.
    interruption: Option<FailureKind>,
    /// Its actions that have yet to finish.
    actions: Vec<Weak<Control>>,
}

pub(crate) struct Run {
    pub(crate) name: RunName,
    /// Whether an earlier process, or an earlier call that was suspended, began it.
    pub(crate) is_resumed: bool,
    key: Digest,
    runs: Arc<Runs>,
    keeper: Option<Arc<Keeper>>,
    standing: Mutex<Standing>,
}

#[derive(Default)]
struct Standing {
    /// The name of its note, while it has one that no other call may take.
    place: Option<Digest>,
    /// How many actions are using it, and how many have begun to.
    holds: usize,
    turn: u64,
    is_finished: bool,
}

impl Runs {
    #[cfg(feature = "durable")]
    pub(super) fn new(vault: Arc<dyn Vault>) -> Arc<Self> {
        Arc::new(Self { vault, taken: Mutex::default() })
    }

    /// The unfinished run of the call with this key, or else a new one.
    pub(crate) fn open(
        self: &Arc<Self>,
        key: Digest,
        keeper: Option<Arc<Keeper>>,
    ) -> VaultResult<Arc<Run>> {
        let job = keeper.as_ref().and_then(|keeper| keeper.job.as_ref());
        let call = (!job.is_some_and(|job| job.is_one_plan)).then_some(key);
        let job = job.map(|job| job.owner);
        let key = Digest::of(&(call, job));
        let place = self.take_place(key);
        let noted = self.vault.note(place).inspect_err(|_| self.leave(Some(place)))?;
        let earlier = noted.and_then(|name| name.try_into().ok()).map(Digest);
        let run = earlier.unwrap_or_else(unique_digest);
        let run = Arc::new(Run {
            name: RunName { run, owner: job.unwrap_or(run) },
            is_resumed: earlier.is_some(),
            key,
            runs: Arc::clone(self),
            keeper,
            standing: Mutex::new(Standing { place: Some(place), ..Standing::default() }),
        });
        run.write_note(place).map(|()| run)
    }

    /// The names of the notes of those that are live.
    #[cfg(feature = "durable")]
    pub(crate) fn live(&self) -> Vec<Digest> {
        self.taken.lock().iter().copied().collect()
    }

    fn take_place(&self, key: Digest) -> Digest {
        let mut taken = self.taken.lock();
        let mut places = (0_u64..).map(|number| Digest::of(&(key, number)));
        places.find(|place| taken.insert(*place)).expect("there are numbers enough")
    }

    fn leave(&self, place: Option<Digest>) {
        place.inspect(|place| _ = self.taken.lock().remove(place));
    }
}

impl Run {
    /// Notes that an action uses it, until that [releases](Self::release) it.
    pub(crate) fn hold(&self) -> VaultResult<()> {
        let mut standing = self.standing.lock();
        if standing.place.is_none() {
            let place = self.runs.take_place(self.key);
            self.write_note(place).inspect_err(|_| self.runs.leave(Some(place)))?;
            (standing.place, standing.is_finished) = (Some(place), false);
        }
        (standing.holds, standing.turn) = (standing.holds + 1, standing.turn + 1);
        Ok(())
    }

    /// Which action on it this is. Each reads a source anew, as it would without a state folder.
    pub(crate) fn turn(&self) -> u64 {
        self.standing.lock().turn
    }

    /// If this fails, the run is left unfinished.
    pub(crate) fn release(self: &Arc<Self>, ending: RunEnding) -> VaultResult<()> {
        let mut standing = self.standing.lock();
        standing.holds -= 1;
        if let Some(keeper) = self.keeper.as_ref().filter(|_| ending == RunEnding::Succeeded) {
            let mut kept = keeper.kept.lock();
            let is_new = !kept.runs.last().is_some_and(|last| Arc::ptr_eq(last, self));
            kept.runs.extend(is_new.then(|| Arc::clone(self)));
            return Ok(());
        }
        if standing.holds > 0 {
            return Ok(());
        }
        let finished = match ending {
            RunEnding::Suspended => Ok(false),
            _ => self.runs.vault.drop_notes(&[self.name.run]).map(|()| true),
        };
        self.runs.leave(standing.place.take());
        finished.map(|is_finished| standing.is_finished = is_finished)
    }

    /// Reads a further note of this run's.
    pub(crate) fn note(&self, subject: &str) -> VaultResult<Option<Vec<u8>>> {
        self.runs.vault.note(Digest::of(&(self.name.run, subject)))
    }

    pub(crate) fn set_note(&self, subject: &str, note: Option<&[u8]>) -> VaultResult<()> {
        self.runs.vault.set_note(Digest::of(&(self.name.run, subject)), self.name, note)
    }

    fn write_note(&self, place: Digest) -> VaultResult<()> {
        self.runs.vault.set_note(place, self.name, Some(&self.name.run.0))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let Standing { place, is_finished, .. } = *self.standing.get_mut();
        self.runs.leave(place);
        // Those of a queued job go when that ends.
        if is_finished && self.name.owner == self.name.run {
            self.runs.vault.drop_parcels(self.name.run);
        }
    }
}

impl Keeper {
    #[cfg(feature = "durable")]
    pub(crate) fn of(job: QueuedJob) -> Arc<Self> {
        Arc::new(Self { job: Some(job), kept: Mutex::default() })
    }

    pub(crate) fn on_action_begun(&self, action: &Arc<Control>) {
        self.kept.lock().actions.push(Arc::downgrade(action));
    }

    /// Hears that the engine is about to stop. If an action still runs, the program had more to do.
    pub(crate) fn on_shutdown(&self) {
        let mut kept = self.kept.lock();
        let is_busy = kept.actions.iter().filter_map(Weak::upgrade).any(|it| it.check().is_ok());
        if is_busy || thread::panicking() {
            kept.interruption = Some(FailureKind::ShutDown);
        }
    }

    /// Hears what stopped an action from outside, if anything did. Nothing undoes a shutdown.
    pub(crate) fn on_action_ended(&self, action: &Arc<Control>, interruption: Option<FailureKind>) {
        let mut kept = self.kept.lock();
        kept.actions.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(action));
        if kept.interruption != Some(FailureKind::ShutDown) {
            kept.interruption = interruption;
        }
    }

    /// Lets go of its runs, and leaves their notes as they are. Gives what stopped its last action.
    #[cfg(feature = "durable")]
    pub(crate) fn let_go(&self) -> Option<FailureKind> {
        let kept = mem::take(&mut *self.kept.lock());
        kept.interruption
    }

    /// Finishes all its runs at once, unless it was interrupted.
    pub(super) fn finish(&self, vault: &dyn Vault) -> VaultResult<()> {
        let Kept { runs, interruption, .. } = mem::take(&mut *self.kept.lock());
        if interruption.is_some() || runs.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(runs.iter().map(|run| run.name.run));
        // A kill that comes after the notes have gone makes the next run a new one, so all else is first.
        names.iter().for_each(|run| vault.drop_parcels(*run));
        vault.flush();
        vault.drop_notes(&names)
    }
}
