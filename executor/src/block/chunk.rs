//! Chunks: some records of one bucket, as values, as a frame in memory or as a frame on disk.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;

use super::BlockError;
use crate::{Record, codec, heap_bytes};

const FRAME_BYTES: usize = 128 << 10;

pub(crate) struct Chunk<T> {
    pub(crate) bucket: u32,
    pub(crate) records: usize,
    /// What the records take in memory.
    pub(crate) bytes: usize,
    pub(super) data: Data<T>,
}

pub(super) enum Data<T> {
    /// Records from this place in an allocation, which small chunks share.
    Typed(Arc<Vec<T>>, usize),
    /// A frame that came from another process.
    Encoded(Bytes),
    /// A frame in the block's file.
    Spilled(Range<u64>),
}

/// A frame, with the facts of the chunk that it was made from. This is how blocks travel.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Frame {
    pub(crate) bucket: u32,
    pub(super) records: usize,
    pub(super) bytes: usize,
    pub(crate) data: Bytes,
}

impl<T: Record> Chunk<T> {
    pub(super) fn whole(bucket: u32, mut records: Vec<T>) -> Self {
        records.shrink_to_fit();
        Self::typed(bucket, 0..records.len(), Arc::new(records))
    }

    /// One chunk for each bucket of `records`, which are in order of bucket.
    pub(super) fn sharing(records: impl Iterator<Item = (u32, T)>) -> impl Iterator<Item = Self> {
        let (buckets, all): (Vec<_>, Vec<_>) = records.unzip();
        let (all, mut end) = (Arc::new(all), 0);
        buckets.into_iter().dedup_with_count().map(move |(count, bucket)| {
            end += count;
            Self::typed(bucket, end - count..end, Arc::clone(&all))
        })
    }

    fn typed(bucket: u32, span: Range<usize>, all: Arc<Vec<T>>) -> Self {
        let (start, records) = (span.start, &all[span]);
        let bytes = size_of_val(records) + records.iter().map(heap_bytes).sum::<usize>();
        Self { bucket, records: records.len(), bytes, data: Data::Typed(all, start) }
    }

    /// Its records, with those of the chunks that share their allocation. None for a frame.
    pub(super) fn shared_records(&self) -> &[T] {
        if let Data::Typed(all, _) = &self.data { all } else { &[] }
    }

    /// Its records. None for a frame.
    pub(super) fn typed_records(&self) -> &[T] {
        if let Data::Typed(all, start) = &self.data { &all[*start..][..self.records] } else { &[] }
    }

    pub(super) fn records_in(&self, bytes: usize) -> usize {
        (bytes * self.records / self.bytes.max(1)).clamp(1, bytes)
    }

    pub(super) fn encode(
        &self,
        mut take: impl FnMut(Frame) -> Result<(), BlockError>,
    ) -> Result<(), BlockError> {
        self.typed_records().chunks(self.records_in(FRAME_BYTES)).try_for_each(|slice| {
            let raw = codec::encode(slice).map_err(BlockError::Failed)?;
            let data = codec::seal_frame(&raw).map_err(BlockError::Damaged)?.into();
            let (records, bytes) = (slice.len(), self.bytes / self.records * slice.len());
            take(Frame { bucket: self.bucket, records, bytes, data })
        })
    }
}
