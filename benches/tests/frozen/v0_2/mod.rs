//! What release 0.2 adds.

mod aggregates;
mod calls;
mod commands;
mod durable;
mod groups;
mod plans;
mod queue;
mod reading;
mod routes;
mod scans;
mod sinks;
mod status;
mod support;
mod traits;
mod watchers;
mod writing;
