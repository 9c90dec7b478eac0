//! Jobs and actions as JSON.

use serde_json::{Value, json};
use tindra::status::{
    ActionStatus, Decision, DecisionKind, Diagnosis, JobDetails, JobStatus, Lane, Reuse, Span,
    StageStatus, TaskCounts,
};
use tindra::{EngineId, Error};

use super::parts::{dataset, hold, list, location, metrics, moment};
use crate::pages::task_state;

pub(crate) fn job(engine: EngineId, job: &JobStatus) -> Value {
    let info = job.info();
    json!({
        "id": info.id().get(),
        "engine": engine.to_string(),
        "action_id": info.action_id().get(),
        "state": job.state().as_str(),
        "name": info.name(),
        "action": info.action(),
        "location": location(info.location()),
        "pool": info.pool(),
        "tags": info.tags(),
        "prepares": info.prepares().map(dataset),
        "error": job.error().map(error),
        "hold": job.hold().map(hold),
        "submitted": moment(job.submitted()),
        "elapsed_seconds": job.elapsed().as_secs_f64(),
        "queued_seconds": job.queued().as_secs_f64(),
        "stage_counts": {
            "total": job.stages(),
            "done": job.stages_done(),
            "skipped": job.stages_skipped(),
        },
        "tasks": tasks(job.tasks()),
        "metrics": metrics(job.metrics()),
        "reuse": reuse(job.reuse()),
    })
}

pub(crate) fn action(engine: EngineId, action: &ActionStatus) -> Value {
    let mut value = job(engine, action.overall());
    value["job_count"] = action.job_count().into();
    value["job_ids"] = list(action.job_ids(), |job| job.get().into());
    value
}

pub(crate) fn details(engine: EngineId, details: &JobDetails) -> Value {
    let mut value = job(engine, details.status());
    value["stages"] = list(details.stages(), stage);
    value["critical_path"] = list(details.critical_path(), |stage| stage.get().into());
    value["diagnoses"] = list(details.diagnoses(), diagnosis);
    value["timeline"] = list(details.timeline(), lane);
    value
}

fn stage(stage: &StageStatus) -> Value {
    let info = stage.info();
    json!({
        "id": info.id().get(),
        "state": stage.state().as_str(),
        "parents": list(info.parents(), |parent| parent.get().into()),
        "writes_shuffle": info.writes().map(|shuffle| shuffle.get()),
        "datasets": list(info.datasets(), dataset),
        "attempts": stage.attempts(),
        "error": stage.error().map(error),
        "start_seconds": stage.start().map(|start| start.as_secs_f64()),
        "elapsed_seconds": stage.elapsed().as_secs_f64(),
        "waiting_seconds": stage.waiting().as_secs_f64(),
        "tasks": tasks(stage.tasks()),
        "metrics": metrics(stage.metrics()),
        "reuse": reuse(stage.reuse()),
        "slowest_task": stage.slowest().map(|task| {
            let state = task_state(task.outcome());
            json!({ "partition": task.partition(), "state": state, "metrics": metrics(task.metrics()) })
        }),
        "usual_task": stage.usual().as_ref().map(metrics),
        "decisions": list(stage.decisions(), decision),
    })
}

fn reuse(reuse: Reuse) -> Value {
    let reasons = reuse.reasons().map(|(reason, tasks)| (reason.as_str(), tasks));
    json!({ "reused": reuse.reused(), "computed": reuse.computed(), "reasons": Value::from_iter(reasons) })
}

fn decision(decision: &Decision) -> Value {
    let mut value = match decision.kind() {
        DecisionKind::JoinTables { left, right, .. } => json!({ "left": left, "right": right }),
        DecisionKind::SharedPartition { partition, tasks, records, usual_records, .. } => json!({
            "partition": partition,
            "tasks": tasks,
            "records": records,
            "usual_records": usual_records,
        }),
        _ => json!({}),
    };
    value["kind"] = decision.kind().as_str().into();
    value["dataset"] = decision.dataset().id().get().into();
    value["text"] = decision.to_string().into();
    value
}

fn diagnosis(diagnosis: &Diagnosis) -> Value {
    json!({
        "kind": diagnosis.kind().as_str(),
        "stage": diagnosis.stage().map(|stage| stage.get()),
        "location": location(diagnosis.location()),
        "finding": diagnosis.finding(),
        "remedy": diagnosis.remedy(),
    })
}

fn lane(lane: &Lane) -> Value {
    let span = |span: &Span| {
        json!({
            "stage": span.stage().get(),
            "partition": span.partition(),
            "tasks": span.tasks(),
            "start_seconds": span.start().as_secs_f64(),
            "end_seconds": span.end().as_secs_f64(),
            "parked_seconds": span.parked().as_secs_f64(),
            "state": task_state(span.outcome()),
        })
    };
    json!({ "worker": lane.worker().get(), "spans": list(lane.spans(), span) })
}

fn tasks(tasks: TaskCounts) -> Value {
    json!({
        "total": tasks.total(),
        "done": tasks.done(),
        "running": tasks.running(),
        "failed": tasks.failed(),
        "killed": tasks.killed(),
    })
}

fn error(error: &Error) -> Value {
    json!({ "kind": format!("{:?}", error.kind()), "message": error.to_string() })
}
