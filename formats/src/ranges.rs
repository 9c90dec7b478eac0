//! Reads an entry by ranges: one in an object store, or any for a format that jumps about in it.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use itertools::Itertools;

use crate::caller::{Buffers, Caller, Fetched};
use crate::disk::Listed;
use crate::objects::{self, Location, Pending, Store};
use crate::source::{Entry, Place};
use crate::trouble::Trouble;
use crate::unchanged::Unchanged;

/// The least that a window reads from a disk.
const LOCAL_WINDOW: u64 = 16 << 10;
/// What it reads past the bytes that are needed, since a header may follow.
const SLACK: u64 = 512;
/// The least and the most that one request asks for. Between those, a reader's requests together
/// may take this part of the budget.
const LEAST_REQUEST: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const PART_OF_BUDGET: usize = 32;

/// An entry that is open. However many ranges are read, it takes one file handle.
pub(crate) struct Ranges {
    medium: Medium,
    len: u64,
    caller: Caller,
    /// How much has been read.
    pub bytes: Cell<u64>,
}

enum Medium {
    Memory(Bytes),
    Disk(RefCell<Unchanged>),
    Object(Remote),
}

struct Remote {
    store: Arc<dyn Store>,
    location: Location,
    version: String,
}

impl Remote {
    fn request(&self, range: Range<u64>) -> Pending<Bytes> {
        let request = self.store.get_range(&self.location.key, range, &self.version);
        Box::pin(async move {
            request.await.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists => Trouble::changed().into(),
                _ => error,
            })
        })
    }
}

impl Ranges {
    pub fn open(entry: &Entry, caller: &Caller) -> io::Result<Rc<Self>> {
        let medium = match entry.place.clone() {
            Place::Memory(bytes) => Medium::Memory(bytes),
            Place::Disk { path, modified } => {
                Medium::Disk(Unchanged::open(Listed { path, len: entry.len, modified })?.into())
            }
            Place::Object { location, version } => {
                Medium::Object(Remote { store: location.store()?, location, version })
            }
        };
        Ok(Rc::new(Self { medium, len: entry.len, caller: caller.clone(), bytes: Cell::new(0) }))
    }

    /// `range` must lie inside the entry.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if self.caller.should_stop() {
            return Err(Trouble::Stopped.into());
        }
        self.counted(match &self.medium {
            _ if range.is_empty() => Ok(Bytes::new()),
            Medium::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Medium::Disk(file) => file.borrow_mut().read_range(range).map(Bytes::from),
            Medium::Object(remote) => objects::wait(&self.caller, remote.request(range)),
        })
    }

    fn counted(&self, read: io::Result<Bytes>) -> io::Result<Bytes> {
        read.inspect(|read| self.bytes.update(|bytes| bytes + read.len() as u64))
    }

    /// The size of a request, where so many are read side by side.
    fn request_size(&self, ranges: usize) -> u64 {
        let share = self.caller.memory_limit() / PART_OF_BUDGET / ranges.max(1);
        (share as u64).clamp(LEAST_REQUEST, LARGEST_REQUEST)
    }

    fn window(self: &Rc<Self>, range: &Range<u64>, held: Bytes, sizes: RequestSizes) -> Window {
        let (rest, footprint) = (range.start + held.len() as u64..range.end, held.len());
        Window { ranges: self.clone(), held, rest, ahead: None, sizes, footprint }
    }

    /// A window on each of some ranges, which will be read side by side. From an object store, their
    /// starts are fetched at once, and small neighbours by one request.
    pub fn windows(self: &Rc<Self>, ranges: &[Range<u64>]) -> io::Result<Vec<Window>> {
        let most = self.request_size(ranges.len());
        let sizes = RequestSizes { next: most, most };
        let Medium::Object(remote) = &self.medium else {
            return Ok(ranges
                .iter()
                .map(|range| self.window(range, Bytes::new(), sizes))
                .collect());
        };
        let start_of = |range: &Range<u64>| range.start..range.end.min(range.start + most);
        let starts = ranges
            .iter()
            .map(start_of)
            .filter(|start| !start.is_empty())
            .sorted_by_key(|it| it.start);
        let runs = starts
            .coalesce(|run, next| {
                match next.start <= run.end + SLACK && next.end <= run.start + self.request_size(1)
                {
                    true => Ok(run.start..run.end.max(next.end)),
                    false => Err((run, next)),
                }
            })
            .collect_vec();
        let fetched =
            objects::wait_each(&self.caller, runs.iter().map(|run| remote.request(run.clone())));
        let fetched: Vec<_> = fetched.map(|bytes| self.counted(bytes)).try_collect()?;
        let window = |range: &Range<u64>| {
            let start = start_of(range);
            let run = runs.iter().position(|run| run.start <= start.start && start.end <= run.end);
            let held = run.map(|at| {
                fetched[at].slice(
                    (start.start - runs[at].start) as usize..(start.end - runs[at].start) as usize,
                )
            });
            let mut window = self.window(range, held.unwrap_or_default(), sizes);
            window.ask_ahead();
            window
        };
        Ok(ranges.iter().map(window).collect())
    }

    /// Reads a range of an object in order. Its requests grow, since most searches end within a line.
    pub fn stream(self: &Rc<Self>, range: Range<u64>) -> io::Result<Download> {
        let sizes = RequestSizes { next: 4 * LEAST_REQUEST, most: self.request_size(1) };
        let mut first =
            if range.is_empty() { Bytes::new() } else { self.beginning_at(range.start)? };
        first.truncate((range.end - range.start).try_into().unwrap_or(usize::MAX));
        Ok(Download {
            window: self.window(&range, first, sizes),
            memory: Buffers::new(&self.caller),
        })
    }

    fn beginning_at(&self, start: u64) -> io::Result<Bytes> {
        let Medium::Object(Remote { location, version, .. }) = &self.medium else {
            return Ok(Bytes::new());
        };
        let (object, recent) = (format!("{location} {version}"), &self.caller.recent().0);
        if let Some(last) = recent.borrow().as_ref().filter(|last| last.object == object)
            && (last.start..last.start + last.bytes.len() as u64).contains(&start)
        {
            return Ok(last.bytes.slice((start - last.start) as usize..));
        }
        let bytes = self.read(start..self.len.min(start + LEAST_REQUEST))?;
        recent.replace(Some(Fetched { object, start, bytes: bytes.clone() }));
        Ok(bytes)
    }
}

#[derive(Clone, Copy)]
struct RequestSizes {
    next: u64,
    most: u64,
}

/// Reads one range from start to end, and holds little of it at a time.
pub(crate) struct Window {
    ranges: Rc<Ranges>,
    held: Bytes,
    /// What follows the bytes that are held.
    rest: Range<u64>,
    /// The request for the start of that, in an object store.
    ahead: Option<Pending<Bytes>>,
    sizes: RequestSizes,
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
            match self.ranges.medium {
                Medium::Object(_) => self.receive(len)?,
                Medium::Memory(_) | Medium::Disk(_) => {
                    let start = self.position();
                    let end = self.rest.end.min(start + LOCAL_WINDOW.max(len as u64 + SLACK));
                    (self.held, self.rest.start) = (self.ranges.read(start..end)?, end);
                    self.footprint = self.held.len();
                }
            }
        }
        Ok(&self.held)
    }

    /// The next `len` bytes, or all that are left.
    pub fn next_bytes(&mut self, len: usize) -> io::Result<Bytes> {
        let len = self.peek(len)?.len().min(len);
        Ok(self.held.split_to(len))
    }

    fn receive(&mut self, len: usize) -> io::Result<()> {
        let mut pieces = Vec::from_iter(Some(self.held.clone()).filter(|held| !held.is_empty()));
        let mut missing = len - self.held.len();
        self.ask_ahead();
        while let Some(request) = self.ahead.take_if(|_| missing > 0) {
            let piece = self.ranges.counted(objects::wait(&self.ranges.caller, request))?;
            self.rest.start += piece.len() as u64;
            missing = missing.saturating_sub(piece.len());
            pieces.push(piece);
            self.footprint = pieces.iter().map(Bytes::len).sum();
            self.ask_ahead();
        }
        self.held = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
        Ok(())
    }

    fn ask_ahead(&mut self) {
        if let Medium::Object(remote) = &self.ranges.medium
            && self.ahead.is_none()
            && !self.rest.is_empty()
        {
            let len = self.sizes.next.min(self.sizes.most).min(self.rest.end - self.rest.start);
            self.ahead = Some(remote.request(self.rest.start..self.rest.start + len));
            self.sizes.next = 4 * len;
            self.footprint += len as usize;
        }
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.peek(1)?.len().min(buffer.len());
        self.held.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}

/// A window that counts its own memory.
pub(crate) struct Download {
    window: Window,
    memory: Buffers,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.window.read(buffer)?;
        self.memory
            .resize(self.window.footprint, ("a download's buffers", "run fewer jobs at once"))
            .map_err(Trouble::Failed)?;
        Ok(count)
    }
}
