//! Measures Tindra beside its peers: `compare [--json] [--runs N] [--threads N] [WORKLOAD...]`.
//!
//! A ratio is our speed over the peer's. The sides take turns in one process, and their results are
//! checked equal.

mod adapting;
mod calls;
mod child;
mod contest;
mod durable;
mod growth;
mod guest;
mod join;
mod reduce;
mod report;
mod row;
mod scheduling;
mod sharing;
mod sort;
mod source;
mod storing;
mod text;
mod threads;

use std::io;
use std::num::NonZero;

use anyhow::{Context, Result};
use clap::Parser;

use self::child::Launcher;
use self::row::Row;

/// Measures Tindra beside its peers. A ratio above 1 means that Tindra is faster.
#[derive(Parser)]
struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// How often to run each workload, for a median and a range [default: 5 for small jobs, else 1]
    #[arg(long, value_name = "N")]
    runs: Option<NonZero<usize>>,
    /// Threads for Tindra and for rayon; `two_threads` compares so many with one [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// What to measure; everything by default
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
}

struct Workload {
    name: &'static str,
    run: fn() -> Result<Vec<Row>>,
    default_runs: usize,
}

const fn steady(name: &'static str, run: fn() -> Result<Vec<Row>>) -> Workload {
    Workload { name, run, default_runs: 1 }
}

/// Its time is mostly the OS's in waking threads, so one run can be far from the next.
const fn erratic(name: &'static str, run: fn() -> Result<Vec<Row>>) -> Workload {
    Workload { name, run, default_runs: 5 }
}

const WORKLOADS: &[Workload] = &[
    erratic("job_latency", scheduling::job_latency),
    steady("empty_tasks", scheduling::empty_tasks),
    steady("short_tasks", scheduling::short_tasks),
    steady("narrow_chain", scheduling::narrow_chain),
    steady("reduce_few_keys", reduce::few_keys),
    steady("reduce_many_keys", reduce::many_keys),
    steady("reduce_skewed", reduce::skewed),
    steady("reduce_string_keys", reduce::string_keys),
    steady("join", join::number_keys),
    steady("join_string_keys", join::string_keys),
    steady("join_order", adapting::join_order),
    steady("hot_key_join", adapting::hot_key_join),
    steady("hot_key_write", adapting::hot_key_write),
    steady("doubling_loop", adapting::doubling_loop),
    steady("sort", sort::sort),
    steady("word_count", text::word_count),
    steady("status_cost", text::status_cost),
    erratic("small_beside_big", guest::small_beside_big),
    erratic("small_beside_long_tasks", guest::small_beside_long_tasks),
    erratic("small_in_one_pool", guest::small_in_one_pool),
    erratic("small_beside_crowd", guest::small_beside_crowd),
    erratic("tiny_beside_big", guest::tiny_beside_big),
    erratic("stream_beside_big", guest::stream_beside_big),
    steady("lone_big_job", sharing::lone_big_job),
    steady("pool_weights", sharing::pool_weights),
    steady("cancel_delay", sharing::cancel_delay),
    erratic("endpoint_p99", guest::endpoint_p99),
    steady("engine_start", scheduling::engine_start),
    steady("growth", growth::growth),
    steady("long_lineage", growth::long_lineage),
    steady("wide_spill", storing::wide_spill),
    steady("busy_cache", storing::busy_cache),
    steady("checked_encoding", storing::checked_encoding),
    steady("async_calls", calls::async_calls),
    steady("beside_waiting", calls::beside_waiting),
    steady("two_threads", growth::two_threads),
    steady("state_overhead", durable::state_overhead),
    steady("resume", durable::resume),
    steady("reuse", durable::reuse),
    steady("state_opening", durable::state_opening),
];

fn main() -> Result<()> {
    if let Some(name) = child::workload() {
        child::answer(&(find(&name)?.run)()?);
        return Ok(());
    }
    let args = Args::parse();
    args.workloads.iter().try_for_each(|name| find(name).map(drop))?;
    if cfg!(debug_assertions) {
        eprintln!("this is a debug build, so the figures mean nothing; add --release");
    }
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
    };
    measure(&args).or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn find(name: &str) -> Result<&'static Workload> {
    WORKLOADS.iter().find(|workload| workload.name == name).with_context(|| {
        let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
        format!("there is no workload {name:?}; choose from {}", names.join(", "))
    })
}

fn measure(args: &Args) -> Result<()> {
    let (mut out, launcher) = (io::stdout(), Launcher { threads: args.threads });
    if !args.json {
        report::write_headings(&mut out)?;
    }
    let is_wanted = |name| args.workloads.is_empty() || args.workloads.iter().any(|w| w == name);
    for Workload { name, default_runs, .. } in WORKLOADS.iter().filter(|it| is_wanted(it.name)) {
        let runs = args.runs.map_or(*default_runs, NonZero::get);
        let runs = (0..runs).map(|_| launcher.run(name)).collect::<Result<Vec<_>>>()?;
        let write = if args.json { report::write_json } else { report::write_table };
        write(&mut out, launcher, name, &row::summarize(&runs))?;
    }
    Ok(())
}
