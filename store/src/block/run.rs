//! Runs: the chunks that a writer flushed at once, in order of bucket. A run moves as a whole.
//!
//! Its chunks are the same wherever it is, so a reader keeps its position across a move. A reader
//! locks the run only to take hold of its next few chunks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::{io, mem};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_lineage::{Failure, FailureKind};

use super::OftenOne;
use super::chunk::{Chunk, Outline};
use crate::budget::Reach;
use crate::scratch::ScratchFile;
use crate::space::{Eviction, Group, Resident, Space};
use crate::usage::Stamp;
use crate::{Account, BlockError, Client, Purpose, Record, Reservation, codec};

/// About how much a reader takes hold of at a time.
const LOAD_BYTES: usize = 128 << 10;

pub(crate) struct Run<T> {
    pub(crate) outlines: OftenOne<Outline>,
    /// What it counts against while it is in memory.
    account: Arc<Account>,
    place: Mutex<Place<T>>,
    last_read_from_disk: Stamp,
    is_returning: AtomicBool,
}

pub(crate) enum Place<T> {
    Memory(OftenOne<Piece<T>>, #[expect(dead_code, reason = "held to be counted")] Reservation),
    Disk(Arc<Spilled>),
}

/// A chunk as values, or as a frame.
pub(crate) enum Piece<T> {
    Typed(Arc<Chunk<T>>),
    Frame(Bytes),
}

pub(crate) struct Spilled {
    file: ScratchFile,
    /// Where each frame starts, and then where the last ends.
    offsets: Box<[u64]>,
    _outlines: Reservation,
}

impl<T> Clone for Piece<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Typed(chunk) => Self::Typed(Arc::clone(chunk)),
            Self::Frame(frame) => Self::Frame(frame.clone()),
        }
    }
}

impl<T: Record> Piece<T> {
    pub(crate) fn to_frame(&self, outline: &Outline) -> Result<Bytes, BlockError> {
        match self {
            Self::Typed(chunk) => chunk.to_frame(outline),
            Self::Frame(frame) => Ok(frame.clone()),
        }
    }

    pub(crate) fn into_chunk(self) -> Result<Arc<Chunk<T>>, BlockError> {
        match self {
            Self::Typed(chunk) => Ok(chunk),
            Self::Frame(frame) => Chunk::from_frame(&frame).map(Arc::new),
        }
    }

    /// Its records of these buckets: moved if nothing else holds them, and otherwise copied.
    pub(crate) fn into_records(self, buckets: &Range<u32>) -> Result<Vec<T>, BlockError> {
        let chunk = self.into_chunk()?;
        let is_whole = chunk.marks.is_empty();
        let span = if is_whole { 0..chunk.records.len() } else { chunk.select(buckets).1 };
        Ok(match Arc::try_unwrap(chunk) {
            Ok(own) if is_whole => own.records,
            Ok(mut own) => own.records.drain(span).collect(),
            Err(shared) => shared.records[span].to_vec(),
        })
    }
}

impl<T: Record> Place<T> {
    /// Writes `pieces` to a new scratch file. `None` if the client is stopped first.
    pub(crate) fn on_disk(
        pieces: &[Piece<T>],
        outlines: &[Outline],
        space: &Space,
        client: &dyn Client,
    ) -> Result<Option<Self>, BlockError> {
        let frames = pieces.iter().zip(outlines).map(|(piece, outline)| piece.to_frame(outline));
        Ok(Spilled::write(&mut { frames }, space, client)?.map(|file| Self::Disk(Arc::new(file))))
    }
}

impl Spilled {
    fn write(
        frames: &mut dyn Iterator<Item = Result<Bytes, BlockError>>,
        space: &Space,
        client: &dyn Client,
    ) -> Result<Option<Self>, BlockError> {
        let failed = |error| write_error(space, error);
        let mut file = space.scratch.create().map_err(failed)?;
        let mut offsets = Vec::with_capacity(frames.size_hint().0 + 1);
        offsets.push(0);
        for frame in frames {
            if client.should_stop() {
                return Ok(None);
            }
            offsets.push(file.append(&frame?).map_err(failed)?);
        }
        let file = file.finish().map_err(failed)?;
        client.on_spill(file.len());
        let kept = offsets.len() * (size_of::<u64>() + size_of::<Outline>());
        let _outlines = space.engine.hold(Purpose::Pinned, kept);
        Ok(Some(Self { file, offsets: offsets.into(), _outlines }))
    }

    fn read(&self, chunks: Range<usize>) -> io::Result<impl Iterator<Item = Bytes>> {
        let offsets = &self.offsets[chunks.start..=chunks.end];
        let mut bytes = Bytes::from(self.file.read(offsets[0]..self.offsets[chunks.end])?);
        Ok(offsets.windows(2).map(move |ends| bytes.split_to((ends[1] - ends[0]) as usize)))
    }
}

fn write_error(space: &Space, error: io::Error) -> BlockError {
    let folder = space.scratch.root();
    if error.kind() == io::ErrorKind::NotFound && folder.is_dir() {
        return BlockError::Damaged(error);
    }
    let message = format!(
        "cannot spill to {}: {error}; make room there, or set TMPDIR or `scratch_dir`",
        folder.display()
    );
    Box::new(Failure::new(FailureKind::Io, message)).into()
}

impl<T: Record> Run<T> {
    pub(crate) fn new(
        outlines: OftenOne<Outline>,
        account: &Arc<Account>,
        place: Place<T>,
    ) -> Arc<Self> {
        let (account, place) = (Arc::clone(account), Mutex::new(place));
        let (last_read_from_disk, is_returning) = Default::default();
        Arc::new(Self { outlines, account, place, last_read_from_disk, is_returning })
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(*self.place.lock(), Place::Disk(_))
    }

    /// The records of a mixed chunk that is encoded are laid to its middle bucket.
    pub(crate) fn for_each_bucket_size(&self, count: &mut impl FnMut(u32, usize)) {
        let place = self.place.lock();
        let pieces = if let Place::Memory(pieces, _) = &*place { &pieces[..] } else { &[] };
        for (at, outline) in self.outlines.iter().enumerate() {
            match pieces.get(at) {
                Some(Piece::Typed(chunk)) if outline.is_mixed() => {
                    chunk.marks.iter().for_each(|mark| count(mark.bucket, mark.records.into()));
                }
                _ => count(outline.first_bucket.midpoint(outline.last_bucket), outline.records),
            }
        }
    }

    /// The chunks that may hold these buckets.
    pub(crate) fn chunks_of(&self, buckets: &Range<u32>) -> Range<usize> {
        let start = self.outlines.partition_point(|chunk| chunk.last_bucket < buckets.start);
        let end = self.outlines.partition_point(|chunk| chunk.first_bucket < buckets.end);
        start..end.max(start)
    }

    /// Takes the first few of `chunks` off it, and returns them, last first.
    pub(crate) fn load(&self, chunks: &mut Range<usize>) -> Result<OftenOne<Piece<T>>, BlockError> {
        let taken = self.first_few(chunks);
        let file = match &*self.place.lock() {
            Place::Memory(pieces, _) => return Ok(pieces[taken].iter().rev().cloned().collect()),
            Place::Disk(file) => Arc::clone(file),
        };
        let frames = file.read(taken).map_err(BlockError::Damaged)?;
        let mut pieces: OftenOne<_> = frames.map(Piece::Frame).collect();
        pieces.reverse();
        Ok(pieces)
    }

    /// The same, unless that would mean reading the disk.
    pub(crate) fn load_from_memory(&self, chunks: &mut Range<usize>) -> Option<OftenOne<Piece<T>>> {
        let Place::Memory(pieces, _) = &*self.place.lock() else { return None };
        Some(pieces[self.first_few(chunks)].iter().rev().cloned().collect())
    }

    fn first_few(&self, chunks: &mut Range<usize>) -> Range<usize> {
        let (start, mut bytes) = (chunks.start, 0);
        while bytes < LOAD_BYTES && chunks.start < chunks.end {
            bytes += self.outlines[chunks.start].bytes;
            chunks.start += 1;
        }
        start..chunks.start
    }

    /// Hands `take` each of `chunks`, with its outline.
    pub(crate) fn for_each(
        &self,
        mut chunks: Range<usize>,
        mut take: impl FnMut(&Outline, Piece<T>) -> Result<(), BlockError>,
    ) -> Result<(), BlockError> {
        while !chunks.is_empty() {
            let outlines = self.outlines[chunks.start..].iter();
            let mut loaded = outlines.zip(self.load(&mut chunks)?.into_iter().rev());
            loaded.try_for_each(|(outline, piece)| take(outline, piece))?;
        }
        Ok(())
    }

    /// Its pieces, if they are in memory and can be had without copying.
    pub(crate) fn try_into_pieces(self: Arc<Self>) -> Result<OftenOne<Piece<T>>, Arc<Self>> {
        if self.is_on_disk() {
            return Err(self);
        }
        let run = Arc::try_unwrap(self)?;
        match run.place.into_inner() {
            Place::Memory(pieces, _) => Ok(pieces),
            place => Err(Self::new(run.outlines, &run.account, place)),
        }
    }

    /// Whether all that is on disk can still be read.
    pub(crate) fn is_intact(&self) -> bool {
        let check = |_: &Outline, piece| match piece {
            Piece::Frame(frame) => codec::open_frame(&frame).map(drop).map_err(BlockError::Damaged),
            Piece::Typed(_) => Ok(()),
        };
        !self.is_on_disk() || self.for_each(0..self.outlines.len(), check).is_ok()
    }

    /// Notes that it is about to be read, and brings it back from disk if it is hot enough.
    pub(crate) fn warm(self: &Arc<Self>, group: &Arc<Group>, client: &dyn Client) {
        let space = &group.space;
        if space.encodes_everything || !self.is_on_disk() {
            return;
        }
        let previous = self.last_read_from_disk.raise(space.clock.advance());
        group.touch();
        if self.is_returning.swap(true, Ordering::Acquire) {
            return;
        }
        let bytes = self.outlines.iter().map(Outline::footprint).sum();
        // A run that cannot be read stays, for its reader to find that out.
        if self.is_on_disk()
            && let Some(room) =
                group.admit(&self.account, bytes, Reach::for_block(bytes), previous, client)
            && let Some(pieces) = codec::unless_it_panics(|| self.decoded(client))
        {
            self.move_to(Place::Memory(pieces, room));
            group.add_resident(Arc::downgrade(self) as Weak<dyn Resident>);
        }
        self.is_returning.store(false, Ordering::Release);
    }

    fn decoded(&self, client: &dyn Client) -> Option<OftenOne<Piece<T>>> {
        let (mut chunks, mut pieces) =
            (0..self.outlines.len(), OftenOne::with_capacity(self.outlines.len()));
        while !chunks.is_empty() {
            for piece in
                self.load(&mut chunks).ok().filter(|_| !client.should_stop())?.into_iter().rev()
            {
                pieces.push(Piece::Typed(piece.into_chunk().ok()?));
            }
        }
        Some(pieces)
    }

    fn move_to(&self, place: Place<T>) {
        let left = mem::replace(&mut *self.place.lock(), place);
        drop(left);
    }
}

impl<T: Record> Resident for Run<T> {
    fn account(&self) -> &Account {
        &self.account
    }

    fn evict(&self, space: &Space, client: &dyn Client) -> Eviction {
        let pieces = match &*self.place.lock() {
            Place::Memory(pieces, _) => pieces.clone(),
            Place::Disk(_) => return Eviction::Done,
        };
        // The records may be another job's, so nothing that their code does may harm this client.
        let outcome = codec::unless_it_panics(move || {
            Some(match Place::on_disk(&pieces, &self.outlines, space, client) {
                Ok(Some(place)) => {
                    self.move_to(place);
                    Eviction::Done
                }
                Err(BlockError::Failed(failure)) if failure.kind == FailureKind::Codec => {
                    space.flaws.note_failure::<T>(&failure.message);
                    Eviction::Impossible
                }
                Ok(None) | Err(_) => Eviction::Abandoned,
            })
        });
        outcome.unwrap_or(Eviction::Impossible)
    }
}
