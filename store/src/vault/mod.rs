//! The durable tier: *parcels* of bytes that outlive the process, under names that say what made them.
//!
//! This is the seam to a state folder, and the form of a parcel. Any process that sees the folder can
//! read and write parcels, and only the one that owns the [`Vault`] enters them in its catalogue.

mod parcel;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tindra_lineage::{Failure, FailureKind};

pub use self::parcel::{ParcelReader, ParcelWriter};
use crate::Digest;

/// The outcome of using a state folder.
pub type VaultResult<T> = Result<T, Box<Failure>>;

/// Where a parcel's bytes are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Parcel {
    /// A small one is kept in the catalogue.
    Inline(Bytes),
    /// A large one has a file.
    File {
        /// Within its [`Depot`].
        name: String,
        /// The file's size.
        bytes: u64,
    },
}

/// Where the files of large parcels go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Depot {
    /// An absolute path.
    pub folder: std::ffi::OsString,
    /// How the names of the files of this opening of the folder begin.
    pub prefix: String,
}

/// A parcel that is to be kept for as long as there is room.
#[derive(Debug, Serialize, Deserialize)]
pub struct Deposit {
    /// Its name.
    pub name: Digest,
    /// Its bytes.
    pub parcel: Parcel,
    /// How long it took to compute.
    pub cost: Duration,
}

/// An unfinished run, whose notes and parcels are of no use to any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunName {
    /// The run itself.
    pub run: Digest,
    /// The queued job that it is a part of, or else the run again.
    pub owner: Digest,
}

/// Called once a deposit is safe on disk.
pub type Receipt = Arc<dyn Fn() + Send + Sync>;

/// An open state folder. Every method may block.
pub trait Vault: Send + Sync {
    /// Where to write and read parcels.
    fn depot(&self) -> &Depot;

    /// The parcel with this name. It is as good as gone if the catalogue cannot be read.
    fn find(&self, name: Digest) -> Option<Parcel>;

    /// Whether there is one with this name. That counts as a use of it.
    fn holds(&self, name: Digest) -> bool;

    /// Enters a parcel, soon, in the place of any with its name. It goes when `owner` is dropped.
    fn deposit(&self, deposit: Deposit, owner: Option<Digest>, receipt: Option<Receipt>);

    /// Waits until all deposits so far are on disk or lost, and returns what has been lost.
    fn flush(&self) -> Losses;

    /// The same without waiting.
    fn losses(&self) -> Losses;

    /// Removes the parcels of `owner`, soon.
    fn drop_parcels(&self, owner: Digest);

    /// Reads a note. Unlike a parcel, a note is never evicted.
    fn note(&self, name: Digest) -> VaultResult<Option<Vec<u8>>>;

    /// Writes a note, or with `None` removes it, and waits for the disk.
    fn set_note(&self, name: Digest, run: RunName, note: Option<&[u8]>) -> VaultResult<()>;

    /// Removes all the notes of these runs at once, and waits for the disk.
    fn drop_notes(&self, runs: &[Digest]) -> VaultResult<()>;
}

/// How often deposits could not be written since the folder was opened.
#[derive(Clone, Debug, Default)]
pub struct Losses {
    /// It only rises.
    pub count: u64,
    /// Why, the last time.
    pub latest: Option<Box<Failure>>,
}

impl Losses {
    /// Fails if there have been more than `before`.
    pub fn since(self, before: u64) -> VaultResult<()> {
        self.latest.filter(|_| self.count > before).map_or(Ok(()), Err)
    }
}

impl Parcel {
    /// The name of its file, if it has one.
    pub fn file_name(&self) -> Option<&str> {
        if let Self::File { name, .. } = self { Some(name) } else { None }
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::File { bytes, .. } => *bytes,
        }
    }
}

impl Depot {
    /// The path of a parcel's file.
    pub fn path_of(&self, name: &str) -> PathBuf {
        Path::new(&self.folder).join(name)
    }

    /// Makes a private file that no other has the name of, and gives that too. It goes unless it is kept.
    pub fn create_file(&self) -> io::Result<(NamedTempFile, String)> {
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(&self.prefix).rand_bytes(16).tempfile_in(&self.folder)?;
        let name = file.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((file, name))
    }
}

/// The failure to write to a state folder at `path`.
pub fn write_failure(path: &Path, error: &io::Error) -> Box<Failure> {
    let advice = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; make room on its disk, or lower its size limit, and run the job again"
        }
        io::ErrorKind::NotFound => "; on a cluster, every node must see it at the same path",
        _ => "",
    };
    let message =
        format!("cannot write to the state folder at {}: {error}{advice}", path.display());
    Box::new(Failure::new(FailureKind::StateFolder, message))
}
