//! A parcel is a row of sections, each with its length and a checksum.
//!
//! The checksums run on from the parcel's name, so a section counts only in its own parcel and place.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::mem;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::{Depot, Parcel, VaultResult, write_failure};
use crate::{Block, BlockError, Digest, Page, codec};

/// A larger parcel gets a file.
const INLINE_BYTES: usize = 64 << 10;
const PAGE_BYTES: usize = 1 << 20;

/// Makes a parcel. If it is dropped unfinished, nothing is left.
pub struct ParcelWriter {
    depot: Depot,
    checksum: crc32fast::Hasher,
    buffer: Vec<u8>,
    /// With its name.
    file: Option<(NamedTempFile, String)>,
    bytes: u64,
}

impl ParcelWriter {
    /// Starts the parcel with this name.
    pub fn new(depot: &Depot, name: Digest) -> Self {
        let (depot, checksum) = (depot.clone(), checksum_of(name));
        Self { depot, checksum, buffer: Vec::new(), file: None, bytes: 0 }
    }

    /// Adds a section.
    pub fn bytes(&mut self, section: &[u8]) -> VaultResult<()> {
        self.checksum.update(section);
        self.buffer.extend((section.len() as u64).to_le_bytes());
        self.buffer.extend(self.checksum.clone().finalize().to_le_bytes());
        if self.buffer.len() + section.len() <= INLINE_BYTES {
            self.buffer.extend_from_slice(section);
            return Ok(());
        }
        self.write_through(section).map_err(|error| self.failure(&error))
    }

    /// Adds plain data of the engine's own as a section.
    pub fn message(&mut self, message: &impl Serialize) -> VaultResult<()> {
        self.bytes(&codec::encode_message(message))
    }

    /// Adds a block, a page at a time, unless `should_stop` says so first.
    pub fn block(
        &mut self,
        block: &Block,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<(), BlockError> {
        for page in block.pages(PAGE_BYTES).take_while(|_| !should_stop()) {
            self.message(&page?)?;
        }
        Ok(self.message(&Page::default())?)
    }

    /// Returns the parcel. Its file, if it has one, is not synced yet.
    pub fn finish(mut self) -> VaultResult<Parcel> {
        if self.file.is_none() {
            return Ok(Parcel::Inline(self.buffer.into()));
        }
        self.write_through(&[]).map_err(|error| self.failure(&error))?;
        let (file, name) = self.file.take().expect("it has just been written to");
        file.keep().map_err(|kept| self.failure(&kept.error))?;
        Ok(Parcel::File { name, bytes: self.bytes })
    }

    fn write_through(&mut self, tail: &[u8]) -> io::Result<()> {
        let (file, _) = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.depot.create_file()?),
        };
        self.bytes += (self.buffer.len() + tail.len()) as u64;
        file.as_file_mut().write_all(&mem::take(&mut self.buffer))?;
        file.as_file_mut().write_all(tail)
    }

    fn failure(&self, error: &io::Error) -> Box<tindra_lineage::Failure> {
        write_failure(Path::new(&self.depot.folder), error)
    }
}

/// Reads a parcel's sections in the order written. Any fault is [`BlockError::Damaged`].
pub struct ParcelReader {
    source: Box<dyn Read + Send>,
    checksum: crc32fast::Hasher,
    left: u64,
}

impl ParcelReader {
    /// Opens the parcel that was written under `name`.
    pub fn open(depot: &Depot, name: Digest, parcel: Parcel) -> Result<Self, BlockError> {
        let left = parcel.bytes();
        let source: Box<dyn Read + Send> = match parcel {
            Parcel::Inline(bytes) => Box::new(Cursor::new(bytes)),
            Parcel::File { name, .. } => {
                let file = File::open(depot.path_of(&name)).map_err(BlockError::Damaged)?;
                Box::new(BufReader::new(file))
            }
        };
        Ok(Self { source, checksum: checksum_of(name), left })
    }

    /// The next section.
    pub fn bytes(&mut self) -> Result<Vec<u8>, BlockError> {
        self.read_section().map_err(BlockError::Damaged)
    }

    /// What [`ParcelWriter::message`] was given.
    pub fn message<M: DeserializeOwned>(&mut self) -> Result<M, BlockError> {
        postcard::from_bytes(&self.bytes()?)
            .map_err(|error| BlockError::Damaged(io::Error::other(error)))
    }

    /// The pages of what [`ParcelWriter::block`] was given.
    pub fn pages(&mut self) -> impl Iterator<Item = Result<Page, BlockError>> {
        let pages = std::iter::repeat_with(|| self.message::<Page>());
        pages.take_while(|page| !page.as_ref().is_ok_and(|page| page.chunks() == 0))
    }

    fn read_section(&mut self) -> io::Result<Vec<u8>> {
        let (mut length, mut checksum) = ([0; 8], [0; 4]);
        self.source.read_exact(&mut length)?;
        self.source.read_exact(&mut checksum)?;
        let length = u64::from_le_bytes(length);
        self.left = self.left.checked_sub(length).ok_or_else(codec::bad_checksum)?;
        let mut section = Vec::with_capacity(length as usize);
        self.source.by_ref().take(length).read_to_end(&mut section)?;
        self.checksum.update(&section);
        let is_whole = self.checksum.clone().finalize() == u32::from_le_bytes(checksum);
        if is_whole { Ok(section) } else { Err(codec::bad_checksum()) }
    }
}

fn checksum_of(name: Digest) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&name.0);
    checksum
}
