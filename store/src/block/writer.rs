//! Builds a block within the memory budget.

use std::mem::needs_drop;
use std::sync::Arc;

use super::buffer::Buffer;
use super::draft::{Chunks, Draft};
use super::run::Run;
use super::{Block, Destination, OftenOne};
use crate::{Account, Backstop, Client, Purpose, Record, RecordType, Reservation, Size, tighten};

/// A block of one bucket is cut into runs of this share of the limit, so that it can move in part.
const RUNS_PER_LIMIT: usize = 32;

/// Takes records for a block. If it cannot, it tells its client, and drops what follows.
pub struct BlockWriter<T, C> {
    buffer: Buffer<T>,
    output: Output,
    client: C,
}

/// What does not depend on the type of the records.
struct Output {
    record_type: RecordType,
    memory: Reservation,
    largest_run: usize,
    runs: OftenOne<Arc<Run>>,
    backstop: Backstop,
    destination: Destination,
}

impl<T: Record, C: Client> BlockWriter<T, C> {
    /// Starts a block with so many buckets. Its buffer counts against `account`.
    pub fn new(
        client: C,
        account: &Arc<Account>,
        destination: Destination,
        buckets: usize,
    ) -> Self {
        let of = RecordType::of::<T>();
        let buffer = Buffer::new(Draft::new(of, buckets, account));
        Self { buffer, output: Output::new(of, buckets, account, destination), client }
    }

    /// Adds a record to a bucket.
    #[inline(always)]
    pub fn push(&mut self, bucket: u32, record: T) {
        if const { needs_drop::<T>() } && self.buffer.pack(bucket, &record) {
            return self.keep_to_budget();
        }
        self.push_and_measure(bucket, record);
    }

    /// The same, for a caller that is not worth a copy of the code.
    #[inline(never)]
    pub fn push_rarely(&mut self, bucket: u32, record: T) {
        self.push(bucket, record);
    }

    /// The same, and returns the record's size, with nothing added on a guess.
    #[inline(always)]
    pub fn push_and_measure(&mut self, bucket: u32, mut record: T) -> usize {
        let size = tighten(&mut record);
        let guessed = if size.blind_spots > 0 { self.output.guess(size) } else { 0 };
        if self.buffer.push(bucket, record, size.heap + guessed) {
            self.keep_to_budget();
        }
        size_of::<T>() + size.heap
    }

    #[inline(always)]
    fn keep_to_budget(&mut self) {
        let bytes = self.buffer.draft.bytes;
        if bytes > self.output.memory.bytes() && !self.output.grow(bytes) {
            self.flush();
        }
    }

    /// Moves what is buffered into the block, and gives the buffer's memory back.
    #[cold]
    pub fn flush(&mut self) {
        self.output.add(self.buffer.take(), &self.client);
    }

    /// Returns the block. It is whole only if the client has not been stopped.
    pub fn finish(mut self) -> Arc<Block> {
        self.flush();
        self.output.finish()
    }
}

impl Output {
    fn new(of: RecordType, buckets: usize, account: &Arc<Account>, to: Destination) -> Self {
        let share = (to.account.limit() / RUNS_PER_LIMIT).max(64 << 10);
        Self {
            record_type: of,
            largest_run: if buckets == 1 { share } else { usize::MAX },
            memory: account.reserve(Purpose::Working),
            runs: OftenOne::new(),
            backstop: Backstop::default(),
            destination: to,
        }
    }

    /// What a record of this size is taken to hide.
    fn guess(&mut self, size: Size) -> usize {
        self.backstop.confer(&self.destination.group.surcharge);
        self.backstop.charge(size, self.memory.account())
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> bool {
        bytes < self.largest_run && self.memory.covers(bytes)
    }

    fn add(&mut self, Chunks { outlines, pieces }: Chunks, client: &dyn Client) {
        if !pieces.is_empty() && !client.should_stop() {
            match self.destination.place(outlines, pieces, self.record_type, client) {
                Ok(run) => self.runs.extend(run),
                Err(error) => client.on_error(error),
            }
        }
        self.memory.resize(0);
    }

    fn finish(self) -> Arc<Block> {
        Arc::new(Block { runs: self.runs, group: self.destination.group })
    }
}
