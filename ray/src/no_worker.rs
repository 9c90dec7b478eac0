//! Stands in for `worker` where there are no Unix sockets, so that a program with the feature still builds.

use std::io;
use std::sync::Arc;

use tindra_executor::transport::Port;

/// On this system, no process is a worker.
pub fn worker_port() -> Option<io::Result<Arc<dyn Port>>> {
    None
}

pub fn check_may_drive() -> Result<(), String> {
    Err("running on Ray needs a Unix system; use Linux, as in WSL or a container".into())
}
