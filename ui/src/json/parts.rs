//! What jobs and the engine both have.

use std::panic::Location;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tindra::status::{DatasetInfo, Hold, Metrics};

pub(super) fn dataset(dataset: &DatasetInfo) -> Value {
    json!({
        "id": dataset.id().get(),
        "operator": dataset.operator(),
        "name": dataset.name(),
        "location": location(dataset.location()),
        "partitions": dataset.partitions(),
        "cached": dataset.cached(),
    })
}

pub(super) fn metrics(metrics: &Metrics) -> Value {
    json!({
        "records_read": metrics.records_read(),
        "input_bytes": metrics.input_bytes(),
        "shuffle_bytes_read": metrics.shuffle_bytes_read(),
        "shuffle_records_written": metrics.shuffle_records_written(),
        "shuffle_bytes_written": metrics.shuffle_bytes_written(),
        "spilled_bytes": metrics.spilled_bytes(),
        "running_seconds": metrics.running().as_secs_f64(),
        "parked_seconds": metrics.parked().as_secs_f64(),
        "calling_seconds": metrics.calling().as_secs_f64(),
    })
}

pub(super) fn hold(hold: &Hold) -> Value {
    // A whole number stays one, for clients that read it as such.
    let limit = hold.limit();
    let limit = if limit.fract() == 0.0 { json!(limit as u64) } else { json!(limit) };
    json!({ "kind": hold.as_str(), "limit": limit, "text": hold.to_string() })
}

pub(super) fn moment(time: SystemTime) -> Value {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64().into()
}

pub(super) fn location(location: &Location<'_>) -> Value {
    json!({ "file": location.file(), "line": location.line() })
}

pub(super) fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}
