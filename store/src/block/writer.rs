//! Builds a block within the memory budget.

use std::sync::Arc;

use super::buffer::Buffer;
use super::run::Run;
use super::{Block, Destination, OftenOne};
use crate::{Account, Backstop, Client, Purpose, Record, Reservation, tighten};

/// A block of one bucket is cut into runs of this share of the limit, so that it can move in part.
const RUNS_PER_LIMIT: usize = 32;

/// Takes records for a block. If it cannot, it tells its client, and drops what follows.
pub struct BlockWriter<T, C> {
    buffer: Buffer<T>,
    memory: Reservation,
    largest_run: usize,
    runs: OftenOne<Arc<Run<T>>>,
    backstop: Backstop,
    destination: Destination,
    client: C,
}

impl<T: Record, C: Client> BlockWriter<T, C> {
    /// Starts a block with so many buckets. Its buffer counts against `account`.
    pub fn new(
        client: C,
        account: &Arc<Account>,
        destination: Destination,
        buckets: usize,
    ) -> Self {
        let buffer = Buffer::new(buckets);
        let share = (destination.account.limit() / RUNS_PER_LIMIT).max(64 << 10);
        Self {
            largest_run: if buffer.is_one_bucket() { share } else { usize::MAX },
            buffer,
            memory: account.reserve(Purpose::Working),
            runs: OftenOne::new(),
            backstop: Backstop::default(),
            destination,
            client,
        }
    }

    /// Adds a record to a bucket.
    #[inline]
    pub fn push(&mut self, bucket: u32, record: T) {
        self.push_and_measure(bucket, record);
    }

    /// The same, and returns the record's size, with nothing added on a guess.
    #[inline(always)]
    pub fn push_and_measure(&mut self, bucket: u32, mut record: T) -> usize {
        let size = tighten(&mut record);
        if size.blind_spots > 0 {
            self.backstop.confer(&self.destination.group.surcharge);
        }
        let heap = size.heap + self.backstop.charge(size, self.memory.account());
        if self.buffer.push(bucket, record, heap) && self.buffer.bytes > self.memory.bytes() {
            self.grow_or_flush();
        }
        size_of::<T>() + size.heap
    }

    #[cold]
    fn grow_or_flush(&mut self) {
        if self.buffer.bytes >= self.largest_run || !self.memory.covers(self.buffer.bytes) {
            self.flush();
        }
    }

    /// Moves what is buffered into the block, and gives the buffer's memory back.
    #[cold]
    pub fn flush(&mut self) {
        let chunks = self.buffer.take();
        if !chunks.pieces.is_empty() && !self.client.should_stop() {
            match self.destination.place(chunks.outlines, chunks.pieces, &self.client) {
                Ok(run) => self.runs.extend(run),
                Err(error) => self.client.on_error(error),
            }
        }
        self.memory.resize(0);
    }

    /// Returns the block. It is whole only if the client has not been stopped.
    pub fn finish(mut self) -> Arc<Block<T>> {
        self.flush();
        Arc::new(Block { runs: self.runs, group: self.destination.group })
    }
}
