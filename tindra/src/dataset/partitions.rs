//! Narrow operators that work on whole partitions.

use std::iter;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::{Failure, FailureKind, Mapping, even_share};

use super::{Dataset, UserFn, partition_output};
use crate::TaskContext;
use crate::graph::{Meta, NO_PARTITIONS, Operator, Pipe, Prelude, Records, pipe};
use crate::reuse::Content;

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Calls `f` once for each partition, with an iterator over its records, and puts what `f` returns in their place.
    /// Use it for set-up that costs too much to do for each record.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.range(0..6, 2).map_partitions(|_task, numbers| [numbers.sum::<u64>()]);
    /// assert_eq!(sums.collect().wait()?, [3, 12]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions<U, I>(
        self,
        f: impl Fn(TaskContext, Records<T>) -> I + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>>
    where
        U: Send + 'static,
        I: IntoIterator<Item = U> + 'static,
    {
        let meta = self.meta.then("map_partitions").build();
        self.map_partitions_as(meta, f)
    }

    /// Gathers each partition's records into lists of `size`, of which the last may be shorter. Use it before
    /// [`map_async`](Self::map_async), for a service that takes many records in one call.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..3, 1).batches(2).collect().wait()?, [vec![0, 1], vec![2]]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn batches(self, size: usize) -> Dataset<Vec<T>, impl Pipe<Item = Vec<T>>> {
        let operator = self.meta.then("batches").order_sensitive();
        let meta =
            operator.require(size > 0, || "a batch needs at least one record".into()).build();
        let parent = self.pipe;
        let open = move |task: &Task, partition| {
            let (mut records, task) = (parent.open(task, partition).fuse(), task.clone());
            iter::from_fn(move || {
                let batch: Vec<T> = records.by_ref().take(size).collect();
                (!batch.is_empty() && !task.is_stopped()).then_some(batch)
            })
        };
        Dataset::new(meta, pipe(open))
    }

    /// Merges neighbouring partitions, without a shuffle, until there are at most `partitions`.
    ///
    /// The operators before it, back to the last shuffle, then also run in that few tasks. If they are costly, use
    /// [`repartition`](Self::repartition).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..8, 4).coalesce(2).partitions(), 2);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn coalesce(self, partitions: usize) -> Dataset<T, impl Pipe<Item = T>> {
        let before = self.meta.node.partitions();
        let after = partitions.min(before);
        let operator =
            Operator::new(&self.meta.core, "coalesce", after).narrow(&self.meta, Mapping::Coalesce);
        let meta = operator.require(partitions > 0, || NO_PARTITIONS.into()).build();
        let parent = self.pipe;
        let open = move |task: &Task, partition| {
            let merged = task.checked(even_share(before as u64, after, partition));
            let (parent, task) = (parent.clone(), task.clone());
            merged.flat_map(move |partition| parent.open(&task, partition as usize))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Pairs each record with its position in the whole dataset, from 0.
    ///
    /// With several partitions, the first action counts their records in a job of its own, so the input is computed
    /// twice unless it is cached. [Calls to services](crate::services) are not repeated. If a partition has another
    /// number of records the second time, the job fails with [`RecoveryFailed`](crate::ErrorKind::RecoveryFailed).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(7..9, 2).zip_with_index().collect().wait()?, [(7, 0), (8, 1)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_with_index(self) -> Dataset<(T, u64), impl Pipe<Item = (T, u64)>> {
        let is_counted = self.meta.node.partitions() > 1;
        let input = self.for_reading(1 + usize::from(is_counted));
        let operator = input.meta.then("zip_with_index").order_sensitive();
        let mut meta = operator.content(Content::InputsAndPosition).build();
        let (parent, counted, node) = (input.pipe.clone(), input.pipe, Arc::clone(&meta.node));
        let count = move |task: &Task, partition| counted.open(task, partition).count() as u64;
        let starts = is_counted.then(|| {
            let job = input.meta.job("count", count);
            Prelude::new("count", &input.meta, job, |counts| Ok(first_indexes(&counts)))
        });
        starts.iter().for_each(|starts| starts.needed_by(&mut meta));
        let open = move |task: &Task, partition: usize| {
            let span = starts
                .as_ref()
                .and_then(|starts| starts.get(task))
                .map(|starts| starts[partition]..starts[partition + 1]);
            let (mut records, mut next) =
                (parent.open(task, partition), span.as_ref().map_or(0, |span| span.start));
            let (task, node) = (task.clone(), Arc::clone(&node));
            iter::from_fn(move || {
                let record = records.next();
                if record.is_none() && span.as_ref().is_some_and(|span| span.end != next) {
                    let message = "its input has changed since it was counted; call `checkpoint` on the input first";
                    task.fail(Failure {
                        operator: Some(node.to_string()),
                        ..Failure::new(FailureKind::RecoveryFailed, message)
                    });
                }
                let indexed = (record?, next);
                next += 1;
                Some(indexed)
            })
        };
        Dataset::new(meta, pipe(open))
    }

    fn map_partitions_as<U, I>(
        self,
        meta: Meta,
        f: impl Fn(TaskContext, Records<T>) -> I + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>>
    where
        U: Send + 'static,
        I: IntoIterator<Item = U> + 'static,
    {
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let (context, records) =
                (f.context(task, partition), Records::open(&parent, task, partition));
            partition_output(context.clone(), f.call(|f| f(context, records).into_iter()))
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<K: Send + 'static, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Like [`map_partitions`](Self::map_partitions), but the dataset keeps its partitioner, so the next operator by
    /// key may need no shuffle.
    ///
    /// `f` must give only keys that belong in its partition, such as those that it was given. That is not checked, and
    /// any other key makes later operators by key give wrong results.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('b', 2)], 1);
    /// let firsts = pairs.map_partitions_keeping_keys(|_task, pairs| pairs.take(1));
    /// assert_eq!(firsts.collect().wait()?, [('a', 1)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions_keeping_keys<W, I>(
        self,
        f: impl Fn(TaskContext, Records<(K, V)>) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, W), impl Pipe<Item = (K, W)>>
    where
        W: Send + 'static,
        I: IntoIterator<Item = (K, W)> + 'static,
    {
        let meta = self.meta.then_keeping_keys("map_partitions").build();
        self.map_partitions_as(meta, f)
    }
}

/// The index of each partition's first record, and then the number of all the records.
fn first_indexes(counts: &[u64]) -> Vec<u64> {
    let ends = counts.iter().scan(0, |total, count| {
        *total += count;
        Some(*total)
    });
    iter::once(0).chain(ends).collect()
}
