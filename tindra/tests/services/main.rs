//! Jobs that call services, and read from and write to them.

mod calls;
mod limits;
mod plans;
mod repeats;
mod retries;
mod service;
mod sinks;
mod sources;
#[expect(dead_code, reason = "shared with the engine's tests")]
#[path = "../engine/support.rs"]
mod support;
mod table;
mod waiting;
