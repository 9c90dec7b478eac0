//! Reads some buckets of one block.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::run::Piece;
use super::{Block, OftenOne};
use crate::{BlockError, Client, List, Record};

/// Gives a block's records a batch at a time. It ends after an error.
pub struct Cursor<T> {
    position: Position,
    records: PhantomData<fn() -> T>,
}

struct Position {
    block: Arc<Block>,
    buckets: Range<u32>,
    /// How many runs have been begun, and what is left of the last.
    begun: usize,
    chunks: Range<usize>,
    /// Last first.
    held: OftenOne<Piece>,
}

impl<T: Record> Cursor<T> {
    pub(super) fn new(block: Arc<Block>, buckets: Range<u32>) -> Self {
        Self { position: Position::new(block, buckets), records: PhantomData }
    }

    /// Whether the next batch can be had without reading the disk or decoding.
    pub fn is_ready(&mut self) -> bool {
        self.position.is_ready()
    }

    /// The next batch. With a client, each run may be brought back to memory before it is read.
    pub(super) fn next_warming(
        &mut self,
        client: Option<&dyn Client>,
    ) -> Option<Result<Vec<T>, BlockError>> {
        let mut batch = Vec::new();
        match self.position.read_into(client, &mut batch)? {
            Ok(()) => Some(Ok(batch)),
            Err(error) => Some(Err(error)),
        }
    }
}

impl Position {
    fn new(block: Arc<Block>, buckets: Range<u32>) -> Self {
        Self { block, buckets, begun: 0, chunks: 0..0, held: OftenOne::new() }
    }

    fn is_ready(&mut self) -> bool {
        if self.held.is_empty() && self.find_chunks(None) {
            match self.block.runs[self.begun - 1].load_from_memory(&mut self.chunks) {
                Some(pieces) => self.held = pieces,
                None => return false,
            }
        }
        !matches!(self.held.last(), Some(Piece::Frame(_)))
    }

    fn read_into(
        &mut self,
        client: Option<&dyn Client>,
        out: &mut dyn List,
    ) -> Option<Result<(), BlockError>> {
        let batch = self.next_piece(client).transpose()?;
        let batch = batch.and_then(|piece| piece.read_into(&self.buckets, out));
        if batch.is_err() {
            (self.begun, self.chunks, self.held) = (self.block.runs.len(), 0..0, OftenOne::new());
        }
        Some(batch)
    }

    fn next_piece(&mut self, client: Option<&dyn Client>) -> Result<Option<Piece>, BlockError> {
        if self.held.is_empty() && self.find_chunks(client) {
            self.held = self.block.runs[self.begun - 1].load(&mut self.chunks)?;
        }
        Ok(self.held.pop())
    }

    fn find_chunks(&mut self, client: Option<&dyn Client>) -> bool {
        let Block { runs, group } = &*self.block;
        group.touch();
        while self.chunks.is_empty() {
            let Some(run) = runs.get(self.begun) else { return false };
            client.inspect(|client| run.warm(group, *client));
            (self.begun, self.chunks) = (self.begun + 1, run.chunks_of(&self.buckets));
        }
        true
    }
}

impl<T: Record> Iterator for Cursor<T> {
    type Item = Result<Vec<T>, BlockError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_warming(None)
    }
}
