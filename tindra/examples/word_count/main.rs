//! Prints the commonest words of some text files, as `word<TAB>count`.
//!
//!     cargo run --release --example word_count -- tindra/examples/data/sample.txt

#[path = "../common/mod.rs"]
mod common;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use compact_str::CompactString;
use tindra::{Action, Engine, Files, Plans};

use crate::words::each_word;

/// Prints the commonest words. A word is a run of letters, in lower case.
#[derive(Parser)]
struct Args {
    /// How many words to print
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Files, folders or globs; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

/// A `CompactString` holds a short word without allocating.
type Count = (CompactString, u64);

fn count_words(engine: &Engine, (files, top): (Files, usize)) -> Action<Vec<Count>> {
    engine
        .scan_lines(files)
        .reduce_by_ref(|line, counts| each_word(line, |word| counts.add(word, 1)), |a, b| a + b)
        .top_by(top, |(a, a_count): &Count, (b, b_count)| {
            a_count.cmp(b_count).then_with(|| b.cmp(a))
        })
}

fn main() -> ExitCode {
    common::main(Plans::new().named("count words", count_words), |args: Args, program| {
        let files = program.files(&args.files)?;
        let top = program.run(program.plan(count_words, (files, args.top)))?;
        common::print(|out| {
            top.iter().try_for_each(|(word, count)| writeln!(out, "{word}\t{count}"))
        })
    })
}
