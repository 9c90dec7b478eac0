//! Starts queued jobs and records how they end. It has the queue's thread to itself.
//!
//! Each change is on disk before anyone hears of it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tindra_executor::catch_panic;
use tindra_lineage::{Failure, FailureKind};
use tindra_state::{Ending, NewJob, Payload, Records, Standing, StateFolder, StoredJob};
use tindra_store::vault::Vault;

use super::launch::Launch;
use super::turns::Turns;
use super::{StateDir, outcome};
use crate::context::{Core, Keeper, QueuedJob};
use crate::{Action, BoxError, Engine, Error, ErrorKind, JobHandle, JobWatcher, Plans, Progress};

/// How soon a job that the engine had no room for is offered again.
const OFFER_AGAIN: Duration = Duration::from_millis(100);
/// How often outcomes that have lapsed are removed, and how soon if there were more than it took.
const TIDY_EVERY: Duration = Duration::from_secs(60);
const TIDY_MORE: Duration = Duration::from_millis(50);

pub(super) type Order = Box<dyn FnOnce(&mut Dispatcher) + Send>;

#[derive(Clone)]
pub(super) struct Mailbox(pub(super) mpsc::Sender<Order>);

impl Mailbox {
    /// Once the queue has stopped, the order is dropped.
    pub(super) fn post(&self, order: impl FnOnce(&mut Dispatcher) + Send + 'static) {
        drop(self.0.send(Box::new(order)));
    }
}

/// How a job stands, with its outcome still unread.
pub(super) enum Sighting {
    Unknown,
    Queued,
    Running(Progress),
    Waiting(String),
    Ended {
        ending: Ending,
        payload: Payload,
        pool: String,
    },
    /// It has failed, and the folder could not take that.
    Unrecorded(Error),
}

/// Someone who waits for a job to end.
pub(super) struct Waiter {
    pub(super) is_wanted: Box<dyn Fn() -> bool + Send>,
    pub(super) then: Order,
}

pub(super) struct Dispatcher {
    pub(super) core: Arc<Core>,
    pub(super) folder: Arc<StateFolder>,
    plans: Plans,
    mailbox: Mailbox,
    /// By key, the jobs that have no stored outcome.
    unfinished: HashMap<String, Unfinished>,
    turns: Turns,
    next_tidying: Instant,
    deadline: Option<Instant>,
}

struct Unfinished {
    job: StoredJob,
    phase: Phase,
    waiters: Vec<Waiter>,
}

enum Phase {
    Queued,
    Running(JobWatcher, Arc<Keeper>),
    /// For another build or another engine, and why.
    Waiting(String),
    Unrecorded(Error),
}

/// What a job's scope gives, unless it fails.
enum Attempt {
    Succeeded(Payload),
    /// Its argument does not decode.
    Unfit(String),
}

impl Dispatcher {
    pub(super) fn recover(
        engine: &Engine,
        folder: &Arc<StateFolder>,
        mailbox: Mailbox,
        settings: &StateDir,
    ) -> Result<Self, Error> {
        let mut this = Self {
            core: Arc::clone(engine.core()),
            folder: Arc::clone(folder),
            plans: engine.plans().cloned().unwrap_or_default(),
            mailbox,
            unfinished: HashMap::new(),
            turns: Turns::new(settings.max_running_jobs),
            next_tidying: Instant::now(),
            deadline: None,
        };
        for job in folder.records().recover()? {
            let (key, deaths) = (job.asked.key.clone(), job.deaths.alone);
            let is_cancelled = job.standing == Standing::Cancelled;
            this.admit(job);
            if is_cancelled {
                this.end_unstarted(&key, cancelled());
            } else if deaths >= settings.max_deaths {
                let message = format!(
                    "the process died {deaths} times in a row while only this job ran and got no \
                     further, so it is not tried again; look for an abort or too little memory"
                );
                this.end_unstarted(&key, Error::new(FailureKind::TaskFailed, message));
            }
        }
        Ok(this)
    }

    fn records(&self) -> &Records {
        self.folder.records()
    }

    fn admit(&mut self, job: StoredJob) {
        let NewJob { key, plan, .. } = &job.asked;
        let phase = match self.launch_of(plan) {
            Some(_) => {
                self.turns.add(job.clone());
                Phase::Queued
            }
            None => Phase::Waiting(format!(
                "this program has no plan named {plan:?}; add it with `Plans::queued`, or cancel the job"
            )),
        };
        self.unfinished.insert(key.clone(), Unfinished { job, phase, waiters: Vec::new() });
    }

    fn launch_of(&self, plan: &str) -> Option<Arc<Launch>> {
        Some(self.plans.find_queued(|named| *named.name == *plan)?.1)
    }

    /// Does what is due. Returns when to look again, or `None` once it has stopped.
    pub(super) fn advance(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if let Some(deadline) = self.deadline {
            if self.turns.has_running() && now < deadline {
                return Some(deadline);
            }
            // The process is not about to die of those that are slow to stop.
            let running =
                self.unfinished.values().filter(|it| matches!(it.phase, Phase::Running(..)));
            running.for_each(|it| drop(self.records().set_suspended(it.job.row)));
            return None;
        }
        while !self.core.admission.is_closed()
            && let Some(job) = self.turns.next(now)
        {
            self.start(job);
        }
        if self.next_tidying <= now {
            self.next_tidying = now + if self.tidy() { TIDY_MORE } else { TIDY_EVERY };
        }
        Some(self.turns.alarms().filter(|time| *time > now).fold(self.next_tidying, Instant::min))
    }

    pub(super) fn stop_by(&mut self, deadline: Instant) {
        self.deadline = Some(deadline);
    }

    /// Says whether there may be more to do.
    fn tidy(&self) -> bool {
        let runs = self.records().drop_lapsed_notes().unwrap_or_default();
        runs.into_iter().for_each(|run| self.folder.drop_parcels(run));
        self.records().drop_lapsed_jobs().unwrap_or(false)
    }

    /// Accepts a job and says so, unless it has been accepted before.
    pub(super) fn enqueue(&mut self, asked: NewJob, argument: &Payload) -> Result<bool, Error> {
        if self.core.admission.is_closed() {
            return Err(Failure::shut_down().into());
        }
        if has_job(self.records(), &self.plans, &asked)? {
            return Ok(false);
        }
        let job = self.records().accept(asked, argument)?;
        self.folder.trim();
        self.admit(job);
        Ok(true)
    }

    fn start(&mut self, job: StoredJob) {
        let key = job.asked.key.clone();
        let keeper = self.keeper_for(&job);
        let submit = || {
            self.records().set_running(job.row)?;
            // The rule for pools is the user's code.
            catch_panic(FailureKind::HandlerFailed, || self.submit(&job, &keeper))?
        };
        match submit() {
            Ok(handle) => {
                self.set_phase(&key, Phase::Running(handle.watch(), keeper));
                let mailbox = self.mailbox.clone();
                handle.then(move |outcome, cancellation| {
                    mailbox.post(move |this| this.on_stopped(&key, outcome, cancellation));
                });
            }
            Err(error) => {
                self.turns.on_stopped(&job);
                if !matches!(error.kind(), ErrorKind::Overloaded | ErrorKind::ShutDown) {
                    return self.end(&key, Err(error));
                }
                drop(self.records().set_suspended(job.row));
                self.turns.defer(job, Instant::now() + OFFER_AGAIN);
            }
        }
    }

    fn keeper_for(&self, job: &StoredJob) -> Arc<Keeper> {
        let (row, mailbox, has_stored) = (job.row, self.mailbox.clone(), AtomicBool::new(false));
        let folder = Arc::downgrade(&self.folder);
        let on_stored = move || {
            if !has_stored.swap(true, Ordering::Relaxed) {
                folder.upgrade().inspect(|folder| drop(folder.records().set_progressed(row)));
                mailbox.post(move |this| this.turns.on_progressed(row));
            }
        };
        Keeper::of(QueuedJob { owner: job.asked.owner, on_stored: Arc::new(on_stored) })
    }

    fn submit(&self, job: &StoredJob, keeper: &Arc<Keeper>) -> Result<JobHandle<Attempt>, Error> {
        let NewJob { key, plan, pool, timeout, .. } = &job.asked;
        let launch = self.launch_of(plan).expect("a job without a plan gets no turn");
        let (engine, folder, row) =
            (Engine::of_queued_job(&self.core, keeper), Arc::clone(&self.folder), job.row);
        // It runs in its pool's lane, where reading and writing hold up no other pool.
        let body = async move {
            let records = folder.records();
            let argument = records.payload(row).and_then(|it| records.load(it));
            let result = match launch.0(engine, argument.map_err(Error::from)?) {
                Ok(body) => body.await?,
                Err(reason) => return Ok(Attempt::Unfit(reason)),
            };
            Ok::<_, BoxError>(Attempt::Succeeded(records.stash(result).map_err(Error::from)?))
        };
        let action = Action::scope(&self.core, body).name(format!("{plan}: {key}")).pool(pool);
        timeout.iter().copied().fold(action, Action::timeout).submit()
    }

    fn on_stopped(
        &mut self,
        key: &str,
        outcome: Result<Attempt, Error>,
        cancellation: Option<Box<Failure>>,
    ) {
        let Some(Unfinished { job, phase: Phase::Running(_, keeper), .. }) =
            self.unfinished.get(key)
        else {
            return;
        };
        let job = job.clone();
        keeper.let_go();
        self.turns.on_stopped(&job);
        // Its function may have made something else of the error, or even a result.
        let failure = cancellation.filter(|it| it.kind == FailureKind::ShutDown);
        let failure = failure.as_deref().or(outcome.as_ref().err().map(Error::failure));
        let interruption = failure
            .filter(|it| matches!(it.kind, FailureKind::ShutDown | FailureKind::Cluster))
            .map(|it| format!("it goes on when the engine is started again, since {}", it.message));
        let reason = match (outcome, interruption) {
            (Ok(Attempt::Succeeded(result)), None) => return self.end(key, Ok(result)),
            (Err(error), None) => return self.end(key, Err(error)),
            (Ok(Attempt::Unfit(reason)), _) => format!(
                "its argument no longer decodes ({reason}); give new fields a `#[serde(default)]` and \
                 renamed ones an `alias`, or cancel the job"
            ),
            (outcome, Some(interruption)) => {
                if let Ok(Attempt::Succeeded(result)) = outcome {
                    self.records().discard(&result);
                }
                interruption
            }
        };
        if job.standing == Standing::Cancelled {
            return self.end(key, Err(cancelled()));
        }
        drop(self.records().set_suspended(job.row));
        self.set_phase(key, Phase::Waiting(reason));
    }

    fn set_phase(&mut self, key: &str, phase: Phase) {
        self.unfinished.get_mut(key).expect("the job is unfinished").phase = phase;
    }

    fn end_unstarted(&mut self, key: &str, error: Error) {
        self.turns.withdraw(&self.unfinished[key].job);
        self.end(key, Err(error));
    }

    /// Stores the outcome of a job that is not running, and tells those who wait.
    fn end(&mut self, key: &str, outcome: Result<Payload, Error>) {
        let (records, job) = (self.folder.records(), &self.unfinished[key].job);
        let store = |ending, payload| {
            records.end(job, ending, &payload).inspect_err(|_| records.discard(&payload))
        };
        let succeeded = outcome.and_then(|result| Ok(store(Ending::Succeeded, result)?));
        let recorded = succeeded.or_else(|error| {
            let stashed = outcome::stash_error(records, &error);
            stashed.and_then(|payload| store(Ending::Failed, payload)).map_err(|_| error)
        });
        let waiters = match recorded {
            Ok(()) => {
                self.folder.drop_parcels(job.asked.owner);
                self.unfinished.remove(key).map(|it| it.waiters)
            }
            // On disk it is still unfinished, so the next engine runs it again.
            Err(error) => {
                drop(records.set_suspended(job.row));
                self.set_phase(key, Phase::Unrecorded(error));
                self.unfinished.get_mut(key).map(|it| std::mem::take(&mut it.waiters))
            }
        };
        waiters.into_iter().flatten().for_each(|waiter| (waiter.then)(self));
    }

    /// Calls `waiter` once the job with this key has ended, or at once if there is no such job.
    pub(super) fn after_end(&mut self, key: &str, waiter: Waiter) {
        match self.unfinished.get_mut(key).filter(|it| !matches!(it.phase, Phase::Unrecorded(_))) {
            Some(Unfinished { waiters, .. }) => {
                waiters.retain(|waiter| (waiter.is_wanted)());
                waiters.push(waiter);
            }
            None => (waiter.then)(self),
        }
    }

    pub(super) fn sight(&self, key: &str) -> Result<Sighting, Error> {
        Ok(match self.unfinished.get(key).map(|it| &it.phase) {
            Some(Phase::Queued) => Sighting::Queued,
            Some(Phase::Running(watcher, _)) => Sighting::Running(watcher.progress()),
            Some(Phase::Waiting(reason)) => Sighting::Waiting(reason.clone()),
            Some(Phase::Unrecorded(error)) => Sighting::Unrecorded(error.clone()),
            None => match self.records().job(key)? {
                Some(StoredJob { row, asked, standing: Standing::Ended(ending), .. }) => {
                    Sighting::Ended {
                        ending,
                        payload: self.records().payload(row)?,
                        pool: asked.pool,
                    }
                }
                _ => Sighting::Unknown,
            },
        })
    }

    /// Says whether there was a job to cancel. One that runs ends a little later.
    pub(super) fn cancel(&mut self, key: &str) -> Result<bool, Error> {
        let Some(Unfinished { job, phase, .. }) = self.unfinished.get_mut(key) else {
            return Ok(false);
        };
        self.folder.records().set_cancelled(job.row)?;
        job.standing = Standing::Cancelled;
        match phase {
            Phase::Running(watcher, _) => watcher.cancel(),
            _ => self.end_unstarted(key, cancelled()),
        }
        Ok(true)
    }

    /// Removes a job that has ended, and says whether there was one.
    pub(super) fn forget(&mut self, key: &str) -> Result<bool, Error> {
        if let Some(Unfinished { phase: Phase::Unrecorded(error), .. }) = self.unfinished.get(key) {
            self.end(key, Err(error.clone()));
        }
        let has_ended = !self.unfinished.contains_key(key) && self.records().job(key)?.is_some();
        Ok(has_ended.then(|| self.records().forget(key)).transpose()?.is_some())
    }
}

fn cancelled() -> Error {
    Error::new(FailureKind::Cancelled, "cancelled by its ticket")
}

/// Whether this very job has been accepted. Fails if another has its key.
pub(super) fn has_job(records: &Records, plans: &Plans, asked: &NewJob) -> Result<bool, Error> {
    let Some(StoredJob { asked: earlier, .. }) = records.job(&asked.key)? else { return Ok(false) };
    // A function may have several names.
    let function = |name: &str| Some(plans.find_queued(|it| *it.name == *name)?.0.id);
    let difference = match function(&earlier.plan) == function(&asked.plan) {
        true if earlier.argument_digest == asked.argument_digest => return Ok(true),
        true => "argument",
        false => "plan",
    };
    let message = format!(
        "the key {:?} belongs to a job with another {difference}; choose another key, or `forget` that job",
        asked.key
    );
    Err(Error::new(FailureKind::KeyTaken, message))
}
