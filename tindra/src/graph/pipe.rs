//! The typed half of a dataset: how a task opens one of its partitions as an iterator.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, iter};

use tindra_executor::Task;

use super::Batches;
use crate::deep::{Deep, with_stack};

const MAX_BATCH: usize = 256;
const BATCH_TIME: Duration = Duration::from_micros(250);

/// The type of a [`Dataset`](crate::Dataset)'s chain of operators, such as `map` and `filter`, which gives `Item`s. As
/// with `impl Iterator`, you name it in signatures. You never implement it.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// use tindra::{Dataset, Pipe};
///
/// fn doubled(numbers: Dataset<u64, impl Pipe<Item = u64>>) -> Dataset<u64, impl Pipe<Item = u64>> {
///     numbers.map(|n| 2 * n)
/// }
///
/// assert_eq!(doubled(engine.range(0..3, 1)).sum().wait()?, 6);
/// # Ok::<(), tindra::Error>(())
/// ```
pub trait Pipe: sealed::Sealed + Clone + Send + Sync + 'static {
    /// The records.
    type Item: Send + 'static;

    /// Starts computing a partition. The iterator ends early if the task is stopped.
    #[doc(hidden)]
    fn open(&self, task: &Task, partition: usize) -> impl Iterator<Item = Self::Item> + use<Self>;

    #[doc(hidden)]
    fn boxed(self) -> Boxed<Self::Item> {
        Boxed::new(move |task, partition| {
            Batches::new(Batching { records: Some(self.open(task, partition)), size: 1 })
        })
    }
}

/// Batches start small, so that `take` does not compute far past what it needs. They stay small
/// while records are slow to make, as large ones are: the budget does not see them.
struct Batching<I> {
    /// `None` after the end.
    records: Option<I>,
    size: usize,
}

impl<I: Iterator> Iterator for Batching<I> {
    type Item = Vec<I::Item>;

    fn next(&mut self) -> Option<Self::Item> {
        let records = self.records.as_mut()?;
        let (mut batch, start) = (Vec::with_capacity(self.size), Instant::now());
        while batch.len() < self.size {
            let Some(record) = records.next() else {
                self.records = None;
                break;
            };
            batch.push(record);
        }
        self.size = next_size(self.size, start);
        if batch.is_empty() { None } else { Some(batch) }
    }
}

fn next_size(size: usize, start: Instant) -> usize {
    if start.elapsed() < BATCH_TIME { (2 * size).min(MAX_BATCH) } else { size.div_ceil(2) }
}

mod sealed {
    pub trait Sealed {}
}

/// Makes a pipe of a function that opens a partition.
pub(crate) fn pipe<I, F>(open: F) -> impl Pipe<Item = I::Item>
where
    F: Fn(&Task, usize) -> I + Send + Sync + 'static,
    I: Iterator<Item: Send> + 'static,
{
    FromFn(Arc::new(open))
}

struct FromFn<F>(Arc<F>);

impl<F> sealed::Sealed for FromFn<F> {}

impl<F> Clone for FromFn<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<I, F> Pipe for FromFn<F>
where
    F: Fn(&Task, usize) -> I + Send + Sync + 'static,
    I: Iterator<Item: Send> + 'static,
{
    type Item = I::Item;

    #[inline]
    fn open(&self, task: &Task, partition: usize) -> impl Iterator<Item = I::Item> + use<I, F> {
        (self.0)(task, partition)
    }
}

type OpenBatches<T> = dyn Fn(&Task, usize) -> Batches<T> + Send + Sync;

/// The [`Pipe`] of a plain `Dataset<T>`, whose operators' types are forgotten.
pub struct Boxed<T>(Deep<Arc<OpenBatches<T>>>);

impl<T> Boxed<T> {
    pub(crate) fn new(open: impl Fn(&Task, usize) -> Batches<T> + Send + Sync + 'static) -> Self {
        Self(Deep::new(Arc::new(open)))
    }

    pub(crate) fn batches(&self, task: &Task, partition: usize) -> Batches<T> {
        with_stack(|| (self.0)(task, partition))
    }
}

impl<T> sealed::Sealed for Boxed<T> {}

impl<T: Send + 'static> Pipe for Boxed<T> {
    type Item = T;

    fn open(&self, task: &Task, partition: usize) -> impl Iterator<Item = T> + use<T> {
        self.batches(task, partition).records(task)
    }

    fn boxed(self) -> Self {
        self
    }
}

impl<T> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self(Deep::new(Arc::clone(&self.0)))
    }
}

impl<T> fmt::Debug for Boxed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Boxed").finish_non_exhaustive()
    }
}

/// The records of one partition. They end early if the task is cancelled or its input fails.
pub struct Records<T>(Box<dyn Iterator<Item = T>>);

impl<T: 'static> Records<T> {
    pub(crate) fn open(pipe: &impl Pipe<Item = T>, task: &Task, partition: usize) -> Self {
        Self(Box::new(pipe.open(task, partition).fuse()))
    }
}

impl<T> Iterator for Records<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next()
    }
}

impl<T> iter::FusedIterator for Records<T> {}

impl<T> fmt::Debug for Records<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}
