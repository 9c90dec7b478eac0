//! Writes records as folders of part files.

mod csv;
mod flatten;
mod folder;
mod json;
mod keys;
mod local;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
mod parquet;
mod part;
mod prefix;
mod shares;
mod staging;
mod target;
mod upload;

use std::ffi::OsString;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

use self::csv::CsvFacts;
pub use self::csv::{CsvEncoder, CsvStyle};
pub use self::json::JsonEncoder;
pub use self::keys::check_folder_columns;
pub use self::parquet::ParquetWriter;
pub use self::part::{Attempts, Part, Written};
pub use self::staging::Staging;
use crate::compression::Compression;
use crate::notes::Notes;
use crate::objects::Location;

/// A folder to write part files to, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub path: OsString,
    pub overwrites: bool,
    pub compression: Option<Compression>,
    pub marks_success: bool,
    pub skips_sync: bool,
}

impl Output {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Whether several tasks can each write a share of one part, which the commit then joins.
    pub fn takes_shares(&self, writing: &Writing) -> bool {
        !matches!(writing, Writing::Parquet) && matches!(Location::parse(self.path()), Ok(None))
    }

    fn io_failure(&self, error: &io::Error) -> Failure {
        let advice = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "; free some space, or write elsewhere"
            }
            io::ErrorKind::ResourceBusy => "; if it is a mount point, name a folder inside it",
            _ => "",
        };
        Failure::new(
            FailureKind::Io,
            format!("cannot write {}: {error}{advice}", self.path().display()),
        )
    }

    fn refusal(&self, reason: &str) -> Failure {
        let message = format!("cannot write a record to {}: {reason}", self.path().display());
        Failure::new(FailureKind::InvalidJob, message)
    }
}

/// The format of an output.
#[derive(Clone)]
pub enum Writing {
    Lines,
    JsonLines,
    Csv(CsvStyle),
    Parquet,
}

impl Writing {
    /// That of its parts' names.
    fn ending(&self, compression: Option<Compression>) -> String {
        let format = match self {
            Self::Lines => ".txt",
            Self::JsonLines => ".jsonl",
            Self::Csv(_) => ".csv",
            // Its pages are compressed, and not the file.
            Self::Parquet => return ".parquet".into(),
        };
        format!("{format}{}", compression.map_or("", Compression::extension))
    }
}

/// What a commit adds to the parts, once it knows of them all.
struct Settled {
    /// For those with no records.
    header: Vec<u8>,
    notes: Notes,
}

fn unique_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// Turns one task's records into bytes, or says why one would not read back.
pub trait Encoder<T> {
    /// `is_first` tells that the record starts a file.
    fn encode(&mut self, record: &T, is_first: bool, out: &mut Vec<u8>) -> Result<(), String>;

    /// The columns of a file that starts with this record, if the format has any.
    fn columns_for(&mut self, _: &T) -> Result<Option<Vec<String>>, String> {
        Ok(None)
    }

    /// Makes it write a share of a file that has these columns, and leave the header to the commit.
    fn write_share(&mut self, _columns: Vec<String>) {}

    /// What the commit must know of the records so far.
    fn facts(&self) -> CsvFacts {
        CsvFacts::default()
    }
}

pub struct LineEncoder;

impl<T: Display> Encoder<T> for LineEncoder {
    #[inline]
    fn encode(&mut self, record: &T, _: bool, out: &mut Vec<u8>) -> Result<(), String> {
        writeln!(out, "{record}").map_err(|error| error.to_string())
    }
}
