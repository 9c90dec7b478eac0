//! Tindra's Ray backend (internal; use the tindra crate's ray feature).
//!
//! ```text
//! driver -pipes- bridge (Python) -TCP or Ray- an actor -Unix sockets- the same program, as a worker
//!                                 and its map outputs ---TCP or Ray-- the other workers
//! ```
//!
//! Ray supplies nodes and processes, and repeats nothing by itself. The Python in
//! `bridge/` is embedded, so the nodes need only Ray.

mod bridge;
mod cluster;
#[cfg_attr(not(unix), allow(dead_code, reason = "there are no workers"))]
mod frame;
mod options;
#[cfg_attr(not(unix), path = "no_worker.rs")]
mod worker;

pub use cluster::{ConnectError, Connection, connect};
pub use options::Options;
pub use worker::worker_port;
