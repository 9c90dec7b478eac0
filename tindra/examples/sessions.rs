//! Counts each user's sessions and events, and prints them as CSV. One user may have any number of events.
//!
//!     cargo run --release --example sessions -- tindra/examples/data/visits.csv

mod common;
#[path = "report/dialect.rs"]
mod dialect;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use compact_str::CompactString;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tindra::files::CsvStyle;
use tindra::{Dataset, Engine, Files, Plans};

use crate::common::Program;
use crate::dialect::Dialect;

/// Counts each user's sessions. The input has the columns `user` and `time`, in whole seconds and in any order.
#[derive(Parser)]
struct Args {
    /// A longer pause than this starts a session
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    gap: u64,
    #[command(flatten)]
    dialect: Dialect,
    /// Files, folders or globs; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

type User = CompactString;

#[derive(Clone, Serialize, Deserialize)]
struct Activity {
    sessions: u64,
    events: u64,
}

/// Takes one user's times, in order.
fn activity(times: impl Iterator<Item = i64>, gap: u64) -> Activity {
    let mut activity = Activity { sessions: 0, events: 0 };
    let mut previous = None;
    for time in times {
        let is_new = previous.replace(time).is_none_or(|previous| time.abs_diff(previous) > gap);
        activity.sessions += u64::from(is_new);
        activity.events += 1;
    }
    activity
}

fn by_user(engine: &Engine, (files, gap): (Files, u64)) -> Dataset<(User, Activity)> {
    engine
        .scan_table::<(&str, i64)>(files.columns(["user", "time"]))
        .map(|(user, time)| (common::composed(user), time))
        .groups()
        .sorted()
        .map(move |_, times| activity(times, gap))
        // A sort reads its input twice.
        .cache()
        .sort_by_key()
        .boxed()
}

fn sessions(Args { gap, dialect, files }: Args, program: &Program) -> Result<()> {
    let users = program.plan(by_user, (dialect.apply(program.files(&files)?), gap));
    // Bad input is then found before anything is printed.
    program.run(users.write_shuffles())?;
    program.run(users.stream())?.blocking().process_results(|users| {
        let rows = users.map(|(user, Activity { sessions, events })| (user, sessions, events));
        let style = CsvStyle::new().spreadsheet_safe().header(["user", "sessions", "events"]);
        common::print(|out| style.write(out, rows))
    })?
}

fn main() -> ExitCode {
    common::main(Plans::new().named("sessions by user", by_user), sessions)
}
