//! Telling whether an input is the same as it was, without reading it.

use std::fs;
use std::io;
use std::time::{Duration, SystemTime};

use tindra_store::Digest;

use crate::caller::plain_thread;
use crate::disk::{NANOS, Version};
use crate::source::{Entry, Place};

/// The coarsest clock of any file system.
const TICK: Duration = Duration::from_secs(2);

/// How an input stands just now.
pub struct Stamp {
    /// Of its name, its notes, and its path, size, times and inode; or of its ETag; or in memory, of its bytes.
    pub digest: Digest,
    /// Whether it changed so lately that it could change again and keep its stamp.
    pub is_fresh: bool,
}

impl Entry {
    /// Names it as it was listed. It does no I/O.
    pub fn listed(&self) -> Digest {
        let place = match &self.place {
            Place::Disk { path, modified } => Digest::of(&(path, modified, self.len)),
            Place::Memory(bytes) => Digest::of_bytes(bytes),
            Place::Object { version, .. } => Digest::of(&(version, self.len)),
        };
        Digest::of(&(&self.name, place))
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        let listed = (self.listed(), &self.notes, self.compression);
        let Place::Disk { path, .. } = &self.place else {
            return Ok(Stamp { digest: Digest::of(&listed), is_fresh: false });
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let file = Version::of(&fs::metadata(path)?);
        // As seconds and nanoseconds, which the names in state folders were made of.
        let [modified, changed] = [file.modified, file.changed].map(|time| {
            let time = time.unwrap_or_default();
            (time.div_euclid(NANOS) as i64, time.rem_euclid(NANOS) as i64)
        });
        let age = |(seconds, nanos)| now - seconds as f64 - nanos as f64 / 1e9;
        Ok(Stamp {
            digest: Digest::of(&(listed, file.len, modified, changed, file.inode)),
            is_fresh: age(changed).min(age(modified).abs()) < TICK.as_secs_f64(),
        })
    }

    /// Reads all of it, as it is stored.
    pub fn content_digest(&self) -> io::Result<Digest> {
        let caller = plain_thread();
        Digest::of_stream(self.open(0..self.len, &caller)?)
    }
}
