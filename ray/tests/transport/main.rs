//! The transport on a real cluster: `ray/with-cluster.sh cargo test -p tindra-ray -- --ignored`.
//!
//! This program is also its own worker, through the test `worker`.

mod connecting;
mod driver;
mod echo;
mod faults;
mod messages;
#[path = "../support/nodes.rs"]
mod nodes;

#[test]
#[ignore = "the entry of worker processes"]
fn worker() {
    if let Some(port) = tindra_ray::worker_port() {
        echo::serve(&port.unwrap());
    }
}
