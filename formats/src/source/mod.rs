//! Where bytes come from. Every reader gets them from an [`Entry`], and knows nothing of its place.
//!
//! Every read notices a stopped task and a changed file.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::trouble::Trouble;

/// A pipe can be read only once, so it is kept in memory, up to this size.
const PIPE_LIMIT: u64 = 256 << 20;

/// One input, as it was when it was listed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// As the user gave it, for messages.
    pub name: String,
    pub len: u64,
    pub compression: Option<Compression>,
    pub place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    /// The path is absolute, since a cluster's workers have other working directories.
    Disk {
        path: OsString,
        modified: Option<i128>,
    },
    Memory(Bytes),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second form is a skippable frame, with which parallel compressors begin.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

impl Entry {
    pub fn in_memory(name: String, bytes: Bytes) -> Self {
        let (len, compression) = (bytes.len() as u64, Compression::of(&bytes));
        Self { name, len, compression, place: Place::Memory(bytes) }
    }

    pub fn at(path: &Path) -> io::Result<Self> {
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
        let path = fs::canonicalize(path)?.into();
        let place = Place::Disk { path, modified: modified(&metadata) };
        Ok(Self { name, len: metadata.len(), compression: Compression::of(&head), place })
    }

    /// The extension that tells the format, in lower case: `csv` for `Sales.CSV.gz`.
    pub fn extension(&self) -> String {
        let name = self.name.to_lowercase();
        let mut parts = name.rsplit('.').skip_while(|part| matches!(*part, "gz" | "zst" | "zstd"));
        parts.next().unwrap_or_default().to_owned()
    }
}

/// Nanoseconds since the epoch. `SystemTime` itself cannot be serialized if it is earlier.
fn modified(metadata: &Metadata) -> Option<i128> {
    Some(match metadata.modified().ok()?.duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    })
}

/// Tells whether the task should stop.
pub type Stop = Rc<dyn Fn() -> bool>;

pub type Stream = Box<dyn Read>;

/// Opens a range of the bytes as they are stored.
pub fn stored(entry: &Entry, range: Range<u64>, stop: &Stop) -> io::Result<Stream> {
    let (start, end) = (range.start.min(entry.len), range.end.min(entry.len));
    let inner: Stream = match &entry.place {
        Place::Memory(bytes) => Box::new(Cursor::new(bytes.slice(start as usize..))),
        Place::Disk { path, modified } => {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(start))?;
            Box::new(Unchanged { file, len: entry.len, modified: *modified })
        }
    };
    Ok(Box::new(Stoppable { inner: inner.take(end.saturating_sub(start)), stop: stop.clone() }))
}

/// Opens the whole entry, decompressed.
pub fn content(entry: &Entry, stop: &Stop) -> io::Result<Stream> {
    let stored = stored(entry, 0..entry.len, stop)?;
    let decoder: Stream = match entry.compression {
        None => return Ok(stored),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        #[cfg(feature = "zstd")]
        Some(Compression::Zstd) => Box::new(zstd::Decoder::new(stored)?),
        #[cfg(not(feature = "zstd"))]
        Some(Compression::Zstd) => {
            return Err(Trouble::File("reading zstd needs tindra's `zstd` feature".into()).into());
        }
    };
    Ok(Box::new(Stoppable { inner: Decompressed(decoder), stop: stop.clone() }))
}

struct Stoppable<R> {
    inner: R,
    stop: Stop,
}

impl<R: Read> Read for Stoppable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.stop)() { Err(Trouble::Stopped.into()) } else { self.inner.read(buffer) }
    }
}

struct Unchanged {
    file: File,
    len: u64,
    modified: Option<i128>,
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        // Checked after the read, so that no byte of a later version is handed on.
        let now = self.file.metadata()?;
        if now.len() != self.len || modified(&now) != self.modified {
            let message = "the file changed after it was listed; run again once it is complete";
            return Err(Trouble::File(message.into()).into());
        }
        Ok(count)
    }
}

/// Tells a decoder's own complaints, which no retry cures, from the system's.
struct Decompressed(Stream);

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match Trouble::from(error) {
            Trouble::Io(error) if error.raw_os_error().is_some() => error,
            Trouble::Io(error) => Trouble::File(format!(
                "the compressed data is damaged or cut short ({error}); get a whole copy of the file, or \
                 decompress it first if it is padded or was made with `zstd --long`"
            ))
            .into(),
            trouble => trouble.into(),
        })
    }
}
