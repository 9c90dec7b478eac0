//! The engine on a Ray cluster whose nodes are hosts, with links and temporary folders of their own:
//!
//!     cargo test --workspace --no-run
//!     ray/with-hosts.sh cargo test --workspace --test hosts -- --ignored --skip figures
//!
//! This program is also its own worker, through the test `worker`.

#![cfg(target_os = "linux")]

mod copies;
#[path = "../support/examples.rs"]
#[allow(dead_code, reason = "the tests on one host use the rest")]
mod examples;
mod figures;
mod links;
#[path = "../../../ray/tests/support/nodes.rs"]
#[allow(dead_code, reason = "the transport's tests use the rest")]
mod nodes;

#[test]
#[ignore = "the entry of worker processes"]
fn worker() {
    tindra::Plans::new().serve_if_worker();
}
