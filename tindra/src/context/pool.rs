//! What the user can say about a pool.

use std::sync::Arc;

use tindra_scheduler_actor::{JobOrder, Pool};

/// How a pool shares the engine with other pools.
///
/// A pool is a named group of jobs, such as one tenant's. An action joins one with [`Action::pool`](crate::Action::pool),
/// and [`EngineBuilder::pools`](crate::EngineBuilder::pools) gives the options for each name.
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
    /// The defaults: a weight of 1, and 64 running jobs that share the pool's time equally.
    ///
    /// ```
    /// use tindra::{Engine, PoolOptions};
    ///
    /// let engine = Engine::builder().pools(|_name| PoolOptions::new().max_running_jobs(8)).build()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// The pool's share of CPU time, and of the memory for cached and shuffled data, relative to the other pools that
    /// want them. The default is 1, and a value outside 1 to 1,000 is clamped.
    ///
    /// ```
    /// // Beside one busy pool of weight 1, it gets three quarters of the time.
    /// let paying = tindra::PoolOptions::new().weight(3);
    /// ```
    pub fn weight(self, weight: u32) -> Self {
        Self { weight: weight.clamp(1, 1000), ..self }
    }

    /// How many tasks the pool may run before weights count. While it has work and runs fewer, it goes before all
    /// pools that have their minimum. It reserves no memory. The default is 0.
    ///
    /// ```
    /// // Goes first until two of its tasks are running.
    /// let interactive = tindra::PoolOptions::new().min_share(2);
    /// ```
    pub fn min_share(self, slots: u32) -> Self {
        Self { min_share: slots, ..self }
    }

    /// Gives the pool's oldest job all the time that it can use, instead of sharing that equally among its jobs.
    ///
    /// ```
    /// // A later job gets only the slots that earlier ones leave.
    /// let batch = tindra::PoolOptions::new().fifo();
    /// ```
    pub fn fifo(self) -> Self {
        Self { order: JobOrder::Fifo, ..self }
    }

    /// How many of its jobs run at once; more are queued. At least 1, and 64 by default, so that
    /// one pool cannot take all the engine's places for running jobs.
    ///
    /// ```
    /// # use tindra::{Engine, PoolOptions, status::JobState};
    /// let engine = Engine::builder().pools(|_| PoolOptions::new().max_running_jobs(1)).build()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let (_first, second) = (endless.count().submit()?, endless.count().submit()?);
    /// assert_eq!(second.watch().state(), JobState::Queued);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_running_jobs(self, jobs: usize) -> Self {
        Self { max_running_jobs: jobs.max(1), ..self }
    }

    /// How many of its jobs may be queued, beyond those that [run](Self::max_running_jobs). One more fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded). By default only the engine's limit applies.
    ///
    /// ```
    /// # use tindra::{Engine, ErrorKind, PoolOptions};
    /// let engine = Engine::builder().pools(|_| PoolOptions::new().max_running_jobs(1).max_queued_jobs(0)).build()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let _running = endless.count().submit()?;
    /// assert_eq!(endless.count().submit().unwrap_err().kind(), ErrorKind::Overloaded);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_queued_jobs(self, jobs: usize) -> Self {
        Self { max_queued_jobs: jobs, ..self }
    }

    /// How many of its tasks may wait for [services](crate::services) at once; on a cluster, on each worker. Such a task
    /// gives up its slot but keeps its thread, so this limits threads.
    ///
    /// At least 1, and 512 by default. A running job may always start a task for each slot.
    ///
    /// ```
    /// // Up to 64 threads for tasks that wait for answers.
    /// let crawler = tindra::PoolOptions::new().max_waiting_tasks(64);
    /// ```
    pub fn max_waiting_tasks(self, tasks: usize) -> Self {
        Self { max_waiting_tasks: tasks.max(1), ..self }
    }

    /// A memory budget in bytes for its jobs together, within the engine's. By default it has none of its own. A cache
    /// counts against it only if it is made by [`cache_in`](crate::Dataset::cache_in).
    ///
    /// ```
    /// // Its jobs share 256 MiB, and spill to disk to stay within that.
    /// let trial = tindra::PoolOptions::new().memory_limit(256 << 20);
    /// ```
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
