//! Which queued job starts next, within the limits on running jobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use tindra_lineage::JobId;

use crate::{Map, Pool, Settings};

#[derive(Debug)]
pub(super) struct JobQueue {
    settings: Settings,
    running: usize,
    pools: Map<Arc<str>, PoolJobs>,
    ready: BTreeSet<Rank>,
}

/// A pool that could start a job. The one with the fewest running goes first, then that with the oldest job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    running: usize,
    job: JobId,
    pool: Arc<str>,
}

#[derive(Debug, Default)]
struct PoolJobs {
    running: usize,
    queued: BTreeSet<JobId>,
    limit: usize,
}

impl PoolJobs {
    fn rank(&self, name: &Arc<str>) -> Option<Rank> {
        let next = self.queued.first().filter(|_| self.running < self.limit)?;
        Some(Rank { running: self.running, job: *next, pool: Arc::clone(name) })
    }
}

impl JobQueue {
    pub(super) fn new(settings: &Settings) -> Self {
        let settings = settings.clone();
        Self { settings, running: 0, pools: Map::default(), ready: BTreeSet::new() }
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
        let has_place = |rank: &&Rank| self.running < self.settings.places_open_to(rank.running);
        let Rank { job, pool, .. } = self.ready.first().filter(has_place)?.clone();
        self.running += 1;
        self.update(&pool, |jobs| {
            jobs.queued.remove(&job);
            jobs.running += 1;
        });
        Some(job)
    }

    /// Forgets a queued or running job.
    pub(super) fn remove(&mut self, job: JobId, pool: &Pool) {
        let mut was_running = 0;
        self.update(&pool.name, |jobs| {
            was_running = usize::from(!jobs.queued.remove(&job));
            jobs.running -= was_running;
        });
        self.running -= was_running;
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
