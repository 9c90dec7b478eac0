//! Runs, the batches in which tasks go to a worker. A run's tasks are read once, into a digest.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::{JoinSide, Launch, Phase, TaskReport};
use tindra_scheduler_actor::tasks::EndedRun;

use super::info::{self, TaskOutcome};
use super::job_status::SlowestTask;
use super::metrics::Metrics;
use super::reuse::Reuse;
use crate::{DatasetId, Error, JobId, StageId, WorkerId};

/// A run that has started and not ended.
pub(super) struct OpenRun {
    pub(super) launch: Arc<Launch>,
    pub(super) pool: Arc<str>,
    pub(super) launched: Time,
    pub(super) outlived: Vec<Outlived>,
}

/// A job that ended while one of its runs was open.
pub(super) struct Outlived {
    pub(super) listing: Listing,
    /// What it was given of that run's work.
    pub(super) counted: Metrics,
}

/// A job that has some stage, and the stage's place in it.
#[derive(Clone, Copy)]
pub(super) struct Listing {
    pub(super) job: JobId,
    pub(super) position: usize,
}

/// What a run has done, whether or not it has ended.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub(super) launched: Time,
    pub(super) metrics: Metrics,
    pub(super) slowest: Option<SlowestTask>,
}

impl OpenRun {
    pub(super) fn stage(&self) -> StageId {
        self.launch.attempt.stage.into()
    }

    pub(super) fn worker(&self) -> WorkerId {
        self.launch.worker.into()
    }

    /// What it has done so far, and is doing. The task that it has come to stands as its slowest,
    /// since a batch ends with any task that turns out long.
    pub(super) fn read(&self) -> (Effort, Phase) {
        let reading = self.launch.gauge.read();
        let partition = self.launch.tasks[reading.position].partition as usize;
        let current = Metrics::of_work(reading.current);
        let mut metrics = Metrics::of_work(reading.earlier);
        metrics.add(&current);
        let slowest = Some(SlowestTask { partition, outcome: None, metrics: current });
        (Effort { launched: self.launched, metrics, slowest }, reading.phase)
    }
}

impl Effort {
    /// The same for a job that ended at `end`: time after that is none of the job's.
    pub(super) fn stopped_at(self, end: Time) -> Self {
        let limit = end - self.launched;
        let stopped = |task: SlowestTask| SlowestTask {
            outcome: Some(TaskOutcome::Killed),
            metrics: task.metrics.within(limit),
            ..task
        };
        Self { metrics: self.metrics.within(limit), slowest: self.slowest.map(stopped), ..self }
    }
}

/// All that status keeps of an ended run.
pub(super) struct RunDigest {
    pub(super) stage: StageId,
    pub(super) worker: WorkerId,
    pub(super) effort: Effort,
    pub(super) succeeded: u64,
    pub(super) failed: u64,
    pub(super) killed: u64,
    /// What its successful tasks did.
    pub(super) successes: Metrics,
    pub(super) reuse: Reuse,
    pub(super) error: Option<Error>,
    pub(super) flaw: Option<Arc<str>>,
    pub(super) table_sides: Vec<(DatasetId, JoinSide)>,
    pub(super) stretches: Vec<Stretch>,
}

/// Consecutive tasks of a run that ended the same way.
pub(super) struct Stretch {
    pub(super) partition: usize,
    pub(super) tasks: u64,
    pub(super) running: Duration,
    pub(super) parked: Duration,
    pub(super) outcome: TaskOutcome,
}

impl RunDigest {
    pub(super) fn of(run: &EndedRun) -> Self {
        let partition = |position: usize| run.launch.tasks[position].partition as usize;
        let mut digest = Self {
            stage: run.launch.attempt.stage.into(),
            worker: run.launch.worker.into(),
            effort: Effort {
                launched: run.launched_at,
                metrics: Metrics::default(),
                slowest: None,
            },
            succeeded: 0,
            failed: 0,
            killed: 0,
            successes: Metrics::default(),
            reuse: Reuse::default(),
            error: None,
            flaw: run.reports.iter().find_map(|report| report.notes.as_ref()?.flaw.clone()),
            table_sides: Vec::new(),
            stretches: Vec::with_capacity(1),
        };
        let mut first = 0;
        for reports in run.reports.chunk_by(|a, b| TaskOutcome::of(a) == TaskOutcome::of(b)) {
            let (outcome, tasks) = (TaskOutcome::of(&reports[0]), reports.len() as u64);
            let metrics = Metrics::of(reports);
            match outcome {
                TaskOutcome::Succeeded => {
                    digest.succeeded += tasks;
                    let notes = reports.iter().filter_map(|report| report.notes.as_ref());
                    notes.clone().filter_map(|it| it.reuse).for_each(|it| digest.reuse.count(it));
                    let sides = notes.flat_map(|notes| &notes.table_sides);
                    digest.table_sides.extend(sides.map(|&(join, side)| (join.into(), side)));
                    digest.successes.add(&metrics);
                }
                TaskOutcome::Failed => {
                    digest.failed += tasks;
                    digest.error = reports.last().and_then(info::task_error);
                }
                TaskOutcome::Killed => digest.killed += tasks,
            }
            let (offset, report) = longest(reports);
            let task = SlowestTask {
                partition: partition(first + offset),
                outcome: Some(outcome),
                metrics: Metrics::of(slice::from_ref(report)),
            };
            digest.effort.slowest = slower(digest.effort.slowest, Some(task));
            digest.effort.metrics.add(&metrics);
            let (partition, Metrics { running, parked, .. }) = (partition(first), metrics);
            digest.stretches.push(Stretch { partition, tasks, running, parked, outcome });
            first += reports.len();
        }
        digest
    }

    /// A run whose worker was lost has reported only its time. This adds what was seen of the rest.
    pub(super) fn count_seen(&mut self, run: &OpenRun) {
        let (seen, Effort { metrics, slowest, .. }) = (run.read().0, &mut self.effort);
        *metrics = metrics.completed_by(&seen.metrics);
        if let (Some(task), Some(seen)) = (slowest, seen.slowest)
            && task.partition == seen.partition
        {
            task.metrics = task.metrics.completed_by(&seen.metrics);
            if let [only] = &mut self.stretches[..] {
                (only.running, only.parked) = (metrics.running, metrics.parked);
            }
        }
    }
}

fn longest(reports: &[TaskReport]) -> (usize, &TaskReport) {
    reports
        .iter()
        .enumerate()
        .max_by_key(|(_, report)| report.running_nanos())
        .expect("a chunk has items")
}

pub(super) fn slower(a: Option<SlowestTask>, b: Option<SlowestTask>) -> Option<SlowestTask> {
    a.into_iter().chain(b).max_by_key(|task| task.metrics.running)
}

/// Adds up the time for which runs are open.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    pub(super) open: usize,
    sum: Duration,
    since: Time,
}

impl Meter {
    pub(super) fn read(&self, now: Time) -> Duration {
        self.sum + (now - self.since) * self.open as u32
    }

    pub(super) fn change(&mut self, now: Time, by: isize) {
        let open = self.open.saturating_add_signed(by);
        *self = Self { open, sum: self.read(now), since: now.max(self.since) };
    }
}
