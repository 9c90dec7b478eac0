//! The transport on a real cluster: `ray/with-cluster.sh cargo test -p tindra-ray -- --ignored`.
//!
//! This program is also its own worker, through the test `worker`.

#![cfg(target_os = "linux")]

mod connecting;
mod driver;
mod echo;
mod faults;
mod messages;
#[path = "../support/nodes.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod nodes;
mod placement;

#[test]
#[ignore = "the entry of worker processes"]
fn worker() {
    if let Some(port) = tindra_ray::worker_port() {
        echo::serve(&*port.unwrap());
    }
}
