//! Goes through some buckets of an index.

use std::ops::Range;
use std::sync::Arc;

use super::window::Entry;
use super::{Index, Shards, Source, Unreadable};
use crate::Record;
use crate::block::OftenOne;
use crate::block::run::Piece;

/// Small chunks make a batch together until it is this large.
const BATCH_BYTES: usize = 16 << 10;

/// Gives the records of some buckets, a batch at a time.
pub struct IndexReader<T> {
    index: Arc<Index<T>>,
    /// From the current one on.
    buckets: Range<u32>,
    /// Those of the wanted records, counted from the next one that it comes to.
    positions: Range<usize>,
    window: Shards<T>,
    /// The next entry of the current bucket.
    shard: usize,
    entry: usize,
    /// The run whose pages are being read, those not loaded yet, and those loaded, last first.
    run: usize,
    chunks: Range<usize>,
    held: OftenOne<Piece<T>>,
}

impl<T: Record> IndexReader<T> {
    pub(super) fn new(index: Arc<Index<T>>, buckets: Range<u32>, positions: Range<usize>) -> Self {
        let (window, shard, entry, run, chunks, held) = Default::default();
        Self { index, buckets, positions, window, shard, entry, run, chunks, held }
    }

    /// The next records and their size. There are none at the end.
    pub fn next_batch(&mut self) -> Result<(Vec<T>, usize), Unreadable> {
        self.index.group.touch();
        let (mut batch, mut total) = (Vec::new(), 0);
        while total < BATCH_BYTES && !self.positions.is_empty() {
            if !self.held.is_empty() || !self.chunks.is_empty() {
                let before = batch.len();
                total += self.read_page(&mut batch)?;
                let wanted = self.pass(batch.len() - before);
                batch.truncate(before + wanted.end);
                batch.drain(before..before + wanted.start);
                continue;
            }
            match self.next_entry()? {
                Some(Entry::Pages { run, first, count }) => {
                    (self.run, self.chunks) =
                        (run as usize, first as usize..(first + count) as usize);
                    self.skip_unwanted_pages();
                }
                Some(Entry::Mixed { held, start, records, bytes }) => {
                    let wanted = self.pass(records.into());
                    total += if wanted.is_empty() { 0 } else { usize::from(bytes) };
                    let chunk = &self.window[self.shard].held[held as usize];
                    batch.extend_from_slice(&chunk.records[start.into()..][wanted]);
                }
                None => break,
            }
        }
        Ok((batch, total))
    }

    /// Moves past so many records, and says which of them are wanted.
    #[inline]
    fn pass(&mut self, records: usize) -> Range<usize> {
        let Range { start, end } = self.positions;
        self.positions = start.saturating_sub(records)..end.saturating_sub(records);
        start.min(records)..end.min(records)
    }

    fn skip_unwanted_pages(&mut self) {
        while let Some(next) = self.chunks.clone().next() {
            let records = self.index.runs[self.run].run.outlines[next].records;
            if records > self.positions.start {
                return;
            }
            self.pass(records);
            self.chunks.start += 1;
        }
    }

    fn read_page(&mut self, batch: &mut Vec<T>) -> Result<usize, Unreadable> {
        let Source { block, run } = &self.index.runs[self.run];
        let unreadable = |error| Unreadable { block: *block, error };
        if self.held.is_empty() {
            self.held = run.load(&mut self.chunks).map_err(unreadable)?;
        }
        let bytes = run.outlines[self.chunks.start - self.held.len()].bytes;
        match self.held.pop().expect("a load gives at least one chunk") {
            Piece::Typed(chunk) => batch.extend_from_slice(&chunk.records),
            frame if batch.is_empty() => {
                *batch = frame.into_records(&self.buckets).map_err(unreadable)?
            }
            frame => batch.append(&mut frame.into_records(&self.buckets).map_err(unreadable)?),
        }
        Ok(bytes)
    }

    fn next_entry(&mut self) -> Result<Option<Entry>, Unreadable> {
        while let Some(bucket) = self.buckets.clone().next() {
            if self.window.first().is_none_or(|shard| !shard.buckets.contains(&bucket)) {
                self.window.clear();
                self.window = self.index.load_window(bucket)?;
                let end = self.buckets.end.min(self.window[0].buckets.end);
                self.index.on_read(bucket..end);
            }
            while let Some(shard) = self.window.get(self.shard) {
                if let Some(entry) = shard.entries(bucket).get(self.entry) {
                    self.entry += 1;
                    return Ok(Some(*entry));
                }
                (self.shard, self.entry) = (self.shard + 1, 0);
            }
            let next = match self.window.as_slice() {
                [only] => only.next_bucket(bucket + 1..self.buckets.end),
                _ => bucket + 1,
            };
            (self.buckets.start, self.shard) = (next, 0);
        }
        self.window.clear();
        Ok(None)
    }
}
