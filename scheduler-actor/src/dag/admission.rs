//! Which queued job starts next, within the limits on running jobs.
//!
//! A place cannot be taken back, so the last ones go only to pools that have few or none.

use std::collections::BTreeSet;
use std::sync::Arc;

use tindra_lineage::JobId;

use crate::{Map, Pool, Settings};

/// So many places are never kept back, so that a small limit means just what it says.
const OPEN_PLACES: usize = 64;
/// A pool with fewer running jobs than this has few.
const FEW_JOBS: usize = 4;

#[derive(Debug)]
pub(super) struct JobQueue {
    room: usize,
    /// The last so many places are for pools with no running job, and as many again for those with few.
    kept: usize,
    pools: Map<Arc<str>, PoolJobs>,
    /// Pools that could start a job: the one with the fewest running first, then by oldest job.
    ready: BTreeSet<(usize, JobId, Arc<str>)>,
}

#[derive(Debug, Default)]
struct PoolJobs {
    running: usize,
    queued: BTreeSet<JobId>,
    limit: usize,
}

impl PoolJobs {
    fn rank(&self, name: &Arc<str>) -> Option<(usize, JobId, Arc<str>)> {
        let next = self.queued.first().filter(|_| self.running < self.limit)?;
        Some((self.running, *next, Arc::clone(name)))
    }
}

impl JobQueue {
    pub(super) fn new(settings: &Settings) -> Self {
        let room = settings.max_running_jobs;
        let kept = if settings.has_pools { room.saturating_sub(OPEN_PLACES) / 3 } else { 0 };
        Self { room, kept, pools: Map::default(), ready: BTreeSet::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    pub(super) fn push(&mut self, job: JobId, pool: &Pool) {
        self.update(&pool.name, |jobs| {
            jobs.limit = pool.max_running_jobs;
            jobs.queued.insert(job);
        });
    }

    /// Takes a job that may start, and counts it as running.
    pub(super) fn pop(&mut self) -> Option<JobId> {
        let next = self.ready.first().filter(|(running, ..)| self.room > self.kept_from(*running));
        let (_, job, pool) = next?.clone();
        self.room -= 1;
        self.update(&pool, |jobs| {
            jobs.queued.remove(&job);
            jobs.running += 1;
        });
        Some(job)
    }

    /// How many places a pool with so many running jobs must leave.
    fn kept_from(&self, running: usize) -> usize {
        match running {
            0 => 0,
            1..FEW_JOBS => self.kept,
            _ => 2 * self.kept,
        }
    }

    /// Forgets a queued or running job.
    pub(super) fn remove(&mut self, job: JobId, pool: &Pool) {
        let mut was_running = 0;
        self.update(&pool.name, |jobs| {
            was_running = usize::from(!jobs.queued.remove(&job));
            jobs.running -= was_running;
        });
        self.room += was_running;
    }

    fn update(&mut self, name: &Arc<str>, change: impl FnOnce(&mut PoolJobs)) {
        let jobs = self.pools.entry(Arc::clone(name)).or_default();
        if let Some(rank) = jobs.rank(name) {
            self.ready.remove(&rank);
        }
        change(jobs);
        self.ready.extend(jobs.rank(name));
        if jobs.running == 0 && jobs.queued.is_empty() {
            self.pools.remove(name);
        }
    }
}
