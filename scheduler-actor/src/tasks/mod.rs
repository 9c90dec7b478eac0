//! The task scheduler's state machine: task sets in, runs out.
//!
//! Tasks go to workers in *runs*, batches sized so that the round trip costs little. A free slot
//! goes to the job with the best claim, and when none is free, a run with a worse claim lends its own.

mod alarms;
mod exclusion;
mod fair;
mod keeping;
mod lending;
mod locality;
mod membership;
mod offers;
mod pools;
mod runs;
mod set;
mod speculation;
mod starts;
mod stuck;
mod threads;
mod waiting;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, JobId, Node, RunId, StageId, WorkerId};

use self::alarms::Alarms;
use self::exclusion::Bans;
use self::keeping::KeptSlot;
pub use self::locality::Preference;
use self::pools::Pools;
use self::runs::Run;
use self::set::TaskSet;
use self::stuck::Ledger;
use self::threads::Shortage;
use self::workers::Workers;
use crate::backend::{
    self, Assignment, Launch, RunNews, StageAttempt, TaskReport, WorkerLoss, WorkerSpec,
};
use crate::{JobLabel, Leftover, LeftoverChange, LeftoverId, Map, Notice, Pool, Settings, Time};

/// After an idle spell this long, every pool starts anew.
const FRESH_START: Duration = Duration::from_millis(100);

/// The tasks of one stage attempt.
#[derive(Debug)]
pub struct TaskSetSpec {
    /// What they share.
    pub attempt: Arc<StageAttempt>,
    /// What they compute.
    pub dataset: Arc<Node>,
    /// What the user knows the attempt's job by.
    pub label: JobLabel,
    /// The pool of that job.
    pub pool: Arc<Pool>,
    /// Failures of one task that abort the stage.
    pub max_attempts: u32,
    /// Each task's index and partition, by rising index. Never empty.
    pub tasks: Vec<(u32, u32)>,
    /// Where each task would like to run. Empty if none minds.
    pub preferences: Vec<Preference>,
}

/// What the DAG scheduler asks of the task scheduler.
#[derive(Debug)]
pub enum Order {
    /// Run these tasks.
    Submit(TaskSetSpec),
    /// An earlier attempt has finished these indexes of the stage.
    MarkDone(StageId, Vec<u32>),
    /// Stop every attempt at the stage.
    CancelStage(StageId),
    /// The job will have no more stages.
    ForgetJob(JobId),
}

/// What the task scheduler tells the DAG scheduler.
#[derive(Debug)]
pub enum News {
    /// A run ended. Each run is reported once.
    TasksEnded(Arc<EndedRun>),
    /// Every task of the attempt has succeeded.
    StageCompleted(Arc<StageAttempt>),
    /// A task of the attempt cannot succeed.
    StageAborted(Arc<StageAttempt>, Failure),
    /// A job cannot be given a thread, and must fail with this.
    JobRefused(JobId, Failure),
    /// A live task asks for the right to commit.
    CommitRequested(Arc<Launch>, Assignment),
    /// A worker joined.
    WorkerAdded(WorkerSpec),
    /// A worker went. No report of its runs follows.
    WorkerLost(WorkerId, WorkerLoss),
}

/// A run that has ended.
#[derive(Debug)]
pub struct EndedRun {
    /// What it was given.
    pub launch: Arc<Launch>,
    /// When.
    pub launched_at: Time,
    /// A report for each of its first tasks, at least one.
    pub reports: Vec<TaskReport>,
}

impl EndedRun {
    /// The tasks that it began, each with its report.
    pub fn tasks(&self) -> impl Iterator<Item = (&Assignment, &TaskReport)> {
        self.launch.tasks.iter().zip(&self.reports)
    }
}

/// What the task scheduler hears.
#[derive(Debug)]
pub enum Event {
    /// From the DAG scheduler.
    Ordered(Order),
    /// A worker joined.
    WorkerAdded(WorkerSpec),
    /// A worker went, for the reason given.
    WorkerLost(WorkerId, WorkerLoss, String),
    /// From a run.
    Run(RunId, RunNews),
    /// A thread outside any run goes on after its job. It is known by this number.
    HelperLeftOver(u64, Arc<Leftover>),
    /// That thread has returned.
    HelperReturned(u64),
    /// The time from [`TaskScheduler::next_wake`] has come.
    Woke,
}

/// What the task scheduler asks for.
#[derive(Debug)]
pub enum Command {
    /// Of the backend.
    Backend(backend::Command),
    /// Tell the DAG scheduler.
    Dag(News),
    /// Tell whoever watches.
    Notify(Notice),
    /// Tell whoever admits jobs, and whoever watches, of the stuck threads.
    Stuck(LeftoverChange),
}

/// A stage and the number of one of its attempts.
type SetId = (StageId, u32);

fn set_id(attempt: &StageAttempt) -> SetId {
    (attempt.stage, attempt.number)
}

fn sets_of(stage: StageId) -> RangeInclusive<SetId> {
    (stage, 0)..=(stage, u32::MAX)
}

/// Decides which task runs where and when, and whether a failed one is tried again.
#[derive(Debug)]
pub struct TaskScheduler {
    settings: Settings,
    now: Time,
    sets: BTreeMap<SetId, TaskSet>,
    pools: Pools,
    runs: Map<RunId, Run>,
    /// The runs that hold a slot.
    active: BTreeSet<RunId>,
    /// Oldest first.
    kept: Vec<KeptSlot>,
    /// When the new jobs that still wait for a slot are given one, whatever their claims.
    starts_due: Option<Time>,
    ledger: Ledger,
    shortages: BTreeMap<WorkerId, Shortage>,
    workers: Workers,
    bans: Bans,
    alarms: Alarms,
    /// When to give up on the task sets, while they have no worker at all.
    workers_due: Option<Time>,
    last_rebalance: Time,
    /// The run at which the next rebalancing begins.
    rebalance_from: RunId,
    next_run: u64,
    next_task: u64,
    out: Vec<Command>,
}

impl TaskScheduler {
    /// Makes a scheduler with no workers.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            now: Time::default(),
            sets: BTreeMap::new(),
            pools: Pools::default(),
            runs: Map::default(),
            active: BTreeSet::new(),
            kept: Vec::new(),
            starts_due: None,
            ledger: Ledger::default(),
            shortages: BTreeMap::new(),
            workers: Workers::default(),
            bans: Bans::default(),
            alarms: Alarms::default(),
            workers_due: None,
            last_rebalance: Time::default(),
            rebalance_from: RunId(0),
            next_run: 0,
            next_task: 0,
            out: Vec::new(),
        }
    }

    /// Takes one event, and returns what to do about it, in order.
    pub fn handle(&mut self, now: Time, event: Event) -> impl Iterator<Item = Command> {
        if self.runs.is_empty() && now - self.now >= FRESH_START {
            self.pools.forget_absent();
        }
        self.now = now;
        // Timers are checked on every event, because a busy mailbox delays them.
        self.ring_alarms();
        let new_claim = matches!(event, Event::Ordered(Order::Submit(_)));
        let ends_keeping = new_claim
            || matches!(event, Event::Ordered(Order::ForgetJob(_)) | Event::WorkerLost(..));
        if ends_keeping || self.kept_until().is_some_and(|due| due <= now) {
            self.free_kept_slots();
        }
        match event {
            Event::Ordered(Order::Submit(spec)) => self.on_submitted(spec),
            Event::Ordered(Order::MarkDone(stage, indexes)) => self.on_marked_done(stage, &indexes),
            Event::Ordered(Order::CancelStage(stage)) => self.cancel_stage(stage),
            Event::Ordered(Order::ForgetJob(job)) => self.on_job_forgotten(job),
            Event::WorkerAdded(spec) => self.on_worker_added(spec),
            Event::WorkerLost(worker, loss, reason) => self.on_worker_lost(worker, loss, &reason),
            Event::Run(run, RunNews::Ended(reports)) => {
                let held = self.active.get(&run).map(|run| Arc::clone(&self.runs[run].launch));
                self.on_run_ended(run, reports);
                if let Some(held) = held {
                    self.keep_slot(held.attempt.job, held.worker);
                }
            }
            Event::Run(run, RunNews::NoThread) => self.on_no_thread(run),
            Event::Run(run, RunNews::Blocked) => self.on_run_blocked(run),
            Event::Run(run, RunNews::Waiting(load)) => self.on_run_waiting(run, load),
            Event::Run(run, RunNews::Unblocked) => self.on_run_unblocked(run),
            Event::Run(run, RunNews::CommitRequested(task)) => self.on_commit_requested(run, task),
            Event::HelperLeftOver(id, thread) => self.add_leftover(LeftoverId::Helper(id), thread),
            Event::HelperReturned(id) => self.remove_leftover(LeftoverId::Helper(id)),
            Event::Woke => {}
        }
        self.review_held_jobs();
        self.await_workers();
        self.fill_free_slots();
        if self.next_rebalance().is_some_and(|due| new_claim || due <= now) {
            self.rebalance();
            self.fill_free_slots();
        }
        self.start_overdue_jobs();
        self.out.drain(..)
    }

    /// When it next needs [`Event::Woke`]. Never, while it has nothing to do.
    pub fn next_wake(&self) -> Option<Time> {
        let ban = self.bans.next_ending().filter(|_| self.pools.is_wanted());
        let alarm = self.alarms.next().map(|(due, _)| due);
        let for_slots = [self.next_rebalance(), self.kept_until(), self.starts_due];
        let for_threads = [self.ledger.next_stuck(), self.next_thread_retry()];
        [alarm, ban, self.workers_due]
            .into_iter()
            .chain(for_slots)
            .chain(for_threads)
            .flatten()
            .min()
    }

    /// Whether a slot has no task running, and no stuck thread or call that might use its core.
    pub(crate) fn has_free_slot(&self) -> bool {
        self.active.len() < self.workers.slots()
            && !self.ledger.has_stuck_threads()
            && self.pools.waiting() == 0
    }

    /// Whether it holds no record of any job, task set or run.
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
            && self.runs.is_empty()
            && self.active.is_empty()
            && self.kept.is_empty()
            && self.ledger.is_empty()
            && self.pools.is_empty()
            && self.alarms.next().is_none()
    }

    fn ring_alarms(&mut self) {
        while let Some((_, id)) = self.alarms.next().filter(|(due, _)| *due <= self.now) {
            self.copy_stragglers(id);
            if self.review_set(id) {
                self.workers.offer_again();
            }
        }
        while self.bans.next_ending().is_some_and(|due| due <= self.now) {
            self.bans.end_next();
            self.workers.offer_again();
        }
        self.pools.age_jobs(self.now);
        self.mark_stuck_threads();
        self.end_shortages();
    }

    fn on_submitted(&mut self, spec: TaskSetSpec) {
        let id = set_id(&spec.attempt);
        self.charge_time_alone();
        if self.pools.add_set(self.now, spec.attempt.job, &spec.pool, id) {
            self.hold_if_barred(spec.attempt.job);
        }
        self.sets.insert(id, TaskSet::new(spec, self.settings.locality_wait, &self.workers));
        self.review_set(id);
    }

    fn on_job_forgotten(&mut self, job: JobId) {
        // A stage that it shared with another job goes on in its name.
        self.release_held_job(job);
        self.pools.forget_job(job);
    }

    fn on_marked_done(&mut self, stage: StageId, indexes: &[u32]) {
        if let Some((&id, set)) = self.sets.range_mut(sets_of(stage)).next_back() {
            indexes.iter().for_each(|index| set.mark_done(*index));
            self.review_set(id);
        }
    }

    fn cancel_stage(&mut self, stage: StageId) {
        let ids: Vec<_> = self.sets.range(sets_of(stage)).map(|(id, _)| *id).collect();
        for id in ids {
            let set = self.set_mut(id);
            set.close();
            for run in set.runs.clone() {
                self.kill(run);
            }
            self.review_set(id);
        }
    }

    /// Acts on a set that may have finished, or gained or lost work. Says whether it wants a slot.
    fn review_set(&mut self, id: SetId) -> bool {
        let set = self.sets.get_mut(&id).expect("a task set is kept until its last run has ended");
        if set.is_open() && set.is_complete() {
            self.out.push(Command::Dag(News::StageCompleted(Arc::clone(&set.attempt))));
            self.blame_workers(id);
            // Whatever still runs for this stage is a duplicate.
            self.cancel_stage(id.0);
            return false;
        }
        self.alarms.follow(self.now, id, set);
        let wants_slot = set.wants_slot() && !set.waiting.are_enough_everywhere(&self.workers);
        let job = set.attempt.job;
        // Only the first few claimants are asked, so one that leaves makes way for another.
        if self.pools.set_pending(job, id, wants_slot) {
            self.workers.offer_again();
        }
        if !set.is_open() && set.runs.is_empty() {
            self.sets.remove(&id);
            self.pools.remove_set(job, id);
        }
        wants_slot
    }

    fn set_mut(&mut self, id: SetId) -> &mut TaskSet {
        self.sets.get_mut(&id).expect("a task set is kept until its last run has ended")
    }
}
