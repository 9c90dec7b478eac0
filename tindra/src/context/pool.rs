//! What the user can say about a pool.

use std::sync::Arc;

use tindra_scheduler_actor::{JobOrder, Pool};

/// How a pool shares the engine. See [`EngineBuilder::pools`](crate::EngineBuilder::pools).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct PoolOptions {
    pub(crate) weight: u32,
    min_share: u32,
    order: JobOrder,
    pub(crate) max_running_jobs: usize,
    pub(crate) max_queued_jobs: usize,
    max_waiting_tasks: usize,
    pub(crate) memory_limit: Option<usize>,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self {
            weight: 1,
            min_share: 0,
            order: JobOrder::Fair,
            max_running_jobs: 64,
            max_queued_jobs: usize::MAX,
            max_waiting_tasks: Pool::WAITING_RUNS,
            memory_limit: None,
        }
    }
}

impl PoolOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its share of CPU time, and of the memory for blocks, relative to the other pools that want
    /// them. From 1, the default, to 1,000.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight: weight.clamp(1, 1000), ..self }
    }

    /// While it has work and fewer slots than this, it goes before all pools that have their
    /// minimum. It reserves no memory. The default is 0.
    pub fn min_share(self, slots: u32) -> Self {
        Self { min_share: slots, ..self }
    }

    /// Gives the pool's oldest job all that it can use, instead of sharing equally.
    pub fn fifo(self) -> Self {
        Self { order: JobOrder::Fifo, ..self }
    }

    /// How many of its jobs run at once; more are queued. At least 1, and 64 by default, so that
    /// one pool cannot take all the engine's places for running jobs.
    pub fn max_running_jobs(self, jobs: usize) -> Self {
        Self { max_running_jobs: jobs.max(1), ..self }
    }

    /// How many more it admits; past that, submission fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded). By default only the engine's limit applies.
    pub fn max_queued_jobs(self, jobs: usize) -> Self {
        Self { max_queued_jobs: jobs, ..self }
    }

    /// How many of its tasks may wait for services at once, each on a thread; on a cluster, for each
    /// worker. At least 1, and 512 by default. A running job may always start a task for each slot.
    pub fn max_waiting_tasks(self, tasks: usize) -> Self {
        Self { max_waiting_tasks: tasks.max(1), ..self }
    }

    /// A budget in bytes for its jobs together, within the engine's. A cache counts against it only
    /// if it is made by [`cache_in`](crate::Dataset::cache_in).
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    pub(crate) fn named(self, name: Arc<str>) -> Pool {
        Pool {
            name,
            weight: self.weight,
            min_share: self.min_share,
            order: self.order,
            max_running_jobs: self.max_running_jobs,
            max_waiting_runs: self.max_waiting_tasks,
            max_queued_jobs: self.max_queued_jobs,
            memory_limit: self.memory_limit,
        }
    }
}
