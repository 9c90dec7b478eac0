//! A snapshot of an engine. It is plain data, and does not change once taken.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::actions::ActionStatus;
use super::durable::DurableStatus;
use super::histogram::Histogram;
use super::info::DatasetInfo;
use super::job_status::{JobState, JobStatus};
use super::metrics::Metrics;
use super::pools::PoolStatus;
use super::processes::LimitStatus;
use super::record::records;
use super::stuck::StuckThread;
use crate::WorkerId;

records! {
    /// An engine at one moment, from [`Engine::status`](crate::Engine::status).
    pub struct Status {
        /// The jobs that have not ended, and the latest that have, oldest first.
        jobs: Vec<JobStatus> => &[JobStatus],
        /// The actions and scopes that have not ended, and the latest that have, oldest first.
        actions: Vec<ActionStatus> => &[ActionStatus],
        /// The pools that have work, by name.
        pools: Vec<PoolStatus> => &[PoolStatus],
        /// The live workers and the latest lost ones, oldest first.
        workers: Vec<WorkerStatus> => &[WorkerStatus],
        /// The datasets that have cached partitions, oldest first.
        caches: Vec<CacheStatus> => &[CacheStatus],
        /// The threads that still run two seconds after their jobs ended, by job.
        stuck_threads: Vec<StuckThread> => &[StuckThread],
        /// The limits on calls that tasks are using.
        limits: Vec<LimitStatus> => &[LimitStatus],
        /// The state folder and its queue, if the engine has one open.
        durable: Option<DurableStatus> => Option<&DurableStatus>,
        /// How many jobs the engine runs at once.
        max_running_jobs: usize,
        /// How many more may be queued.
        max_queued_jobs: usize,
        /// When the engine was built.
        started: SystemTime,
        /// This process's use of its memory budget.
        memory: MemoryStatus,
        /// Sums over the engine's whole life.
        totals: Totals => &Totals,
    }

    /// A process that runs tasks.
    pub struct WorkerStatus {
        /// The worker.
        id: WorkerId,
        /// Its machine.
        host: Arc<str> => &str,
        /// How many tasks it runs at once.
        slots: usize,
        /// Why it is gone, if it is.
        lost: Option<Arc<str>> => Option<&str>,
        /// Its tasks that have started and not ended, parked ones included.
        running_tasks: usize,
        /// Its tasks that have ended, in any way.
        ended_tasks: u64,
        /// Its tasks that failed.
        failed_tasks: u64,
        /// What its tasks have done, running ones included.
        metrics: Metrics => &Metrics,
        /// On a cluster, its use of its own budget, unless it is lost.
        memory: Option<MemoryStatus>,
    }

    /// A dataset's cached partitions.
    pub struct CacheStatus {
        /// The dataset.
        dataset: DatasetInfo => &DatasetInfo,
        /// How many of its partitions were cached.
        partitions: usize,
        /// The size of those in memory. On a cluster, as of when each was last read.
        memory_bytes: u64,
        /// The size of those in scratch files, likewise.
        disk_bytes: u64,
    }

    /// The engine's memory budget and its use, in bytes.
    #[derive(Copy)]
    pub struct MemoryStatus {
        /// The budget.
        limit: u64,
        /// Shuffle output, caches, checkpoints, broadcasts and input in memory.
        stored: u64,
        /// What running tasks hold, and results that are not yet handed over.
        working: u64,
        /// Empty pages that are kept a few seconds for the next job, in room that nothing else wants.
        spare: u64,
        /// What is in scratch files.
        on_disk: u64,
        /// About what queued jobs take, outside the budget. It leaves out what their closures hold.
        queued: u64,
    }

    /// Sums over an engine's whole life. They never fall.
    #[derive(Default)]
    pub struct Totals {
        /// Jobs that succeeded.
        jobs_succeeded: u64,
        /// Jobs that failed or timed out.
        jobs_failed: u64,
        /// Jobs that were cancelled.
        jobs_cancelled: u64,
        /// How long ended jobs took, from submission to end.
        job_times: Histogram => &Histogram,
        /// How long ended jobs waited, from submission until their first task had a slot.
        job_waits: Histogram => &Histogram,
        /// Actions and scopes that succeeded. An action within a scope does not count.
        actions_succeeded: u64,
        /// Those that failed or timed out.
        actions_failed: u64,
        /// Those that were cancelled.
        actions_cancelled: u64,
        /// How long all of those took.
        action_times: Histogram => &Histogram,
        /// Task attempts that succeeded.
        tasks_succeeded: u64,
        /// Task attempts that failed.
        tasks_failed: u64,
        /// Task attempts that were stopped.
        tasks_killed: u64,
        /// What all tasks have done, running ones included.
        metrics: Metrics => &Metrics,
        /// Bytes of caches and shuffle output that were moved from memory to disk, to make room.
        evicted_bytes: u64,
        /// Events that streams, listeners and logs have missed.
        events_dropped: u64,
    }
}

impl Totals {
    /// The time that ended jobs took, from submission to end.
    pub fn job_time(&self) -> Duration {
        self.job_times.sum()
    }

    pub(super) fn count_job(&mut self, state: JobState, time: Duration, wait: Duration) {
        self.job_times.add(time);
        self.job_waits.add(wait);
        *match state {
            JobState::Succeeded => &mut self.jobs_succeeded,
            JobState::Cancelled => &mut self.jobs_cancelled,
            _ => &mut self.jobs_failed,
        } += 1;
    }

    pub(super) fn count_action(&mut self, state: JobState, time: Duration) {
        self.action_times.add(time);
        *match state {
            JobState::Succeeded => &mut self.actions_succeeded,
            JobState::Cancelled => &mut self.actions_cancelled,
            _ => &mut self.actions_failed,
        } += 1;
    }
}
