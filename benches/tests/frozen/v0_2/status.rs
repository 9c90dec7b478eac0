//! What a snapshot says of actions, pools, limits, decisions and stuck threads.

use std::panic::Location;
use std::time::{Duration, SystemTime};

use tindra::status::{
    ActionDetails, ActionStatus, DatasetInfo, Decision, DecisionKind, DiagnosisKind, DurableStatus, Histogram, Hold,
    JobState, JobStatus, LimitStatus, MemoryStatus, Metrics, PoolSettings, SlowestTask, Span, StageStatus, Status,
    StuckThread, TaskOutcome, WorkerStatus,
};
use tindra::{Engine, JobId, Plans, PoolOptions, StageId, WorkerId};

use super::support::{Outcome, StuckTask, builder, engine, eventually, numbers, pairs, unanswered};

fn hold_of(engine: &Engine, job: JobId, is_awaited: fn(&Hold) -> bool) -> Hold {
    eventually(|| {
        let details = engine.job_details(job)?;
        let hold: Option<&Hold> = details.status().hold();
        hold.filter(|hold| is_awaited(hold)).cloned()
    })
}

#[test]
fn an_action_lists_its_jobs() -> Outcome {
    let engine = builder().pools(|_| PoolOptions::new().weight(3)).build()?;
    let numbers = numbers(&engine, 0..4);
    let scope = engine.scope(async move { Ok(numbers.count().await? + numbers.sum().await?) });
    let handle = scope.name("both").submit()?;
    let id = handle.id();
    handle.wait()?;

    let details: ActionDetails = engine.action_details(id).unwrap();
    let (action, jobs): (&ActionStatus, &[JobStatus]) = (details.status(), details.jobs());
    let overall: &JobStatus = action.overall();
    assert_eq!((overall.info().id(), overall.info().name(), overall.state()), (id, Some("both"), JobState::Succeeded));
    let (count, ids): (u64, &[JobId]) = (action.job_count(), action.job_ids());
    assert_eq!((count, ids), (2, &[jobs[0].info().id(), jobs[1].info().id()][..]));
    assert_eq!([jobs[0].info().action_id(), jobs[1].info().action_id()], [id, id]);
    assert_eq!(PoolSettings::weight(&action.pool_settings()), 3);
    let status = engine.status();
    let actions: &[ActionStatus] = status.actions();
    assert!(actions.len() == 1 && engine.action_details(JobId::new(999)).is_none());
    Ok(())
}

#[test]
fn totals_count_actions_and_their_times() -> Outcome {
    let engine = engine();
    numbers(&engine, 0..4).count().wait()?;
    let cancelled = unanswered(&engine, &engine.limit()).submit()?;
    cancelled.cancel();
    cancelled.wait().unwrap_err();

    let status = engine.status();
    let totals = status.totals();
    let ended: [u64; 3] = [totals.actions_succeeded(), totals.actions_failed(), totals.actions_cancelled()];
    assert_eq!((ended, totals.evicted_bytes()), ([1, 0, 1], 0_u64));
    let [actions, jobs, _]: [&Histogram; 3] = [totals.action_times(), totals.job_times(), totals.job_waits()];
    let (count, sum): (u64, Duration) = (actions.count(), jobs.sum());
    assert_eq!((count, sum, Histogram::default().count()), (2, totals.job_time(), 0));
    let buckets: Vec<(Duration, u64)> = actions.buckets().collect();
    assert!(buckets.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 <= pair[1].1));
    Ok(())
}

#[test]
fn a_full_pool_and_a_full_limit_hold_their_jobs() -> Outcome {
    let pool = PoolOptions::new().weight(2).min_share(1).fifo().max_running_jobs(1).max_queued_jobs(5);
    let pool: PoolOptions = pool.max_waiting_tasks(7_usize).memory_limit(16 << 20);
    let engine = builder().pools(move |_| pool.clone()).build()?;
    let limit = engine.limit_named("shop").concurrency(3).per_second(1000);
    let calling = unanswered(&engine, &limit).submit()?;
    let hold = hold_of(&engine, calling.id(), |hold| matches!(hold, Hold::CallsInFlight { .. }));
    assert!(matches!(&hold, Hold::CallsInFlight { name, limit: 3, .. } if name == "shop"));
    let queued = unanswered(&engine, &limit).submit()?;
    let hold = hold_of(&engine, queued.id(), |hold| matches!(hold, Hold::PoolJobs { limit: 1, .. }));
    let facts: (&'static str, f64) = (hold.as_str(), hold.limit());
    assert!(facts == ("pool_jobs", 1.0) && !hold.to_string().is_empty());

    let status = engine.status();
    let [shop]: &[LimitStatus] = status.limits() else { panic!("there is not one limit") };
    let numbers: (&str, usize, Option<f64>, usize) =
        (shop.name(), shop.concurrency(), shop.per_second(), shop.in_flight());
    assert_eq!(numbers, ("shop", 3, Some(1000.0), 3));
    let _: usize = shop.waiting();
    let pool: PoolSettings = status.pools()[0].settings();
    let share: (u32, u32, bool, Option<u64>) = (pool.weight(), pool.min_share(), pool.fifo(), pool.memory_limit());
    assert_eq!(share, (2, 1, true, Some(16 << 20)));
    let limits: (Option<usize>, Option<usize>, usize) =
        (pool.max_running_jobs(), pool.max_queued_jobs(), pool.max_waiting_tasks());
    assert_eq!(limits, (Some(1), Some(5), 7));
    Ok(())
}

#[test]
fn a_full_engine_holds_its_jobs() -> Outcome {
    let engine = builder().max_running_jobs(1).max_queued_jobs(5).build()?;
    let _running = unanswered(&engine, &engine.limit()).submit()?;
    eventually(|| (!engine.status().limits().is_empty()).then_some(()));
    let queued = numbers(&engine, 0..4).count().submit()?;
    let hold = hold_of(&engine, queued.id(), |hold| matches!(hold, Hold::EngineJobs { limit: 1, .. }));
    assert_eq!(hold.as_str(), "engine_jobs");
    let status = engine.status();
    assert_eq!((status.max_running_jobs(), status.max_queued_jobs()), (1_usize, 5_usize));
    assert_eq!(status.limits()[0].name(), "unnamed");
    Ok(())
}

#[test]
fn a_join_says_where_it_built_its_tables() -> Outcome {
    let engine = engine();
    let side = pairs(&engine, &[(1, 1), (2, 2)]);
    let handle = side.clone().join(side).boxed().count().submit()?;
    let id = handle.id();
    assert_eq!(handle.wait()?, 2);
    let details = engine.job_details(id).unwrap();
    let decisions: &[Decision] = details.stages().last().unwrap().decisions();
    let decision = decisions.iter().find(|it| it.kind().as_str() == "join_tables").unwrap();
    let (dataset, kind): (&DatasetInfo, DecisionKind) = (decision.dataset(), decision.kind());
    assert!(matches!(kind, DecisionKind::JoinTables { left, right, .. } if left + right > 0));
    assert!(dataset.operator() == "join" && !decision.to_string().is_empty());
    Ok(())
}

#[test]
fn a_thread_that_outlives_its_job_is_listed_until_it_returns() {
    let engine = engine();
    let task = StuckTask::start(&engine);
    let status = engine.status();
    let [thread]: &[StuckThread] = status.stuck_threads() else { panic!("there is not one thread") };
    let job: (JobId, &str, &'static str, Option<&str>) = (thread.job(), thread.pool(), thread.action(), thread.name());
    assert_eq!(job, (task.job, "stuck", "collect", Some("sticky")));
    let place: (Option<StageId>, Option<WorkerId>, &str) = (thread.stage(), thread.worker(), thread.place());
    assert!(matches!(place, (Some(_), Some(_), _)) && !thread.to_string().is_empty());
    let (location, _): (&'static Location<'static>, Duration) = (thread.location(), thread.elapsed());
    assert!(location.file().ends_with("support.rs"));
    drop(task);
    eventually(|| engine.status().stuck_threads().is_empty().then_some(()));
}

#[test]
fn a_clusters_workers_report_their_memory() -> Outcome {
    let engine = builder().in_process_cluster(1, Plans::new()).build()?;
    let memory: MemoryStatus = eventually(|| engine.status().workers().first().and_then(WorkerStatus::memory));
    assert_eq!(memory.limit(), 64 << 20);
    Ok(())
}

#[test]
fn getters_keep_their_types() {
    let _: fn(&Status) -> SystemTime = Status::started;
    let _: fn(&Status) -> Option<&DurableStatus> = Status::durable;
    let _: [fn(&MemoryStatus) -> u64; 2] = [MemoryStatus::queued, MemoryStatus::spare];
    let _: fn(&Metrics) -> Duration = Metrics::calling;
    let _: fn(&SlowestTask) -> Option<TaskOutcome> = SlowestTask::outcome;
    let _: fn(&Span) -> Duration = Span::parked;
    let _: fn(&StageStatus) -> Option<Metrics> = StageStatus::usual;
    let _: fn(DecisionKind) -> &'static str = DecisionKind::as_str;
}

#[test]
fn variants_keep_their_fields() {
    let _ = |hold: Hold| match hold {
        Hold::PoolJobs { limit, .. }
        | Hold::DurableJobs { limit, .. }
        | Hold::Slots { limit, .. }
        | Hold::WaitingTasks { limit, .. } => {
            let _: usize = limit;
        }
        Hold::EngineJobs { limit, kept, .. } => {
            let _: (usize, usize) = (limit, kept);
        }
        Hold::CallsInFlight { name, limit, .. } => {
            let _: (String, usize) = (name, limit);
        }
        Hold::CallRate { name, limit, .. } => {
            let _: (String, f64) = (name, limit);
        }
        _ => {}
    };
    let _ = |kind: DecisionKind| match kind {
        DecisionKind::JoinTables { left, right, .. } => {
            let _: (u64, u64) = (left, right);
        }
        DecisionKind::SharedPartition { partition, tasks, records, usual_records, .. } => {
            let _: (usize, usize, u64, u64) = (partition, tasks, records, usual_records);
        }
        _ => {}
    };
    let kinds = [DiagnosisKind::Encoding, DiagnosisKind::GrowingPartitions];
    assert_eq!(kinds.map(DiagnosisKind::as_str), ["encoding", "growing_partitions"]);
}
