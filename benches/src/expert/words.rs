//! Word count that streams the file, and keeps a short word as a number.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use compact_str::CompactString;

use super::buckets::each_share;
use crate::Table;
use crate::text::{WordCounts, commonest};

/// The longest word that fits a `u128`. No word has a zero byte, so none is ambiguous.
const SHORT: usize = 16;

/// The `top` commonest words of a UTF-8 file, as the `word_count` example gives them.
pub fn top_words(path: &Path, top: usize) -> io::Result<WordCounts> {
    let mut shares = each_share(fs::metadata(path)?.len(), |share| count_share(path, share));
    let mut all = shares.pop().expect("a pool has a thread")?;
    for share in shares {
        all.absorb(share?);
    }
    Ok(all.into_top(top))
}

/// Counts the lines that start in a range of the file's bytes.
fn count_share(path: &Path, share: Range<u64>) -> io::Result<Counts> {
    let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
    let (mut at, mut line, mut counts) = (share.start, Vec::new(), Counts::default());
    if at > 0 {
        at = file.seek(SeekFrom::Start(at - 1))? + file.skip_until(b'\n')? as u64;
    }
    while at < share.end && file.read_until(b'\n', &mut line)? > 0 {
        at += line.len() as u64;
        counts.add_line(&line);
        line.clear();
    }
    Ok(counts)
}

#[derive(Default)]
struct Counts {
    short: Table<u128, u64>,
    long: Table<CompactString, u64>,
}

impl Counts {
    fn add_line(&mut self, line: &[u8]) {
        if !line.is_ascii() {
            let line = String::from_utf8_lossy(line);
            let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
            return words.for_each(|word| self.add_word(&word.to_lowercase()));
        }
        const LOWER_CASE: u8 = 0x20;
        let mut at = 0;
        while at < line.len() {
            let (start, mut packed) = (at, 0_u128);
            while at < line.len() && line[at].is_ascii_alphabetic() {
                packed = (packed << 8) | u128::from(line[at] | LOWER_CASE);
                at += 1;
            }
            match at - start {
                0 => {}
                1..=SHORT => *self.short.entry(packed).or_default() += 1,
                _ => self.add_word(&String::from_utf8_lossy(&line[start..at]).to_lowercase()),
            }
            at += 1;
        }
    }

    fn add_word(&mut self, word: &str) {
        if word.len() <= SHORT {
            let packed = word.bytes().fold(0, |packed, byte| (packed << 8) | u128::from(byte));
            *self.short.entry(packed).or_default() += 1;
        } else {
            *self.long.entry(word.into()).or_default() += 1;
        }
    }

    fn absorb(&mut self, other: Self) {
        other.short.into_iter().for_each(|(word, n)| *self.short.entry(word).or_default() += n);
        other.long.into_iter().for_each(|(word, n)| *self.long.entry(word).or_default() += n);
    }

    /// Unpacks only the words whose count is high enough.
    fn into_top(self, top: usize) -> WordCounts {
        let mut counts: Vec<u64> = self.short.values().chain(self.long.values()).copied().collect();
        let least = match counts.len() > top {
            true => *counts.select_nth_unstable_by(top, |a, b| b.cmp(a)).1,
            false => 0,
        };
        let unpack = |(packed, count): (u128, u64)| {
            let bytes = &packed.to_be_bytes()[packed.leading_zeros() as usize / 8..];
            (CompactString::from_utf8_lossy(bytes), count)
        };
        let short = self.short.into_iter().filter(|(_, count)| *count >= least).map(unpack);
        let long = self.long.into_iter().filter(|(_, count)| *count >= least);
        commonest(short.chain(long).collect(), top)
    }
}
