//! Pools and their jobs, in the order of their claims. Each is known only while it has work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{JobId, RunId};

use super::SetId;
use super::fair::FairQueue;
use crate::{JobOrder, Map, Pool};

/// How many pools, and how many jobs of each, are asked about one slot.
const MAX_ASKED: usize = 32;

#[derive(Debug)]
pub(super) struct Pools {
    between: FairQueue<Arc<str>>,
    within: Map<Arc<str>, FairQueue<JobId>>,
    jobs: Map<JobId, JobWork>,
}

/// What a job has to do.
#[derive(Debug)]
pub(super) struct JobWork {
    pool: Arc<str>,
    sets: BTreeSet<SetId>,
    /// Those of them with a task to launch.
    pub(super) pending: BTreeSet<SetId>,
    /// Its runs that have lent their slots and want them back.
    pub(super) paused: BTreeSet<RunId>,
    /// How many runs it has, parked or not.
    pub(super) runs: usize,
    /// The slot time that it has had.
    pub(super) used: Duration,
    /// Until then it is remembered between stages, so that it is a newcomer only once.
    ended: bool,
}

impl Default for Pools {
    fn default() -> Self {
        Self {
            between: FairQueue::new(JobOrder::Fair),
            within: Map::default(),
            jobs: Map::default(),
        }
    }
}

impl Pools {
    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.within.is_empty() && self.between.is_empty()
    }

    pub(super) fn job(&self, job: JobId) -> &JobWork {
        &self.jobs[&job]
    }

    /// The first few jobs that want a slot, best claim first.
    pub(super) fn claimants(&self) -> impl Iterator<Item = JobId> {
        let jobs = |pool| self.within[pool].wanting().take(MAX_ASKED).copied();
        self.between.wanting().take(MAX_ASKED).flat_map(jobs)
    }

    /// Whether a live job has nothing to run just now, and has had less slot time than `age`.
    pub(super) fn is_waiting_and_younger(&self, job: JobId, age: Duration) -> bool {
        let is_waiting =
            |work: &JobWork| !work.ended && work.pending.is_empty() && work.paused.is_empty();
        self.jobs.get(&job).is_some_and(|work| is_waiting(work) && work.used < age)
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.between.is_wanted()
    }

    /// Whether a job wants a slot that another could have.
    pub(super) fn is_contended(&self) -> bool {
        self.jobs.len() > 1 && self.is_wanted()
    }

    /// Whether `claimant` should have a slot that `holder` has.
    pub(super) fn outranks(&self, claimant: JobId, holder: JobId) -> bool {
        let (wanting, holding) = (&self.jobs[&claimant].pool, &self.jobs[&holder].pool);
        match wanting == holding {
            true => claimant != holder && self.within[wanting].outranks(&claimant, &holder),
            false => self.between.outranks(wanting, holding),
        }
    }

    /// Orders the holders of slots: the greatest has the worst claim.
    pub(super) fn hold(&self, job: JobId) -> impl Ord + use<> {
        let pool = &self.jobs[&job].pool;
        (self.between.hold(pool), self.within[pool].hold(&job))
    }

    pub(super) fn add_set(&mut self, job: JobId, pool: &Pool, set: SetId) {
        let work = self.jobs.entry(job).or_insert_with(|| {
            let jobs = self.within.entry(Arc::clone(&pool.name)).or_insert_with(|| {
                self.between.join(Arc::clone(&pool.name), pool.weight, pool.min_share);
                FairQueue::new(pool.order)
            });
            jobs.join(job, 1, 0);
            let (sets, pending, paused, used) = Default::default();
            JobWork {
                pool: Arc::clone(&pool.name),
                sets,
                pending,
                paused,
                runs: 0,
                used,
                ended: false,
            }
        });
        work.sets.insert(set);
    }

    pub(super) fn remove_set(&mut self, job: JobId, set: SetId) {
        self.update(job, |work| _ = work.sets.remove(&set));
    }

    pub(super) fn forget_job(&mut self, job: JobId) {
        if self.jobs.contains_key(&job) {
            self.update(job, |work| work.ended = true);
        }
    }

    /// Says whether that is a change.
    pub(super) fn set_pending(&mut self, job: JobId, set: SetId, pending: bool) -> bool {
        let changed = self.jobs[&job].pending.contains(&set) != pending;
        if changed {
            self.update(job, |work| match pending {
                true => _ = work.pending.insert(set),
                false => _ = work.pending.remove(&set),
            });
        }
        changed
    }

    pub(super) fn add_slots(&mut self, job: JobId, slots: isize) {
        let pool = &self.jobs[&job].pool;
        self.between.add_slots(pool, slots);
        self.within.get_mut(pool).expect("a pool outlives its jobs").add_slots(&job, slots);
    }

    pub(super) fn charge(&mut self, job: JobId, time: Duration) {
        let work = self.jobs.get_mut(&job).expect("a job outlives its runs");
        work.used += time;
        self.between.charge(&work.pool, time);
        self.within.get_mut(&work.pool).expect("a pool outlives its jobs").charge(&job, time);
    }

    /// Changes a job's work, and with it the job's and the pool's places in their queues.
    pub(super) fn update(&mut self, job: JobId, change: impl FnOnce(&mut JobWork)) {
        let work = self.jobs.get_mut(&job).expect("a job outlives its task sets");
        change(work);
        let jobs = self.within.get_mut(&work.pool).expect("a pool outlives its jobs");
        jobs.set_wanting(&job, !work.pending.is_empty() || !work.paused.is_empty());
        self.between.set_wanting(&work.pool, jobs.is_wanted());
        if work.ended && work.sets.is_empty() {
            jobs.leave(&job);
            if jobs.is_empty() {
                self.between.leave_for_now(&work.pool);
                self.within.remove(&work.pool);
            }
            self.jobs.remove(&job);
        }
    }
}
