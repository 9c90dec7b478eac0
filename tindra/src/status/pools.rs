//! The pools that have work, their limits, and which of those hold a queued job.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tindra_scheduler_actor::{JobOrder, Pool, Settings, Time};

use super::hold::Hold;
use super::record::records;
use super::run::Meter;

records! {
    /// A pool that has work.
    pub struct PoolStatus {
        /// Its name.
        name: Arc<str> => &str,
        /// Its share and its limits, as its latest action found them.
        settings: PoolSettings,
        /// Its jobs that are queued.
        queued_jobs: usize,
        /// Its jobs that are running.
        running_jobs: usize,
        /// Its tasks that have started and not ended, parked ones included.
        running_tasks: usize,
    }

    /// What a pool's [`PoolOptions`](crate::PoolOptions) say. `None` means that only the engine's limit applies.
    #[derive(Copy)]
    pub struct PoolSettings {
        /// Its share of time, relative to other pools.
        weight: u32,
        /// The slots that it gets before any other pool gets more than its own minimum.
        min_share: u32,
        /// Whether its oldest job takes all the slots that it can use.
        fifo: bool,
        /// How many of its jobs run at once.
        max_running_jobs: Option<usize>,
        /// How many more may be queued.
        max_queued_jobs: Option<usize>,
        /// How many of its tasks may wait for services at once.
        max_waiting_tasks: usize,
        /// The budget of its jobs together, in bytes.
        memory_limit: Option<u64>,
    }
}

impl PoolStatus {
    /// Its share of time, relative to other pools.
    pub fn weight(&self) -> u32 {
        self.settings.weight
    }

    /// The slots that it gets before any other pool gets more than its own minimum.
    pub fn min_share(&self) -> u32 {
        self.settings.min_share
    }
}

impl PoolSettings {
    pub(super) fn of(pool: &Pool) -> Self {
        let unless_endless = |limit| (limit < usize::MAX).then_some(limit);
        Self {
            weight: pool.weight,
            min_share: pool.min_share,
            fifo: pool.order == JobOrder::Fifo,
            max_running_jobs: unless_endless(pool.max_running_jobs),
            max_queued_jobs: unless_endless(pool.max_queued_jobs),
            max_waiting_tasks: pool.max_waiting_runs,
            memory_limit: pool.memory_limit.map(|bytes| bytes as u64),
        }
    }
}

pub(super) struct Pools {
    pub(super) settings: Settings,
    records: HashMap<Arc<str>, PoolRecord>,
    running_jobs: usize,
}

pub(super) struct PoolRecord {
    pub(super) spec: Arc<Pool>,
    pub(super) actions: usize,
    pub(super) queued_jobs: usize,
    pub(super) running_jobs: usize,
    pub(super) runs: Meter,
    /// Runs while it has as many running jobs as it may.
    pub(super) fullness: Meter,
}

impl PoolRecord {
    fn is_full(&self) -> bool {
        self.running_jobs >= self.spec.max_running_jobs
    }
}

impl Pools {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, records: HashMap::default(), running_jobs: 0 }
    }

    /// Makes sure of a record, for an [`update`](Self::update) that gives it work.
    pub(super) fn enter(&mut self, spec: &Arc<Pool>) {
        let new = || PoolRecord {
            spec: Arc::clone(spec),
            actions: 0,
            queued_jobs: 0,
            running_jobs: 0,
            runs: Meter::default(),
            fullness: Meter::default(),
        };
        self.records.entry(Arc::clone(&spec.name)).or_insert_with(new).spec = Arc::clone(spec);
    }

    /// The record of a pool that has a live job.
    pub(super) fn get(&self, name: &str) -> &PoolRecord {
        &self.records[name]
    }

    pub(super) fn update(&mut self, now: Time, name: &str, change: impl FnOnce(&mut PoolRecord)) {
        let Some(pool) = self.records.get_mut(name) else {
            return;
        };
        self.running_jobs -= pool.running_jobs;
        change(pool);
        self.running_jobs += pool.running_jobs;
        let turn = isize::from(pool.is_full()) - pool.fullness.open as isize;
        if turn != 0 {
            pool.fullness.change(now, turn);
        }
        if pool.actions + pool.queued_jobs + pool.running_jobs + pool.runs.open == 0 {
            self.records.remove(name);
        }
    }

    /// What keeps the pool's next job from starting now, if anything does.
    pub(super) fn hold(&self, name: &str) -> Option<Hold> {
        let pool = self.get(name);
        let is_engine_full = self.running_jobs >= self.settings.places_open_to(pool.running_jobs);
        (pool.is_full() || is_engine_full).then(|| self.limit(pool, pool.is_full()))
    }

    /// What held a job for most of its time in the queue. `full_before` is the pool's fullness when that began.
    pub(super) fn blame(&self, name: &str, since: Time, full_before: Duration, now: Time) -> Hold {
        let pool = self.get(name);
        let full = pool.fullness.read(now).saturating_sub(full_before);
        self.limit(pool, !full.is_zero() && full >= (now - since) / 2)
    }

    fn limit(&self, pool: &PoolRecord, is_its_own: bool) -> Hold {
        let limit = self.settings.max_running_jobs;
        match is_its_own {
            true => Hold::PoolJobs { limit: pool.spec.max_running_jobs },
            false => Hold::EngineJobs {
                limit,
                kept: limit - self.settings.places_open_to(pool.running_jobs),
            },
        }
    }

    pub(super) fn status(&self) -> Vec<PoolStatus> {
        let describe = |pool: &PoolRecord| PoolStatus {
            name: Arc::clone(&pool.spec.name),
            settings: PoolSettings::of(&pool.spec),
            queued_jobs: pool.queued_jobs,
            running_jobs: pool.running_jobs,
            running_tasks: pool.runs.open,
        };
        let mut pools: Vec<_> = self.records.values().map(describe).collect();
        pools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        pools
    }
}
