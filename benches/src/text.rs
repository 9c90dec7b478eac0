//! The text that the benchmarks read, and the count of its words.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use compact_str::CompactString;
use tempfile::NamedTempFile;
use tindra::{Action, Engine, Files};

#[path = "../../tindra/examples/word_count/words.rs"]
mod words;

pub use self::words::words;

const DICTIONARY: &str = "gcide.txt";

/// Words, each with its count.
pub type WordCounts = Vec<(CompactString, u64)>;

/// The job of the `word_count` example.
pub fn top_words(engine: &Engine, (files, top): (Files, usize)) -> Action<WordCounts> {
    let ones = engine.read_lines(files).flat_map(words).map(|word| (word, 1_u64));
    ones.reduce_by_key(|a, b| a + b).top_by(top, |a, b| a.1.cmp(&b.1).then_with(|| b.0.cmp(&a.0)))
}

/// The `top` of these, by count falling and then by word.
pub fn commonest(mut counts: WordCounts, top: usize) -> WordCounts {
    let order = |a: &(CompactString, u64), b: &(CompactString, u64)| (b.1, &a.0).cmp(&(a.1, &b.0));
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
