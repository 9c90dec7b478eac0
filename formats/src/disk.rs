//! What the system says of a file, and how that compares with what a listing found.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A file as it was listed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub path: OsString,
    pub len: u64,
    pub modified: Option<i128>,
}

impl Listed {
    pub fn matches(&self, version: &Version) -> bool {
        (self.len, self.modified) == (version.len, version.modified)
    }
}

/// A file as it is. Times are in nanoseconds since the epoch, since a `SystemTime` cannot be
/// serialized if it is earlier.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub len: u64,
    pub modified: Option<i128>,
    /// When its inode last changed, which no program can set. Where there are none, when it was made.
    pub changed: Option<i128>,
    pub inode: u64,
}

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = i128::from(metadata.ctime());
            (Some(seconds * NANOS + i128::from(metadata.ctime_nsec())), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (nanos(metadata.created()), 0);
        Self { len: metadata.len(), modified: nanos(metadata.modified()), changed, inode }
    }
}

pub(crate) const NANOS: i128 = 1_000_000_000;

fn nanos(time: io::Result<SystemTime>) -> Option<i128> {
    Some(match time.ok()?.duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    })
}
