//! One job's record. It changes until the job ends, and never after.

use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::SharedPartition;

use super::decision::Choices;
use super::diagnosis::{self, Contention, Flaw, Repeat};
use super::doubling::Doubling;
use super::info::{JobInfo, Metrics, StageInfo, TaskOutcome};
use super::monitor::Epoch;
use super::reuse::Reuse;
use super::run::{self, Digest, OpenRun};
use super::snapshot::{
    JobDetails, JobState, JobStatus, SlowestTask, Span, StageState, StageStatus, TaskCounts,
};
use super::timeline::Timeline;
use crate::Error;

#[derive(Clone)]
pub(super) struct Job {
    pub(super) info: JobInfo,
    pub(super) state: JobState,
    pub(super) queued_bytes: u64,
    error: Option<Error>,
    pub(super) submitted: Time,
    started: Option<Time>,
    ended: Option<Time>,
    pub(super) listed: Arc<[StageInfo]>,
    /// In step with `listed`. A skipped stage has nothing to record.
    progress: Vec<Option<Box<Stage>>>,
    timeline: Timeline,
    /// The time for which its own runs were open.
    held: Duration,
    pub(super) contention: Contention,
    /// The costliest work that it did again.
    pub(super) repeat: Option<Box<Repeat>>,
    pub(super) doubling: Option<Box<Doubling>>,
    flaw: Option<Flaw>,
}

#[derive(Clone)]
pub(super) struct Stage {
    state: StageState,
    attempts: u32,
    error: Option<Error>,
    submitted: Option<Time>,
    launched: Option<Time>,
    ended: Option<Time>,
    tasks: TaskCounts,
    pub(super) metrics: Metrics,
    reuse: Reuse,
    slowest: Option<SlowestTask>,
    choices: Choices,
}

impl Stage {
    fn new(info: &StageInfo, state: StageState) -> Self {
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

    pub(super) fn on_ended(&mut self, now: Time, id: crate::StageId, error: Option<&Error>) {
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
}

impl Job {
    pub(super) fn new(
        info: JobInfo,
        submitted: Time,
        contention: Contention,
        queued_bytes: u64,
    ) -> Self {
        Self {
            info,
            state: JobState::Queued,
            queued_bytes,
            error: None,
            submitted,
            started: None,
            ended: None,
            listed: Arc::default(),
            progress: Vec::new(),
            timeline: Timeline::default(),
            held: Duration::ZERO,
            contention,
            repeat: None,
            doubling: None,
            flaw: None,
        }
    }

    /// `shared` gives, for each stage, its record in a job for which it is running already.
    pub(super) fn on_started(
        &mut self,
        now: Time,
        listed: Arc<[StageInfo]>,
        shared: Vec<Option<Box<Stage>>>,
    ) {
        (self.state, self.started, self.progress) = (JobState::Running, Some(now), shared);
        for (info, stage) in listed.iter().zip(&mut self.progress) {
            match stage {
                Some(stage) => stage.submitted = Some(now),
                None if info.skipped => {}
                None => *stage = Some(Box::new(Stage::new(info, StageState::Pending))),
            }
        }
        self.listed = listed;
    }

    pub(super) fn running_stage(&self, position: usize) -> Option<Box<Stage>> {
        self.progress[position].as_ref().filter(|stage| stage.state == StageState::Running).cloned()
    }

    pub(super) fn stage_mut(&mut self, position: usize) -> &mut Stage {
        let info = &self.listed[position];
        self.progress[position]
            .get_or_insert_with(|| Box::new(Stage::new(info, StageState::Skipped)))
    }

    pub(super) fn on_run_ended(&mut self, now: Time, position: usize, run: &Digest) {
        let stage = self.stage_mut(position);
        let tasks = &mut stage.tasks;
        tasks.running = tasks.running.saturating_sub(1);
        tasks.done = (tasks.done + run.succeeded).min(tasks.total);
        tasks.failed += run.failed;
        tasks.killed += run.killed;
        stage.metrics.add(&run.metrics);
        stage.reuse.add(&run.reuse);
        run.table_sides.iter().for_each(|&(join, side)| stage.choices.add_table(join, side));
        stage.slowest = run::slower(stage.slowest, run.slowest);
        stage.error = run.error.clone().or(stage.error.take());
        if let Some(finding) = &run.flaw {
            self.flaw
                .get_or_insert_with(|| Flaw { stage: run.stage, finding: Arc::clone(finding) });
        }
        self.held += now - run.launched.max(self.submitted);
        let mut time = run.launched;
        for stretch in &run.stretches {
            let start = time - self.submitted;
            time = (time + stretch.length).min(now.max(time));
            let span = Span {
                stage: run.stage,
                partition: stretch.partition,
                tasks: stretch.tasks,
                start,
                end: time - self.submitted,
                outcome: Some(stretch.outcome),
            };
            self.timeline.add(run.worker, span);
        }
    }

    /// Accounts for a run that is still open, up to now.
    pub(super) fn add_open_run(&mut self, now: Time, run: &OpenRun, outcome: Option<TaskOutcome>) {
        let (start, end) = (run.launched - self.submitted, now.max(run.launched) - self.submitted);
        self.held += end - start;
        let span =
            Span { stage: run.stage, partition: run.partition, tasks: 1, start, end, outcome };
        self.timeline.add(run.worker, span);
    }

    pub(super) fn has_open_runs(&self) -> bool {
        self.progress.iter().flatten().any(|stage| stage.tasks.running > 0)
    }

    pub(super) fn on_ended(&mut self, now: Time, error: Option<Error>) {
        (self.state, self.ended) = (JobState::after(error.as_ref()), Some(now));
        for stage in self.progress.iter_mut().flatten() {
            stage.tasks.killed += std::mem::take(&mut stage.tasks.running);
            match stage.state {
                StageState::Pending if error.is_none() => stage.state = StageState::Skipped,
                StageState::Pending | StageState::Running => {
                    (stage.state, stage.ended) = (StageState::Cancelled, Some(now));
                }
                _ => {}
            }
        }
        self.error = error;
    }

    /// Roughly how many bytes the record takes.
    pub(super) fn size(&self) -> usize {
        let datasets: usize = self.listed.iter().map(|stage| stage.datasets.len()).sum();
        size_of::<Self>()
            + self.listed.len() * (size_of::<StageInfo>() + 64)
            + self.progress.iter().flatten().count() * size_of::<Stage>()
            + datasets * (size_of::<super::DatasetInfo>() + 32)
            + self.timeline.spans() * size_of::<Span>()
    }

    pub(super) fn status(&self, now: Time, epoch: Epoch) -> JobStatus {
        let end = self.ended.unwrap_or(now);
        let mut status = JobStatus {
            info: self.info.clone(),
            state: self.state,
            error: self.error.clone(),
            submitted: epoch.at(self.submitted),
            elapsed: end - self.submitted,
            queued: self.started.unwrap_or(end) - self.submitted,
            stages: 0,
            stages_done: 0,
            stages_skipped: 0,
            tasks: TaskCounts::default(),
            metrics: Metrics::default(),
            reuse: Reuse::default(),
        };
        for stage in self.progress.iter().flatten() {
            if stage.state != StageState::Skipped {
                status.stages += 1;
                status.stages_done += usize::from(stage.state == StageState::Succeeded);
                status.tasks.total += stage.tasks.total;
                status.tasks.done += stage.tasks.done;
                status.tasks.running += stage.tasks.running;
                status.tasks.failed += stage.tasks.failed;
                status.tasks.killed += stage.tasks.killed;
                status.metrics.add(&stage.metrics);
                status.reuse.add(&stage.reuse);
            }
        }
        status.stages_skipped = self.listed.len() - status.stages;
        status
    }

    pub(super) fn into_details(self, now: Time, epoch: Epoch) -> JobDetails {
        let status = self.status(now, epoch);
        let describe = |(info, stage): (&StageInfo, Option<Box<Stage>>)| {
            let stage = stage.map_or_else(|| Stage::new(info, StageState::Skipped), |stage| *stage);
            let end = stage.ended.or(self.ended).unwrap_or(now);
            let since_submitted =
                |time| stage.submitted.map_or(Duration::ZERO, |start| time - start);
            StageStatus {
                info: info.clone(),
                state: stage.state,
                attempts: stage.attempts,
                error: stage.error,
                start: stage.submitted.map(|start| start - self.submitted),
                elapsed: since_submitted(end),
                waiting: since_submitted(stage.launched.unwrap_or(end)),
                tasks: stage.tasks,
                metrics: stage.metrics,
                reuse: stage.reuse,
                slowest: stage.slowest,
                decisions: stage.choices.describe(info),
            }
        };
        let stages: Vec<_> = self.listed.iter().zip(self.progress).map(describe).collect();
        let path = diagnosis::critical_path(&stages);
        let evidence = diagnosis::Evidence {
            job: &status,
            stages: &stages,
            path: &path,
            contention: &self.contention,
            held: self.held,
            repeat: self.repeat.as_deref(),
            doubling: self.doubling.as_deref(),
            flaw: self.flaw.as_ref(),
        };
        JobDetails {
            diagnoses: evidence.diagnose(),
            critical_path: path.iter().map(|stage| stage.info.id).collect(),
            timeline: self.timeline.into_lanes(),
            status,
            stages,
        }
    }
}
