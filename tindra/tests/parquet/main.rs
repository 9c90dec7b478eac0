//! Reading and writing Parquet, through the public API.

mod conditions;
#[path = "../../../formats/tests/support/handmade.rs"]
mod handmade;
mod peers;
mod reading;
mod refusals;
mod values;
mod writing;

use std::fmt::Debug;
use std::fs;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tindra::files::Row;
use tindra::{Engine, Error, ErrorKind, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::builder().threads(3).build().unwrap());

trait Record: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static> Record
    for T
{
}

fn named(bytes: Vec<u8>) -> Files {
    Files::from_bytes("a.parquet", bytes)
}

fn read<T: Record>(files: Files) -> Result<Vec<T>, Error> {
    ENGINE.read_table(files).collect().wait()
}

/// Each row's cells, with bars between them.
#[track_caller]
fn cells(files: Files) -> Vec<String> {
    let joined = |row: &Row| Vec::from_iter(row.iter().map(|(_, cell)| cell)).join("|");
    read::<Row>(files).unwrap().iter().map(joined).collect()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.message().contains(phrase), "{phrase:?} is not in: {error}");
    }
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

/// Makes every page of one column chunk unreadable.
fn spoil(bytes: &mut [u8], group: usize, leaf: usize) {
    let footer = parquet::file::metadata::ParquetMetaDataReader::new();
    let footer = footer.parse_and_finish(&bytes::Bytes::copy_from_slice(bytes)).unwrap();
    let (start, len) = footer.row_group(group).column(leaf).byte_range();
    bytes[start as usize..][..len as usize].fill(0xff);
}
