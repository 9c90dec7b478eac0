//! Writes records as folders of part files.

mod csv;
mod flatten;
mod folder;
mod json;
mod part;
mod shares;
mod staging;
mod target;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

use self::csv::CsvFacts;
pub use self::csv::{CsvEncoder, CsvStyle};
pub use self::json::JsonEncoder;
pub use self::part::{Attempts, Part, check_folder_columns};
pub use self::staging::Staging;
use crate::compression::Compression;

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

    /// Whether anything is at its path.
    pub fn exists(&self) -> bool {
        self.path().exists()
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
}

impl Writing {
    fn extension(&self) -> &'static str {
        match self {
            Self::Lines => "txt",
            Self::JsonLines => "jsonl",
            Self::Csv(_) => "csv",
        }
    }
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
