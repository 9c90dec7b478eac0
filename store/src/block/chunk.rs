//! Chunks: the records that are encoded, and read, together.
//!
//! A chunk is a page of one bucket. Buckets with too few records for that share a *mixed* chunk, so
//! that what is kept about a block grows with its size, and not with its number of buckets.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::codec::Sealer;
use crate::codec::packed::{Packed, Unfit};
use crate::{BlockError, List, RecordType, codec};

/// A page is full at this size.
pub(crate) const PAGE_BYTES: usize = 16 << 10;
/// Buckets smaller than this are mixed, until their chunk is this large.
pub(crate) const MIXED_BYTES: usize = 2 << 10;
/// What a chunk in memory takes besides its records and marks.
const OVERHEAD: usize = 192;

/// What is known of a chunk wherever it is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) first_bucket: u32,
    pub(crate) last_bucket: u32,
    pub(crate) records: usize,
    /// What the records take as values.
    pub(crate) bytes: usize,
}

pub(crate) struct Chunk {
    /// In order of bucket.
    pub(crate) body: Body,
    /// Empty unless it is mixed.
    pub(crate) marks: Box<[Mark]>,
}

/// Records in memory.
pub(crate) enum Body {
    Typed(Box<dyn List>),
    Packed(Packed),
}

/// One bucket's share of a mixed chunk.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) bucket: u32,
    pub(crate) records: u16,
    pub(crate) bytes: u16,
}

impl Outline {
    pub(crate) fn is_mixed(&self) -> bool {
        self.first_bucket != self.last_bucket
    }

    /// The most that the chunk takes as values, with no room to spare.
    pub(crate) fn footprint(&self) -> usize {
        let buckets = (self.last_bucket - self.first_bucket) as usize;
        self.bytes + buckets.min(self.records) * size_of::<Mark>() + OVERHEAD
    }
}

impl Body {
    #[inline]
    pub(crate) fn records(&self) -> usize {
        match self {
            Self::Typed(list) => list.len(),
            Self::Packed(packed) => packed.records(),
        }
    }

    /// Leaves out what typed records hold themselves.
    pub(crate) fn allocated(&self) -> usize {
        match self {
            Self::Typed(list) => list.allocated(),
            Self::Packed(packed) => packed.allocated(),
        }
    }

    fn unused(&self, of: RecordType) -> usize {
        self.allocated()
            - match self {
                Self::Typed(list) => list.len() * of.size,
                Self::Packed(packed) => packed.bytes(),
            }
    }

    /// Whether it is of the usual size, and so can be filled again.
    pub(crate) fn is_whole_page(&self) -> bool {
        (PAGE_BYTES..PAGE_BYTES * 2).contains(&self.allocated())
    }

    /// Sheds its spare room, unless it is a whole page and well filled.
    pub(crate) fn trim(&mut self, of: RecordType) {
        if !self.is_whole_page() || self.unused(of) > self.allocated() / 3 * 2 {
            match self {
                Self::Typed(list) => list.shrink_to_fit(),
                Self::Packed(packed) => packed.shrink_to_fit(),
            }
        }
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::Typed(list) => list.truncate(0),
            Self::Packed(packed) => packed.clear(),
        }
    }

    pub(crate) fn move_into(&mut self, out: &mut dyn List) -> Result<(), BlockError> {
        match self {
            Self::Typed(list) => out.append(&mut **list),
            Self::Packed(_) => self.copy_into(0..self.records(), out)?,
        }
        Ok(())
    }

    /// Only a mixed chunk is read in part, and that is never packed.
    pub(crate) fn copy_into(
        &self,
        span: Range<usize>,
        out: &mut dyn List,
    ) -> Result<(), BlockError> {
        match self {
            Self::Typed(list) => out.extend_from(&**list, span),
            Self::Packed(packed) => out.unpack(packed)?,
        }
        Ok(())
    }
}

impl Chunk {
    /// What it takes in memory.
    pub(crate) fn footprint(&self, outline: &Outline, of: RecordType) -> usize {
        match &self.body {
            Body::Typed(_) => outline.footprint() + self.body.unused(of),
            Body::Packed(packed) => packed.allocated() + OVERHEAD,
        }
    }

    /// Of a mixed chunk: the marks of these buckets, and where their records are.
    pub(crate) fn select(&self, buckets: &Range<u32>) -> (&[Mark], Range<usize>) {
        let before = |bucket| self.marks.partition_point(|mark| mark.bucket < bucket);
        let records = |marks: &[Mark]| marks.iter().map(|mark| usize::from(mark.records)).sum();
        let (first, end) = (before(buckets.start), before(buckets.end));
        let (marks, start): (_, usize) = (&self.marks[first..end], records(&self.marks[..first]));
        (marks, start..start + records(marks))
    }

    /// Leaves a mixed chunk only the records of `span`, and no marks.
    pub(crate) fn cut_to(&mut self, span: Range<usize>) {
        if let Body::Typed(list) = &mut self.body {
            list.truncate(span.end);
            list.remove_range(0..span.start);
            list.shrink_to_fit();
        }
        self.marks = Box::default();
    }

    pub(crate) fn to_frame(&self, outline: &Outline) -> Result<Bytes, BlockError> {
        let start = self.encoded_marks(outline);
        let raw = match &self.body {
            Body::Typed(list) => list.encode(start)?,
            Body::Packed(packed) => codec::encode_packed(packed, start),
        };
        Ok(codec::seal_frame(&raw).map_err(BlockError::Damaged)?.into())
    }

    /// A frame that is quicker to write and read, and that only this same executable may read.
    pub(crate) fn to_shuffle_frame(
        &self,
        outline: &Outline,
        sealer: &mut Sealer,
    ) -> Result<Bytes, BlockError> {
        let start = self.encoded_marks(outline);
        let raw = match &self.body {
            Body::Packed(packed) => codec::encode_narrowed(packed, start),
            Body::Typed(list) => match list.pack() {
                Some(packed) => codec::encode_narrowed(&packed, start),
                None => list.encode(start)?,
            },
        };
        Ok(sealer.seal(&raw).map_err(BlockError::Damaged)?.into())
    }

    /// With room for the records to follow.
    fn encoded_marks(&self, outline: &Outline) -> Vec<u8> {
        let mut raw = codec::encode_message(&self.marks);
        raw.reserve(outline.bytes.min(4 * PAGE_BYTES));
        raw
    }

    pub(crate) fn from_frame(frame: &[u8], of: RecordType) -> Result<Self, BlockError> {
        let raw = codec::open_frame(frame).map_err(BlockError::Damaged)?;
        let (marks, records): (Box<[Mark]>, _) =
            postcard::take_from_bytes(&raw).map_err(damaged)?;
        let mut list = of.list_with_capacity(0);
        match codec::decode_packed(records) {
            Some(packed) if marks.is_empty() && (of.is_packable)() => {
                return Ok(Self { body: Body::Packed(packed), marks });
            }
            // These were packed only to be sent.
            Some(packed) => list.unpack(&packed)?,
            None => list.decode(records)?,
        }
        Ok(Self { body: Body::Typed(list), marks })
    }
}

impl From<Unfit> for BlockError {
    fn from(error: Unfit) -> Self {
        damaged(error)
    }
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> BlockError {
    BlockError::Damaged(std::io::Error::other(error))
}
