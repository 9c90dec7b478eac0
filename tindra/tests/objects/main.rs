//! `s3://` URLs, through the public API. For a real server:
//!
//!     benches/with-s3.sh cargo test --workspace --test objects

mod faults;
mod http;
mod mock;
mod programs;
mod reading;
mod scene;
#[expect(dead_code, reason = "shared with the engine's tests")]
#[path = "../engine/support.rs"]
mod support;
mod writing;

use std::sync::LazyLock;

use tindra::{Engine, Error, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| support::engine(3));

fn lines(url: &str) -> Result<Vec<String>, Error> {
    ENGINE.read_lines(Files::find(url)?).collect().wait()
}

fn numbered(numbers: std::ops::Range<u64>) -> Vec<String> {
    numbers.map(|n| n.to_string()).collect()
}
