//! Events, and how the schedulers' notices become them.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tindra_scheduler_actor::Notice;
use tindra_scheduler_actor::backend::{Assignment, Launch, Stored};
use tindra_scheduler_actor::tasks::EndedRun;

use super::info::{self, JobInfo, StageInfo, TaskInfo, TaskOutcome};
use super::metrics::Metrics;
use super::monitor::{Epoch, TimedNotice};
use super::record::records;
use crate::{DatasetId, Error, JobId, ShuffleId, StageId, WorkerId};

records! {
    /// Something that happened in an engine.
    pub struct Event {
        /// When it happened. Short tasks are reported in batches, so times can step back a little.
        time: SystemTime,
        /// What happened.
        kind: EventKind => &EventKind,
    }
}

/// What happened. Errors here have no [`source`](std::error::Error::source); a job's handle has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// A job was accepted. It is queued until it starts.
    #[non_exhaustive]
    JobSubmitted {
        /// What was asked for.
        job: JobInfo,
    },
    /// A job left the queue.
    #[non_exhaustive]
    JobStarted {
        /// The job.
        job: JobId,
        /// Every stage in its lineage, parents first.
        stages: Arc<[StageInfo]>,
    },
    /// A job ended. This comes once for each job, and is never dropped.
    #[non_exhaustive]
    JobEnded {
        /// The job.
        job: JobId,
        /// Why it has no result.
        error: Option<Error>,
    },
    /// A stage's tasks were queued. A skipped stage has no such event.
    #[non_exhaustive]
    StageSubmitted {
        /// The stage.
        stage: StageId,
        /// Counts from 0.
        attempt: u32,
        /// The oldest job that has the stage.
        job: JobId,
        /// How many tasks this attempt runs.
        tasks: usize,
    },
    /// An attempt at a stage ended. Its killed tasks may end later.
    #[non_exhaustive]
    StageEnded {
        /// The stage.
        stage: StageId,
        /// Counts from 0.
        attempt: u32,
        /// Why it did not finish.
        error: Option<Error>,
    },
    /// A task started.
    #[non_exhaustive]
    TaskStarted {
        /// The task.
        task: TaskInfo,
    },
    /// A task ended, perhaps after its job.
    #[non_exhaustive]
    TaskEnded {
        /// The task.
        task: TaskInfo,
        /// How.
        outcome: TaskOutcome,
        /// Why it failed.
        error: Option<Error>,
        /// What it did.
        metrics: Metrics,
    },
    /// A worker joined.
    #[non_exhaustive]
    WorkerAdded {
        /// The worker.
        worker: WorkerId,
        /// Its machine.
        host: Arc<str>,
        /// How many tasks it runs at once.
        slots: usize,
    },
    /// A worker is gone for good.
    #[non_exhaustive]
    WorkerLost {
        /// The worker.
        worker: WorkerId,
        /// Why.
        reason: Arc<str>,
    },
    /// A dataset's cached partitions were deleted.
    #[non_exhaustive]
    CacheReleased {
        /// The dataset.
        dataset: DatasetId,
    },
    /// A shuffle's output was deleted.
    #[non_exhaustive]
    ShuffleReleased {
        /// The shuffle.
        shuffle: ShuffleId,
    },
}

/// A notice, made ready for the store and the queues. A run stays whole until someone wants its tasks.
pub(super) enum Happening<'a> {
    Event(EventKind),
    RunEnded(&'a EndedRun),
}

impl<'a> Happening<'a> {
    pub(super) fn of(entry: &'a TimedNotice, epoch: Epoch) -> Self {
        Self::Event(match &entry.notice {
            Notice::RunEnded(run) => return Self::RunEnded(run),
            Notice::JobSubmitted(job) => EventKind::JobSubmitted { job: JobInfo::new(job) },
            Notice::JobStarted(job, stages) => EventKind::JobStarted {
                job: (*job).into(),
                stages: stages.iter().map(|stage| StageInfo::new(stage, &entry.cached)).collect(),
            },
            Notice::JobEnded(job, failure) => EventKind::JobEnded {
                job: (*job).into(),
                error: failure.as_deref().map(info::error),
            },
            Notice::StageSubmitted(attempt, tasks) => EventKind::StageSubmitted {
                stage: attempt.stage.into(),
                attempt: attempt.number,
                job: attempt.job.into(),
                tasks: *tasks,
            },
            Notice::StageEnded(attempt, failure) => EventKind::StageEnded {
                stage: attempt.stage.into(),
                attempt: attempt.number,
                error: failure.as_deref().map(info::error),
            },
            Notice::RunStarted(launch) => EventKind::TaskStarted {
                task: task_info(launch, &launch.tasks[0], epoch.at(entry.at)),
            },
            Notice::WorkerAdded(spec) => EventKind::WorkerAdded {
                worker: spec.id.into(),
                host: Arc::clone(&spec.host),
                slots: spec.slots,
            },
            Notice::WorkerLost(worker, _, reason) => {
                EventKind::WorkerLost { worker: (*worker).into(), reason: Arc::clone(reason) }
            }
            Notice::Released(Stored::Cache(dataset)) => {
                EventKind::CacheReleased { dataset: (*dataset).into() }
            }
            Notice::Released(Stored::Shuffle(shuffle)) => {
                EventKind::ShuffleReleased { shuffle: (*shuffle).into() }
            }
        })
    }
}

/// How many events [`run_events`] gives.
pub(super) fn count_run_events(run: &EndedRun) -> usize {
    (2 * run.reports.len()).saturating_sub(1)
}

/// The start and end of each task of a run, but for the first start, which came with its launch.
pub(super) fn run_events(run: &EndedRun, epoch: Epoch) -> impl Iterator<Item = Event> {
    let mut time = epoch.at(run.launched_at);
    let pairs = run.tasks().flat_map(move |(assignment, report)| {
        let task = task_info(&run.launch, assignment, time);
        time += Duration::from_nanos(report.nanos);
        let ended = EventKind::TaskEnded {
            task,
            outcome: TaskOutcome::of(report),
            error: info::task_error(report),
            metrics: Metrics::of(slice::from_ref(report)),
        };
        [
            Event { time: task.started, kind: EventKind::TaskStarted { task } },
            Event { time, kind: ended },
        ]
    });
    pairs.skip(1)
}

fn task_info(launch: &Launch, assignment: &Assignment, started: SystemTime) -> TaskInfo {
    TaskInfo {
        id: assignment.task.into(),
        stage: launch.attempt.stage.into(),
        stage_attempt: launch.attempt.number,
        writes: launch.attempt.writes.map(Into::into),
        index: assignment.index as usize,
        partition: assignment.partition as usize,
        attempt: assignment.attempt,
        worker: launch.worker.into(),
        started,
    }
}
