//! Snapshots as JSON. Durations are seconds, and moments are seconds since the Unix epoch.

use std::panic::Location;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tindra::Error;
use tindra::status::{
    DatasetInfo, Decision, DecisionKind, Diagnosis, JobDetails, JobStatus, Lane, Metrics, Reuse,
    Span, StageStatus, Status, TaskCounts,
};

use crate::pages::span_state;

pub(crate) fn job(job: &JobStatus) -> Value {
    let info = job.info();
    json!({
        "id": info.id().get(),
        "state": job.state().as_str(),
        "name": info.name(),
        "action": info.action(),
        "location": location(info.location()),
        "pool": info.pool(),
        "tags": info.tags(),
        "prepares": info.prepares().map(dataset),
        "error": job.error().map(error),
        "submitted": job.submitted().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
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

pub(crate) fn details(details: &JobDetails) -> Value {
    let mut value = job(details.status());
    value["stages"] = list(details.stages(), stage);
    value["critical_path"] = list(details.critical_path(), |stage| stage.get().into());
    value["diagnoses"] = list(details.diagnoses(), diagnosis);
    value["timeline"] = list(details.timeline(), lane);
    value
}

pub(crate) fn engine(status: &Status) -> Value {
    let (memory, totals) = (status.memory(), status.totals());
    json!({
        "memory": {
            "limit_bytes": memory.limit(),
            "stored_bytes": memory.stored(),
            "working_bytes": memory.working(),
            "disk_bytes": memory.on_disk(),
            "queued_bytes": memory.queued(),
        },
        "stuck_threads": list(status.stuck_threads(), |thread| json!({
            "pool": thread.pool(),
            "job": thread.job().get(),
            "action": thread.action(),
            "name": thread.name(),
            "location": location(thread.location()),
            "place": thread.place(),
            "stage": thread.stage().map(|stage| stage.get()),
            "worker": thread.worker().map(|worker| worker.get()),
            "elapsed_seconds": thread.elapsed().as_secs_f64(),
        })),
        "pools": list(status.pools(), |pool| json!({
            "name": pool.name(),
            "weight": pool.weight(),
            "min_share": pool.min_share(),
            "queued_jobs": pool.queued_jobs(),
            "running_jobs": pool.running_jobs(),
            "running_tasks": pool.running_tasks(),
        })),
        "workers": list(status.workers(), |worker| json!({
            "id": worker.id().get(),
            "host": worker.host(),
            "slots": worker.slots(),
            "lost": worker.lost(),
            "running_tasks": worker.running_tasks(),
            "ended_tasks": worker.ended_tasks(),
            "failed_tasks": worker.failed_tasks(),
            "metrics": metrics(worker.metrics()),
        })),
        "caches": list(status.caches(), |cache| json!({
            "dataset": dataset(cache.dataset()),
            "partitions": cache.partitions(),
            "memory_bytes": cache.memory_bytes(),
            "disk_bytes": cache.disk_bytes(),
        })),
        "totals": {
            "jobs_succeeded": totals.jobs_succeeded(),
            "jobs_failed": totals.jobs_failed(),
            "jobs_cancelled": totals.jobs_cancelled(),
            "job_seconds": totals.job_time().as_secs_f64(),
            "tasks_succeeded": totals.tasks_succeeded(),
            "tasks_failed": totals.tasks_failed(),
            "tasks_killed": totals.tasks_killed(),
            "events_dropped": totals.events_dropped(),
            "metrics": metrics(totals.metrics()),
        },
    })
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
            json!({ "partition": task.partition(), "metrics": metrics(task.metrics()) })
        }),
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

fn dataset(dataset: &DatasetInfo) -> Value {
    json!({
        "id": dataset.id().get(),
        "operator": dataset.operator(),
        "name": dataset.name(),
        "location": location(dataset.location()),
        "partitions": dataset.partitions(),
        "cached": dataset.cached(),
    })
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
            "state": span_state(span),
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

fn metrics(metrics: &Metrics) -> Value {
    json!({
        "records_read": metrics.records_read(),
        "input_bytes": metrics.input_bytes(),
        "shuffle_bytes_read": metrics.shuffle_bytes_read(),
        "shuffle_records_written": metrics.shuffle_records_written(),
        "shuffle_bytes_written": metrics.shuffle_bytes_written(),
        "spilled_bytes": metrics.spilled_bytes(),
        "running_seconds": metrics.running().as_secs_f64(),
        "parked_seconds": metrics.parked().as_secs_f64(),
    })
}

fn error(error: &Error) -> Value {
    json!({ "kind": format!("{:?}", error.kind()), "message": error.to_string() })
}

fn location(location: &Location<'_>) -> Value {
    json!({ "file": location.file(), "line": location.line() })
}

fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}
