//! Gives each run a process of its own, so that it inherits no heap or threads from the last.
//!
//! The process is this program again, told by variables what to do. It answers in JSON.

use std::env;
use std::num::NonZero;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::json;
use tindra_benches::process;

use crate::row::Row;
use crate::threads;

const WORKLOAD: &str = "COMPARE_WORKLOAD";
const ONLY_SIDE: &str = "COMPARE_ONLY_SIDE";

/// Starts the processes.
#[derive(Clone, Copy)]
pub struct Launcher {
    pub threads: Option<NonZero<usize>>,
}

impl Launcher {
    /// Runs a workload once.
    pub fn run(self, workload: &str) -> Result<Vec<Row>> {
        self.ask(workload, None)
    }

    /// The peak resident bytes of a process that runs one side of a workload, where the OS tells.
    pub fn peak_memory(self, workload: &str, side: &str) -> Result<Option<u64>> {
        self.ask(workload, Some(side))
    }

    fn ask<A: DeserializeOwned>(self, workload: &str, only_side: Option<&str>) -> Result<A> {
        let mut child = Command::new(env::current_exe()?);
        child.env(WORKLOAD, workload).envs(only_side.map(|side| (ONLY_SIDE, side)));
        child.envs(self.threads.map(|threads| (threads::VARIABLE, threads.to_string())));
        let output = child.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{workload} failed ({})", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// The workload that this process was started to run, if it is a child.
pub fn workload() -> Option<String> {
    env::var(WORKLOAD).ok()
}

/// Whether this process was started to show the memory of `side`.
pub fn runs_only(side: &str) -> bool {
    env::var(ONLY_SIDE).is_ok_and(|only| only == side)
}

/// Answers the parent, once the workload has run.
pub fn answer(rows: &[Row]) {
    match env::var_os(ONLY_SIDE) {
        Some(_) => println!("{}", json!(process::peak_memory())),
        None => println!("{}", json!(rows)),
    }
}
