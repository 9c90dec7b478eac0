//! What the examples share: their common flags, the engine, and how they print and fail.

mod progress;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, FromArgMatches, Parser};
use compact_str::CompactString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra::durable::StateDir;
use tindra::files::Encoding;
use tindra::{Action, Engine, Files, PlanOutput, Plans};
use unicode_normalization::UnicodeNormalization;

/// The library's messages name the method that settles a problem; here a flag does.
const FLAGS: [(&str, &str); 17] = [
    ("`Files::encoding`", "--encoding"),
    ("`Files::max_record_size`", "--max-record-size"),
    ("`Files::separator`", "--separator"),
    ("`Files::decimal_mark`", "--decimal-mark"),
    ("`Files::no_quotes`", "--no-quotes"),
    ("`Files::escapes`", "--escapes"),
    ("`Files::null_markers`", "--null"),
    ("`Files::comment`", "--comment"),
    ("`Files::skip_rows`", "--skip-rows"),
    ("`Files::allow_short_rows`", "--short-rows"),
    ("`Files::accounting_numbers`", "--accounting"),
    ("`Files::max_columns`", "--max-columns"),
    ("`Output::overwrite`", "--overwrite"),
    ("`memory_limit`", "--memory"),
    ("`reserve_cpus`", "--reserve-cpus"),
    ("`StateDir::lock_wait`", "--state-wait"),
    ("; if it may have no value, make the field an `Option`", ""),
];

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Options {
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// The memory budget, such as 64MiB [default: a share of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<usize>,
    /// How much of a file one task reads [default: by the size of the input]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    split_size: Option<usize>,
    /// The longest line or record to accept [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_record_size: Option<usize>,
    /// The encoding of files without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<Encoding>,
    /// Print the stages to standard error before running them, and with --state what was reused
    #[arg(long)]
    explain: bool,
    /// Write an event log into this folder
    #[arg(long, value_name = "DIR")]
    event_log: Option<PathBuf>,
    /// Keep the work in this folder: a killed run goes on, and a later one computes only what has changed
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How much that folder may hold [default: 10GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "state")]
    state_limit: Option<usize>,
    /// How long to wait if another process is using that folder
    #[arg(long, value_name = "SECONDS", default_value_t = 0, requires = "state")]
    state_wait: u64,
    /// Run on the Ray cluster at this address
    #[cfg(feature = "ray")]
    #[arg(long, value_name = "ADDRESS")]
    ray: Option<String>,
    /// Have Ray reserve so many CPUs for each worker [default: a worker on each node, reserving none]
    #[cfg(feature = "ray")]
    #[arg(long, value_name = "N", requires = "ray")]
    reserve_cpus: Option<usize>,
    /// The most workers to have on Ray; with --reserve-cpus, the autoscaler is asked for as many
    #[cfg(feature = "ray")]
    #[arg(long, value_name = "N", requires = "ray")]
    max_workers: Option<usize>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("give a size above zero, such as 4096 or 64MiB")
}

/// A running example: its engine, set up by the common flags.
pub struct Program {
    pub engine: Engine,
    options: Options,
}

impl Program {
    fn start(options: Options, plans: Plans) -> Result<Self> {
        let mut builder = Engine::builder().plans(plans.clone());
        if let Some(threads) = options.threads {
            builder = builder.threads(threads.get());
        }
        if let Some(bytes) = options.memory {
            builder = builder.memory_limit(bytes);
        }
        if let Some(folder) = &options.state {
            let wait = Duration::from_secs(options.state_wait);
            let mut state = StateDir::new(folder).one_run().lock_wait(wait);
            if let Some(bytes) = options.state_limit {
                state = state.size_limit(bytes as u64);
            }
            builder = builder.state_dir(state, plans.clone());
        }
        #[cfg(feature = "ray")]
        if let Some(address) = &options.ray {
            builder = builder.ray(address, plans);
            if let Some(cpus) = options.reserve_cpus {
                builder = builder.reserve_cpus(cpus);
            }
            if let Some(workers) = options.max_workers {
                builder = builder.max_workers(workers);
            }
        }
        Ok(Self { engine: builder.build()?, options })
    }

    /// Runs `body` under the event log, if one is asked for. A failed job is logged too.
    fn logging(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(folder) = &self.options.event_log else { return body() };
        let log = self.engine.log_events(folder, env!("CARGO_CRATE_NAME"))?;
        let outcome = body();
        let logged = log.finish();
        outcome?;
        logged?;
        Ok(())
    }

    /// Lists the inputs, to be read as the flags say.
    pub fn files(&self, paths: &[PathBuf]) -> Result<Files> {
        let paths = paths
            .iter()
            .map(|path| if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
        let mut files = Files::find_all(paths)?;
        if let Some(bytes) = self.options.split_size {
            files = files.split_size(bytes as u64);
        }
        if let Some(bytes) = self.options.max_record_size {
            files = files.max_record_size(bytes);
        }
        if let Some(encoding) = self.options.encoding {
            files = files.encoding(encoding);
        }
        Ok(files)
    }

    /// Calls a plan, and keeps its work if there is a state folder.
    pub fn plan<A: Serialize + DeserializeOwned + 'static, O: PlanOutput>(
        &self,
        plan: impl Fn(&Engine, A) -> O + Send + Sync + 'static,
        argument: A,
    ) -> O {
        match self.options.state {
            Some(_) => self.engine.durable(plan, argument),
            None => self.engine.plan(plan, argument),
        }
    }

    /// Runs an action to its end.
    pub fn run<R: Send + 'static>(&self, action: Action<R>) -> Result<R> {
        if self.options.explain {
            tell(action.explain());
        }
        let _bars = progress::Bars::show(&self.engine);
        Ok(action.wait()?)
    }

    fn explain_reuse(&self) {
        if self.options.explain && self.options.state.is_some() {
            for job in self.engine.status().jobs() {
                tell(format_args!("{}: {}", job.info().action(), job.reuse()));
            }
        }
    }
}

/// Parses the example's own flags and the common ones, and runs `body`. `plans` are the functions
/// that it gives to `Program::plan`.
pub fn main<A: Parser>(plans: Plans, body: impl FnOnce(A, &Program) -> Result<()>) -> ExitCode {
    // On a cluster, the workers are this same program.
    plans.serve_if_worker();
    let matches = Options::augment_args(A::command()).get_matches();
    let run = || {
        let program = Program::start(Options::from_arg_matches(&matches)?, plans)?;
        program.logging(|| body(A::from_arg_matches(&matches)?, &program))?;
        program.explain_reuse();
        anyhow::Ok(())
    };
    let Err(error) = run() else { return ExitCode::SUCCESS };
    // The job and the stage are of no use to someone whose file is at fault.
    let mut message = match error.downcast_ref::<tindra::Error>() {
        Some(error) => error.message().to_owned(),
        None => format!("{error:#}"),
    };
    for (method, flag) in FLAGS {
        message = message.replace(method, flag);
    }
    tell(format_args!("error: {message}"));
    ExitCode::FAILURE
}

/// Writes results to standard output. A reader that has seen enough, as `head` does, is no error.
#[allow(dead_code, reason = "not every example prints")]
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Makes `é` one key, whether it was saved as one character or, as on macOS, as two.
#[allow(dead_code, reason = "not every example groups by a cell")]
#[inline]
pub fn composed(key: &str) -> CompactString {
    if key.is_ascii() { key.into() } else { key.nfc().collect() }
}
