//! Durable jobs: resuming, reuse, the queue and its folder.

mod edits;
mod folder;
mod kills;
mod queue;
mod resume;
mod reuse;
mod scene;
mod stored_data;
#[allow(dead_code, reason = "it serves the engine's tests too")]
#[path = "../engine/support.rs"]
mod support;
