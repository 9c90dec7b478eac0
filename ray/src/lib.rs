//! Tindra's Ray backend (internal; use the tindra crate's ray feature).
//!
//! ```text
//! driver -pipes- bridge (Python) -Ray- one actor a node -Unix sockets- the same program, as a worker
//! ```
//!
//! Ray supplies processes, ordered messages and a block store, and repeats nothing by itself. The
//! Python in `bridge/` is embedded, so the nodes need only Ray.

#[cfg(not(unix))]
compile_error!("the `ray` feature needs a Unix system");

mod bridge;
mod cluster;
mod frame;
mod port;

pub use cluster::{ConnectError, connect};
pub use port::worker_port;
