//! Measures Tindra beside its peers, in one process: `compare [--json] [WORKLOAD...]`.
//!
//! A ratio is our speed over the peer's, from interleaved runs whose results were checked equal.

mod data;
mod growth;
mod guest;
mod measure;
mod scheduling;
mod text;

use std::io::{self, Write};

use anyhow::{Result, bail};
use clap::Parser;

use self::measure::Row;

/// Measures Tindra beside its peers. A ratio above 1 means that Tindra is faster.
#[derive(Parser)]
struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// What to measure; everything by default
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
}

type Workload = fn() -> Result<Vec<Row>>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("job_latency", scheduling::job_latency),
    ("empty_tasks", scheduling::empty_tasks),
    ("short_tasks", scheduling::short_tasks),
    ("narrow_chain", data::narrow_chain),
    ("reduce_few_keys", data::reduce_few_keys),
    ("reduce_many_keys", data::reduce_many_keys),
    ("reduce_skewed", data::reduce_skewed),
    ("join", data::join),
    ("sort", data::sort),
    ("word_count", text::word_count),
    ("status_cost", text::status_cost),
    ("small_beside_big", guest::small_beside_big),
    ("small_beside_long_tasks", guest::small_beside_long_tasks),
    ("small_in_one_pool", guest::small_in_one_pool),
    ("tiny_beside_big", guest::tiny_beside_big),
    ("stream_beside_big", guest::stream_beside_big),
    ("lone_big_job", guest::lone_big_job),
    ("pool_weights", guest::pool_weights),
    ("cancel_delay", guest::cancel_delay),
    ("endpoint_p99", guest::endpoint_p99),
    ("engine_start", scheduling::engine_start),
    ("growth", growth::growth),
    ("two_threads", growth::two_threads),
];

fn main() -> Result<()> {
    let args = Args::parse();
    let names: Vec<_> = WORKLOADS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = args.workloads.iter().find(|wanted| !names.contains(&wanted.as_str())) {
        bail!("there is no workload {unknown:?}; choose from {}", names.join(", "));
    }
    if cfg!(debug_assertions) {
        eprintln!("this is a debug build, so the figures mean nothing; add --release");
    }
    match report(&args) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

fn report(args: &Args) -> Result<()> {
    let mut out = io::stdout();
    if !args.json {
        writeln!(
            out,
            "{:<28} {:<15} {:>6} {:>10} {:>10} {:>9} {:>9}",
            "workload", "peer", "ratio", "ours", "peer's", "our MiB", "its MiB"
        )?;
    }
    for (name, run) in WORKLOADS.iter().filter(|(name, _)| {
        args.workloads.is_empty() || args.workloads.iter().any(|wanted| wanted == name)
    }) {
        for row in run()? {
            let (workload, peer, ratio) = (format!("{name}{}", row.suffix), row.peer, row.ratio());
            if args.json {
                writeln!(
                    out,
                    "{}",
                    serde_json::json!({ "workload": workload, "peer": peer, "ratio": ratio })
                )?;
            } else {
                let [ours, theirs] = row.times.map(|time| format!("{time:.2?}"));
                let peak = |side| match row.runs_alone && row.suffix.is_empty() {
                    true => measure::peak_memory(name, side),
                    false => Ok("-".into()),
                };
                let (our_peak, their_peak) = (peak(0)?, peak(1)?);
                writeln!(
                    out,
                    "{workload:<28} {peer:<15} {ratio:>6.2} {ours:>10} {theirs:>10} {our_peak:>9} {their_peak:>9}"
                )?;
            }
        }
    }
    Ok(())
}
