//! Snapshots of an engine and of one job. They are plain data, and do not change once taken.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::decision::Decision;
use super::diagnosis::Diagnosis;
use super::info::{DatasetInfo, JobInfo, Metrics, StageInfo, TaskOutcome};
use super::record::records;
use super::reuse::Reuse;
use super::stuck::StuckThread;
use crate::{Error, ErrorKind, StageId, WorkerId};

records! {
    /// An engine at one moment, from [`Engine::status`](crate::Engine::status).
    pub struct Status {
        /// The jobs that have not ended, and the latest that have, oldest first.
        jobs: Vec<JobStatus> => &[JobStatus],
        /// The pools that have work, by name.
        pools: Vec<PoolStatus> => &[PoolStatus],
        /// The live workers and the latest lost ones, oldest first.
        workers: Vec<WorkerStatus> => &[WorkerStatus],
        /// The datasets that have cached partitions, oldest first.
        caches: Vec<CacheStatus> => &[CacheStatus],
        /// The threads that still run two seconds after their jobs ended, by job.
        stuck_threads: Vec<StuckThread> => &[StuckThread],
        /// This process's use of its memory budget.
        memory: MemoryStatus,
        /// Sums over the engine's whole life.
        totals: Totals => &Totals,
    }

    /// A job in brief.
    pub struct JobStatus {
        /// What was asked for.
        info: JobInfo => &JobInfo,
        /// How far it has come.
        state: JobState,
        /// Why it failed or was cancelled.
        error: Option<Error> => Option<&Error>,
        /// When it was submitted.
        submitted: SystemTime,
        /// The time from then to its end, or to now.
        elapsed: Duration,
        /// The part of that time before it was admitted.
        queued: Duration,
        /// How many stages it has to run.
        stages: usize,
        /// How many of them have succeeded.
        stages_done: usize,
        /// How many more are in its lineage, and skipped.
        stages_skipped: usize,
        /// The tasks of the stages that it has to run.
        tasks: TaskCounts,
        /// What its ended tasks did.
        metrics: Metrics => &Metrics,
        /// What they found in the state folder. All zero unless the job is durable.
        reuse: Reuse,
    }

    /// A job in full, from [`Engine::job_details`](crate::Engine::job_details).
    pub struct JobDetails {
        /// The job in brief.
        status: JobStatus => &JobStatus,
        /// Every stage in its lineage, parents first.
        stages: Vec<StageStatus> => &[StageStatus],
        /// When its tasks ran: a lane for each task that a worker had going at once.
        timeline: Vec<Lane> => &[Lane],
        /// The chain of stages that decided when it ended, first to last.
        critical_path: Vec<StageId> => &[StageId],
        /// What made it slower than it had to be, judged mostly from the tasks and stages that have
        /// ended. Empty for a healthy job.
        diagnoses: Vec<Diagnosis> => &[Diagnosis],
    }

    /// A stage, as one job sees it.
    pub struct StageStatus {
        /// What it computes.
        info: StageInfo => &StageInfo,
        /// How far it has come.
        state: StageState,
        /// How many times it was submitted.
        attempts: u32,
        /// The latest failure of it or of one of its tasks, even if a retry has made up for it.
        error: Option<Error> => Option<&Error>,
        /// When it was first submitted, counted from the job's submission.
        start: Option<Duration>,
        /// The time from then to its end, or to now.
        elapsed: Duration,
        /// The part of that time before its first task had a slot.
        waiting: Duration,
        /// Its tasks.
        tasks: TaskCounts,
        /// What its ended tasks did.
        metrics: Metrics => &Metrics,
        /// What they found in the state folder. All zero unless the stage is durable.
        reuse: Reuse,
        /// The successful task that ran longest.
        slowest: Option<SlowestTask>,
        /// What the engine chose for it at run time.
        decisions: Vec<Decision> => &[Decision],
    }

    /// The successful task of a stage that ran longest.
    #[derive(Copy)]
    pub struct SlowestTask {
        /// Its partition.
        partition: usize,
        /// What it did.
        metrics: Metrics => &Metrics,
    }

    /// How far a set of tasks has come.
    #[derive(Copy, Default, PartialEq, Eq)]
    pub struct TaskCounts {
        /// How many there are: one a partition, or more where a large partition is shared.
        total: u64,
        /// How many of them have succeeded. It falls if output is lost.
        done: u64,
        /// Attempts that have started and not ended.
        running: u64,
        /// Attempts that failed.
        failed: u64,
        /// Attempts that were stopped.
        killed: u64,
    }

    /// Tasks that ran one after another on a worker.
    pub struct Lane {
        /// The worker.
        worker: WorkerId,
        /// What ran, in order.
        spans: Vec<Span> => &[Span],
    }

    /// One task, or several neighbours that are too short to tell apart at the scale of their job.
    #[derive(Copy)]
    pub struct Span {
        /// The stage of most of it.
        stage: StageId,
        /// The partition of its first task.
        partition: usize,
        /// How many tasks it stands for.
        tasks: u64,
        /// When it began, counted from the job's submission.
        start: Duration,
        /// When it ended, or now.
        end: Duration,
        /// How it ended, unless it still runs. It has failed if any of its tasks has.
        outcome: Option<TaskOutcome>,
    }

    /// A pool that has work.
    pub struct PoolStatus {
        /// Its name.
        name: Arc<str> => &str,
        /// Its share of time, relative to other pools.
        weight: u32,
        /// The slots that it gets before any other pool gets more than its own minimum.
        min_share: u32,
        /// Its jobs that wait to be admitted.
        queued_jobs: usize,
        /// Its jobs that have been admitted.
        running_jobs: usize,
        /// Its tasks that have started and not ended, parked ones included.
        running_tasks: usize,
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
        /// What its ended tasks did.
        metrics: Metrics => &Metrics,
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
        /// About what queued jobs take, outside the budget. It leaves out what their closures hold,
        /// and is 0 with a history of 0.
        queued: u64,
    }

    /// Sums over an engine's whole life. They never fall. With a history of 0, jobs and tasks are
    /// not counted.
    #[derive(Default)]
    pub struct Totals {
        /// Jobs that succeeded.
        jobs_succeeded: u64,
        /// Jobs that failed or timed out.
        jobs_failed: u64,
        /// Jobs that were cancelled.
        jobs_cancelled: u64,
        /// The time that ended jobs took, from submission to end.
        job_time: Duration,
        /// Task attempts that succeeded.
        tasks_succeeded: u64,
        /// Task attempts that failed.
        tasks_failed: u64,
        /// Task attempts that were stopped.
        tasks_killed: u64,
        /// What all of them did.
        metrics: Metrics => &Metrics,
        /// Events that streams, listeners and logs have missed.
        events_dropped: u64,
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// It waits to be admitted.
    Queued,
    /// It has been admitted.
    Running,
    /// It has its result.
    Succeeded,
    /// It failed or timed out.
    Failed,
    /// It was cancelled, or the engine shut down.
    Cancelled,
}

/// How far a stage has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StageState {
    /// It waits for its parents.
    Pending,
    /// Its tasks are queued or running.
    Running,
    /// All its tasks have succeeded.
    Succeeded,
    /// It did not have to run: its output, or a cache after it, was there already.
    Skipped,
    /// Its latest attempt failed.
    Failed,
    /// Its job ended without it.
    Cancelled,
}

impl JobState {
    /// The state's name in lower case, such as `running`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the job is over.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub(crate) fn after(error: Option<&Error>) -> Self {
        match error.map(Error::kind) {
            None => Self::Succeeded,
            Some(ErrorKind::Cancelled | ErrorKind::ShutDown) => Self::Cancelled,
            Some(_) => Self::Failed,
        }
    }
}

impl StageState {
    /// The state's name in lower case, such as `skipped`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
