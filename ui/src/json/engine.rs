//! The engine's resources as JSON.

use serde_json::{Value, json};
use tindra::EngineId;
use tindra::status::{DurableStatus, MemoryStatus, Status};

use super::parts::{dataset, hold, list, location, metrics, moment};

pub(crate) fn engine(id: EngineId, status: &Status) -> Value {
    let totals = status.totals();
    json!({
        "id": id.to_string(),
        "started": moment(status.started()),
        "max_running_jobs": status.max_running_jobs(),
        "max_queued_jobs": status.max_queued_jobs(),
        "memory": memory(status.memory()),
        "durable": status.durable().map(durable),
        "limits": list(status.limits(), |limit| json!({
            "name": limit.name(),
            "concurrency": limit.concurrency(),
            "per_second": limit.per_second(),
            "in_flight": limit.in_flight(),
            "waiting": limit.waiting(),
        })),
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
            "fifo": pool.settings().fifo(),
            "max_running_jobs": pool.settings().max_running_jobs(),
            "max_queued_jobs": pool.settings().max_queued_jobs(),
            "max_waiting_tasks": pool.settings().max_waiting_tasks(),
            "memory_limit_bytes": pool.settings().memory_limit(),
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
            "memory": worker.memory().map(memory),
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
            "actions_succeeded": totals.actions_succeeded(),
            "actions_failed": totals.actions_failed(),
            "actions_cancelled": totals.actions_cancelled(),
            "evicted_bytes": totals.evicted_bytes(),
            "tasks_succeeded": totals.tasks_succeeded(),
            "tasks_failed": totals.tasks_failed(),
            "tasks_killed": totals.tasks_killed(),
            "events_dropped": totals.events_dropped(),
            "metrics": metrics(totals.metrics()),
        },
    })
}

fn memory(memory: MemoryStatus) -> Value {
    json!({
        "limit_bytes": memory.limit(),
        "stored_bytes": memory.stored(),
        "working_bytes": memory.working(),
        "disk_bytes": memory.on_disk(),
        "queued_bytes": memory.queued(),
    })
}

fn durable(durable: &DurableStatus) -> Value {
    json!({
        "size_limit_bytes": durable.size_limit(),
        "block_bytes": durable.block_bytes(),
        "job_bytes": durable.job_bytes(),
        "evicted_bytes": durable.evicted_bytes(),
        "max_running_jobs": durable.max_running_jobs(),
        "queued_jobs": durable.queued_jobs(),
        "running_jobs": durable.running_jobs(),
        "blocked_jobs": durable.blocked_jobs(),
        "jobs": list(durable.jobs(), |job| json!({
            "key": job.key(),
            "plan": job.plan(),
            "pool": job.pool(),
            "state": job.state().as_str(),
            "action_id": job.action_id().map(|id| id.get()),
            "hold": job.hold().map(hold),
            "reason": job.reason(),
            "deaths": job.deaths(),
        })),
    })
}
