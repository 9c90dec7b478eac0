//! Finds the example programs, for the tests that run them.

use std::env;
use std::process::Command;

/// An example program, from where Cargo puts it beside the running test.
pub fn example(name: &str) -> Command {
    let test = env::current_exe().expect("a test knows its own path");
    let built = test.ancestors().nth(2).expect("Cargo puts tests in `deps`");
    Command::new(built.join("examples").join(name))
}
