//! The engine on a real Ray cluster, with real faults:
//!
//!     cargo test --workspace --no-run
//!     benches/with-s3.sh ray/with-cluster.sh cargo test --workspace --test cluster -- --ignored
//!
//! This program is also its own worker, through the test `worker`.

#![cfg(target_os = "linux")]

mod calls;
#[path = "../support/examples.rs"]
#[allow(dead_code, reason = "the tests on several hosts use the rest")]
mod examples;
#[path = "../../../ray/tests/support/nodes.rs"]
#[allow(dead_code, reason = "the transport's tests use the rest")]
mod nodes;
mod objects;
mod programs;
mod recovery;
mod settings;

#[test]
#[ignore = "the entry of worker processes"]
fn worker() {
    plans().serve_if_worker();
}

fn plans() -> tindra::Plans {
    calls::add_plans(recovery::plans())
}
