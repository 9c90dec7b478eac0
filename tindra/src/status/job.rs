//! One job's record. Once the job has ended, only records and bytes that are reported late are added.

use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::Time;

use super::contention::Contention;
use super::diagnosis::{self, Budgets, Flaw, Repeat};
use super::doubling::Doubling;
use super::hold::Hold;
use super::info::{JobInfo, StageInfo, TaskOutcome};
use super::job_status::{JobDetails, JobState, JobStatus, Span, StageState};
use super::monitor::Epoch;
use super::run::{OpenRun, RunDigest};
use super::stage::StageRecord;
use super::timeline::Timeline;
use crate::Error;

#[derive(Clone)]
pub(super) struct JobRecord {
    pub(super) info: JobInfo,
    pub(super) state: JobState,
    pub(super) queued_bytes: u64,
    error: Option<Error>,
    pub(super) submitted: Time,
    started: Option<Time>,
    ended: Option<Time>,
    pub(super) budgets: Budgets,
    pub(super) listed: Arc<[StageInfo]>,
    /// In step with `listed`. A skipped stage has nothing to record.
    progress: Vec<Option<Box<StageRecord>>>,
    timeline: Timeline,
    /// The time for which its own runs were open.
    held: Duration,
    pub(super) contention: Contention,
    /// The costliest work that it did again.
    pub(super) repeat: Option<Box<Repeat>>,
    pub(super) doubling: Option<Box<Doubling>>,
    flaw: Option<Flaw>,
}

impl JobRecord {
    pub(super) fn new(
        info: JobInfo,
        spec: &tindra_scheduler_actor::JobInfo,
        submitted: Time,
        contention: Contention,
    ) -> Self {
        Self {
            info,
            state: JobState::Queued,
            queued_bytes: spec.queued_bytes as u64,
            budgets: Budgets { job: spec.memory_limit, pool: spec.pool.memory_limit, engine: 0 },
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
        shared: Vec<Option<Box<StageRecord>>>,
    ) {
        (self.state, self.started, self.progress) = (JobState::Running, Some(now), shared);
        for (info, stage) in listed.iter().zip(&mut self.progress) {
            match stage {
                Some(stage) => stage.submitted = Some(now),
                None if info.skipped => {}
                None => *stage = Some(Box::new(StageRecord::new(info, StageState::Pending))),
            }
        }
        self.listed = listed;
    }

    pub(super) fn running_stage(&self, position: usize) -> Option<Box<StageRecord>> {
        self.progress[position].as_ref().filter(|stage| stage.state == StageState::Running).cloned()
    }

    pub(super) fn stage_mut(&mut self, position: usize) -> &mut StageRecord {
        let info = &self.listed[position];
        self.progress[position]
            .get_or_insert_with(|| Box::new(StageRecord::new(info, StageState::Skipped)))
    }

    pub(super) fn on_run_ended(&mut self, now: Time, position: usize, run: &RunDigest) {
        self.stage_mut(position).on_run_ended(run);
        if let Some(finding) = &run.flaw {
            self.flaw
                .get_or_insert_with(|| Flaw { stage: run.stage, finding: Arc::clone(finding) });
        }
        self.held += now - run.effort.launched.max(self.submitted);
        let mut time = run.effort.launched;
        for stretch in &run.stretches {
            let start = time - self.submitted;
            time = (time + stretch.running + stretch.parked).min(now.max(time));
            let end = time - self.submitted;
            let span = Span {
                stage: run.stage,
                partition: stretch.partition,
                tasks: stretch.tasks,
                start,
                end,
                parked: stretch.parked.min(end - start),
                outcome: Some(stretch.outcome),
            };
            self.timeline.add(run.worker, span);
        }
    }

    /// Draws a run that is still open, up to now.
    pub(super) fn add_open_run(&mut self, now: Time, run: &OpenRun, outcome: Option<TaskOutcome>) {
        let (start, end) = (run.launched - self.submitted, now.max(run.launched) - self.submitted);
        self.held += end - start;
        let effort = run.read().0;
        let span = Span {
            stage: run.stage(),
            partition: effort.slowest.map_or(0, |task| task.partition),
            tasks: 1,
            start,
            end,
            parked: effort.metrics.parked.min(end - start),
            outcome,
        };
        self.timeline.add(run.worker(), span);
    }

    fn stages(&self) -> impl Iterator<Item = &StageRecord> {
        self.progress.iter().flatten().map(|stage| &**stage)
    }

    pub(super) fn has_open_runs(&self) -> bool {
        self.stages().any(|stage| stage.tasks.running > 0)
    }

    pub(super) fn wants_slots(&self) -> bool {
        self.stages().any(|stage| stage.state == StageState::Running)
    }

    pub(super) fn has_tasks_to_start(&self) -> bool {
        let mut running = self.stages().filter(|stage| stage.state == StageState::Running);
        running.any(|stage| stage.tasks.done + stage.tasks.running < stage.tasks.total)
    }

    /// The time from its submission until its first task had a slot, or until `now`.
    pub(super) fn first_wait(&self, now: Time) -> Duration {
        let first = self.stages().filter_map(|stage| stage.launched).min();
        let has_no_tasks = self.stages().all(|stage| stage.submitted.is_none());
        first.or(self.started.filter(|_| has_no_tasks)).unwrap_or(now) - self.submitted
    }

    pub(super) fn on_ended(&mut self, now: Time, error: Option<Error>) {
        (self.state, self.ended) = (JobState::after(error.as_ref()), Some(now));
        self.progress.iter_mut().flatten().for_each(|it| it.on_job_ended(now, error.is_none()));
        self.error = error;
    }

    /// Roughly how many bytes the record takes.
    pub(super) fn size(&self) -> usize {
        let datasets: usize = self.listed.iter().map(|stage| stage.datasets.len()).sum();
        size_of::<Self>()
            + self.listed.len() * (size_of::<StageInfo>() + 64)
            + self.progress.iter().flatten().count() * size_of::<StageRecord>()
            + datasets * (size_of::<super::DatasetInfo>() + 32)
            + self.timeline.spans() * size_of::<Span>()
            + self.error.as_ref().map_or(0, |error| error.message().len())
    }

    pub(super) fn status(&self, now: Time, epoch: Epoch) -> JobStatus {
        let end = self.ended.unwrap_or(now);
        let (info, submitted) = (self.info.clone(), epoch.at(self.submitted));
        let mut status = JobStatus::new(info, self.state, submitted, end - self.submitted);
        status.error = self.error.clone();
        status.queued = self.started.unwrap_or(end) - self.submitted;
        for stage in self.stages().filter(|stage| stage.state != StageState::Skipped) {
            status.stages += 1;
            status.stages_done += usize::from(stage.state == StageState::Succeeded);
            status.tasks.add(stage.tasks);
            status.metrics.add(&stage.metrics);
            status.reuse.add(&stage.reuse);
        }
        status.stages_skipped = self.listed.len() - status.stages;
        status
    }

    pub(super) fn into_details(self, now: Time, epoch: Epoch, hold: Option<Hold>) -> JobDetails {
        let status = JobStatus { hold, ..self.status(now, epoch) };
        let describe = |(info, stage): (&StageInfo, Option<Box<StageRecord>>)| {
            let stage =
                stage.map_or_else(|| StageRecord::new(info, StageState::Skipped), |stage| *stage);
            stage.into_status(info, self.submitted, self.ended.unwrap_or(now))
        };
        let stages: Vec<_> = self.listed.iter().zip(self.progress).map(describe).collect();
        let path = diagnosis::critical_path(&stages);
        let evidence = diagnosis::Evidence {
            job: &status,
            stages: &stages,
            path: &path,
            contention: &self.contention,
            held: self.held,
            budgets: self.budgets,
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
