//! Prints the nodes of a graph with the highest PageRank, as `node<TAB>rank`.
//!
//!     cargo run --release --example page_rank -- tindra/examples/data/edges.txt

mod common;

use std::cmp::Ordering;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tindra::{Accumulator, Action, Dataset, Engine, Files, Pipe, Plans};

use crate::common::Program;

/// Prints the nodes with the highest PageRank. Ranks sum to 1.
#[derive(Parser)]
struct Args {
    /// How many rounds to run
    #[arg(long, value_name = "N", default_value_t = 10)]
    iterations: u32,
    /// Stop sooner, once a round has changed the ranks by no more than this in all
    #[arg(long, value_name = "SUM")]
    tolerance: Option<f64>,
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
    // The target is listed too, so that a node with no links of its own is still a node.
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
    received: Dataset<(Node, u64)>,
    base: f64,
}

type Ranked = (Node, (Vec<Node>, f64));

impl Ranks {
    fn with_links(self) -> Dataset<Ranked, impl Pipe<Item = Ranked>> {
        self.links.left_outer_join(self.received).map_values(move |(targets, units)| {
            (targets, self.base + DAMPING * units.unwrap_or(0) as f64 * UNIT)
        })
    }

    fn by_node(self) -> Dataset<(Node, f64), impl Pipe<Item = (Node, f64)>> {
        self.with_links().map_values(|(_, rank)| rank)
    }
}

fn nothing_received(engine: &Engine, (): ()) -> Dataset<(Node, u64)> {
    engine.parallelize([], 0).boxed()
}

/// What each node receives in one round. The rank of nodes with no way out goes to `stranded`.
fn pass_on(_: &Engine, (ranks, stranded): (Ranks, Accumulator<u64>)) -> Dataset<(Node, u64)> {
    ranks
        .with_links()
        .accumulate(
            &stranded,
            |(_, (targets, rank))| if targets.is_empty() { (rank / UNIT) as u64 } else { 0 },
        )
        .flat_map(|(_, (targets, rank))| {
            let share = (rank / targets.len() as f64 / UNIT) as u64;
            targets.into_iter().map(move |target| (target, share))
        })
        .per_key()
        .sum()
        .boxed()
}

fn change(_: &Engine, (old, new): (Ranks, Ranks)) -> Action<f64> {
    old.by_node().join(new.by_node()).map(|(_, (a, b))| (a - b).abs()).sum()
}

fn highest(_: &Engine, (ranks, top): (Ranks, usize)) -> Action<Vec<(Node, f64)>> {
    ranks.by_node().top_by(top, by_rank)
}

/// Of equal ranks the shorter name is the higher, which puts numbers in their order.
fn by_rank(a: &(Node, f64), b: &(Node, f64)) -> Ordering {
    a.1.total_cmp(&b.1).then_with(|| (b.0.len(), &b.0).cmp(&(a.0.len(), &a.0)))
}

fn page_rank(Args { iterations, tolerance, top, edges }: Args, program: &Program) -> Result<()> {
    let links = program.plan(read_links, program.files(&[edges])?);
    let nodes = program.run(links.count())? as f64;
    let mut ranks =
        Ranks { links, received: program.plan(nothing_received, ()), base: 1.0 / nodes };
    for _ in 0..iterations {
        let old = ranks.clone();
        let stranded = program.engine.accumulator();
        let received = program.plan(pass_on, (old.clone(), stranded.clone()));
        // Cutting the lineage keeps the time and memory of a round the same however many there are.
        ranks.received = program.run(received.checkpoint())?;
        ranks.base = (1.0 - DAMPING + DAMPING * stranded.value() as f64 * UNIT) / nodes;
        if let Some(tolerance) = tolerance
            && program.run(program.plan(change, (old, ranks.clone())))? <= tolerance
        {
            break;
        }
    }
    let highest = program.run(program.plan(highest, (ranks, top)))?;
    common::print(|out| highest.iter().try_for_each(|(node, rank)| writeln!(out, "{node}\t{rank}")))
}

fn main() -> ExitCode {
    let plans = Plans::new()
        .named("read links", read_links)
        .named("nothing received", nothing_received)
        .named("pass on", pass_on)
        .named("change", change)
        .named("highest", highest);
    common::main(plans, page_rank)
}
