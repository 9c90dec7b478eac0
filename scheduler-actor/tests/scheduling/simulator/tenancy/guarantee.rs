//! What the manual promises to tenants, checked by counts that owe nothing to the scheduler's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, JobId, RunId};
use tindra_scheduler_actor::backend::{Command, Signal, WorkerSpec};
use tindra_scheduler_actor::{LeftoverChange, LeftoverId, Notice, Settings, Time};

use super::tenants::{Conduct, MAX_WAITING_RUNS, Request};
use crate::rig::Effect;

const START_WITHIN: Duration = Duration::from_millis(10);
const STUCK_AFTER: Duration = Duration::from_secs(2);
/// So many pools may be stuck, and so many must have running jobs before all places are taken.
const POOLS_BORNE: usize = 64;

/// A hard case, which some seed must come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    StartBeside64StuckPools,
    StartBesideAFullQueue,
    StartWithNoSpareThread,
    PoolRefused,
    EngineRefused,
    RefusedForWantOfThreads,
}

impl Sight {
    pub const ALL: [Self; 6] = [
        Self::StartBeside64StuckPools,
        Self::StartBesideAFullQueue,
        Self::StartWithNoSpareThread,
        Self::PoolRefused,
        Self::EngineRefused,
        Self::RefusedForWantOfThreads,
    ];
}

pub struct Guarantee {
    pub sights: BTreeSet<Sight>,
    /// Once the OS has refused a thread, jobs are only promised to end.
    pub is_out_of_threads: bool,
    slots: usize,
    spare_threads: usize,
    max_running_jobs: usize,
    pool_of: BTreeMap<JobId, Arc<str>>,
    queued: BTreeSet<JobId>,
    running: BTreeSet<JobId>,
    /// The live jobs that have had no run.
    unstarted: BTreeSet<JobId>,
    /// Those that must have one, and by when.
    owed: BTreeMap<JobId, Time>,
    /// Those that came to a pool with its fill of stuck threads, and must have none.
    barred: BTreeSet<JobId>,
    /// The jobs whose tasks wait for a service.
    callers: BTreeSet<JobId>,
    /// The runs that have not been killed.
    live_runs: BTreeMap<RunId, JobId>,
    /// Each with its job, and when it will be stuck.
    leftovers: BTreeMap<LeftoverId, (JobId, Time)>,
    /// Those that have not been reported as stuck, by that time.
    unreported: BTreeSet<(Time, LeftoverId)>,
    stuck: BTreeMap<Arc<str>, usize>,
}

impl Guarantee {
    pub fn new(worker: &WorkerSpec, settings: &Settings) -> Self {
        let (sights, pool_of, queued, running, unstarted, owed) = Default::default();
        let (barred, callers, live_runs, leftovers, unreported, stuck) = Default::default();
        Self {
            sights,
            is_out_of_threads: false,
            slots: worker.slots,
            spare_threads: worker.spare_threads,
            max_running_jobs: settings.max_running_jobs,
            pool_of,
            queued,
            running,
            unstarted,
            owed,
            barred,
            callers,
            live_runs,
            leftovers,
            unreported,
            stuck,
        }
    }

    pub fn on_submitted(&mut self, job: JobId, request: &Request) {
        self.pool_of.insert(job, Arc::clone(&request.pool.name));
        self.queued.insert(job);
        self.unstarted.insert(job);
        if request.conduct == Conduct::Calls {
            self.callers.insert(job);
        }
        if self.has_its_fill(&request.pool.name) {
            self.barred.insert(job);
        }
        if self.running.len() == self.max_running_jobs {
            let pools = self.pools_of(self.running.iter());
            assert!(pools >= POOLS_BORNE, "{pools} pools have taken every place");
        } else if request.is_under_share && !self.is_left_no_place(&request.pool.name) {
            self.owed.insert(job, request.at + START_WITHIN);
        }
    }

    /// The last places are for pools that have few running jobs, and the very last for those with none.
    fn is_left_no_place(&self, pool: &str) -> bool {
        let kept = match self.running.iter().filter(|job| *self.pool_of[job] == *pool).count() {
            0 => 0,
            1..4 => POOLS_BORNE,
            _ => 2 * POOLS_BORNE,
        };
        self.running.len() + kept >= self.max_running_jobs
    }

    pub fn on_merge_left(&mut self, now: Time, job: JobId) {
        self.leave(now, LeftoverId::Helper(job.0), job);
    }

    pub fn on_merge_returned(&mut self, job: JobId) {
        self.on_returned(LeftoverId::Helper(job.0));
    }

    pub fn check(&mut self, now: Time, effect: &Effect) {
        match effect {
            Effect::Notice(Notice::JobStarted(job, _)) => {
                self.queued.remove(job);
                self.running.insert(*job);
            }
            Effect::Backend(Command::Launch(launch)) => {
                self.live_runs.insert(launch.run, launch.attempt.job);
                if self.unstarted.remove(&launch.attempt.job) {
                    self.on_first_launch(now, launch.attempt.job);
                }
            }
            Effect::Backend(Command::Signal(_, run, Signal::Kill)) => {
                let job = self.live_runs.remove(run).expect("a run is killed once");
                self.leave(now, LeftoverId::Run(*run), job);
            }
            Effect::Ended(run) => {
                self.live_runs.remove(&run.launch.run);
                self.on_returned(LeftoverId::Run(run.launch.run));
            }
            Effect::Stuck(LeftoverChange::Added(id, thread)) => {
                let (job, due) = self.leftovers[id];
                assert_eq!((thread.job, &thread.pool, due), (job, &self.pool_of[&job], now));
                self.unreported.remove(&(due, *id));
                *self.stuck.entry(Arc::clone(&thread.pool)).or_default() += 1;
            }
            Effect::Settled(job, outcome) => self.on_settled(*job, outcome.as_ref().err()),
            _ => {}
        }
    }

    fn leave(&mut self, now: Time, id: LeftoverId, job: JobId) {
        self.leftovers.insert(id, (job, now + STUCK_AFTER));
        self.unreported.insert((now + STUCK_AFTER, id));
    }

    fn on_returned(&mut self, id: LeftoverId) {
        if let Some((job, due)) = self.leftovers.remove(&id)
            && !self.unreported.remove(&(due, id))
        {
            *self.stuck.get_mut(&self.pool_of[&job]).unwrap() -= 1;
        }
    }

    fn on_first_launch(&mut self, now: Time, job: JobId) {
        assert!(!self.barred.contains(&job), "job {job} starts in a pool that has its fill");
        if self.owed.remove(&job).is_none_or(|due| due < now) {
            return;
        }
        let full_pools = self.stuck.keys().filter(|pool| self.has_its_fill(pool)).count();
        let sights = [
            (Sight::StartBeside64StuckPools, full_pools >= POOLS_BORNE),
            (Sight::StartBesideAFullQueue, self.running.len() > 128 && self.queued.len() > 50),
            (Sight::StartWithNoSpareThread, self.live_runs.len() > 4 * self.slots + 10),
        ];
        self.sights.extend(sights.into_iter().filter(|(_, is)| *is).map(|(sight, _)| sight));
    }

    fn on_settled(&mut self, job: JobId, failure: Option<&Failure>) {
        self.queued.remove(&job);
        self.running.remove(&job);
        self.unstarted.remove(&job);
        let was_owed = self.owed.remove(&job).is_some();
        match failure.map(|failure| failure.kind) {
            None => {}
            Some(FailureKind::TimedOut) => {
                assert!(!was_owed || self.is_excused(), "job {job} never started");
            }
            Some(FailureKind::Overloaded) => {
                self.sights.insert(self.reason_to_refuse(job));
            }
            Some(_) => panic!("job {job} failed: {failure:?}"),
        }
    }

    fn reason_to_refuse(&self, job: JobId) -> Sight {
        if self.has_its_fill(&self.pool_of[&job]) {
            Sight::PoolRefused
        } else if self.stuck.len() > POOLS_BORNE {
            Sight::EngineRefused
        } else {
            assert!(self.is_out_of_threads, "job {job} was refused for what others did");
            Sight::RefusedForWantOfThreads
        }
    }

    fn has_its_fill(&self, pool: &str) -> bool {
        self.stuck.get(pool).is_some_and(|threads| *threads >= 2 * self.slots + 4)
    }

    fn pools_of<'a>(&self, jobs: impl Iterator<Item = &'a JobId>) -> usize {
        jobs.map(|job| &self.pool_of[job]).collect::<BTreeSet<_>>().len()
    }

    fn is_excused(&self) -> bool {
        self.is_out_of_threads
            || self.pools_of(self.leftovers.values().map(|(job, _)| job)) > POOLS_BORNE
    }

    /// What must hold when no mailbox has mail.
    pub fn check_at_rest(&mut self, now: Time) {
        if let Some((job, _)) = self.owed.first_key_value().filter(|(_, due)| **due < now) {
            assert!(self.is_excused(), "job {job} has not started within {START_WITHIN:?}");
            self.owed.pop_first();
        }
        if let Some((due, id)) = self.unreported.first() {
            assert!(now < *due, "{id:?} is stuck, and nobody was told");
        }
        let (waiting, others): (Vec<_>, Vec<_>) =
            self.live_runs.values().partition(|job| self.callers.contains(job));
        let bound = self.slots + self.spare_threads + self.slots * self.running.len();
        assert!(others.len() <= bound, "{} threads are in use", others.len());
        let callers: BTreeSet<_> = waiting.iter().copied().collect();
        let bound =
            MAX_WAITING_RUNS * self.pools_of(callers.iter().copied()) + self.slots * callers.len();
        assert!(waiting.len() <= bound, "{} threads wait for services", waiting.len());
        let overdue = self.barred.iter().find(|job| self.running.contains(job));
        assert_eq!(overdue, None, "a job waits in a pool that has its fill");
    }

    pub fn assert_every_job_has_ended(&self) {
        let live: Vec<_> = self.queued.iter().chain(&self.running).collect();
        assert!(live.is_empty(), "jobs {live:?} hang beside stuck threads");
    }
}
