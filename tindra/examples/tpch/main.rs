//! Six queries of TPC-H, on the Parquet or CSV files that `tpchgen-cli` writes.
//!
//!     tpchgen-cli parquet --scale-factor 1 --output-dir tpch
//!     cargo run --release --features parquet --example tpch -- --query 3 tpch

#[path = "../common/mod.rs"]
mod common;
mod customers;
mod joins;
mod money;
mod scans;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use tindra::files::CsvStyle;
use tindra::{Files, Plans};

use crate::common::Program;

/// Runs a TPC-H query with the specification's validation parameters, and prints the result as CSV.
#[derive(Parser)]
struct Args {
    /// The query's number
    #[arg(long, value_name = "N", value_parser = queries())]
    query: u8,
    /// The folder with lineitem.parquet and so on, or lineitem.csv
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

fn queries() -> impl TypedValueParser<Value = u8> {
    PossibleValuesParser::new(["1", "3", "5", "6", "13", "18"]).try_map(|number| number.parse())
}

/// A table is one file, or a folder of parts.
fn table(program: &Program, folder: &Path, name: &str) -> Result<Files> {
    let find = |ending| program.files(&[folder.join(format!("{name}{ending}"))]);
    let found = find(".parquet").or_else(|first| find(".csv").or_else(|_| find("")).or(Err(first)));
    // As text, since `common::main` would print a `tindra::Error` without its context.
    found
        .map_err(|error| anyhow::anyhow!("{error}"))
        .with_context(|| format!("neither {name}.parquet nor {name}.csv can be read"))
}

fn print(header: &str, rows: impl IntoIterator<Item: Serialize>) -> Result<()> {
    common::print(|out| CsvStyle::new().header(header.split(',')).write(out, rows))
}

fn main() -> ExitCode {
    let plans = Plans::new()
        .named("pricing summary", scans::pricing_summary)
        .named("shipping priority", joins::shipping_priority)
        .named("local supplier volume", joins::local_supplier_volume)
        .named("revenue change", scans::revenue_change)
        .named("customer distribution", customers::distribution)
        .named("large volume customers", customers::large_volume);
    common::main(plans, |args: Args, program| {
        let table = |name| table(program, &args.folder, name);
        match args.query {
            1 => {
                let mut groups =
                    program.run(program.plan(scans::pricing_summary, table("lineitem")?))?;
                groups.sort_by_key(|(flags, _)| *flags);
                let header = "l_returnflag,l_linestatus,sum_qty,sum_base_price,sum_disc_price,\
                              sum_charge,avg_qty,avg_price,avg_disc,count_order";
                print(header, groups.iter().map(|(flags, totals)| (flags, totals.row())))
            }
            3 => {
                let tables = [table("customer")?, table("orders")?, table("lineitem")?];
                let top = program.run(program.plan(joins::shipping_priority, tables))?;
                let rows =
                    top.iter().map(|((key, order), revenue)| (key, revenue.to_string(), order));
                print("l_orderkey,revenue,o_orderdate,o_shippriority", rows)
            }
            5 => {
                let places = [table("region")?, table("nation")?, table("supplier")?];
                let sales = [table("customer")?, table("orders")?, table("lineitem")?];
                let mut nations =
                    program.run(program.plan(joins::local_supplier_volume, (places, sales)))?;
                nations.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
                print("n_name,revenue", nations.iter().map(|(name, sum)| (name, sum.to_string())))
            }
            6 => {
                let revenue =
                    program.run(program.plan(scans::revenue_change, table("lineitem")?))?;
                print("revenue", [revenue.map(|sum| sum.to_string())])
            }
            13 => {
                let tables = [table("customer")?, table("orders")?];
                let mut counts = program.run(program.plan(customers::distribution, tables))?;
                counts.sort_by_key(|&(orders, customers)| Reverse((customers, orders)));
                print("c_count,custdist", counts)
            }
            18 => {
                let tables = [table("customer")?, table("orders")?, table("lineitem")?];
                let top = program.run(program.plan(customers::large_volume, tables))?;
                print("c_name,c_custkey,o_orderkey,o_orderdate,o_totalprice,sum(l_quantity)", top)
            }
            _ => unreachable!("`queries` allows no other"),
        }
    })
}
