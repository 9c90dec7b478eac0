//! Chunks: the records that are encoded, and read, together.
//!
//! A chunk is a page of one bucket. Buckets with too few records for that share a *mixed* chunk, so
//! that what is kept about a block grows with its size, and not with its number of buckets.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{BlockError, Record, codec};

/// Buckets smaller than this are mixed, until their chunk is this large.
pub(crate) const MIXED_BYTES: usize = 2 << 10;
/// What a chunk in memory takes besides its records and marks.
const OVERHEAD: usize = 128;

/// What is known of a chunk wherever it is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) first_bucket: u32,
    pub(crate) last_bucket: u32,
    pub(crate) records: usize,
    /// What the records take in memory.
    pub(crate) bytes: usize,
}

pub(crate) struct Chunk<T> {
    /// In order of bucket.
    pub(crate) records: Vec<T>,
    /// Empty unless it is mixed.
    pub(crate) marks: Box<[Mark]>,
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

    /// The most that the chunk takes in memory.
    pub(crate) fn footprint(&self) -> usize {
        let buckets = (self.last_bucket - self.first_bucket) as usize;
        self.bytes + buckets.min(self.records) * size_of::<Mark>() + OVERHEAD
    }
}

impl<T: Record> Chunk<T> {
    /// Of a mixed chunk: the marks of these buckets, and where their records are.
    pub(crate) fn select(&self, buckets: &Range<u32>) -> (&[Mark], Range<usize>) {
        let before = |bucket| self.marks.partition_point(|mark| mark.bucket < bucket);
        let records = |marks: &[Mark]| marks.iter().map(|mark| usize::from(mark.records)).sum();
        let (first, end) = (before(buckets.start), before(buckets.end));
        let (marks, start): (_, usize) = (&self.marks[first..end], records(&self.marks[..first]));
        (marks, start..start + records(marks))
    }

    pub(crate) fn to_frame(&self, outline: &Outline) -> Result<Bytes, BlockError> {
        let mut raw = codec::encode_message(&self.marks);
        raw.reserve(outline.bytes);
        let raw = codec::encode_all(&self.records, raw)?;
        Ok(codec::seal_frame(&raw).map_err(BlockError::Damaged)?.into())
    }

    pub(crate) fn from_frame(frame: &[u8]) -> Result<Self, BlockError> {
        let raw = codec::open_frame(frame).map_err(BlockError::Damaged)?;
        let (marks, records) = postcard::take_from_bytes(&raw)
            .map_err(|error| BlockError::Damaged(std::io::Error::other(error)))?;
        Ok(Self { records: codec::decode_all(records)?, marks })
    }
}
