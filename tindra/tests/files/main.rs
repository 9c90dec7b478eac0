//! Reading and writing files, through the public API.

mod csv;
mod json;
mod lines;
mod listing;
mod output;
mod splits;

use std::fmt::Debug;
use std::io::Write;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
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
