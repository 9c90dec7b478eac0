//! Datasets that are read from a service or a database of the user's.

use std::cell::RefCell;
use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use futures_util::stream::{self, Stream, TryStreamExt};
use tindra_executor::{Runtime, Task, with_blame};
use tindra_lineage::Node;
use tindra_scheduler_actor::backend::Load;
use tindra_store::heap_bytes;

use super::failure::fail_task;
use crate::graph::{Batches, Operator};
use crate::{BoxError, Data, Dataset, Engine};

const BATCH_RECORDS: usize = 256;
const BATCH_BYTES: usize = 64 << 10;

/// Records in partitions, read with blocking code. See [`Engine::read_from`].
///
/// Unlike [`from_fn`](Engine::from_fn), it may fail at any record, and a sort does not read it twice.
/// A partition is opened again if its task is retried, and should give the same records; if not, see
/// [`Dataset::indeterminate`].
///
/// ```
/// use tindra::{BoxError, Engine, services::Source};
///
/// struct Pages(Vec<&'static str>);
///
/// impl Source for Pages {
///     type Item = u32;
///
///     fn partitions(&self) -> usize {
///         self.0.len()
///     }
///
///     fn open(&self, page: usize) -> Result<impl Iterator<Item = Result<u32, BoxError>>, BoxError> {
///         Ok(self.0[page].split(' ').map(|number| Ok(number.parse()?)))
///     }
/// }
///
/// assert_eq!(Engine::new()?.read_from(Pages(vec!["1 2", "3"])).sum().wait()?, 6);
/// # Ok::<(), tindra::Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// The records.
    type Item: Data;

    /// How many partitions there are. It is asked once, when the dataset is made.
    fn partitions(&self) -> usize;

    /// Starts to read a partition, in a task. An error, here or later, fails the task.
    fn open(
        &self,
        partition: usize,
    ) -> Result<impl Iterator<Item = Result<Self::Item, BoxError>>, BoxError>;
}

/// A [`Source`] that is read with async code. See [`Engine::read_from_async`].
///
/// Its futures and streams are polled on the task's thread, so they need not be `Send`. While they wait, other tasks
/// have that task's core. They are dropped if it is cancelled.
///
/// ```
/// use futures_util::stream::{self, Stream};
/// use tindra::{BoxError, Engine, services::AsyncSource};
///
/// # async fn fetch(page: usize) -> Result<Vec<usize>, BoxError> { Ok(vec![page; 2]) }
/// struct Pages;
///
/// impl AsyncSource for Pages {
///     type Item = usize;
///
///     fn partitions(&self) -> usize {
///         3
///     }
///
///     async fn open(&self, page: usize) -> Result<impl Stream<Item = Result<usize, BoxError>>, BoxError> {
///         Ok(stream::iter(fetch(page).await?.into_iter().map(Ok)))
///     }
/// }
///
/// assert_eq!(Engine::new()?.read_from_async(Pages).sum().wait()?, 6);
/// # Ok::<(), tindra::Error>(())
/// ```
pub trait AsyncSource: Send + Sync + 'static {
    /// The records.
    type Item: Data;

    /// How many partitions there are. It is asked once, when the dataset is made.
    fn partitions(&self) -> usize;

    /// Starts to read a partition. An error, here or later, fails the task.
    fn open(
        &self,
        partition: usize,
    ) -> impl Future<Output = Result<impl Stream<Item = Result<Self::Item, BoxError>>, BoxError>>;

    /// How many partitions a job has open at once in each process, unless that has more threads: a
    /// task may run on each. The default is 8.
    fn open_at_once(&self) -> usize {
        8
    }
}

impl Engine {
    /// Makes a dataset of the records of a [`Source`] of your own, such as a database's table. It asks for the number
    /// of partitions now, and opens none until an action runs.
    ///
    /// ```
    /// # use tindra::BoxError;
    /// # let engine = tindra::Engine::new()?;
    /// # struct Orders { pages: usize }
    /// # impl tindra::services::Source for Orders {
    /// #     type Item = u64;
    /// #     fn partitions(&self) -> usize { self.pages }
    /// #     fn open(&self, _: usize) -> Result<impl Iterator<Item = Result<u64, BoxError>>, BoxError> {
    /// #         Ok((0..10).map(Ok))
    /// #     }
    /// # }
    /// // `Orders` implements `Source`, with ten records on a page.
    /// let orders = engine.read_from(Orders { pages: 3 });
    /// assert_eq!((orders.partitions(), orders.count().wait()?), (3, 30));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_from<S: Source>(&self, source: S) -> Dataset<S::Item> {
        let meta = Operator::new(self.core(), "read_from", source.partitions()).build();
        let (source, node) = (Arc::new(source), Arc::clone(&meta.node));
        Dataset::costly(meta, move |task, partition| {
            let (source, checker) = (Arc::clone(&source), task.clone());
            // Only an async block can keep both the source and an iterator that borrows from it.
            Batches::new(Reader::new(task, &node, None, async move |batch| {
                batch.fill_from(stream::iter(checker.checked(source.open(partition)?))).await
            }))
        })
    }

    /// As [`read_from`](Self::read_from), for an [`AsyncSource`].
    ///
    /// ```
    /// # use tindra::BoxError;
    /// # let engine = tindra::Engine::new()?;
    /// # use futures_util::stream::{self, Stream};
    /// # struct Orders { pages: usize }
    /// # impl tindra::services::AsyncSource for Orders {
    /// #     type Item = u64;
    /// #     fn partitions(&self) -> usize { self.pages }
    /// #     async fn open(&self, _: usize) -> Result<impl Stream<Item = Result<u64, BoxError>>, BoxError> {
    /// #         Ok(stream::iter((0..10).map(Ok)))
    /// #     }
    /// # }
    /// // `Orders` implements `AsyncSource`, with ten records on a page.
    /// let orders = engine.read_from_async(Orders { pages: 3 });
    /// assert_eq!((orders.partitions(), orders.count().wait()?), (3, 30));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_from_async<S: AsyncSource>(&self, source: S) -> Dataset<S::Item> {
        let meta = Operator::new(self.core(), "read_from_async", source.partitions()).build();
        let load = Load::of(1, source.open_at_once());
        let (source, node) = (Arc::new(source), Arc::clone(&meta.node));
        Dataset::costly(meta, move |task, partition| {
            let source = Arc::clone(&source);
            let reader = task.executor().runtime().map(|runtime| {
                Reader::new(task, &node, Some(Waits { runtime, load }), async move |batch| {
                    batch.fill_from(source.open(partition).await?).await
                })
            });
            Batches::new(reader.map_err(|failure| task.fail(failure)).into_iter().flatten())
        })
    }
}

/// What a source has given and the task has yet to take.
struct NextBatch<T>(RefCell<Filling<T>>);

struct Filling<T> {
    records: Vec<T>,
    bytes: usize,
    /// It starts at one, so that `take` reads little more than it needs.
    wanted: usize,
}

impl<T: Data> NextBatch<T> {
    async fn fill_from(
        &self,
        records: impl Stream<Item = Result<T, BoxError>>,
    ) -> Result<(), BoxError> {
        let mut records = pin!(records);
        while let Some(record) = records.try_next().await? {
            self.push(record);
            // It needs no waking, since the task polls again when it wants the next batch.
            poll_fn(|_| if self.is_full() { Poll::Pending } else { Poll::Ready(()) }).await;
        }
        Ok(())
    }

    fn push(&self, record: T) {
        let mut batch = self.0.borrow_mut();
        batch.bytes += size_of::<T>() + heap_bytes(&record);
        batch.records.push(record);
    }

    fn is_full(&self) -> bool {
        let batch = self.0.borrow();
        batch.records.len() >= batch.wanted || batch.bytes >= BATCH_BYTES
    }

    fn take(&self) -> Option<Vec<T>> {
        let mut batch = self.0.borrow_mut();
        let records = Some(mem::take(&mut batch.records)).filter(|records| !records.is_empty())?;
        (batch.bytes, batch.wanted) = (0, (2 * batch.wanted).min(BATCH_RECORDS));
        Some(records)
    }
}

/// What an async source needs in order to wait.
struct Waits {
    runtime: Arc<Runtime>,
    load: Load,
}

struct Reader<T, F> {
    task: Task,
    node: Arc<Node>,
    waits: Option<Waits>,
    batch: Rc<NextBatch<T>>,
    /// `None` once it has ended.
    reading: Option<Pin<Box<F>>>,
}

impl<T, F> Reader<T, F> {
    fn new(
        task: &Task,
        node: &Arc<Node>,
        waits: Option<Waits>,
        read: impl FnOnce(Rc<NextBatch<T>>) -> F,
    ) -> Self {
        let batch =
            Rc::new(NextBatch(RefCell::new(Filling { records: Vec::new(), bytes: 0, wanted: 1 })));
        let reading = Some(Box::pin(read(Rc::clone(&batch))));
        Self { task: task.clone(), node: Arc::clone(node), waits, batch, reading }
    }
}

impl<T: Data, F: Future<Output = Result<(), BoxError>>> Iterator for Reader<T, F> {
    type Item = Vec<T>;

    fn next(&mut self) -> Option<Vec<T>> {
        let Self { task, node, waits, batch, reading } = self;
        let _entered = waits.as_ref().map(|waits| waits.runtime.enter());
        let load = waits.as_ref().map_or(Load::FULL, |waits| waits.load);
        // Whatever else the task waits for, it has the partition open.
        waits.iter().for_each(|_| task.least_load().set(load));
        let records = task.poll_until_ready(load, |context| {
            let polled =
                reading.as_mut().map(|read| with_blame(node, || read.as_mut().poll(context)));
            if let Some(Poll::Ready(outcome)) = polled {
                *reading = None;
                task.least_load().take();
                outcome.unwrap_or_else(|error| fail_task(task, node, error, ""));
            }
            match batch.take() {
                None if reading.is_some() => Poll::Pending,
                records => Poll::Ready(records),
            }
        })??;
        task.counters().records_read.add(records.len() as u64);
        Some(records)
    }
}

impl<T, F> Drop for Reader<T, F> {
    fn drop(&mut self) {
        // A client may spawn something to give its connection back.
        let _entered = self.waits.as_ref().map(|waits| waits.runtime.enter());
        if self.reading.take().is_some() {
            self.task.least_load().take();
        }
    }
}
