//! A dataset's records as a stream, computed a few partitions at a time as they are asked for.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, iter, vec};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tindra_lineage::FailureKind;
use tindra_store::Cursor;

use crate::job::{Generations, Job, Kept, Runner, lost_result};
use crate::{Data, Error};

/// The records of a dataset, in order. It ends after an error. See [`Dataset::stream`](crate::Dataset::stream).
#[must_use = "a stream does nothing unless it is polled"]
pub struct RecordStream<T>(BoxStream<'static, Result<T, Error>>);

struct Reader<T> {
    runner: Runner,
    job: Job<Kept<T>>,
    next_partition: usize,
    width: usize,
    generations: Option<Generations>,
    ready: VecDeque<Cursor<T>>,
    batch: vec::IntoIter<T>,
}

impl<T: Data> RecordStream<T> {
    pub(crate) fn new(runner: Runner, job: Job<Kept<T>>) -> Self {
        let width = runner.core().parallelism;
        let (next_partition, generations, ready, batch) = Default::default();
        let reader =
            Box::new(Reader { runner, job, next_partition, width, generations, ready, batch });
        let records = stream::try_unfold(reader, |mut reader| async move {
            let next = match reader.next().await {
                Ok(Some(record)) => Some(record),
                end => reader.runner.finish(end).await?,
            };
            Ok(next.map(|record| (record, reader)))
        });
        Self(records.fuse().boxed())
    }
}

impl<T> RecordStream<T> {
    /// Turns it into an iterator, for code that is not async. `next` blocks while more records are computed.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let mut records = engine.range(5..7, 2).stream().wait()?.blocking();
    /// assert_eq!(records.next().transpose()?, Some(5));
    /// assert_eq!(records.next().transpose()?, Some(6));
    /// assert!(records.next().is_none());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn blocking(mut self) -> impl Iterator<Item = Result<T, Error>> {
        iter::from_fn(move || super::block_on(self.0.next()))
    }
}

impl<T: Data> Reader<T> {
    async fn next(&mut self) -> Result<Option<T>, Error> {
        loop {
            if let Some(record) = self.batch.next() {
                return Ok(Some(record));
            }
            self.runner.check()?;
            match self.ready.pop_front() {
                Some(cursor) => self.read_batch(cursor).await?,
                None if self.next_partition < self.job.node.partitions() => {
                    self.compute_window().await?
                }
                None => return Ok(None),
            }
        }
    }

    async fn read_batch(&mut self, mut cursor: Cursor<T>) -> Result<(), Error> {
        let is_ready = cursor.is_ready();
        let read = move || (cursor.next(), cursor);
        if let (Some(batch), cursor) =
            if is_ready { read() } else { self.runner.read_results(read).await? }
        {
            self.batch = batch.map_err(lost_result)?.into_iter();
            self.ready.push_front(cursor);
        }
        Ok(())
    }

    async fn compute_window(&mut self) -> Result<(), Error> {
        let window =
            self.next_partition..self.job.node.partitions().min(self.next_partition + self.width);
        self.next_partition = window.end;
        let (blocks, generations) = self
            .runner
            .run_on(&self.job, window.map(|partition| partition as u32).collect())
            .await?;
        if self.generations.as_ref().is_some_and(|earlier| *earlier != generations) {
            let message = "lost input had to be computed again and may now differ, but records computed from it have \
                           already been streamed; call `checkpoint` first";
            return Err(Error::new(FailureKind::RecoveryFailed, message));
        }
        self.generations = Some(generations);
        // A long stretch of empty partitions should not cost a job for every few.
        let empty = blocks.iter().all(|kept| kept.block.sizes().records == 0);
        self.width = if empty { 2 * self.width } else { self.runner.core().parallelism };
        self.ready = blocks.iter().map(|kept| kept.block.read_all()).collect();
        Ok(())
    }
}

impl<T> Stream for RecordStream<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T> fmt::Debug for RecordStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordStream").finish_non_exhaustive()
    }
}
