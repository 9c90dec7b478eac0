//! Builds a block within the memory budget.

use std::sync::Arc;
use std::{io, mem};

use itertools::Itertools;
use tindra_lineage::{Failure, FailureKind};

use super::{Block, BlockError, Chunk, Data, Frame};
use crate::scratch::ScratchFile;
use crate::{Account, Executor, Purpose, Record, Reservation, Task, heap_bytes};

/// How much is gathered before one write to the file.
const WRITE_BYTES: usize = 256 << 10;
/// With more records to a bucket than this, each bucket is worth an allocation.
const SPARSE_RECORDS: usize = 8;
const PAGE_BYTES: usize = 16 << 10;

/// Takes records for a block. If it cannot, it fails its task, and drops what follows.
pub struct BlockWriter<T> {
    task: Task,
    bucket_count: usize,
    /// The first records, so that a task with few does not pay for each empty bucket.
    sparse: Vec<(u32, T)>,
    /// Empty until `sparse` has outgrown its use.
    buckets: Vec<Vec<T>>,
    /// What has filled up in `buckets`. Starting afresh costs less than growing and copying.
    pages: Vec<(u32, Vec<T>)>,
    buffered_bytes: usize,
    buffer: Reservation,
    store: Store<T>,
}

impl<T: Record> BlockWriter<T> {
    /// Starts a block that stays in memory as far as the budget allows.
    pub fn new(task: &Task, buckets: usize) -> Self {
        let store = Store::new(task.executor(), task.account());
        let buffer = task.account().reserve(Purpose::Working);
        Self {
            task: task.clone(),
            bucket_count: buckets,
            sparse: Vec::new(),
            buckets: Vec::new(),
            pages: Vec::new(),
            buffered_bytes: 0,
            buffer,
            store,
        }
    }

    /// Adds a record to a bucket.
    #[inline]
    pub fn push(&mut self, bucket: u32, record: T) {
        self.buffered_bytes += size_of::<T>() + heap_bytes(&record);
        match self.buckets.get_mut(bucket as usize) {
            Some(records) if records.len() < records.capacity() => records.push(record),
            Some(_) => self.push_to_full(bucket, record),
            None => self.push_sparse(bucket, record),
        }
        if !self.buffer.covers(self.buffered_bytes) {
            self.flush();
        }
    }

    #[inline(never)]
    fn push_to_full(&mut self, bucket: u32, record: T) {
        let records = &mut self.buckets[bucket as usize];
        if size_of_val(records.as_slice()) >= PAGE_BYTES {
            self.pages.push((bucket, mem::replace(records, Vec::with_capacity(records.len()))));
        }
        records.push(record);
    }

    #[inline(never)]
    fn push_sparse(&mut self, bucket: u32, record: T) {
        self.sparse.push((bucket, record));
        if self.sparse.len() > self.bucket_count * SPARSE_RECORDS {
            self.buckets.resize_with(self.bucket_count, Vec::new);
            self.sparse
                .drain(..)
                .for_each(|(bucket, record)| self.buckets[bucket as usize].push(record));
        }
    }

    /// Moves what is buffered into the block, and gives the buffer's memory back.
    #[cold]
    pub fn flush(&mut self) {
        let filled = (0..).zip(&mut self.buckets).filter(|(_, records)| !records.is_empty());
        self.pages.extend(filled.map(|(bucket, records)| (bucket, mem::take(records))));
        self.pages.sort_by_key(|(bucket, _)| *bucket);
        self.sparse.sort_by_key(|(bucket, _)| *bucket);
        let most_chunks = self.pages.len() + self.sparse.len().min(self.bucket_count);
        let bytes = mem::take(&mut self.buffered_bytes) + most_chunks * size_of::<Chunk<T>>();
        let (in_memory, before) = (self.store.keeps(bytes), self.store.spilled_bytes());

        // On disk a page is too small to be read by itself.
        let pages = self.pages.drain(..).coalesce(|mut first, mut second| {
            if in_memory || first.0 != second.0 {
                return Err((first, second));
            }
            first.1.append(&mut second.1);
            Ok(first)
        });
        let dense = pages.map(|(bucket, records)| Chunk::whole(bucket, records));
        let mut chunks = dense.chain(Chunk::sharing(self.sparse.drain(..))).peekable();
        if let Some(first) = chunks.peek().filter(|_| self.store.chunks.is_empty()) {
            self.task.check_codec(first.shared_records());
        }
        if in_memory {
            self.store.chunks.extend(chunks);
        } else if let Err(error) = self.store.spill_all(self.task.checked(chunks)) {
            self.task.fail_on_block(error);
        }
        self.task.count(|metrics| metrics.spilled_bytes += self.store.spilled_bytes() - before);
        self.buffer.resize(0);
    }

    /// Returns the block. It is whole only if the task has not been stopped.
    pub fn finish(mut self) -> Arc<Block<T>> {
        self.flush();
        self.store.finish()
    }
}

impl<T: Record> Block<T> {
    /// Makes a block of frames that came from another process.
    pub fn import(
        executor: &Arc<Executor>,
        account: &Arc<Account>,
        frames: impl IntoIterator<Item = Frame>,
    ) -> Result<Arc<Self>, BlockError> {
        let mut store = Store::new(executor, account);
        for frame in frames {
            match store.keeps(frame.data.len()) {
                true => store.add_frame(&frame, Data::Encoded(frame.data.clone())),
                false => store.spill(frame)?,
            }
        }
        store.write()?;
        Ok(store.finish())
    }
}

/// The finished chunks of a block.
struct Store<T> {
    executor: Arc<Executor>,
    chunks: Vec<Chunk<T>>,
    memory: Reservation,
    file: Option<ScratchFile>,
    unwritten: Vec<u8>,
}

impl<T: Record> Store<T> {
    fn new(executor: &Arc<Executor>, account: &Arc<Account>) -> Self {
        let memory = account.reserve(Purpose::Stored);
        Self {
            executor: Arc::clone(executor),
            chunks: Vec::new(),
            memory,
            file: None,
            unwritten: Vec::new(),
        }
    }

    fn keeps(&mut self, bytes: usize) -> bool {
        bytes == 0 || self.memory.try_resize(self.memory.bytes() + bytes)
    }

    fn spilled_bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, ScratchFile::len)
    }

    fn spill_all(&mut self, mut chunks: impl Iterator<Item = Chunk<T>>) -> Result<(), BlockError> {
        chunks.try_for_each(|chunk| chunk.encode(|frame| self.spill(frame)))?;
        self.write()
    }

    fn add_frame(&mut self, frame: &Frame, data: Data<T>) {
        self.chunks.push(Chunk {
            bucket: frame.bucket,
            records: frame.records,
            bytes: frame.bytes,
            data,
        });
    }

    fn spill(&mut self, frame: Frame) -> Result<(), BlockError> {
        let start = self.spilled_bytes() + self.unwritten.len() as u64;
        self.add_frame(&frame, Data::Spilled(start..start + frame.data.len() as u64));
        self.unwritten.extend_from_slice(&frame.data);
        if self.unwritten.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), BlockError> {
        let bytes = mem::take(&mut self.unwritten);
        if bytes.is_empty() {
            return Ok(());
        }
        let scratch = self.executor.scratch();
        let written = match &mut self.file {
            Some(file) => file.append(&bytes),
            None => scratch.create().and_then(|file| self.file.insert(file).append(&bytes)),
        };
        written.map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound && scratch.root().is_dir() {
                return BlockError::Damaged(error);
            }
            let folder = scratch.root().display();
            let message = format!(
                "cannot spill to {folder}: {error}; make room there, or set TMPDIR or `scratch_dir`"
            );
            BlockError::Failed(Box::new(Failure::new(FailureKind::Io, message)))
        })
    }

    fn finish(mut self) -> Arc<Block<T>> {
        self.chunks.sort_by_key(|chunk| chunk.bucket);
        self.chunks.shrink_to_fit();
        Arc::new(Block { chunks: self.chunks, file: self.file, _memory: self.memory })
    }
}
