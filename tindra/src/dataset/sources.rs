//! Datasets that come from a range or from a function.

use std::ops::Range;
use std::time::{Duration, Instant};

use tindra_executor::Task;
use tindra_lineage::even_share;

use super::{Dataset, UserFn, partition_output};
use crate::graph::{NO_PARTITIONS, Operator, Pipe, pipe};
use crate::reuse::Content;
use crate::{BoxError, Engine, TaskContext};

impl Engine {
    /// The numbers in `range`, spread over `partitions`, in order.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(2..5, 2).collect().wait()?, [2, 3, 4]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn range(
        &self,
        range: Range<u64>,
        partitions: usize,
    ) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
        let operator =
            Operator::new(self.core(), "range", partitions).content(Content::InputsAndPosition);
        let meta =
            operator.require(partitions > 0 || range.is_empty(), || NO_PARTITIONS.into()).build();
        let open = move |task: &Task, partition| {
            let share = even_share(range.end.saturating_sub(range.start), partitions, partition);
            paced(task, range.start + share.start..range.start + share.end)
        };
        Dataset::new(meta, pipe(open))
    }

    /// Makes a dataset whose tasks each call `read` for the records of their [partition](TaskContext::partition). An
    /// `Err` fails the task.
    ///
    /// `read` is called again whenever the partition is needed again, and should give the same records; if not, see
    /// [`Dataset::indeterminate`]. For errors along the way, yield `Result`s and use [`try_map`](Dataset::try_map), or
    /// implement [`Source`](crate::services::Source).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pages = engine.from_fn(2, |task| {
    ///     let first = 10 * task.partition() as u64;
    ///     Ok(first..first + 2)
    /// });
    /// assert_eq!(pages.collect().wait()?, [0, 1, 10, 11]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn from_fn<T, I, F>(
        &self,
        partitions: usize,
        read: F,
    ) -> Dataset<T, impl Pipe<Item = T> + use<T, I, F>>
    where
        T: Send + 'static,
        I: IntoIterator<Item = T> + 'static,
        F: Fn(TaskContext) -> Result<I, BoxError> + Send + Sync + 'static,
    {
        let meta = Operator::new(self.core(), "from_fn", partitions).build();
        let read = UserFn::new(&meta, read);
        let open = move |task: &Task, partition| {
            let context = read.context(task, partition);
            let records = read
                .call(|read| read(context.clone()).map(I::into_iter))
                .map_err(|error| read.fail(task, error));
            let counted = task.clone();
            let records = records
                .into_iter()
                .flatten()
                .inspect(move |_| _ = counted.counters().records_read.add(1));
            partition_output(context, records)
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<T, P> Dataset<T, P> {
    /// Names, for each partition, the hosts of a cluster where it is best computed. `hosts` is
    /// called now; only the first call on a dataset counts.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let shards = engine.range(0..4, 2).prefer_hosts(|partition| [format!("db-{partition}")]);
    /// assert_eq!(shards.count().wait()?, 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn prefer_hosts<H: IntoIterator<Item: AsRef<str>>>(
        self,
        hosts: impl Fn(usize) -> H,
    ) -> Self {
        let of =
            |partition| hosts(partition).into_iter().map(|host| host.as_ref().into()).collect();
        self.meta.node.set_preferred_hosts((0..self.meta.node.partitions()).map(of).collect());
        self
    }
}

/// Yields `numbers`, and checks whether to stop only between stretches of them, so that the loop
/// over a stretch can be vectorized. Stretches shrink when the operators downstream are slow.
pub(super) fn paced(task: &Task, numbers: Range<u64>) -> Paced {
    Paced { task: task.clone(), stretch: 0..0, rest: numbers, length: 1, last_check: None }
}

pub(super) struct Paced {
    task: Task,
    stretch: Range<u64>,
    rest: Range<u64>,
    length: u64,
    last_check: Option<Instant>,
}

impl Paced {
    fn next_stretch(&mut self) -> Option<Range<u64>> {
        const BRIEF: Duration = Duration::from_micros(20);
        let Self { task, rest, length, last_check, .. } = self;
        if rest.is_empty() || task.should_stop() {
            return None;
        }
        if rest.end - rest.start > 1 {
            let now = Instant::now();
            *length = match last_check.replace(now) {
                Some(last) if now - last < BRIEF => (4 * *length).min(4096),
                Some(last) if now - last < 8 * BRIEF => *length,
                _ => (*length / 16).max(1),
            };
        }
        let stretch = rest.start..rest.end.min(rest.start.saturating_add(*length));
        rest.start = stretch.end;
        task.counters().records_read.add(stretch.end - stretch.start);
        Some(stretch)
    }
}

impl Iterator for Paced {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.stretch.is_empty() {
            self.stretch = self.next_stretch()?;
        }
        self.stretch.next()
    }

    #[inline]
    fn fold<B, F: FnMut(B, u64) -> B>(mut self, mut total: B, mut step: F) -> B {
        let mut next = Some(self.stretch.clone());
        while let Some(stretch) = next {
            for number in stretch {
                total = step(total, number);
            }
            next = self.next_stretch();
        }
        total
    }
}
