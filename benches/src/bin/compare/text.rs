//! Word count from a file. A word is a run of letters.

use std::fs;
use std::path::Path;

use anyhow::Result;
use compact_str::CompactString;
use rayon::prelude::*;
use tindra::{Engine, Files};
use tindra_benches::text::{Text, WordCounts, commonest, top_words};
use tindra_benches::timing::with_freeing;
use tindra_benches::{Table, expert};

use crate::contest::Contest;
use crate::row::Row;
use crate::threads;

type Counts = Table<CompactString, u64>;

const TOP: usize = 20;

pub fn word_count() -> Result<Vec<Row>> {
    let (text, engine) = (Text::load()?, threads::engine()?);
    let rows = Contest::new(|| count_words(&engine, &text))
        .against_rayon("rayon", || one_table_a_thread(text.path()))
        .against_rayon("rayon_expert", || Ok(expert::top_words(text.path(), TOP)?))
        .run(11)?;
    Ok(rows.into_iter().map(|row| row.reading(text.name())).collect())
}

pub fn status_cost() -> Result<Vec<Row>> {
    let (text, tracking, silent) =
        (Text::load()?, threads::engine()?, threads::builder().__without_status().build()?);
    let rows = Contest::new(|| count_words(&tracking, &text))
        .against("no_status", || count_words(&silent, &text))
        .run(21)?;
    Ok(rows.into_iter().map(|row| row.reading(text.name())).collect())
}

/// Our side.
pub fn count_words(engine: &Engine, text: &Text) -> Result<WordCounts> {
    with_freeing(engine, || top_words(engine, (Files::find(text.path())?, TOP)).wait())
}

/// With our key type, and no allocation for a line or for a word already seen.
fn one_table_a_thread(path: &Path) -> Result<WordCounts> {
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
    let counts = shares.into_par_iter().map(count).try_reduce_with(absorb).transpose()?;
    Ok(commonest(counts.into_iter().flatten().collect(), TOP))
}
