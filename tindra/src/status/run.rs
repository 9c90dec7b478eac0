//! Runs, the batches in which tasks go to a worker. A run's tasks are read once, into a digest.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::{JoinSide, TaskReport};
use tindra_scheduler_actor::tasks::EndedRun;

use super::info::{self, Metrics, TaskOutcome};
use super::reuse::Reuse;
use super::snapshot::SlowestTask;
use crate::{DatasetId, Error, StageId, WorkerId};

/// A run that has started and not ended.
pub(super) struct OpenRun {
    pub(super) stage: StageId,
    pub(super) worker: WorkerId,
    pub(super) pool: Arc<str>,
    pub(super) partition: usize,
    pub(super) launched: Time,
}

/// All that status keeps of an ended run.
pub(super) struct Digest {
    pub(super) stage: StageId,
    pub(super) worker: WorkerId,
    pub(super) launched: Time,
    pub(super) succeeded: u64,
    pub(super) failed: u64,
    pub(super) killed: u64,
    pub(super) metrics: Metrics,
    pub(super) reuse: Reuse,
    pub(super) slowest: Option<SlowestTask>,
    pub(super) error: Option<Error>,
    pub(super) flaw: Option<Arc<str>>,
    pub(super) table_sides: Vec<(DatasetId, JoinSide)>,
    pub(super) stretches: Vec<Stretch>,
}

/// Consecutive tasks of a run that ended the same way.
pub(super) struct Stretch {
    pub(super) partition: usize,
    pub(super) tasks: u64,
    pub(super) length: Duration,
    pub(super) outcome: TaskOutcome,
}

impl Digest {
    pub(super) fn of(run: &EndedRun) -> Self {
        let partition = |position: usize| run.launch.tasks[position].partition as usize;
        let mut digest = Self {
            stage: run.launch.attempt.stage.into(),
            worker: run.launch.worker.into(),
            launched: run.launched_at,
            succeeded: 0,
            failed: 0,
            killed: 0,
            metrics: Metrics::default(),
            reuse: Reuse::default(),
            slowest: None,
            error: None,
            flaw: run.reports.iter().find_map(|report| report.notes.as_ref()?.flaw.clone()),
            table_sides: Vec::new(),
            stretches: Vec::with_capacity(1),
        };
        let mut first = 0;
        for reports in run.reports.chunk_by(|a, b| TaskOutcome::of(a) == TaskOutcome::of(b)) {
            let (outcome, tasks) = (TaskOutcome::of(&reports[0]), reports.len() as u64);
            match outcome {
                TaskOutcome::Succeeded => {
                    digest.succeeded += tasks;
                    let notes = reports.iter().filter_map(|report| report.notes.as_ref());
                    notes.clone().filter_map(|it| it.reuse).for_each(|it| digest.reuse.count(it));
                    let sides = notes.flat_map(|notes| &notes.table_sides);
                    digest.table_sides.extend(sides.map(|&(join, side)| (join.into(), side)));
                    let (offset, report) = longest(reports);
                    let metrics = Metrics::of(slice::from_ref(report));
                    let task = SlowestTask { partition: partition(first + offset), metrics };
                    digest.slowest = slower(digest.slowest, Some(task));
                }
                TaskOutcome::Failed => {
                    digest.failed += tasks;
                    digest.error = reports.last().and_then(info::task_error);
                }
                TaskOutcome::Killed => digest.killed += tasks,
            }
            let metrics = Metrics::of(reports);
            digest.metrics.add(&metrics);
            let length = metrics.running + metrics.parked;
            digest.stretches.push(Stretch { partition: partition(first), tasks, length, outcome });
            first += reports.len();
        }
        digest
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
