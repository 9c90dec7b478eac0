//! Goes through some buckets of an index.

use std::ops::Range;
use std::sync::Arc;

use super::window::ShardEntry;
use super::{Index, Shards, Source, Unreadable};
use crate::block::OftenOne;
use crate::block::chunk::Outline;
use crate::block::run::Piece;
use crate::{List, Loan};

/// Small chunks make a batch together until it is this large.
const BATCH_BYTES: usize = 8 << 10;

/// Gives the records of some buckets, a batch at a time.
pub struct IndexReader {
    index: Arc<Index>,
    /// From the current one on.
    buckets: Range<u32>,
    /// Those of the wanted records, counted from the next one that it comes to.
    positions: Range<usize>,
    window: Shards,
    /// The next entry of the current bucket.
    shard: usize,
    entry: usize,
    /// The run whose pages are being read, those not loaded yet, and those loaded, last first.
    run: usize,
    chunks: Range<usize>,
    held: OftenOne<Piece>,
}

/// What one step of a reader has given.
#[derive(Default)]
pub struct Reading {
    /// How many records. There are none at the end.
    pub records: usize,
    /// What they take as values.
    pub bytes: usize,
    /// Where they are, if not in the caller's list.
    pub loan: Option<Loan>,
}

impl IndexReader {
    pub(super) fn new(index: Arc<Index>, buckets: Range<u32>, positions: Range<usize>) -> Self {
        let (window, shard, entry, run, chunks, held) = Default::default();
        Self { index, buckets, positions, window, shard, entry, run, chunks, held }
    }

    /// Appends the next records to `batch`; or, if they are a whole page and it `may_lend`, lends that.
    pub fn next_batch(
        &mut self,
        batch: &mut dyn List,
        may_lend: bool,
    ) -> Result<Reading, Unreadable> {
        self.index.group.touch();
        let (first, mut total) = (batch.len(), 0);
        while total < BATCH_BYTES && !self.positions.is_empty() {
            if !self.held.is_empty() || !self.chunks.is_empty() {
                let (piece, Outline { records, bytes, .. }) = self.next_page()?;
                let (before, wanted) = (batch.len(), self.pass(records));
                let run = &self.index.runs[self.run];
                let unreadable = |error| Unreadable { block: run.block, error };
                if may_lend && before == first && wanted.len() == records {
                    let chunk = piece.into_chunk(run.run.record_type).map_err(unreadable)?;
                    return Ok(Reading { records, bytes, loan: chunk.lend_or_move(batch) });
                }
                piece.read_into(&self.buckets, batch).map_err(unreadable)?;
                if wanted.len() < records {
                    batch.truncate(before + wanted.end);
                    batch.remove_range(before..before + wanted.start);
                }
                total += bytes;
                continue;
            }
            match self.next_entry()? {
                Some(ShardEntry::Pages { run, first, count }) => {
                    (self.run, self.chunks) =
                        (run as usize, first as usize..(first + count) as usize);
                    self.skip_unwanted_pages();
                }
                Some(ShardEntry::Mixed { held, start, records, bytes }) => {
                    let wanted = self.pass(records.into());
                    total += if wanted.is_empty() { 0 } else { usize::from(bytes) };
                    let chunk = &self.window[self.shard].held[held as usize];
                    let span = usize::from(start) + wanted.start..usize::from(start) + wanted.end;
                    chunk.body.copy_into(span, batch).expect("a mixed chunk is not packed");
                }
                None => break,
            }
        }
        Ok(Reading { records: batch.len() - first, bytes: total, loan: None })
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

    fn next_page(&mut self) -> Result<(Piece, Outline), Unreadable> {
        let Source { block, run } = &self.index.runs[self.run];
        if self.held.is_empty() {
            let loaded = run.load(&mut self.chunks);
            self.held = loaded.map_err(|error| Unreadable { block: *block, error })?;
        }
        let outline = run.outlines[self.chunks.start - self.held.len()];
        Ok((self.held.pop().expect("a load gives at least one chunk"), outline))
    }

    fn next_entry(&mut self) -> Result<Option<ShardEntry>, Unreadable> {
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
