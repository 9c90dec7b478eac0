//! Writes datasets as folders of part files.

mod csv;
mod flatten;
mod staging;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

pub use self::csv::{CsvEncoder, CsvStyle};
pub use self::staging::{Attempts, Part, Staging};

/// A folder to write part files to, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub path: OsString,
    pub overwrites: bool,
}

impl Output {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    pub fn io_failure(&self, error: &io::Error) -> Failure {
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
}
