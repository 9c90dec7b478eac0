//! Programs written against each release's whole public API. They must compile and pass for ever.
//!
//! Never edit a release's folder: CI checks its files against `SHA256SUMS`. Add a folder instead.

#[rustfmt::skip]
#[allow(clippy::all, deprecated, reason = "later lints cannot be answered by an edit")]
mod v0_1;

#[rustfmt::skip]
#[allow(clippy::all, deprecated, reason = "later lints cannot be answered by an edit")]
mod v0_1_rest;

#[rustfmt::skip]
#[allow(clippy::all, deprecated, reason = "later lints cannot be answered by an edit")]
mod v0_2;

/// An example program, from where Cargo puts it beside the tests.
fn example(name: &str) -> std::process::Command {
    let tests = std::env::current_exe().unwrap();
    std::process::Command::new(tests.ancestors().nth(2).unwrap().join("examples").join(name))
}
