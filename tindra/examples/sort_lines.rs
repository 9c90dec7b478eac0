//! Sorts the lines of files that may be far larger than memory.
//!
//!     cargo run --release --example sort_lines -- --memory 64MiB --output sorted big.txt

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tindra::files::{Compression, Output};
use tindra::{Action, Engine, Files, Plans};

/// Sorts lines in byte order, into part files that are in name order.
#[derive(Parser)]
struct Args {
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Replace the output of an earlier run
    #[arg(long)]
    overwrite: bool,
    /// Compress the parts, with `gzip` or `zstd`
    #[arg(long, value_name = "FORMAT", value_parser = compression)]
    compress: Option<Compression>,
    /// Do not wait for the parts to reach the disk
    #[arg(long)]
    no_sync: bool,
    /// Files, folders or globs; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

fn compression(text: &str) -> Result<Compression, &'static str> {
    match text {
        "gzip" => Ok(Compression::Gzip),
        "zstd" => Ok(Compression::Zstd),
        _ => Err("give `gzip` or `zstd`"),
    }
}

fn sort_lines(engine: &Engine, (files, output): (Files, Output)) -> Action<u64> {
    engine.read_lines(files).sort().write_lines(output)
}

fn main() -> ExitCode {
    common::main(Plans::new().named("sort lines", sort_lines), |args: Args, program| {
        let files = program.files(&args.files)?;
        let mut output = Output::new(args.output);
        if let Some(compression) = args.compress {
            output = output.compression(compression);
        }
        if args.no_sync {
            output = output.no_sync();
        }
        if args.overwrite {
            output = output.overwrite();
        }
        program.run(program.plan(sort_lines, (files, output)))?;
        Ok(())
    })
}
