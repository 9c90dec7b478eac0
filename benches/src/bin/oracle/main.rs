//! Runs programs that Spark has also run, and prints what this engine did in the same form.

mod answer;
mod chaos;
mod jobs;
mod operators;
mod program;
mod run;

use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tindra::{Engine, Plans};

use crate::chaos::Chaos;

/// Prints each program again, with `expected` filled in from what the engine did.
#[derive(Parser)]
#[command(name = "oracle")]
struct Args {
    /// Fail tasks and lose outputs at random, and add their number to each line as `faults`
    #[arg(long, value_name = "SEED", allow_negative_numbers = true)]
    faults: Option<i128>,
    /// Run on a cluster of this many workers inside this process
    #[arg(long, value_name = "WORKERS", group = "cluster")]
    in_process: Option<NonZeroU8>,
    /// Run on the Ray cluster at this address (needs the `ray` feature)
    #[arg(long, value_name = "ADDRESS", group = "cluster")]
    ray: Option<String>,
    /// Programs, one JSON object a line
    #[arg(value_name = "PROGRAMS.jsonl")]
    programs: PathBuf,
}

fn main() -> ExitCode {
    let plans = Plans::new().with(operators::build);
    plans.serve_if_worker();
    match answer_all(&Args::parse(), plans) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "oracle: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn answer_all(args: &Args, plans: Plans) -> Result<()> {
    let programs = program::read(&args.programs)?;
    let engine = start_engine(args, plans)?;
    let mut seeds = args.faults.map(|seed| fastrand::Rng::with_seed(seed as u64));
    let mut out = io::stdout().lock();
    for program in programs {
        let chaos =
            seeds.as_mut().map(|seeds| Chaos::start(&engine, seeds.fork(), args.ray.is_none()));
        let expected = run::run(&engine, &program, chaos.as_deref())
            .with_context(|| program::place(&args.programs, program.line))?;
        let mut line = program.json;
        line.insert("expected".into(), serde_json::to_value(expected)?);
        line.remove("faults");
        line.extend(chaos.map(|chaos| ("faults".into(), chaos.injected().into())));
        match writeln!(out, "{}", serde_json::Value::Object(line)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            written => written.context("cannot write to standard output")?,
        }
    }
    Ok(())
}

fn start_engine(args: &Args, plans: Plans) -> Result<Engine> {
    let mut builder = Engine::builder();
    if args.faults.is_some() {
        builder = builder.max_attempts(chaos::ATTEMPTS).max_stage_attempts(chaos::ATTEMPTS);
    }
    let builder = match (&args.ray, args.in_process) {
        #[cfg(feature = "ray")]
        (Some(address), _) => builder.ray(address, plans),
        #[cfg(not(feature = "ray"))]
        (Some(_), _) => anyhow::bail!("this build cannot use Ray; build it with `--features ray`"),
        (None, Some(workers)) => builder.in_process_cluster(workers.get().into(), plans),
        (None, None) => builder,
    };
    Ok(builder.build()?)
}
