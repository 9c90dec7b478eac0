//! One stage's record, as one job sees it.

use std::time::Duration;

use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::SharedPartition;

use super::decision::Choices;
use super::info::{StageInfo, TaskOutcome};
use super::job_status::{JobState, SlowestTask, StageState, StageStatus, TaskCounts};
use super::metrics::Metrics;
use super::reuse::Reuse;
use super::run::{self, Effort, RunDigest};
use crate::{Error, StageId};

#[derive(Clone)]
pub(super) struct StageRecord {
    pub(super) state: StageState,
    attempts: u32,
    error: Option<Error>,
    pub(super) submitted: Option<Time>,
    pub(super) launched: Option<Time>,
    ended: Option<Time>,
    pub(super) tasks: TaskCounts,
    pub(super) metrics: Metrics,
    pub(super) reuse: Reuse,
    slowest: Option<SlowestTask>,
    /// What its successful tasks did, and how many those are.
    successes: Metrics,
    success_count: u64,
    choices: Choices,
}

impl StageRecord {
    pub(super) fn new(info: &StageInfo, state: StageState) -> Self {
        Self {
            state,
            attempts: 0,
            error: None,
            submitted: None,
            launched: None,
            ended: None,
            tasks: TaskCounts { total: info.tasks as u64, ..TaskCounts::default() },
            metrics: Metrics::default(),
            reuse: Reuse::default(),
            slowest: None,
            successes: Metrics::default(),
            success_count: 0,
            choices: Choices::default(),
        }
    }

    pub(super) fn on_submitted(&mut self, now: Time, tasks: usize, shared: &[SharedPartition]) {
        let partitions = self.tasks.total - self.choices.further_tasks();
        self.choices.add_shared(shared);
        self.tasks.total = partitions + self.choices.further_tasks();
        (self.state, self.ended) = (StageState::Running, None);
        self.attempts += 1;
        self.submitted.get_or_insert(now);
        self.tasks.done = self.tasks.total.saturating_sub(tasks as u64);
    }

    pub(super) fn on_run_started(&mut self, now: Time) {
        self.launched.get_or_insert(now);
        self.tasks.running += 1;
    }

    pub(super) fn on_ended(&mut self, now: Time, id: StageId, error: Option<&Error>) {
        self.ended = Some(now);
        self.state = match (JobState::after(error), error.and_then(Error::stage)) {
            (JobState::Succeeded, _) => StageState::Succeeded,
            (JobState::Failed, culprit) if culprit.is_none_or(|culprit| culprit == id) => {
                self.error = error.cloned();
                StageState::Failed
            }
            _ => StageState::Cancelled,
        };
        if error.is_none() {
            self.tasks.done = self.tasks.total;
        }
    }

    pub(super) fn credit(&mut self, effort: Effort) {
        self.metrics.add(&effort.metrics);
        self.slowest = run::slower(self.slowest, effort.slowest);
    }

    pub(super) fn on_run_ended(&mut self, run: &RunDigest) {
        let tasks = &mut self.tasks;
        tasks.running = tasks.running.saturating_sub(1);
        tasks.done = (tasks.done + run.succeeded).min(tasks.total);
        tasks.failed += run.failed;
        tasks.killed += run.killed;
        self.credit(run.effort);
        self.successes.add(&run.successes);
        self.success_count += run.succeeded;
        self.reuse.add(&run.reuse);
        run.table_sides.iter().for_each(|&(join, side)| self.choices.add_table(join, side));
        self.error = run.error.clone().or(self.error.take());
    }

    pub(super) fn on_job_ended(&mut self, now: Time, has_succeeded: bool) {
        self.tasks.killed += std::mem::take(&mut self.tasks.running);
        match self.state {
            StageState::Pending if has_succeeded => self.state = StageState::Skipped,
            StageState::Pending | StageState::Running => {
                (self.state, self.ended) = (StageState::Cancelled, Some(now));
            }
            _ => {}
        }
    }

    /// `start` and `end` are its job's, which may be now.
    pub(super) fn into_status(self, info: &StageInfo, start: Time, end: Time) -> StageStatus {
        let end = self.ended.unwrap_or(end);
        let since_submitted = |time| self.submitted.map_or(Duration::ZERO, |start| time - start);
        let usual = match self.slowest.filter(|it| it.outcome == Some(TaskOutcome::Succeeded)) {
            Some(slowest) => self.successes.mean_without(&slowest.metrics, self.success_count - 1),
            None => self.successes.mean_without(&Metrics::default(), self.success_count),
        };
        StageStatus {
            info: info.clone(),
            state: self.state,
            attempts: self.attempts,
            start: self.submitted.map(|submitted| submitted - start),
            elapsed: since_submitted(end),
            waiting: since_submitted(self.launched.unwrap_or(end)),
            tasks: self.tasks,
            metrics: self.metrics,
            reuse: self.reuse,
            slowest: self.slowest,
            usual,
            decisions: self.choices.describe(info),
            error: self.error,
        }
    }
}
