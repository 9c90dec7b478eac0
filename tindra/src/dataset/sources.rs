//! Datasets that come from a range or from a function.

use std::ops::Range;

use tindra_executor::Task;
use tindra_lineage::even_share;

use super::paced::paced;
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
