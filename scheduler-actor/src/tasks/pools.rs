//! Pools and their jobs, in the order of their claims. Each is known only while it has work.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{JobId, RunId};

use super::SetId;
use super::fair::FairQueue;
use crate::{JobOrder, Map, Pool, Time};

/// How many pools, and how many jobs of each, are asked about one slot.
const MAX_ASKED: usize = 32;
/// A job is small until it has had this much slot time.
const SMALL_JOB: Duration = Duration::from_millis(10);
/// A small job is *fresh* for this long. A crowd that came together soon ceases to be, so that one
/// that comes later need not wait for each of them to have a turn.
const FRESH_FOR: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct Pools {
    between: FairQueue<Arc<str>>,
    within: Map<Arc<str>, PoolWork>,
    jobs: Map<JobId, JobWork>,
    /// The small jobs that have a task to launch, and no run.
    unstarted: BTreeSet<JobId>,
    /// When the latest jobs came, oldest first. Some have gone.
    arrivals: VecDeque<(Time, JobId)>,
    /// The runs that wait for services, of all pools.
    waiting: usize,
}

#[derive(Debug)]
pub(super) struct PoolWork {
    jobs: FairQueue<JobId>,
    /// Those of its jobs together.
    pub(super) threads: usize,
    /// How many of them wait for services.
    pub(super) waiting: usize,
    /// For each worker.
    pub(super) max_waiting: usize,
}

/// What a job has to do.
#[derive(Debug, Default)]
pub(super) struct JobWork {
    pub(super) pool: Arc<str>,
    sets: BTreeSet<SetId>,
    /// Those of them with a task to launch.
    pub(super) pending: BTreeSet<SetId>,
    /// Its runs that have lent their slots and want them back.
    pub(super) paused: BTreeSet<RunId>,
    /// How many runs it has, parked or not, that have not been told to stop.
    pub(super) threads: usize,
    /// How many of them wait for services.
    pub(super) waiting: usize,
    /// Whether it may not start yet, because of leftover threads.
    pub(super) is_held: bool,
    is_stale: bool,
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
            unstarted: BTreeSet::new(),
            arrivals: VecDeque::new(),
            waiting: 0,
        }
    }
}

impl Pools {
    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.within.is_empty() && self.between.is_empty()
    }

    /// Forgets what the pools that have left were owed, or owed.
    pub(super) fn forget_absent(&mut self) {
        self.between.forget_absent();
    }

    pub(super) fn job(&self, job: JobId) -> &JobWork {
        &self.jobs[&job]
    }

    pub(super) fn find(&self, job: JobId) -> Option<&JobWork> {
        self.jobs.get(&job)
    }

    pub(super) fn of(&self, pool: &str) -> &PoolWork {
        &self.within[pool]
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// The first few jobs that want a slot and are able to use one, best claim first.
    pub(super) fn claimants(
        &self,
        is_able: &impl Fn(JobId) -> bool,
    ) -> impl Iterator<Item = JobId> {
        let able_jobs = move |pool| {
            let jobs = self.within[pool].jobs.wanting().copied();
            let mut able = jobs.filter(move |job| is_able(*job)).take(MAX_ASKED).peekable();
            able.peek().is_some().then_some(able)
        };
        self.between.wanting().filter_map(able_jobs).take(MAX_ASKED).flatten()
    }

    /// The small jobs that have a task to launch and no run, oldest first.
    pub(super) fn unstarted(&self) -> impl DoubleEndedIterator<Item = JobId> {
        self.unstarted.iter().copied()
    }

    /// Whether a job's pool has had no more than its share, and would give the job a slot.
    pub(super) fn is_under_share(&self, job: JobId) -> bool {
        let pool = &self.jobs[&job].pool;
        self.between.is_under_share(pool) && self.within[pool].jobs.is_in_turn(&job)
    }

    /// Whether `holder` must let a job of a pool that is under its share start.
    pub(super) fn must_yield(&self, holder: JobId, newcomer: JobId) -> bool {
        let (holding, wanting) = (&self.jobs[&holder].pool, &self.jobs[&newcomer].pool);
        holding != wanting && !self.between.needs_its_slots_more(holding, wanting)
    }

    /// Whether a live job has nothing to run just now, and is small.
    pub(super) fn is_waiting_and_small(&self, job: JobId) -> bool {
        let is_waiting =
            |work: &JobWork| !work.ended && work.pending.is_empty() && work.paused.is_empty();
        self.jobs.get(&job).is_some_and(|work| is_waiting(work) && work.used < SMALL_JOB)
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
            true => claimant != holder && self.within[wanting].jobs.outranks(&claimant, &holder),
            false => self.between.outranks(wanting, holding),
        }
    }

    /// Orders the holders of slots: the greatest has the worst claim.
    pub(super) fn hold(&self, job: JobId) -> impl Ord + use<> {
        let pool = &self.jobs[&job].pool;
        (self.between.hold(pool), self.within[pool].jobs.hold(&job))
    }

    /// Says whether the job is new.
    pub(super) fn add_set(&mut self, now: Time, job: JobId, pool: &Pool, set: SetId) -> bool {
        if let Some(work) = self.jobs.get_mut(&job) {
            work.sets.insert(set);
            return false;
        }
        let own = self.within.entry(Arc::clone(&pool.name)).or_insert_with(|| {
            self.between.join(Arc::clone(&pool.name), pool.weight, pool.min_share);
            let (jobs, max_waiting) = (FairQueue::new(pool.order), pool.max_waiting_runs);
            PoolWork { jobs, threads: 0, waiting: 0, max_waiting }
        });
        own.jobs.join(job, 1, 0);
        let work =
            JobWork { pool: Arc::clone(&pool.name), sets: [set].into(), ..JobWork::default() };
        self.jobs.insert(job, work);
        self.arrivals.push_back((now, job));
        self.update(job, |_| {});
        true
    }

    /// Takes their freshness from the jobs that came too long ago.
    pub(super) fn age_jobs(&mut self, now: Time) {
        while let Some((_, job)) = self.arrivals.pop_front_if(|(came, _)| now - *came >= FRESH_FOR)
        {
            if self.jobs.contains_key(&job) {
                self.update(job, |work| work.is_stale = true);
            }
        }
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
        self.between.add_slots(&self.jobs[&job].pool, slots);
        self.pool_of(job).jobs.add_slots(&job, slots);
    }

    pub(super) fn add_threads(&mut self, job: JobId, threads: isize) {
        let add = |count: &mut usize| {
            *count = count.checked_add_signed(threads).expect("only a held thread is given up");
        };
        add(&mut self.pool_of(job).threads);
        self.update(job, |work| add(&mut work.threads));
    }

    pub(super) fn add_waiting(&mut self, job: JobId, runs: isize) {
        let add = |count: &mut usize| *count = count.strict_add_signed(runs);
        add(&mut self.waiting);
        add(&mut self.pool_of(job).waiting);
        add(&mut self.jobs.get_mut(&job).expect("a job outlives its runs").waiting);
    }

    pub(super) fn charge(&mut self, job: JobId, time: Duration) {
        let work = self.jobs.get_mut(&job).expect("a job outlives its runs");
        let has_grown = work.used < SMALL_JOB && work.used + time >= SMALL_JOB;
        work.used += time;
        self.between.charge(&work.pool, time);
        self.pool_of(job).jobs.charge(&job, time);
        if has_grown {
            self.update(job, |_| {});
        }
    }

    /// Changes a job's work, and with it the job's and the pool's places in their queues.
    pub(super) fn update(&mut self, job: JobId, change: impl FnOnce(&mut JobWork)) {
        let work = self.jobs.get_mut(&job).expect("a job outlives its task sets");
        change(work);
        let pool = self.within.get_mut(&work.pool).expect("a pool outlives its jobs");
        let is_small = !work.ended && work.used < SMALL_JOB;
        pool.jobs.set_fresh(&job, is_small && !work.is_stale);
        self.between.set_fresh(&work.pool, pool.jobs.has_fresh_member());
        let has_task = !work.pending.is_empty() && !work.is_held;
        pool.jobs.set_wanting(&job, has_task || !work.paused.is_empty());
        self.between.set_wanting(&work.pool, pool.jobs.is_wanted());
        match is_small && has_task && work.threads == 0 {
            true => self.unstarted.insert(job),
            false => self.unstarted.remove(&job),
        };
        if work.ended && work.sets.is_empty() {
            pool.jobs.leave(&job);
            if pool.jobs.is_empty() {
                self.between.leave_for_now(&work.pool);
                self.within.remove(&work.pool);
            }
            self.jobs.remove(&job);
        }
    }

    fn pool_of(&mut self, job: JobId) -> &mut PoolWork {
        self.within.get_mut(&self.jobs[&job].pool).expect("a pool outlives its jobs")
    }
}
