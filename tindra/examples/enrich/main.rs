//! Asks a web service about each row of some tables, and saves all its answers in SQLite, or none.
//!
//!     cargo run --release --example enrich -- --url http://127.0.0.1:8000/users --database users.db ids.csv

#[path = "../common/mod.rs"]
mod common;
#[path = "../report/dialect.rs"]
mod dialect;
mod request;
mod table;

use std::num::NonZero;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use reqwest::Client;
use tindra::services::Calls;
use tindra::{Action, BoxError, Engine, Files, Plans};

use self::dialect::Dialect;
use self::request::{Endpoint, Id};
use self::table::AnswersTable;

/// Sends `GET URL/<id>` for each row, and adds the bodies to the table `answers (id, answer)`.
/// If any request fails for good, the table stays as it was.
#[derive(Parser)]
struct Args {
    /// The address that each row's `id` is added to
    #[arg(long, value_name = "URL")]
    url: Endpoint,
    /// How many requests may be in flight
    #[arg(long, value_name = "N", default_value = "64")]
    concurrency: NonZero<usize>,
    /// How many may begin in a second [default: any number]
    #[arg(long, value_name = "N")]
    per_second: Option<f64>,
    /// How often a request is tried, after a 429, a 5xx, a timeout or a broken connection
    #[arg(long, value_name = "N", default_value = "8")]
    attempts: NonZero<u32>,
    /// How long one request may take
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    timeout: NonZero<u64>,
    /// The SQLite file, which is made if there is none
    #[arg(long, value_name = "FILE")]
    database: PathBuf,
    #[command(flatten)]
    dialect: Dialect,
    /// Files, folders or globs of CSV, TSV or JSON Lines with a column `id`; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

fn enrich(
    engine: &Engine,
    (files, endpoint, calls, table): (Files, Endpoint, Calls, AnswersTable),
) -> Action<u64> {
    let client = engine.resource::<Client>("http");
    let ask = |(id,): (Id,)| async move {
        let answer = endpoint.ask(client.get().await?, &id).await?;
        Ok::<_, BoxError>((id.into(), answer))
    };
    // Requests have attempts of their own, and trying a task again would repeat all of them.
    engine
        .read_table(files.columns(["id"]))
        .try_map_async(calls, ask)
        .write_to(table)
        .max_attempts(1)
}

fn main() -> ExitCode {
    let plans = Plans::new()
        .named("enrich", enrich)
        .provide("http", || async { Ok(Client::builder().build()?) });
    common::main(plans, |args: Args, program| {
        let files = args.dialect.apply(program.files(&args.files)?);
        let mut limit = program.engine.limit().concurrency(args.concurrency.get());
        if let Some(rate) = args.per_second {
            limit = limit.per_second(rate);
        }
        let calls = limit.calls().max_attempts(args.attempts.get());
        let calls = calls.timeout(Duration::from_secs(args.timeout.get()));
        let table = AnswersTable { database: path::absolute(args.database)? };
        program.run(program.plan(enrich, (files, args.url, calls, table)))?;
        Ok(())
    })
}
