//! What the user can set about scheduling.

use std::sync::Arc;
use std::time::Duration;

/// So many places for running jobs are never kept back, so that a small limit means just what it says.
const OPEN_PLACES: usize = 64;
/// A pool with fewer running jobs than this has few.
const FEW_JOBS: usize = 4;

/// Settings of a whole engine.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Jobs past this many wait in a queue.
    pub max_running_jobs: usize,
    /// Whether there can be more than one pool. If not, no places are kept for others.
    pub has_pools: bool,
    /// Attempts in a row at one stage that may end for lost input before its jobs fail.
    pub max_stage_attempts: u32,
    /// Whether a running task lends its slot to a job with a better claim.
    pub lending: bool,
    /// How long a small job keeps a slot that it has no task for, in the hope of its next stage.
    pub slot_keeping: Duration,
    /// How long a task waits for a preferred worker, and then as long again for its host.
    pub locality_wait: Duration,
    /// How long stages wait while there is no worker at all, before their jobs fail.
    pub worker_wait: Duration,
    /// Whether a straggling task gets a second copy on another host.
    pub speculation: bool,
    /// Whether a worker on which tasks keep failing is passed over.
    pub exclusion: bool,
}

impl Settings {
    /// How many jobs the engine may be running, once a pool that has `running` has started another.
    ///
    /// A place cannot be taken back, so the last ones go only to pools that have few or none.
    pub fn places_open_to(&self, running: usize) -> usize {
        let kept = self.max_running_jobs.saturating_sub(OPEN_PLACES) / 3;
        match running {
            _ if !self.has_pools => self.max_running_jobs,
            0 => self.max_running_jobs,
            1..FEW_JOBS => self.max_running_jobs - kept,
            _ => self.max_running_jobs - 2 * kept,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_running_jobs: 256,
            has_pools: true,
            max_stage_attempts: 4,
            lending: true,
            slot_keeping: Duration::ZERO,
            locality_wait: Duration::from_secs(3),
            worker_wait: Duration::from_secs(120),
            speculation: false,
            exclusion: false,
        }
    }
}

/// How the jobs of one pool share its slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOrder {
    /// Equally.
    Fair,
    /// The oldest job takes all that it can use.
    Fifo,
}

/// A pool. Each job carries its own, so the schedulers know a pool only while it has jobs.
#[derive(Clone, Debug)]
pub struct Pool {
    /// What identifies it.
    pub name: Arc<str>,
    /// Its share of time, relative to other pools. At least 1.
    pub weight: u32,
    /// While it holds fewer slots than this, it goes before every pool that has its minimum.
    pub min_share: u32,
    /// How its jobs share its slots.
    pub order: JobOrder,
    /// Its jobs past this many wait in a queue.
    pub max_running_jobs: usize,
    /// How many of its runs may wait for services, for each worker.
    pub max_waiting_runs: usize,
    /// How many jobs it may queue. Applied before the schedulers hear of a job.
    pub max_queued_jobs: usize,
    /// The budget of its jobs together. Applied by the store.
    pub memory_limit: Option<usize>,
}

impl Pool {
    /// The default of [`max_waiting_runs`](Self::max_waiting_runs).
    pub const WAITING_RUNS: usize = 512;

    /// A fair pool of weight 1, with no minimum or limit.
    pub fn named(name: impl Into<Arc<str>>) -> Self {
        Self {
            name: name.into(),
            weight: 1,
            min_share: 0,
            order: JobOrder::Fair,
            max_running_jobs: usize::MAX,
            max_waiting_runs: Self::WAITING_RUNS,
            max_queued_jobs: usize::MAX,
            memory_limit: None,
        }
    }
}
