//! The text that the benchmarks read, and the count of its words.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use compact_str::CompactString;
use tempfile::NamedTempFile;
use tindra::{Action, Engine, Files};

#[path = "../../tindra/examples/word_count/words.rs"]
mod words;

pub use self::words::words;

/// The job of the `word_count` example.
pub fn top_words(
    engine: &Engine,
    (files, top): (Files, usize),
) -> Action<Vec<(CompactString, u64)>> {
    let ones = engine.read_lines(files).flat_map(words).map(|word| (word, 1_u64));
    ones.reduce_by_key(|a, b| a + b).top_by(top, |a, b| a.1.cmp(&b.1).then_with(|| b.0.cmp(&a.0)))
}

/// The dictionary as UTF-8, or else made-up text of its size.
pub fn dictionary() -> io::Result<NamedTempFile> {
    let folder = env::var_os("TINDRA_BENCH_DATA")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("data"), PathBuf::from);
    let dictionary = fs::read(folder.join("gcide.txt"));
    let text = dictionary.as_deref().map(String::from_utf8_lossy).unwrap_or_else(|_| {
        let folder = folder.display();
        eprintln!("no gcide.txt in {folder} (see benches/fetch-data.sh), so the text is made up");
        Cow::Owned(made_up_text())
    });
    let mut file = NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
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
