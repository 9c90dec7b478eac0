//! An entry's bytes, decompressed. Every read notices a stopped task and a changed file.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;

use crate::files::listing::{self, Compression, Entry, Place};
use crate::files::trouble::Trouble;

/// Tells whether the task should stop.
pub(in crate::files) type Stop = Rc<dyn Fn() -> bool>;

pub(in crate::files) type Stream = Box<dyn Read>;

/// Opens a range of the bytes as they are stored.
pub(super) fn stored(entry: &Entry, range: Range<u64>, stop: &Stop) -> io::Result<Stream> {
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
pub(super) fn content(entry: &Entry, stop: &Stop) -> io::Result<Stream> {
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
        if now.len() != self.len || listing::modified(&now) != self.modified {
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
