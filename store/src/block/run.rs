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

use super::chunk::{Chunk, Outline};
use super::{ALL_BUCKETS, OftenOne};
use crate::budget::Reach;
use crate::scratch::ScratchFile;
use crate::space::{Eviction, Group, Resident, Space};
use crate::usage::Stamp;
use crate::{Account, BlockError, Client, List, Purpose, RecordType, Reservation, codec, spares};

/// About how much a reader takes hold of at a time.
const LOAD_BYTES: usize = 128 << 10;

pub(crate) struct Run {
    pub(crate) outlines: OftenOne<Outline>,
    pub(crate) record_type: RecordType,
    /// What it counts against while it is in memory.
    account: Arc<Account>,
    place: Mutex<Place>,
    last_read_from_disk: Stamp,
    is_returning: AtomicBool,
}

pub(crate) enum Place {
    Memory(OftenOne<Piece>, Reservation),
    Disk(Arc<Spilled>),
}

/// A chunk as it is, or encoded.
#[derive(Clone)]
pub(crate) enum Piece {
    Chunk(Arc<Chunk>),
    Frame(Bytes),
}

pub(crate) struct Spilled {
    file: ScratchFile,
    /// Where each frame starts, and then where the last ends.
    offsets: Box<[u64]>,
    _outlines: Reservation,
}

impl Piece {
    pub(crate) fn to_frame(&self, outline: &Outline) -> Result<Bytes, BlockError> {
        match self {
            Self::Chunk(chunk) => chunk.to_frame(outline),
            Self::Frame(frame) => Ok(frame.clone()),
        }
    }

    pub(crate) fn into_chunk(self, of: RecordType) -> Result<Arc<Chunk>, BlockError> {
        match self {
            Self::Chunk(chunk) => Ok(chunk),
            Self::Frame(frame) => Chunk::from_frame(&frame, of).map(Arc::new),
        }
    }

    /// Appends its records of these buckets: moved if nothing else holds them, and otherwise copied.
    pub(crate) fn read_into(
        self,
        buckets: &Range<u32>,
        out: &mut dyn List,
    ) -> Result<(), BlockError> {
        let mut chunk = self.into_chunk(out.record_type())?;
        let is_whole = chunk.marks.is_empty();
        let span = if is_whole { 0..chunk.body.records() } else { chunk.select(buckets).1 };
        let Some(own) = Arc::get_mut(&mut chunk) else { return chunk.body.copy_into(span, out) };
        if !is_whole {
            own.cut_to(span);
        }
        own.body.move_into(out)
    }
}

impl Place {
    /// Writes `pieces` to a new scratch file. `None` if the client is stopped first.
    pub(crate) fn on_disk(
        pieces: &[Piece],
        outlines: &[Outline],
        space: &Space,
        client: &dyn Client,
    ) -> Result<Option<Self>, BlockError> {
        let mut frames =
            pieces.iter().zip(outlines).map(|(piece, outline)| piece.to_frame(outline));
        Ok(Spilled::write(&mut frames, space, client)?.map(|file| Self::Disk(Arc::new(file))))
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

impl Run {
    pub(crate) fn new(
        outlines: OftenOne<Outline>,
        record_type: RecordType,
        account: &Arc<Account>,
        place: Place,
    ) -> Arc<Self> {
        let (account, place) = (Arc::clone(account), Mutex::new(place));
        let (last_read_from_disk, is_returning) = Default::default();
        Arc::new(Self { outlines, record_type, account, place, last_read_from_disk, is_returning })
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
                Some(Piece::Chunk(chunk)) if outline.is_mixed() => {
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
    pub(crate) fn load(&self, chunks: &mut Range<usize>) -> Result<OftenOne<Piece>, BlockError> {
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
    pub(crate) fn load_from_memory(&self, chunks: &mut Range<usize>) -> Option<OftenOne<Piece>> {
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
        mut take: impl FnMut(&Outline, Piece) -> Result<(), BlockError>,
    ) -> Result<(), BlockError> {
        while !chunks.is_empty() {
            let outlines = self.outlines[chunks.start..].iter();
            let mut loaded = outlines.zip(self.load(&mut chunks)?.into_iter().rev());
            loaded.try_for_each(|(outline, piece)| take(outline, piece))?;
        }
        Ok(())
    }

    /// Appends all its records to `out`. They are moved if this is the last hold on it.
    pub(crate) fn drain_into(self: Arc<Self>, out: &mut dyn List) -> Result<(), BlockError> {
        let mut take = |piece: Piece| piece.read_into(&ALL_BUCKETS, out);
        let mut own = match Arc::try_unwrap(self) {
            Ok(own) => own,
            Err(shared) => return shared.for_each(0..shared.outlines.len(), |_, it| take(it)),
        };
        match own.place.get_mut() {
            Place::Memory(pieces, _) => mem::take(pieces).into_iter().try_for_each(take),
            Place::Disk(_) => own.for_each(0..own.outlines.len(), |_, piece| take(piece)),
        }
    }

    /// Whether all that is on disk can still be read.
    pub(crate) fn is_intact(&self) -> bool {
        let check = |_: &Outline, piece| match piece {
            Piece::Frame(frame) => codec::open_frame(&frame).map(drop).map_err(BlockError::Damaged),
            Piece::Chunk(_) => Ok(()),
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

    fn decoded(&self, client: &dyn Client) -> Option<OftenOne<Piece>> {
        let mut chunks = 0..self.outlines.len();
        let mut pieces = OftenOne::with_capacity(chunks.len());
        while !chunks.is_empty() {
            let loaded = self.load(&mut chunks).ok()?;
            if client.should_stop() {
                return None;
            }
            for piece in loaded.into_iter().rev() {
                pieces.push(Piece::Chunk(piece.into_chunk(self.record_type).ok()?));
            }
        }
        Some(pieces)
    }

    fn move_to(&self, place: Place) {
        // The records are dropped outside the lock, since their destructors are user code.
        let left = mem::replace(&mut *self.place.lock(), place);
        drop(left);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let Place::Memory(pieces, room) = self.place.get_mut() else { return };
        let mut pages = Vec::new();
        for piece in mem::take(pieces) {
            if let Piece::Chunk(chunk) = piece
                && let Some(Chunk { mut body, .. }) = Arc::into_inner(chunk)
                && body.is_whole_page()
            {
                body.clear();
                pages.push(body);
            }
        }
        room.resize(0);
        spares::recycle(&self.account, self.record_type, pages);
    }
}

impl Resident for Run {
    fn account(&self) -> &Account {
        &self.account
    }

    fn evict(&self, space: &Space, client: &dyn Client) -> Eviction {
        let (pieces, bytes) = match &*self.place.lock() {
            Place::Memory(pieces, room) => (pieces.clone(), room.bytes()),
            Place::Disk(_) => return Eviction::Done,
        };
        // The records may be another job's, so nothing that their code does may harm this client.
        let outcome = codec::unless_it_panics(move || {
            Some(match Place::on_disk(&pieces, &self.outlines, space, client) {
                Ok(Some(place)) => {
                    self.move_to(place);
                    space.evicted_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
                    Eviction::Done
                }
                Err(BlockError::Failed(failure)) if failure.kind == FailureKind::Codec => {
                    space.flaws.note_failure(self.record_type, &failure.message);
                    Eviction::Impossible
                }
                Ok(None) | Err(_) => Eviction::Abandoned,
            })
        });
        outcome.unwrap_or(Eviction::Impossible)
    }
}
