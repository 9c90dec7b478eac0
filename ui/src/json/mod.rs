//! Snapshots as JSON. Durations are seconds, and moments are seconds since the Unix epoch.

mod engine;
mod jobs;
mod parts;

pub(crate) use self::engine::engine;
pub(crate) use self::jobs::{action, details, job};
