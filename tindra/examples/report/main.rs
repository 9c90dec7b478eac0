//! Counts and sums the rows of tables by one column, and prints the result as CSV.
//!
//!     cd tindra/examples/data
//!     cargo run --release --example report -- --by shore --sum amount \
//!         --join shops.jsonl --on shop sales.csv

mod amount;
#[path = "../common/mod.rs"]
mod common;
mod dialect;
mod notes;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tindra::files::{Borrowing, CsvStyle};
use tindra::{Action, Engine, Files, Plans};

use crate::amount::Amount;
use crate::common::{Program, composed};
use crate::dialect::Dialect;

/// Counts and sums rows by a column. Reads CSV, TSV, JSON Lines and Parquet, by file name.
#[derive(Parser)]
struct Args {
    /// The column to group by
    #[arg(long, value_name = "COLUMN")]
    by: String,
    /// A column to add up, exactly; empty cells add nothing
    #[arg(long, value_name = "COLUMN")]
    sum: Option<String>,
    /// Pair each row with the matching rows of this table, where --by and --sum may also be
    #[arg(long, value_name = "FILE", requires = "on")]
    join: Option<PathBuf>,
    /// The column that must match in both tables
    #[arg(long, value_name = "COLUMN", requires = "join")]
    on: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
    /// Files, folders or globs; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

type Key = CompactString;

/// A row of the one table: its key, then its amount if that column is read.
#[derive(Deserialize)]
struct Row<'a>(&'a str, #[serde(default, deserialize_with = "amount::from_cell")] Amount);

impl Borrowing for Row<'static> {
    type Row<'a> = Row<'a>;
}

/// A row of either table of a join: what it is matched on, then as `Row`.
#[derive(Deserialize)]
struct JoinedRow<'a>(
    &'a str,
    &'a str,
    #[serde(default, deserialize_with = "amount::from_cell")] Amount,
);

impl Borrowing for JoinedRow<'static> {
    type Row<'a> = JoinedRow<'a>;
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals {
    count: u64,
    sum: Amount,
}

impl Totals {
    fn add(mut self, other: Self) -> Self {
        self.count += other.count;
        self.sum += &other.sum;
        self
    }

    /// The totals of all pairs of a row of one and a row of the other.
    fn pair(&self, other: &Self) -> Self {
        let mut sum = self.sum.times(other.count);
        sum += &other.sum.times(self.count);
        Self { count: self.count * other.count, sum }
    }
}

fn tally(engine: &Engine, files: Files) -> Action<Vec<(Key, Totals)>> {
    engine
        .scan_table::<Row>(files)
        .map(|Row(key, sum)| (composed(key), Totals { count: 1, sum }))
        .reduce_by_key(Totals::add)
        .collect()
}

/// Rows that match nothing are tallied under `None`.
fn tally_joined(
    engine: &Engine,
    (files, joined, key_is_joined): (Files, Files, bool),
) -> Action<Vec<(Option<Key>, Totals)>> {
    // Tallying each table first leaves the join one record for each value, not for each row.
    let side = |files| {
        engine
            .scan_table::<JoinedRow>(files)
            .map(|JoinedRow(on, key, sum)| {
                ((composed(on), composed(key)), Totals { count: 1, sum })
            })
            .reduce_by_key(Totals::add)
            .map(|((on, key), totals)| (on, (key, totals)))
    };
    side(files)
        .left_outer_join(side(joined))
        .map(move |(_, ((key, totals), matched))| match matched {
            Some((other_key, other)) => {
                (Some(if key_is_joined { other_key } else { key }), totals.pair(&other))
            }
            None => (None, totals),
        })
        .reduce_by_key(Totals::add)
        .collect()
}

impl Args {
    fn tables(&self, program: &Program, paths: &[PathBuf]) -> anyhow::Result<Files> {
        Ok(self.dialect.apply(program.files(paths)?))
    }

    fn groups(&self, program: &Program) -> anyhow::Result<Vec<(Key, Totals)>> {
        let files = self.tables(program, &self.files)?;
        let (Some(join), Some(on)) = (&self.join, &self.on) else {
            let files = files.columns([&self.by].into_iter().chain(&self.sum));
            return program.run(program.plan(tally, files));
        };
        let files = files.columns([on]);
        let joined = self.tables(program, std::slice::from_ref(join))?.columns([on]);
        let is_joined =
            |column| anyhow::Ok(joined.has_column(column)? && !files.has_column(column)?);
        let key_is_joined = is_joined(&self.by)?;
        let sum_is_joined = self.sum.as_deref().map_or(Ok(false), is_joined)?;
        // The table without the key reads `on` in its place.
        let columns = |has_key, has_sum| {
            [on, if has_key { &self.by } else { on }]
                .into_iter()
                .chain(self.sum.iter().filter(move |_| has_sum))
        };
        let files = files.columns(columns(!key_is_joined, !sum_is_joined));
        let joined = joined.columns(columns(key_is_joined, sum_is_joined));
        let all = program.run(program.plan(tally_joined, (files, joined, key_is_joined)))?;
        let mut groups = Vec::new();
        for (key, totals) in all {
            match key {
                Some(key) => groups.push((key, totals)),
                None => common::tell(format_args!(
                    "note: {} of the rows matched no {on:?} in {}, and were left out",
                    totals.count,
                    join.display()
                )),
            }
        }
        Ok(groups)
    }
}

fn main() -> ExitCode {
    let plans = Plans::new().named("tally", tally).named("tally joined", tally_joined);
    common::main(plans, |args: Args, program| {
        let mut groups = args.groups(program)?;
        groups.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        notes::point_out_totals_rows(&groups);
        notes::point_out_lookalikes(&groups);
        let style = CsvStyle::new().spreadsheet_safe();
        common::print(|out| match args.sum {
            Some(_) => {
                let rows =
                    groups.iter().map(|(key, totals)| (key, totals.count, totals.sum.to_string()));
                style.header(["key", "count", "sum"]).write(out, rows)
            }
            None => style
                .header(["key", "count"])
                .write(out, groups.iter().map(|(key, totals)| (key, totals.count))),
        })
    })
}
