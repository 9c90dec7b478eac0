//! Word count from a file. Both sides key by `CompactString`, and a word is a run of letters.

use std::fs;
use std::path::Path;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::fast::FixedState;
use rayon::prelude::*;
use tindra::{Engine, Files};
use tindra_benches::text::{self, top_words};

use crate::measure::{Row, interleave};

type Counts = hashbrown::HashMap<CompactString, u64, FixedState>;
type Top = Vec<(CompactString, u64)>;

const TOP: usize = 20;

pub fn word_count() -> Result<Vec<Row>> {
    let (text, engine) = (text::dictionary()?, Engine::new()?);
    interleave("rayon", 11, || ours(&engine, text.path()), || theirs(text.path()))
}

pub fn status_cost() -> Result<Vec<Row>> {
    let (text, tracking, silent) =
        (text::dictionary()?, Engine::new()?, Engine::builder().history(0).build()?);
    interleave("no_status", 21, || ours(&tracking, text.path()), || ours(&silent, text.path()))
}

fn ours(engine: &Engine, path: &Path) -> Result<Top> {
    Ok(top_words(engine, (Files::find(path)?, TOP)).wait()?)
}

/// One table a thread, and no allocation for a line or for a word already seen.
fn theirs(path: &Path) -> Result<Top> {
    let mut bytes = fs::read(path)?;
    let (mut shares, mut rest) = (Vec::new(), bytes.as_mut_slice());
    for left in (1..=rayon::current_num_threads()).rev() {
        let end = rest
            .iter()
            .skip(rest.len() / left)
            .position(|byte| *byte == b'\n')
            .map_or(rest.len(), |at| rest.len() / left + at);
        shares.extend(rest.split_off_mut(..end));
    }
    let count = |share: &mut [u8]| {
        share.make_ascii_lowercase();
        let mut counts = Counts::default();
        let mut add = |word: &str| match counts.get_mut(word) {
            Some(count) => *count += 1,
            None => drop(counts.insert(word.into(), 1)),
        };
        for line in str::from_utf8(share)?.split('\n') {
            if line.is_ascii() {
                let mut start = 0;
                for (at, _) in line
                    .bytes()
                    .chain([b' '])
                    .enumerate()
                    .filter(|(_, byte)| !byte.is_ascii_lowercase())
                {
                    if at > start {
                        add(&line[start..at]);
                    }
                    start = at + 1;
                }
            } else {
                line.split(|c: char| !c.is_alphabetic())
                    .filter(|word| !word.is_empty())
                    .for_each(|word| add(&word.to_lowercase()));
            }
        }
        anyhow::Ok(counts)
    };
    let absorb = |mut a: Counts, b: Counts| {
        b.into_iter().for_each(|(word, count)| *a.entry(word).or_default() += count);
        Ok(a)
    };
    let mut top: Top = shares
        .into_par_iter()
        .map(count)
        .try_reduce_with(absorb)
        .transpose()?
        .into_iter()
        .flatten()
        .collect();
    let order = |a: &(CompactString, u64), b: &(CompactString, u64)| (b.1, &a.0).cmp(&(a.1, &b.0));
    if top.len() > TOP {
        top.select_nth_unstable_by(TOP, order);
        top.truncate(TOP);
    }
    top.sort_by(order);
    Ok(top)
}
