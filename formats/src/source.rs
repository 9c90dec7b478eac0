//! Where bytes come from. A reader gets them from [`Entry::open`] or from [`Ranges`], and knows nothing
//! of the entry's [`Place`]. Every read notices a stopped task and a changed file.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::caller::Caller;
use crate::compression::Compression;
use crate::disk::{Listed, Version};
use crate::notes::Notes;
use crate::objects::{Location, Object};
use crate::ranges::Ranges;
use crate::trouble::Trouble;
use crate::unchanged::Unchanged;

/// A pipe can be read only once, so it is kept in memory, up to this size.
const PIPE_LIMIT: u64 = 256 << 20;

const SMALL: u64 = 64 << 10;
/// Enough of a compressed file to hold a few blocks of zstd.
const SAMPLED: u64 = 256 << 10;

pub type Stream = Box<dyn Read>;

/// One input, as it was when it was listed. Queued jobs hold it by the names of its fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// As the user gave it.
    pub name: String,
    pub(crate) len: u64,
    pub(crate) compression: Option<Compression>,
    pub(crate) notes: Notes,
    pub(crate) place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Place {
    /// The path is absolute, since a cluster's workers have other working directories.
    Disk {
        path: OsString,
        modified: Option<i128>,
    },
    Memory(Bytes),
    /// With its ETag.
    Object {
        location: Location,
        version: String,
    },
}

impl Entry {
    pub fn in_memory(name: String, bytes: Bytes) -> Self {
        let (len, compression) = (bytes.len() as u64, Compression::of(&bytes));
        Self { name, len, compression, notes: Notes::default(), place: Place::Memory(bytes) }
    }

    /// The file that the user knows as `path`, and whose path without links is `real`.
    pub(crate) fn at(path: &Path, real: &Path) -> io::Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut head = Vec::new();
        // Files that the system makes up as they are read claim to be empty.
        if !metadata.is_file() || metadata.len() == 0 {
            if file.take(PIPE_LIMIT + 1).read_to_end(&mut head)? as u64 > PIPE_LIMIT {
                let limit = bytesize::ByteSize(PIPE_LIMIT);
                return Err(io::Error::other(format!(
                    "a pipe may hold at most {limit}; save the input to a file first"
                )));
            }
            return Ok(Self::in_memory(name, head.into()));
        }
        file.take(4).read_to_end(&mut head)?;
        Ok(Self {
            name,
            len: metadata.len(),
            compression: Compression::of(&head),
            notes: Notes::default(),
            place: Place::Disk { path: real.into(), modified: Version::of(&metadata).modified },
        })
    }

    /// Its compression is a guess by its name, since looking would take a request for each object.
    pub(crate) fn of_object(
        bucket: &Location,
        Object { key, len, version }: Object,
        notes: Notes,
    ) -> Self {
        let (compression, location) = (Compression::by_name(&key), bucket.with_key(key));
        Self {
            name: location.to_string(),
            len,
            compression,
            notes,
            place: Place::Object { location, version },
        }
    }

    /// The extension that tells the format, in lower case: `csv` for `Sales.CSV.gz`.
    pub(crate) fn extension(&self) -> String {
        let name = self.name.to_lowercase();
        let mut parts = name.rsplit('.').skip_while(|part| matches!(*part, "gz" | "zst" | "zstd"));
        parts.next().unwrap_or_default().to_owned()
    }

    /// Opens a range of the bytes as they are stored.
    pub(crate) fn open(&self, range: Range<u64>, caller: &Caller) -> io::Result<Stream> {
        let (start, end) = (range.start.min(self.len), range.end.min(self.len));
        let inner: Stream = match &self.place {
            Place::Memory(bytes) => Box::new(Cursor::new(bytes.slice(start as usize..))),
            Place::Disk { path, modified } => {
                let listed = Listed { path: path.clone(), len: self.len, modified: *modified };
                let mut file = Unchanged::open(listed)?;
                file.seek(start)?;
                Box::new(file)
            }
            Place::Object { .. } => {
                Box::new(Ranges::open(self, caller)?.stream(start..end.max(start))?)
            }
        };
        Ok(Box::new(Stoppable {
            inner: inner.take(end.saturating_sub(start)),
            caller: caller.clone(),
        }))
    }

    /// The same entry in memory, if it is small and not there yet. Then its top can be read many times.
    pub(crate) fn load_if_small(&self, caller: &Caller) -> io::Result<Option<Self>> {
        if self.len > SMALL || matches!(self.place, Place::Memory(_)) {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(self.len as usize);
        self.open(0..self.len, caller)?.read_to_end(&mut bytes)?;
        let compression = Compression::of(&bytes);
        Ok(Some(Self { place: Place::Memory(bytes.into()), compression, ..self.clone() }))
    }

    /// How much text each byte at the start of a compressed file holds.
    pub(crate) fn expansion(
        &self,
        compression: Compression,
        zstd_window: u64,
        caller: &Caller,
    ) -> io::Result<f64> {
        let mut head = Vec::new();
        self.open(0..SAMPLED, caller)?.read_to_end(&mut head)?;
        let mut text = compression.decoder(Box::new(Cursor::new(head)), zstd_window)?;
        let (mut buffer, mut total) = (vec![0; SMALL as usize], 0);
        // It ends in an error, being cut short.
        while let Ok(count @ 1..) = text.read(&mut buffer)
            && total < 256 * SAMPLED
        {
            total += count as u64;
        }
        Ok(total.max(SAMPLED) as f64 / SAMPLED as f64)
    }

    /// By its first bytes.
    pub(crate) fn true_compression(&self, caller: &Caller) -> io::Result<Option<Compression>> {
        let Place::Object { .. } = self.place else { return Ok(self.compression) };
        let mut head = Vec::new();
        self.open(0..self.len, caller)?.take(4).read_to_end(&mut head)?;
        Ok(Compression::of(&head))
    }

    /// Opens all of it, decompressed.
    pub(crate) fn content(
        &self,
        compression: Option<Compression>,
        zstd_window: u64,
        caller: &Caller,
    ) -> io::Result<Stream> {
        let stored = self.open(0..self.len, caller)?;
        let Some(compression) = compression else { return Ok(stored) };
        let inner = compression.decoder(stored, zstd_window)?;
        Ok(Box::new(Stoppable { inner, caller: caller.clone() }))
    }
}

struct Stoppable<R> {
    inner: R,
    caller: Caller,
}

impl<R: Read> Read for Stoppable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.caller.should_stop() {
            Err(Trouble::Stopped.into())
        } else {
            self.inner.read(buffer)
        }
    }
}
