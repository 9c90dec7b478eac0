//! Sorting, and partitioning by range.

use std::cmp::Ordering;
use std::iter;

use tindra_executor::Task;
use tindra_lineage::Partitioning;

use super::Dataset;
use super::keyed::read_through;
use crate::Data;
use crate::graph::{Batches, Meta, Pipe, Prelude, pipe};
use crate::shuffle::{Bounds, Layout, Placing, ShuffleInput, Target, sample_bounds, sort};

impl<K: Data + Ord, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Sorts pairs by their keys, across all partitions. To sort any records by a key of your choice, use
    /// [`sorted_by_key`](Self::sorted_by_key).
    ///
    /// The first action samples the keys in a job of its own, to choose each partition's range. So the input is
    /// computed twice unless it is cached, though [calls to services](crate::services) are not repeated. What does not
    /// fit in memory is sorted on disk.
    ///
    /// Partitions come out about equal, except that equal keys always share one. The sort is not stable.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sorted = engine.parallelize([(2, 'b'), (1, 'a')], 2).sort_by_key();
    /// assert_eq!(sorted.collect().wait()?, [(1, 'a'), (2, 'b')]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by_key(self) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.sort_as("sort_by_key", K::cmp)
    }

    /// Like [`sort_by_key`](Self::sort_by_key), greatest first.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sorted = engine.parallelize([(1, 'a'), (2, 'b')], 2).sort_by_key_descending();
    /// assert_eq!(sorted.collect().wait()?, [(2, 'b'), (1, 'a')]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by_key_descending(self) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.sort_as("sort_by_key_descending", |a: &K, b: &K| b.cmp(a))
    }

    /// Moves each range of keys to a partition of its own, but does not sort within them. The ranges come from a
    /// sample, as for [`sort_by_key`](Self::sort_by_key).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let placed = engine.range(0..100, 2).map(|n| (99 - n, ())).partition_by_range(2);
    /// let tops = placed.keys().map_partitions(|_, keys| keys.max()).collect().wait()?;
    /// assert!(tops[0] < 60 && tops[1] == 99);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn partition_by_range(
        self,
        partitions: usize,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let (meta, input) = self.by_range("partition_by_range", partitions, K::cmp);
        read_through(meta, input)
    }

    #[track_caller]
    fn sort_as(
        self,
        name: &'static str,
        order: impl Fn(&K, &K) -> Ordering + Copy + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let partitions = self.meta.shuffle_partitions.unwrap_or(self.meta.node.partitions());
        let (layout, (meta, input)) =
            (Layout::of(partitions), self.by_range(name, partitions, order));
        let open = move |task: &Task, partition| {
            let (sorter, mut pieces) = (task.clone(), input.pieces(task, layout, partition));
            let mut sorted: Option<Batches<(K, V)>> = None;
            let batches = iter::from_fn(move || {
                loop {
                    if let Some(sorted) = &mut sorted
                        && let Some(batch) = sorted.next()
                    {
                        return Some(batch);
                    }
                    sorted = None;
                    let mut piece = pieces.next()?;
                    let by_key = move |a: &(K, V), b: &(K, V)| order(&a.0, &b.0);
                    sorted = Some(sort(
                        &sorter,
                        piece.expected,
                        &mut |all| piece.append_to(all),
                        by_key,
                    ));
                }
            });
            Batches::new(batches).records(task)
        };
        Dataset::new(meta, pipe(open))
    }

    #[track_caller]
    fn by_range(
        self,
        name: &'static str,
        partitions: usize,
        order: impl Fn(&K, &K) -> Ordering + Copy + Send + Sync + 'static,
    ) -> (Meta, ShuffleInput<(K, V)>) {
        let (layout, is_sampled) = (Layout::of(partitions), partitions > 1);
        let pairs = self.for_reading(1 + usize::from(is_sampled));
        let bounds =
            is_sampled.then(|| sample_bounds(&pairs.meta, pairs.pipe.clone(), layout, order));
        let (located, written, parent) = (bounds.clone(), bounds.clone(), pairs.pipe);
        let bucket = move |task: &Task, key: &K| bucket_in(bounds_for(&located, task), key, order);
        let placed = bucket.clone();
        let target = Target::located(
            Partitioning::Range { partitions, id: pairs.meta.core.next_id() },
            move |task: &Task, key: &K| layout.partition_of(bucket(task, key)),
        );
        let mut meta = target.operator(name, &[&pairs.meta]).build();
        if let Some(bounds) = bounds {
            bounds.needed_by(&mut meta);
        }
        let placing = Placing::by(move |task, (key, _): &(K, V)| placed(task, key));
        // No input has this partitioning already, since it is new.
        let input = ShuffleInput::shuffled(&meta, 0, placing, move |task, partition, out| {
            let bounds = bounds_for(&written, task);
            let pairs = parent.open(task, partition);
            pairs.for_each(|pair| out.push(bucket_in(bounds, &pair.0, order), pair));
        });
        (meta, input)
    }
}

/// There are none for one partition.
fn bounds_for<'a, K: Data>(
    bounds: &'a Option<Prelude<Bounds<K>>>,
    task: &Task,
) -> Option<&'a Bounds<K>> {
    bounds.as_ref()?.get(task)
}

#[inline(always)]
fn bucket_in<K>(bounds: Option<&Bounds<K>>, key: &K, order: impl Fn(&K, &K) -> Ordering) -> u32 {
    if let Some(bounds) = bounds { bounds.bucket(key, order) } else { 0 }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Sorts the records, least first, across all partitions. It reads its input twice, as
    /// [`sort_by_key`](Dataset::sort_by_key) does.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([3, 1, 2], 2).sort().collect().wait()?, [1, 2, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sort(self) -> Dataset<T, impl Pipe<Item = T>>
    where
        T: Ord,
    {
        self.keyed_for_shuffle(|record| (record, ())).sort_as("sort", T::cmp).keys()
    }

    /// Sorts the records by the key that `key` gives for each. Wrap the key in
    /// [`Reverse`](std::cmp::Reverse) to put the greatest first. It works as
    /// [`sort_by_key`](Dataset::sort_by_key) does, which sorts pairs by their own keys.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let words = engine.parallelize(["fig", "apple", "pear"].map(String::from), 2);
    /// let longest_first = words.sorted_by_key(|word| std::cmp::Reverse(word.len()));
    /// assert_eq!(longest_first.collect().wait()?, ["apple", "pear", "fig"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[doc(alias = "order_by")]
    #[track_caller]
    pub fn sorted_by_key<K: Data + Ord>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Dataset<T, impl Pipe<Item = T>> {
        self.key_by(key).sort_as("sorted_by_key", K::cmp).values()
    }

    /// Spark's name for [`sorted_by_key`](Self::sorted_by_key). Prefer that: this takes a key, where every other `_by`
    /// takes a comparison.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..3, 2).sort_by(|n| 9 - n).collect().wait()?, [2, 1, 0]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by<K: Data + Ord>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Dataset<T, impl Pipe<Item = T>> {
        self.key_by(key).sort_as("sort_by", K::cmp).values()
    }
}
