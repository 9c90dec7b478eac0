//! The actions that write to a sink, and what their tasks do.

use std::iter;
use std::marker::PhantomData;
use std::pin::pin;

use tindra_executor::Task;
use tindra_scheduler_actor::backend::Load;
use tindra_store::{Purpose, Reservation, heap_bytes};
use tokio::sync::Semaphore;

use super::failure::fail_task;
use super::transaction::{Part, Target, transact};
use super::{AsyncSink, Attempt, Sink, Token};
use crate::dataset::ActionSite;
use crate::{Action, BoxError, Data, Dataset, Pipe};

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Writes the records to a [`Sink`], such as a database, and gives their number. The sink gets each record once or,
    /// if the job fails or is cancelled, none, however often tasks are retried or copied.
    ///
    /// An error from the sink's `open`, `write` or `prepare` fails that task. One from `begin` or `commit` fails the
    /// job with [`HandlerFailed`](crate::ErrorKind::HandlerFailed). A commit that has begun is waited for whatever the
    /// action's timeout, so give it one of its own.
    ///
    /// ```
    /// # use tindra::BoxError;
    /// # let engine = tindra::Engine::new()?;
    /// # use tindra::services::{Attempt, Sink, Token};
    /// # static TOTAL: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
    /// # struct AddToTotal;
    /// # impl Sink<u64> for AddToTotal {
    /// #     type Writer = u64;
    /// #     type Prepared = u64;
    /// #     fn open(&self, _: &Attempt) -> Result<u64, BoxError> { Ok(0) }
    /// #     fn write(&self, sum: &mut u64, record: u64) -> Result<(), BoxError> { Ok(*sum += record) }
    /// #     fn prepare(&self, sum: u64) -> Result<u64, BoxError> { Ok(sum) }
    /// #     fn commit(&self, _: &Token, sums: Vec<u64>) -> Result<(), BoxError> {
    /// #         Ok(*TOTAL.lock().unwrap() += sums.iter().sum::<u64>())
    /// #     }
    /// #     fn abort(&self, _: &Token) -> Result<(), BoxError> { Ok(()) }
    /// # }
    /// // `AddToTotal` is the example of `Sink`.
    /// let records = engine.range(0..5, 2).write_to(AddToTotal).wait()?;
    /// assert_eq!((records, *TOTAL.lock().unwrap()), (5, 10));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_to<S: Sink<T>>(&self, sink: S) -> Action<u64> {
        let sink = Blocking { sink, records: PhantomData };
        transact(self, "write_to", sink, |sink, records, task, site, attempt| {
            let staged = sink.stage(task, attempt, records);
            staged.map_err(|error| fail_task(task, &site, error, "")).ok()?
        })
    }

    /// As [`write_to`](Self::write_to), for an [`AsyncSink`].
    ///
    /// ```
    /// # use tindra::BoxError;
    /// # let engine = tindra::Engine::new()?;
    /// # use tindra::services::{AsyncSink, Attempt, Token};
    /// # static TABLE: tokio::sync::Mutex<Vec<u64>> = tokio::sync::Mutex::const_new(Vec::new());
    /// # struct AppendToTable;
    /// # impl AsyncSink<u64> for AppendToTable {
    /// #     type Writer = Vec<u64>;
    /// #     type Prepared = Vec<u64>;
    /// #     async fn open(&self, _: &Attempt) -> Result<Vec<u64>, BoxError> { Ok(Vec::new()) }
    /// #     async fn write(&self, all: &mut Vec<u64>, more: Vec<u64>) -> Result<(), BoxError> { Ok(all.extend(more)) }
    /// #     async fn prepare(&self, all: Vec<u64>) -> Result<Vec<u64>, BoxError> { Ok(all) }
    /// #     async fn commit(&self, _: &Token, parts: Vec<Vec<u64>>) -> Result<(), BoxError> {
    /// #         Ok(TABLE.lock().await.extend(parts.concat()))
    /// #     }
    /// #     async fn abort(&self, _: &Token) -> Result<(), BoxError> { Ok(()) }
    /// # }
    /// // `AppendToTable` is the example of `AsyncSink`.
    /// assert_eq!(engine.range(0..3, 2).write_to_async(AppendToTable).wait()?, 3);
    /// assert_eq!(*TABLE.blocking_lock(), [0, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_to_async<S: AsyncSink<T>>(&self, sink: S) -> Action<u64>
    where
        T: Data,
    {
        let at_once = sink.open_at_once().clamp(1, Semaphore::MAX_PERMITS);
        let (writers, load) = (Semaphore::new(at_once), Load::of(1, at_once));
        let sink = Awaiting { sink, writers, load, records: PhantomData };
        transact(self, "write_to_async", sink, |sink, records, task, site, attempt| {
            sink.stage(task, site, attempt, records)
        })
    }
}

struct Blocking<S, T> {
    sink: S,
    records: PhantomData<fn(T)>,
}

impl<S: Sink<T>, T> Blocking<S, T> {
    fn stage(
        &self,
        task: &Task,
        attempt: &Attempt,
        records: impl Iterator<Item = T>,
    ) -> Result<Part<S::Prepared>, BoxError> {
        // No connection is kept waiting for the first record.
        let mut records = task.checked(records).peekable();
        records.peek();
        if task.is_stopped() {
            return Ok(None);
        }
        let (mut writer, mut count) = (self.sink.open(attempt)?, 0);
        for record in records {
            self.sink.write(&mut writer, record)?;
            count += 1;
        }
        if task.is_stopped() {
            return Ok(None);
        }
        Ok(Some((self.sink.prepare(writer)?, count)))
    }
}

impl<S: Sink<T>, T: 'static> Target for Blocking<S, T> {
    type Prepared = S::Prepared;
    const IS_ASYNC: bool = false;

    async fn begin(&self, token: &Token) -> Result<(), BoxError> {
        self.sink.begin(token)
    }

    async fn commit(&self, token: &Token, parts: Vec<S::Prepared>) -> Result<(), BoxError> {
        self.sink.commit(token, parts)
    }

    async fn abort(&self, token: &Token) -> Result<(), BoxError> {
        self.sink.abort(token)
    }
}

struct Awaiting<S, T> {
    sink: S,
    writers: Semaphore,
    load: Load,
    records: PhantomData<fn(T)>,
}

impl<S: AsyncSink<T>, T: Data> Awaiting<S, T> {
    fn stage(
        &self,
        task: &Task,
        site: ActionSite,
        attempt: &Attempt,
        records: impl Iterator<Item = T>,
    ) -> Part<S::Prepared> {
        let runtime = task.executor().runtime().map_err(|failure| task.fail(failure)).ok()?;
        let (_entered, waiter) = (runtime.enter(), Waiter { task, site, load: self.load });
        let (mut records, mut memory) = (records.fuse(), task.account().reserve(Purpose::Working));
        let mut batches = iter::from_fn(|| next_batch(&mut records, &mut memory)).peekable();
        // No connection is kept waiting for the first batch.
        batches.peek();
        let (_place, mut writer) = waiter.finish(async {
            let place = self.writers.acquire().await?;
            Ok((place, self.sink.open(attempt).await?))
        })?;
        let mut count = 0;
        for batch in batches {
            count += batch.len() as u64;
            waiter.finish(async { self.sink.write(&mut writer, batch).await })?;
        }
        Some((waiter.finish(async { self.sink.prepare(writer).await })?, count))
    }
}

fn next_batch<T: Data>(
    records: impl Iterator<Item = T>,
    memory: &mut Reservation,
) -> Option<Vec<T>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for record in records.take(BATCH_RECORDS) {
        bytes += size_of::<T>() + heap_bytes(&record);
        batch.push(record);
        if bytes >= BATCH_BYTES || !memory.covers(bytes) {
            break;
        }
    }
    (!batch.is_empty()).then_some(batch)
}

struct Waiter<'a> {
    task: &'a Task,
    site: ActionSite,
    load: Load,
}

impl Waiter<'_> {
    /// `None` if the task is stopped, before or meanwhile, or fails by `step`.
    fn finish<R>(&self, step: impl Future<Output = Result<R, BoxError>>) -> Option<R> {
        let mut step = pin!(step);
        let outcome =
            self.task.poll_until_ready(self.load, |context| step.as_mut().poll(context))?;
        outcome.map_err(|error| fail_task(self.task, &self.site, error, "")).ok()
    }
}

impl<S: AsyncSink<T>, T: 'static> Target for Awaiting<S, T> {
    type Prepared = S::Prepared;
    const IS_ASYNC: bool = true;

    async fn begin(&self, token: &Token) -> Result<(), BoxError> {
        self.sink.begin(token).await
    }

    async fn commit(&self, token: &Token, parts: Vec<S::Prepared>) -> Result<(), BoxError> {
        self.sink.commit(token, parts).await
    }

    async fn abort(&self, token: &Token) -> Result<(), BoxError> {
        self.sink.abort(token).await
    }
}
