//! Snapshots of one job. They are plain data, and do not change once taken.

use std::time::{Duration, SystemTime};

use super::decision::Decision;
use super::diagnosis::Diagnosis;
use super::hold::Hold;
use super::info::{JobInfo, StageInfo, TaskOutcome};
use super::metrics::Metrics;
use super::record::records;
use super::reuse::Reuse;
use crate::{Error, ErrorKind, StageId, WorkerId};

records! {
    /// A job in brief.
    pub struct JobStatus {
        /// What was asked for.
        info: JobInfo => &JobInfo,
        /// How far it has come.
        state: JobState,
        /// Why it failed or was cancelled.
        error: Option<Error> => Option<&Error>,
        /// The limit that keeps it waiting now, if one does.
        hold: Option<Hold> => Option<&Hold>,
        /// When it was submitted.
        submitted: SystemTime,
        /// The time from then to its end, or to now.
        elapsed: Duration,
        /// The part of that time that it spent in the queue.
        queued: Duration,
        /// How many stages it has to run.
        stages: usize,
        /// How many of them have succeeded.
        stages_done: usize,
        /// How many more it has that need not run, as when an earlier job has left their output.
        stages_skipped: usize,
        /// The tasks of the stages that it has to run.
        tasks: TaskCounts,
        /// What its tasks have done, running, failed and killed ones included.
        metrics: Metrics => &Metrics,
        /// What they found in the state folder. All zero unless the job is durable.
        reuse: Reuse,
    }

    /// A job in full, from [`Engine::job_details`](crate::Engine::job_details).
    pub struct JobDetails {
        /// The job in brief.
        status: JobStatus => &JobStatus,
        /// All its stages, skipped ones included, each after those whose output it reads.
        stages: Vec<StageStatus> => &[StageStatus],
        /// When its tasks ran: a lane for each task that a worker had going at once.
        timeline: Vec<Lane> => &[Lane],
        /// The chain of stages that decided when it ended, first to last.
        critical_path: Vec<StageId> => &[StageId],
        /// What has made it slower than it had to be, so far. Empty for a healthy job.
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
        /// What its tasks have done, running, failed and killed ones included.
        metrics: Metrics => &Metrics,
        /// What they found in the state folder. All zero unless the stage is durable.
        reuse: Reuse,
        /// The task that has run longest, parked time aside.
        slowest: Option<SlowestTask>,
        /// The mean of its other tasks that have succeeded.
        usual: Option<Metrics>,
        /// What the engine chose for it at run time.
        decisions: Vec<Decision> => &[Decision],
    }

    /// The task of a stage that has run longest.
    #[derive(Copy)]
    pub struct SlowestTask {
        /// Its partition.
        partition: usize,
        /// How it ended, unless it still runs.
        outcome: Option<TaskOutcome>,
        /// What it has done.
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
        /// The part of that time for which it was parked.
        parked: Duration,
        /// How it ended, unless it still runs. It has failed if any of its tasks has.
        outcome: Option<TaskOutcome>,
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// It waits for a place among the running jobs.
    Queued,
    /// It has left the queue. Its tasks may still wait for slots.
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
    /// It waits for the stages whose output it reads.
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

impl JobStatus {
    /// One that has no stages yet.
    pub(super) fn new(
        info: JobInfo,
        state: JobState,
        submitted: SystemTime,
        elapsed: Duration,
    ) -> Self {
        Self {
            info,
            state,
            error: None,
            hold: None,
            submitted,
            elapsed,
            queued: Duration::ZERO,
            stages: 0,
            stages_done: 0,
            stages_skipped: 0,
            tasks: TaskCounts::default(),
            metrics: Metrics::default(),
            reuse: Reuse::default(),
        }
    }

    /// Adds another job's sums to its own.
    pub(super) fn absorb(&mut self, job: &Self) {
        self.queued += job.queued;
        self.stages += job.stages;
        self.stages_done += job.stages_done;
        self.stages_skipped += job.stages_skipped;
        self.tasks.add(job.tasks);
        self.metrics.add(&job.metrics);
        self.reuse.add(&job.reuse);
    }
}

impl TaskCounts {
    pub(super) fn add(&mut self, other: Self) {
        self.total += other.total;
        self.done += other.done;
        self.running += other.running;
        self.failed += other.failed;
        self.killed += other.killed;
    }
}
