//! Reads an entry by ranges, for a format that jumps about in it.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use bytes::{Buf, Bytes};

use crate::caller::Caller;
use crate::source::{Entry, Place, Unchanged};
use crate::trouble::Trouble;

/// The least that a window reads from a disk.
const LOCAL_WINDOW: u64 = 16 << 10;
/// What it reads past the bytes that are needed, since a header may follow.
const SLACK: u64 = 512;

/// An entry that is open. However many ranges are read, it takes one file handle.
pub(crate) struct Ranges {
    medium: Medium,
    caller: Caller,
    /// How much has been read.
    pub bytes: Cell<u64>,
}

enum Medium {
    Memory(Bytes),
    Disk(RefCell<Unchanged>),
}

impl Ranges {
    pub fn open(entry: &Entry, caller: &Caller) -> io::Result<Rc<Self>> {
        let medium = match &entry.place {
            Place::Memory(bytes) => Medium::Memory(bytes.clone()),
            Place::Disk { path, modified } => {
                Medium::Disk(Unchanged::open(path, entry.len, *modified)?.into())
            }
        };
        Ok(Rc::new(Self { medium, caller: caller.clone(), bytes: Cell::new(0) }))
    }

    /// `range` must lie inside the entry.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if self.caller.should_stop() {
            return Err(Trouble::Stopped.into());
        }
        self.bytes.update(|bytes| bytes + range.end - range.start);
        match &self.medium {
            Medium::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Medium::Disk(file) => file.borrow_mut().read_range(range).map(Bytes::from),
        }
    }

    /// A window on each of some ranges, which will be read side by side.
    pub fn windows(self: &Rc<Self>, ranges: &[Range<u64>]) -> io::Result<Vec<Window>> {
        let window = |range: &Range<u64>| Window {
            ranges: self.clone(),
            held: Bytes::new(),
            rest: range.clone(),
            footprint: 0,
        };
        Ok(ranges.iter().map(window).collect())
    }
}

/// Reads one range from start to end, and holds little of it at a time.
pub(crate) struct Window {
    ranges: Rc<Ranges>,
    held: Bytes,
    /// What follows the bytes that are held.
    rest: Range<u64>,
    /// The memory that it keeps.
    pub footprint: usize,
}

impl Window {
    pub fn position(&self) -> u64 {
        self.rest.start - self.held.len() as u64
    }

    pub fn remaining(&self) -> u64 {
        self.rest.end - self.position()
    }

    /// Shows at least the next `len` bytes, or all that are left.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        if self.held.len() < len && !self.rest.is_empty() {
            let start = self.position();
            let end = self.rest.end.min(start + LOCAL_WINDOW.max(len as u64 + SLACK));
            (self.held, self.rest.start) = (self.ranges.read(start..end)?, end);
            self.footprint = self.held.len();
        }
        Ok(&self.held)
    }

    /// The next `len` bytes, or all that are left.
    pub fn next_bytes(&mut self, len: usize) -> io::Result<Bytes> {
        let len = self.peek(len)?.len().min(len);
        Ok(self.held.split_to(len))
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.peek(1)?.len().min(buffer.len());
        self.held.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}
