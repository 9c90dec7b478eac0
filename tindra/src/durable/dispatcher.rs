//! Starts queued jobs and records how they end. It has the queue's thread to itself.
//!
//! Each change is on disk before anyone hears of it.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tindra_lineage::{Failure, FailureKind};
use tindra_state::{Ending, NewJob, Payload, Records, Standing, StateFolder, StoredJob};
use tindra_store::vault::Vault;

use super::attempt::{self, Stop};
use super::board::{Board, Post};
use super::key::has_job;
use super::launch::Launch;
use super::turns::Turns;
use super::{StateDir, outcome};
use crate::context::{Core, Keeper, QueuedJob};
use crate::{Engine, Error, ErrorKind, JobWatcher, Plans, Progress};

/// How soon a job that the engine had no room for is offered again.
const OFFER_AGAIN: Duration = Duration::from_millis(100);
/// How often outcomes that have expired are removed, and how soon if there were more than it took.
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
    Blocked(String),
    Ended {
        ending: Ending,
        payload: Payload,
        pool: String,
    },
    /// The folder could not take its work or its outcome.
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
    board: Arc<Board>,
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
    Running(JobWatcher),
    /// For another build, another engine or its cluster, and why.
    Blocked(String),
    Unrecorded(Error),
}

impl Phase {
    fn post(&self) -> Post {
        match self {
            Self::Queued => Post::Queued(None),
            Self::Running(watcher) => Post::Running(watcher.id()),
            Self::Blocked(reason) => Post::Blocked(reason.as_str().into()),
            Self::Unrecorded(error) => Post::Blocked(error.to_string().into()),
        }
    }
}

impl Dispatcher {
    pub(super) fn recover(
        engine: &Engine,
        folder: &Arc<StateFolder>,
        mailbox: Mailbox,
        board: Arc<Board>,
        settings: &StateDir,
    ) -> Result<Self, Error> {
        let mut this = Self {
            core: Arc::clone(engine.core()),
            folder: Arc::clone(folder),
            plans: engine.plans().cloned().unwrap_or_default(),
            mailbox,
            board,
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
            None => Phase::Blocked(format!(
                "this program has no plan named {plan:?}; add it with `Plans::queued`, or cancel the job"
            )),
        };
        self.board.post(&job, phase.post());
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
        if let Some(acquitted) = self.turns.end_trial(now) {
            drop(self.records().set_trial_outlived(acquitted));
        }
        while !self.core.admission.is_closed()
            && let Some(job) = self.turns.next(now)
        {
            self.start(job);
        }
        self.board.set_trial(self.turns.has_trial());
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
        let live = self.core.state.iter().flat_map(|state| state.runs.live());
        let runs = self.records().drop_lapsed_notes(&Vec::from_iter(live)).unwrap_or_default();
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
        let launch = self.launch_of(&job.asked.plan).expect("a job without a plan gets no turn");
        let (keeper, mailbox) = (self.keeper_for(&job, &launch), self.mailbox.clone());
        let on_stopped = move |stop| mailbox.post(move |this| this.on_stopped(&key, stop));
        let key = job.asked.key.clone();
        match attempt::start(&self.core, &self.folder, &job, (launch, keeper), on_stopped) {
            Ok(watcher) => self.set_phase(&key, Phase::Running(watcher)),
            Err(error) if matches!(error.kind(), ErrorKind::Overloaded | ErrorKind::ShutDown) => {
                self.turns.on_stopped(&job);
                drop(self.records().set_suspended(job.row));
                self.board.post(&job, Post::Queued(Some(error.message().into())));
                self.turns.defer(job, Instant::now() + OFFER_AGAIN);
            }
            Err(error) => self.on_stopped(&key, Stop::of_error(error, None)),
        }
    }

    fn keeper_for(&self, job: &StoredJob, launch: &Launch) -> Arc<Keeper> {
        let (row, mailbox, has_stored) = (job.row, self.mailbox.clone(), AtomicBool::new(false));
        let folder = Arc::downgrade(&self.folder);
        let on_stored = move || {
            if !has_stored.swap(true, Ordering::Relaxed) {
                folder.upgrade().inspect(|folder| drop(folder.records().set_progressed(row)));
                mailbox.post(move |this| this.turns.on_progressed(row));
            }
        };
        let (owner, on_stored) = (job.asked.owner, Arc::new(on_stored));
        Keeper::of(QueuedJob { owner, on_stored, is_one_plan: launch.is_plan })
    }

    fn on_stopped(&mut self, key: &str, stop: Stop) {
        let job = self.unfinished[key].job.clone();
        self.turns.on_stopped(&job);
        match stop {
            Stop::Ended(outcome) => self.end(key, outcome),
            _ if job.standing == Standing::Cancelled => self.end(key, Err(cancelled())),
            Stop::Unrecorded(error) => self.leave_unrecorded(key, error),
            Stop::Blocked { reason, pause } => {
                drop(self.records().set_suspended(job.row));
                self.set_phase(key, Phase::Blocked(reason));
                pause.inspect(|pause| self.turns.defer(job, Instant::now() + *pause));
            }
        }
    }

    fn set_phase(&mut self, key: &str, phase: Phase) {
        let unfinished = self.unfinished.get_mut(key).expect("the job is unfinished");
        self.board.post(&unfinished.job, phase.post());
        unfinished.phase = phase;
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
        let recorded = match outcome {
            Ok(result) => store(Ending::Succeeded, result).map_err(Error::from),
            Err(error) => outcome::stash_error(records, &error)
                .and_then(|payload| store(Ending::Failed, payload))
                .map_err(|_| error),
        };
        if let Err(error) = recorded {
            return self.leave_unrecorded(key, error);
        }
        self.folder.drop_parcels(job.asked.owner);
        self.board.remove(job.row);
        let waiters = self.unfinished.remove(key).into_iter().flat_map(|it| it.waiters);
        waiters.for_each(|waiter| (waiter.then)(self));
    }

    /// Fails a job in this engine only. On disk it is unfinished, with all that it has stored.
    fn leave_unrecorded(&mut self, key: &str, error: Error) {
        self.set_phase(key, Phase::Unrecorded(error));
        let unfinished = self.unfinished.get_mut(key).expect("the job is unfinished");
        drop(self.folder.records().set_suspended(unfinished.job.row));
        mem::take(&mut unfinished.waiters).into_iter().for_each(|waiter| (waiter.then)(self));
    }

    /// Gives the job with this key another turn, if the folder has failed it.
    pub(super) fn retry_unrecorded(&mut self, key: &str) {
        if let Some(Unfinished { job, phase: Phase::Unrecorded(_), .. }) = self.unfinished.get(key)
            && job.standing != Standing::Cancelled
        {
            self.admit(job.clone());
        }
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
            Some(Phase::Running(watcher)) => Sighting::Running(watcher.progress()),
            Some(Phase::Blocked(reason)) => Sighting::Blocked(reason.clone()),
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
            Phase::Running(watcher) => watcher.cancel(),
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
        if has_ended {
            self.records().forget(key)?;
        }
        Ok(has_ended)
    }
}

fn cancelled() -> Error {
    Error::new(FailureKind::Cancelled, "cancelled by its ticket")
}
