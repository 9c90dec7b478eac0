//! Blocks: the one form in which the engine keeps records, for shuffles, caches and spills alike.
//!
//! A block is immutable. Its records lie in numbered buckets, as chunks that are each in memory
//! or in a scratch file, as the budget allowed when they were written.

mod chunk;
mod writer;

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use tindra_lineage::Failure;

pub use self::chunk::Frame;
use self::chunk::{Chunk, Data};
pub use self::writer::BlockWriter;
use crate::scratch::ScratchFile;
use crate::{Record, Reservation, codec};

/// About how much a reader copies or decodes at a time.
pub(crate) const BATCH_BYTES: usize = 32 << 10;

/// Records in buckets.
pub struct Block<T> {
    /// By bucket, and within one in the order written.
    chunks: Vec<Chunk<T>>,
    file: Option<ScratchFile>,
    _memory: Reservation,
}

/// Why a block could not be read or written.
#[derive(Debug)]
pub enum BlockError {
    /// Its scratch file is missing or damaged. Computing it again cures that.
    Damaged(io::Error),
    /// Anything else.
    Failed(Box<Failure>),
}

impl<T: Record> Block<T> {
    /// What its records would take in memory.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }

    /// How many records it has.
    pub fn records(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.records).sum()
    }

    /// Whether any of it is in a scratch file.
    pub fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    /// Starts reading these buckets.
    pub fn cursor(self: &Arc<Self>, buckets: Range<u32>) -> Cursor<T> {
        let first_in = |bucket| self.chunks.partition_point(|chunk| chunk.bucket < bucket);
        Cursor {
            block: Arc::clone(self),
            chunks: first_in(buckets.start)..first_in(buckets.end),
            offset: 0,
        }
    }

    /// Starts reading all of it.
    pub fn read_all(self: &Arc<Self>) -> Cursor<T> {
        self.cursor(0..u32::MAX)
    }

    pub(crate) fn bucket_records(&self) -> Vec<(u32, u64)> {
        let buckets = self.chunks.chunk_by(|a, b| a.bucket == b.bucket);
        buckets
            .map(|chunks| (chunks[0].bucket, chunks.iter().map(|chunk| chunk.records as u64).sum()))
            .collect()
    }

    pub(crate) fn chunks(&self) -> &[Chunk<T>] {
        &self.chunks
    }

    /// Adds the next records of a chunk to `batch`, and moves `offset` past them.
    pub(crate) fn read(
        &self,
        chunk: usize,
        offset: &mut usize,
        batch: &mut Vec<T>,
    ) -> Result<(), BlockError> {
        let (chunk, before) = (&self.chunks[chunk], batch.len());
        match &chunk.data {
            Data::Typed(..) => {
                let rest = &chunk.typed_records()[*offset..];
                let count = if chunk.bytes <= BATCH_BYTES {
                    rest.len()
                } else {
                    chunk.records_in(BATCH_BYTES)
                };
                batch.extend_from_slice(&rest[..count.min(rest.len())]);
            }
            _ => {
                let raw = self.stored_frame(chunk).and_then(|frame| codec::open_frame(&frame));
                let mut records = codec::decode(&raw.map_err(BlockError::Damaged)?)
                    .map_err(BlockError::Failed)?;
                if before == 0 { *batch = records } else { batch.append(&mut records) }
            }
        }
        *offset += batch.len() - before;
        Ok(())
    }

    /// Whether all that is on disk can still be read.
    pub(crate) fn is_intact(&self) -> bool {
        let mut spilled = self.chunks.iter().filter(|chunk| matches!(chunk.data, Data::Spilled(_)));
        spilled.all(|chunk| {
            self.stored_frame(chunk).and_then(|frame| codec::open_frame(&frame)).is_ok()
        })
    }

    /// Returns whole chunks as frames, from chunk `next` until they pass `bytes`, and the chunk to
    /// go on from. There are no frames once the block has ended.
    pub fn frames(&self, mut next: usize, bytes: usize) -> Result<(Vec<Frame>, usize), BlockError> {
        let (mut frames, mut taken) = (Vec::new(), 0);
        while let Some(chunk) = self.chunks.get(next).filter(|_| taken < bytes) {
            let mut take = |frame: Frame| {
                taken += frame.data.len();
                frames.push(frame);
                Ok(())
            };
            match &chunk.data {
                Data::Typed(..) => chunk.encode(take)?,
                _ => {
                    let data =
                        self.stored_frame(chunk).map_err(BlockError::Damaged)?.into_owned().into();
                    take(Frame {
                        bucket: chunk.bucket,
                        records: chunk.records,
                        bytes: chunk.bytes,
                        data,
                    })?;
                }
            }
            next += 1;
        }
        Ok((frames, next))
    }

    fn stored_frame<'a>(&self, chunk: &'a Chunk<T>) -> io::Result<Cow<'a, [u8]>> {
        match (&chunk.data, &self.file) {
            (Data::Encoded(frame), _) => Ok(Cow::Borrowed(frame)),
            (Data::Spilled(span), Some(file)) => file.read(span.clone()).map(Cow::Owned),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// Reads some buckets of a block, a batch at a time.
pub struct Cursor<T> {
    block: Arc<Block<T>>,
    chunks: Range<usize>,
    offset: usize,
}

impl<T: Record> Iterator for Cursor<T> {
    type Item = Result<Vec<T>, BlockError>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.chunks.clone().next()?;
        let mut batch = Vec::new();
        let batch = self.block.read(chunk, &mut self.offset, &mut batch).map(|()| batch);
        if batch.is_err() || self.offset >= self.block.chunks[chunk].records {
            (self.chunks.start, self.offset) = (chunk + 1, 0);
        }
        Some(batch)
    }
}
