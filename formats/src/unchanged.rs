//! Reads a file on a disk, and fails rather than hand on a byte that is not of the listed version.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::copies::{self, Originals};
use crate::disk::{Listed, Version};
use crate::trouble::Trouble;

pub(crate) struct Unchanged {
    file: File,
    position: u64,
    listed: Listed,
    /// If it is a worker's copy: how that was when it was opened, and what it is compared with.
    copy: Option<(Version, &'static Originals)>,
}

impl Unchanged {
    pub fn open(listed: Listed) -> io::Result<Self> {
        let originals = copies::originals();
        let file = File::open(&listed.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if originals.is_some() => {
                let path = listed.path.display();
                let reason =
                    format!("a node has no {path}; share its folder, or copy it to every node");
                io::Error::new(error.kind(), reason)
            }
            _ => error,
        })?;
        Self::new(file, listed, originals)
    }

    pub fn new(
        file: File,
        listed: Listed,
        originals: Option<&'static Originals>,
    ) -> io::Result<Self> {
        let mut copy = None;
        if let Some(originals) = originals {
            let found = Version::of(&file.metadata()?);
            copy = originals.is_copy(&listed, &file, &found)?.then_some((found, originals));
        }
        Ok(Self { file, position: 0, listed, copy })
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.position = self.file.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    /// Straight from the file, which can fill a buffer that has not been cleared.
    pub fn read_range(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        self.seek(range.start)?;
        let count = (&self.file).take(range.end - range.start).read_to_end(&mut bytes)?;
        self.check(count).map(|()| bytes)
    }

    /// Called after each read, of so many bytes.
    fn check(&mut self, count: usize) -> io::Result<()> {
        let read = self.position..self.position + count as u64;
        self.position = read.end;
        if let Some((opened, originals)) = &self.copy {
            originals.compare(&self.listed, (&self.file, opened), read)?;
        }
        let now = Version::of(&self.file.metadata()?);
        let is_unchanged = match &self.copy {
            Some((opened, _)) => (opened.len, opened.modified) == (now.len, now.modified),
            None => self.listed.matches(&now),
        };
        if is_unchanged { Ok(()) } else { Err(Trouble::changed().into()) }
    }
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.check(count).map(|()| count)
    }
}
