//! Prints the nodes of a graph with the highest PageRank, as `node<TAB>rank`.
//!
//!     cargo run --release --example page_rank -- tindra/examples/data/edges.txt

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tindra::{Accumulator, Action, Dataset, Engine, Files, Pipe, Plans};

/// Prints the nodes with the highest PageRank. Ranks sum to 1.
#[derive(Parser)]
struct Args {
    /// How many rounds to run
    #[arg(long, value_name = "N", default_value_t = 10)]
    iterations: u32,
    /// How many nodes to print
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// A file with one edge a line, as `from to`; `#` starts a comment
    edges: PathBuf,
}

const DAMPING: f64 = 0.85;
/// Rank is passed on in whole units, since integers add up to the same in any order.
const UNIT: f64 = 1.0 / (1_u64 << 62) as f64;

type Node = CompactString;

/// Every node with the nodes that it links to. Cached and partitioned, so no round shuffles it.
fn read_links(engine: &Engine, files: Files) -> Dataset<(Node, Vec<Node>)> {
    let name = files.names().collect::<Vec<_>>().join(" + ");
    let parse = move |(line, index): (String, u64)| {
        let mut nodes = line.split('#').take(1).flat_map(str::split_whitespace).map(Node::new);
        match (nodes.next(), nodes.next(), nodes.next()) {
            (None, ..) => Ok(None),
            (Some(from), Some(to), None) => Ok(Some([(to.clone(), None), (from, Some(to))])),
            _ => Err(format!(
                "{name}, line {}: write an edge as two nodes with a space between them",
                index + 1
            )),
        }
    };
    let each_once = |targets: Vec<Option<Node>>| {
        let mut targets: Vec<_> = targets.into_iter().flatten().collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    };
    let ends = engine
        .read_lines(files)
        .zip_with_index()
        .try_map(parse)
        .flat_map(|ends| ends.into_iter().flatten());
    ends.shuffle_partitions(2 * engine.parallelism()).group_by_key().map_values(each_once).cache()
}

/// A node's rank is `base`, plus its damped share of what it has `received`.
#[derive(Clone, Serialize, Deserialize)]
struct Ranks {
    links: Dataset<(Node, Vec<Node>)>,
    received: Option<Dataset<(Node, u64)>>,
    base: f64,
}

type Ranked = (Node, (Vec<Node>, f64));

fn ranked(
    engine: &Engine,
    Ranks { links, received, base }: Ranks,
) -> Dataset<Ranked, impl Pipe<Item = Ranked> + use<>> {
    let received = received.unwrap_or_else(|| engine.parallelize([], 0).boxed());
    links.left_outer_join(received).map_values(move |(targets, units)| {
        (targets, base + DAMPING * units.unwrap_or(0) as f64 * UNIT)
    })
}

/// One round. The rank of nodes with no way out goes to `stranded`.
fn pass_on(
    engine: &Engine,
    (ranks, stranded): (Ranks, Accumulator<u64>),
) -> Action<Dataset<(Node, u64)>> {
    ranked(engine, ranks)
        .accumulate(
            &stranded,
            |(_, (targets, rank))| if targets.is_empty() { (rank / UNIT) as u64 } else { 0 },
        )
        .flat_map(|(_, (targets, rank))| {
            let share = (rank / targets.len() as f64 / UNIT) as u64;
            targets.into_iter().map(move |target| (target, share))
        })
        .reduce_by_key(|a, b| a + b)
        // Cutting the lineage keeps the time and memory of a round the same however many there are.
        .checkpoint()
}

fn highest(engine: &Engine, (ranks, top): (Ranks, usize)) -> Action<Vec<(Node, f64)>> {
    let ranks = ranked(engine, ranks).map_values(|(_, rank)| rank);
    // Of equal ranks the shorter name goes first, which puts numbers in their order.
    ranks.top_by(top, |a, b| {
        a.1.total_cmp(&b.1).then_with(|| (b.0.len(), &b.0).cmp(&(a.0.len(), &a.0)))
    })
}

fn main() -> ExitCode {
    common::main(
        Plans::new().with(read_links).with(pass_on).with(highest),
        |args: Args, program| {
            let engine = &program.engine;
            let links = engine.plan(read_links, program.files(&[args.edges])?);
            let nodes = program.run(links.count())? as f64;
            let mut ranks = Ranks { links, received: None, base: 1.0 / nodes };
            for _ in 0..args.iterations {
                let stranded = engine.accumulator();
                ranks.received =
                    Some(program.run(engine.plan(pass_on, (ranks.clone(), stranded.clone())))?);
                ranks.base = (1.0 - DAMPING + DAMPING * stranded.value() as f64 * UNIT) / nodes;
            }
            let top = program.run(engine.plan(highest, (ranks, args.top)))?;
            common::print(|out| {
                top.iter().try_for_each(|(node, rank)| writeln!(out, "{node}\t{rank}"))
            })
        },
    )
}
