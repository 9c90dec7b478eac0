//! Writes datasets as folders of part files.

mod csv;
mod flatten;
mod staging;
mod write;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

pub use self::csv::CsvStyle;

/// A folder to write part files to. Any path converts into one.
///
/// The folder appears when the job has succeeded, whole, and not otherwise. It must be new or
/// empty, and not a mount point; one that exists is replaced, and its permissions are not kept. On
/// a cluster it must be on a file system that all workers share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Output {
    path: OsString,
    overwrites: bool,
}

impl Output {
    /// Names the folder. Nothing is created until the job runs.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), overwrites: false }
    }

    /// Allows earlier output to be replaced, once the new is complete. A folder that holds
    /// anything but part files is still refused.
    pub fn overwrite(mut self) -> Self {
        self.overwrites = true;
        self
    }

    fn path(&self) -> &Path {
        Path::new(&self.path)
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
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
