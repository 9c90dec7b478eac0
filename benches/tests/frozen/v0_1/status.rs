use std::time::{Duration, SystemTime};
use std::sync::Arc;
use std::panic::Location;

use tindra::status::*;
use tindra::{BoxError, DatasetId, Engine, Error, JobId, ShuffleId, StageId, TaskId, WorkerId};

#[test]
fn getters() {
    let _ = |it: &Status| {
        let _: (&[JobStatus], &[PoolStatus], &[WorkerStatus], &[CacheStatus], MemoryStatus,) = (it.jobs(), it.pools(), it.workers(), it.caches(), it.memory(),);
        let _: (&Totals,) = (it.totals(),);
    };
    let _ = |it: &JobStatus| {
        let _: (&JobInfo, JobState, Option<&Error>, SystemTime, Duration,) = (it.info(), it.state(), it.error(), it.submitted(), it.elapsed(),);
        let _: (Duration, usize, usize, usize, TaskCounts,) = (it.queued(), it.stages(), it.stages_done(), it.stages_skipped(), it.tasks(),);
        let _: (&Metrics,) = (it.metrics(),);
    };
    let _ = |it: &JobDetails| {
        let _: (&JobStatus, &[StageStatus], &[Lane], &[StageId], &[Diagnosis],) = (it.status(), it.stages(), it.timeline(), it.critical_path(), it.diagnoses(),);
    };
    let _ = |it: &StageStatus| {
        let _: (&StageInfo, StageState, u32, Option<&Error>, Option<Duration>,) = (it.info(), it.state(), it.attempts(), it.error(), it.start(),);
        let _: (Duration, Duration, TaskCounts, &Metrics, Option<SlowestTask>,) = (it.elapsed(), it.waiting(), it.tasks(), it.metrics(), it.slowest(),);
    };
    let _ = |it: &SlowestTask| {
        let _: (usize, &Metrics,) = (it.partition(), it.metrics(),);
    };
    let _ = |it: &TaskCounts| {
        let _: (u64, u64, u64, u64, u64,) = (it.total(), it.done(), it.running(), it.failed(), it.killed(),);
    };
    let _ = |it: &Lane| {
        let _: (WorkerId, &[Span],) = (it.worker(), it.spans(),);
    };
    let _ = |it: &Span| {
        let _: (StageId, usize, u64, Duration, Duration,) = (it.stage(), it.partition(), it.tasks(), it.start(), it.end(),);
        let _: (Option<TaskOutcome>,) = (it.outcome(),);
    };
    let _ = |it: &PoolStatus| {
        let _: (&str, u32, u32, usize, usize,) = (it.name(), it.weight(), it.min_share(), it.queued_jobs(), it.running_jobs(),);
        let _: (usize,) = (it.running_tasks(),);
    };
    let _ = |it: &WorkerStatus| {
        let _: (WorkerId, &str, usize, Option<&str>, usize,) = (it.id(), it.host(), it.slots(), it.lost(), it.running_tasks(),);
        let _: (u64, u64, &Metrics,) = (it.ended_tasks(), it.failed_tasks(), it.metrics(),);
    };
    let _ = |it: &CacheStatus| {
        let _: (&DatasetInfo, usize, u64, u64,) = (it.dataset(), it.partitions(), it.memory_bytes(), it.disk_bytes(),);
    };
    let _ = |it: &MemoryStatus| {
        let _: (u64, u64, u64, u64,) = (it.limit(), it.stored(), it.working(), it.on_disk(),);
    };
    let _ = |it: &Totals| {
        let _: (u64, u64, u64, Duration, u64,) = (it.jobs_succeeded(), it.jobs_failed(), it.jobs_cancelled(), it.job_time(), it.tasks_succeeded(),);
        let _: (u64, u64, &Metrics, u64,) = (it.tasks_failed(), it.tasks_killed(), it.metrics(), it.events_dropped(),);
    };
    let _ = |it: &JobInfo| {
        let _: (JobId, &'static str, &'static Location<'static>, Option<&str>, &str,) = (it.id(), it.action(), it.location(), it.name(), it.pool(),);
        let _: (&[String], Option<&DatasetInfo>,) = (it.tags(), it.prepares(),);
    };
    let _ = |it: &StageInfo| {
        let _: (StageId, usize, &[StageId], Option<ShuffleId>, &[DatasetInfo],) = (it.id(), it.tasks(), it.parents(), it.writes(), it.datasets(),);
        let _: (bool,) = (it.skipped(),);
    };
    let _ = |it: &DatasetInfo| {
        let _: (DatasetId, &'static str, &'static Location<'static>, Option<&str>, usize,) = (it.id(), it.operator(), it.location(), it.name(), it.partitions(),);
        let _: (Option<PartitionerInfo>, bool, &[Input],) = (it.partitioner(), it.cached(), it.inputs(),);
    };
    let _ = |it: &TaskInfo| {
        let _: (TaskId, StageId, u32, Option<ShuffleId>, usize,) = (it.id(), it.stage(), it.stage_attempt(), it.writes(), it.index(),);
        let _: (usize, u32, WorkerId, SystemTime,) = (it.partition(), it.attempt(), it.worker(), it.started(),);
    };
    let _ = |it: &Metrics| {
        let _: (u64, u64, u64, u64, u64,) = (it.records_read(), it.input_bytes(), it.shuffle_bytes_read(), it.shuffle_records_written(), it.shuffle_bytes_written(),);
        let _: (u64, Duration, Duration,) = (it.spilled_bytes(), it.running(), it.parked(),);
    };
    let _ = |it: &Event| {
        let _: (SystemTime, &EventKind,) = (it.time(), it.kind(),);
    };
    let _ = |it: &Diagnosis| {
        let _: (DiagnosisKind, Option<StageId>, &'static Location<'static>, &str, &str,) = (it.kind(), it.stage(), it.location(), it.finding(), it.remedy(),);
    };
    let engine = Engine::new().unwrap();
    assert_eq!(engine.range(0..1, 3).info().partitions(), 3);
}

#[test]
fn variants() {
    let _ = |it: JobState| match it {
        JobState::Queued | JobState::Running | JobState::Succeeded | JobState::Failed | JobState::Cancelled => {}
        _ => {}
    };
    let _ = |it: StageState| match it {
        StageState::Pending | StageState::Running | StageState::Succeeded | StageState::Skipped | StageState::Failed | StageState::Cancelled => {}
        _ => {}
    };
    let _ = |it: Input| match it {
        Input::Dataset(id) => { let _: DatasetId = id; }
        Input::Shuffle(id) => { let _: ShuffleId = id; }
        _ => {}
    };
    let _ = |it: PartitionerInfo| match it {
        PartitionerInfo::Range { id, .. } => { let _: (u64,) = (id,); }
        PartitionerInfo::Custom { id, .. } => { let _: (u64,) = (id,); }
        PartitionerInfo::Hash => {}
        _ => {}
    };
    let _ = |it: TaskOutcome| match it {
        TaskOutcome::Succeeded | TaskOutcome::Failed | TaskOutcome::Killed => {}
        _ => {}
    };
    let _ = |it: EventKind| match it {
        EventKind::JobSubmitted { job, .. } => { let _: (JobInfo,) = (job,); }
        EventKind::JobStarted { job, stages, .. } => { let _: (JobId, Arc<[StageInfo]>,) = (job, stages,); }
        EventKind::JobEnded { job, error, .. } => { let _: (JobId, Option<Error>,) = (job, error,); }
        EventKind::StageSubmitted { stage, attempt, job, tasks, .. } => { let _: (StageId, u32, JobId, usize,) = (stage, attempt, job, tasks,); }
        EventKind::StageEnded { stage, attempt, error, .. } => { let _: (StageId, u32, Option<Error>,) = (stage, attempt, error,); }
        EventKind::TaskStarted { task, .. } => { let _: (TaskInfo,) = (task,); }
        EventKind::TaskEnded { task, outcome, error, metrics, .. } => { let _: (TaskInfo, TaskOutcome, Option<Error>, Metrics,) = (task, outcome, error, metrics,); }
        EventKind::WorkerAdded { worker, host, slots, .. } => { let _: (WorkerId, Arc<str>, usize,) = (worker, host, slots,); }
        EventKind::WorkerLost { worker, reason, .. } => { let _: (WorkerId, Arc<str>,) = (worker, reason,); }
        EventKind::CacheReleased { dataset, .. } => { let _: (DatasetId,) = (dataset,); }
        EventKind::ShuffleReleased { shuffle, .. } => { let _: (ShuffleId,) = (shuffle,); }
        _ => {}
    };
    let _ = |it: DiagnosisKind| match it {
        DiagnosisKind::FewPartitions | DiagnosisKind::Skew | DiagnosisKind::Spill | DiagnosisKind::Queued | DiagnosisKind::Recomputed => {}
        _ => {}
    };
    assert_eq!((JobState::Failed.as_str(), JobState::Failed.has_ended(), StageState::Skipped.as_str()), ("failed", true, "skipped"));
    let _: fn(DiagnosisKind) -> &'static str = DiagnosisKind::as_str;
    let _: fn(&StageInfo) -> &DatasetInfo = StageInfo::end;
}

#[test]
fn watching() -> Result<(), BoxError> {
    let (engine, folder) = (Engine::new()?, tempfile::tempdir()?);
    let (mut events, _small): (Events, Events) = (engine.events(), engine.events_with_capacity(1));
    let (listener, log): (Listener, EventLog) = (engine.on_event(|_: &Event| {})?, engine.log_events(folder.path(), "name")?);
    engine.range(0..4, 2).count().wait()?;
    assert!(events.try_next().is_some() && events.dropped() == 0 && listener.dropped() == 0);
    let _: &dyn futures_util::Stream<Item = Event> = &events;
    let job: JobId = engine.status().jobs()[0].info().id();
    assert_eq!(engine.job_details(job).unwrap().status().state(), JobState::Succeeded);
    listener.stop();
    assert!(log.finish()?.is_file());
    Ok(())
}
