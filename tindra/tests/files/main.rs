//! Reading and writing files, through the public API.

mod commit;
mod compressed;
mod csv;
mod dates;
mod dialects;
mod generated;
mod json;
mod key_folders;
mod lines;
mod listing;
mod output;
mod refusals;
mod round_trip;
mod scans;
mod skew;
mod splits;
#[expect(dead_code, reason = "shared with the engine's tests")]
#[path = "../engine/support.rs"]
mod support;

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra::files::CsvStyle;
use tindra::{Engine, Error, ErrorKind, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::builder().threads(3).build().unwrap());

trait Record: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static> Record
    for T
{
}

/// A file's bytes, with the options to read it by.
#[derive(Clone)]
struct Sample {
    files: Files,
    len: u64,
}

fn sample(name: &str, bytes: impl AsRef<[u8]>) -> Sample {
    let bytes = bytes.as_ref().to_vec();
    Sample { len: bytes.len() as u64, files: Files::from_bytes(name, bytes) }
}

impl Sample {
    fn with(self, options: impl FnOnce(Files) -> Files) -> Self {
        Self { files: options(self.files), ..self }
    }

    /// Reads at every split size, and insists on one outcome: the records, or the error's text.
    #[track_caller]
    fn outcome<R: Debug + PartialEq>(
        &self,
        read: impl Fn(Files) -> Result<R, Error>,
    ) -> Result<R, String> {
        let read = |files| read(files).map_err(bad_input);
        let whole = read(self.files.clone());
        for size in 1..=self.len {
            assert_eq!(read(self.files.clone().split_size(size)), whole, "at split size {size}");
        }
        whole
    }

    #[track_caller]
    fn lines(&self) -> Result<Vec<String>, String> {
        self.outcome(|files| ENGINE.read_lines(files).collect().wait())
    }

    #[track_caller]
    fn table<T: Record>(&self) -> Result<Vec<T>, String> {
        self.outcome(|files| ENGINE.read_table(files).collect().wait())
    }

    /// The good records, and the number of bad ones.
    #[track_caller]
    fn table_skipping<T: Record>(&self) -> Result<(Vec<T>, u64), String> {
        self.outcome(|files| {
            let skipped = ENGINE.accumulator();
            let records = ENGINE.read_table(files.skip_bad_records(&skipped)).collect().wait()?;
            Ok((records, skipped.value()))
        })
    }
}

fn bad_input(error: Error) -> String {
    assert_eq!(error.kind(), ErrorKind::BadInput, "{error}");
    error.message().to_owned()
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, String>, phrases: &[&str]) {
    let message = outcome.unwrap_err();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn config(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::with_cases(cases) }
}

fn table_of<T: Record>(files: Files) -> Result<Vec<T>, String> {
    ENGINE.read_table(files).collect().wait().map_err(bad_input)
}

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|child| child.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn joined(folder: &Path) -> String {
    names(folder).iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect()
}

fn as_csv(style: CsvStyle, records: impl IntoIterator<Item: Serialize>) -> Result<String, String> {
    let mut text = Vec::new();
    style.write(&mut text, records).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(text).unwrap())
}

#[cfg(unix)]
const TARGET: &str = "TINDRA_TEST_FOLDER";

/// Runs one test again in another process, after some shell commands, with `TARGET` set.
#[cfg(unix)]
fn rerun(test: &str, before: &str, target: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("sh");
    command
        .arg("-c")
        .arg(format!("{before} exec \"$@\""))
        .arg("sh")
        .arg(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", test]);
    command.env(TARGET, target).stdout(std::process::Stdio::piped());
    command
}
