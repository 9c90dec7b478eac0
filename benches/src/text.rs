//! The text that the benchmarks read, and the count of its words.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use compact_str::CompactString;
use tempfile::NamedTempFile;
use tindra::{Action, Dataset, Engine, Files, Pipe};

#[path = "../../tindra/examples/word_count/words.rs"]
mod words;

use self::words::each_word;

const DICTIONARY: &str = "gcide.txt";

/// A word and its count.
pub type Count = (CompactString, u64);
/// Words, each with its count.
pub type WordCounts = Vec<Count>;

/// The job of the `word_count` example.
pub fn top_words(engine: &Engine, (files, top): (Files, usize)) -> Action<WordCounts> {
    let order = |a: &Count, b: &Count| (a.1, &b.0).cmp(&(b.1, &a.0));
    count_words(engine, files).top_by(top, order)
}

/// Each word with its count.
pub fn count_words(
    engine: &Engine,
    files: Files,
) -> Dataset<Count, impl Pipe<Item = Count> + use<>> {
    let lines = engine.scan_lines(files);
    lines.reduce_by_ref(|line, counts| each_word(line, |word| counts.add(word, 1)), |a, b| a + b)
}

/// The same words, for peers whose records must be their own.
pub fn words(mut line: String) -> impl Iterator<Item = CompactString> {
    if line.is_ascii() {
        line.make_ascii_lowercase();
    } else {
        line = line
            .split(|c: char| !c.is_alphabetic())
            .map(|word| word.to_lowercase() + " ")
            .collect();
    }
    // Either way, all that is not ASCII is now part of a word, so there is no need to decode.
    let in_word = |byte: &u8| byte.is_ascii_lowercase() || !byte.is_ascii();
    let mut at = 0;
    std::iter::from_fn(move || {
        while !in_word(line.as_bytes().get(at)?) {
            at += 1;
        }
        let start = at;
        while line.as_bytes().get(at).is_some_and(in_word) {
            at += 1;
        }
        Some(line[start..at].into())
    })
}

/// The `top` of these, by count falling and then by word.
pub fn commonest(mut counts: WordCounts, top: usize) -> WordCounts {
    let order = |a: &Count, b: &Count| (b.1, &a.0).cmp(&(a.1, &b.0));
    if counts.len() > top {
        counts.select_nth_unstable_by(top, order);
        counts.truncate(top);
    }
    counts.sort_by(order);
    counts
}

/// 40 MB of UTF-8 text in a temporary file.
pub struct Text {
    file: NamedTempFile,
    name: &'static str,
}

impl Text {
    /// The dictionary if it has been fetched, or else made-up text of its size.
    pub fn load() -> Result<Self> {
        let folder = env::var_os("TINDRA_BENCH_DATA")
            .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("data"), PathBuf::from);
        let path = folder.join(DICTIONARY);
        match fs::read(&path) {
            Ok(bytes) => Self::new(DICTIONARY, &String::from_utf8_lossy(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let path = path.display();
                eprintln!("there is no {path} (see benches/fetch-data.sh), so the text is made up");
                Self::new("made-up text", &made_up_text())
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn new(name: &'static str, text: &str) -> Result<Self> {
        let mut file = NamedTempFile::new()?;
        file.write_all(text.as_bytes())?;
        Ok(Self { file, name })
    }

    /// Which text it is. The two give different figures, so every figure names its own.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Where it is, until this is dropped.
    pub fn path(&self) -> &Path {
        self.file.path()
    }
}

fn made_up_text() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |rank: u32| {
        (0..2 + rank.ilog2() / 3 + random.u32(0..3)).map(|_| random.lowercase()).collect()
    };
    let vocabulary: Vec<String> = (1..=220_000).map(word).collect();
    let mut text = String::new();
    while text.len() < 40_000_000 {
        text += &vocabulary[(vocabulary.len() as f64).powf(random.f64()) as usize - 1];
        text += if random.u8(..5) == 0 { ".\n  " } else { " " };
    }
    text
}
