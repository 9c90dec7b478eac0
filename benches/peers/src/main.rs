//! Runs a workload without Tindra, as `solo` does with it: `peers ENGINE WORKLOAD [FILE]`.

mod on_renoir;
mod on_timely;
mod reference;
mod workers;

use std::env;
use std::path::Path;

use anyhow::{Result, bail};
use tindra_benches::expert;
use tindra_benches::records::{Digest, pairs_in};
use tindra_benches::timing::report_alone;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let timed = |run: &dyn Fn() -> Result<Digest>| report_alone(1, 5, run);
    let once = |run: &dyn Fn() -> Digest| report_alone(0, 1, || Ok(run()));
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["timely", "reduce_20m_5m_keys"] => timed(&on_timely::reduce),
        ["timely", "word_count", path] => timed(&|| on_timely::word_count(path.into())),
        ["renoir", "reduce_20m_5m_keys"] => timed(&on_renoir::reduce),
        ["renoir", "word_count", path] => timed(&|| on_renoir::word_count(path)),
        ["rayon_expert", "word_count", path] => print_top_words(path.as_ref()),
        ["reference", "spill_reduce_64mb"] => once(&|| reference::reduce(pairs_in(64))),
        ["reference", "spill_reduce_640mb"] => once(&|| reference::reduce(pairs_in(640))),
        ["reference", "spill_join_64mb"] => once(&|| reference::join(pairs_in(64) / 2)),
        ["reference", "spill_join_640mb"] => once(&|| reference::join(pairs_in(640) / 2)),
        _ => bail!("there is no such workload; compare.py lists them"),
    }
}

/// A whole program, with the output of the `word_count` example.
fn print_top_words(path: &Path) -> Result<()> {
    expert::top_words(path, 20)?.iter().for_each(|(word, count)| println!("{word}\t{count}"));
    Ok(())
}
