//! Wide operators on one dataset. All but `partition_by` and `repartition` are one combining primitive.

use std::sync::Arc;

use tindra_executor::{BlockWriter, Task};
use tindra_lineage::{Dependency, Determinism, ShuffleId};

use super::combiners::{Functions, Reduce};
use super::{Dataset, UserFn};
use crate::deep::{Deep, with_stack};
use crate::graph::{Meta, NO_PARTITIONS, Operator, Pipe, pipe};
use crate::reuse::Content;
use crate::shuffle::{
    Aggregate, Combine, Combiner, Layout, Merge, NextPiece, Outlet, Placing, ShuffleInput, Target,
    aggregate, hash, positions_in_share,
};
use crate::{Data, Key, Partitioner};

impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Moves each pair to the partition that `partitioner` gives its key, by a shuffle unless it has that partitioner
    /// already.
    ///
    /// Operators by key on the result then need no shuffle. For ranges of keys, see
    /// [`partition_by_range`](Self::partition_by_range).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let by_parity = tindra::Partitioner::custom(2, |key: &u64| *key as usize % 2);
    /// let placed = engine.range(0..4, 1).map(|n| (n, ())).partition_by(by_parity);
    /// assert_eq!(placed.keys().collect().wait()?, [0, 2, 1, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn partition_by(
        self,
        partitioner: Partitioner<K>,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let meta = partitioner.0.operator("partition_by", &[&self.meta]).build();
        let placing = partitioner.0.placing_by::<V>(Layout::coarse);
        let target = UserFn::new(&meta, partitioner.0);
        let write = move |parent: &P, task: &Task, partition, out: &mut BlockWriter<_>| {
            let bucket = |key: &K| {
                target.call(|target| target.layout.coarse(target.bucket(task, hash(key), key)))
            };
            parent.open(task, partition).for_each(|pair| out.push(bucket(&pair.0), pair));
        };
        let input = ShuffleInput::new(&meta, 0, self.pipe, placing, write);
        read_through(meta, input)
    }

    /// Merges the values of each key with `f`, which must be associative and commutative. The result has one pair for
    /// each key, in no particular order.
    ///
    /// Each task merges its own values before the shuffle, so this moves and holds far less than
    /// [`group_by_key`](Self::group_by_key).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.parallelize([('a', 1), ('a', 2)], 2).reduce_by_key(|a, b| a + b);
    /// assert_eq!(sums.collect().wait()?, [('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by_key(
        self,
        f: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.reduce_as("reduce_by_key", f)
    }

    /// Like [`reduce_by_key`](Self::reduce_by_key), for a result of another type than the values. `add` folds values
    /// into a copy of `zero`, and `merge` joins two partial results.
    ///
    /// `zero` may be used any number of times for one key, so merging it in must change nothing.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5)], 2);
    /// let add = |(count, sum), value| (count + 1, sum + value);
    /// let totals = pairs.aggregate_by_key((0, 0), add, |a, b| (a.0 + b.0, a.1 + b.1));
    /// assert_eq!(totals.collect().wait()?, [('a', (2, 6))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn aggregate_by_key<C: Data>(
        self,
        zero: C,
        add: impl Fn(C, V) -> C + Send + Sync + 'static,
        merge: impl Fn(C, C) -> C + Send + Sync + 'static,
    ) -> Dataset<(K, C), impl Pipe<Item = (K, C)>> {
        let (first, add) = duplicate(add);
        self.combine_as(
            "aggregate_by_key",
            Functions(move |value| first(zero.clone(), value), move |c, v| add(c, v), merge),
        )
    }

    /// Like [`aggregate_by_key`](Self::aggregate_by_key), for a result that has no zero. `create` makes a partial
    /// result of one value, `add` folds another value in, and `merge` joins two partial results.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let spans = engine.parallelize([('a', 1), ('a', 5)], 2).combine_by_key(
    ///     |value| (value, value),
    ///     |(low, high), value| (value.min(low), value.max(high)),
    ///     |a, b| (a.0.min(b.0), a.1.max(b.1)),
    /// );
    /// assert_eq!(spans.collect().wait()?, [('a', (1, 5))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn combine_by_key<C: Data>(
        self,
        create: impl Fn(V) -> C + Send + Sync + 'static,
        add: impl Fn(C, V) -> C + Send + Sync + 'static,
        merge: impl Fn(C, C) -> C + Send + Sync + 'static,
    ) -> Dataset<(K, C), impl Pipe<Item = (K, C)>> {
        self.combine_as("combine_by_key", Functions(create, add, merge))
    }

    /// Gathers the values of each key into a `Vec`, in no particular order.
    ///
    /// One key's values must fit in half of the memory budget, or the job fails with
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory). [`groups`](Self::groups) takes any number, and can sort them.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let groups = engine.parallelize([('a', 1), ('a', 1)], 2).group_by_key();
    /// assert_eq!(groups.collect().wait()?, [('a', vec![1, 1])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn group_by_key(self) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>> {
        let target = Target::for_inputs(&[&self.meta]);
        let meta = target
            .operator("group_by_key", &[&self.meta])
            .determinism(Determinism::Unordered)
            .build();
        // Combining first would not make the shuffle smaller.
        let input = by_key(&meta, 0, self.pipe, &target);
        let gather = Arc::new(Functions(|value| vec![value], pushed, appended));
        let open = move |task: &Task, partition| {
            aggregate(task, input.pieces(task, target.layout, partition), Arc::clone(&gather))
        };
        Dataset::new(meta, pipe(open))
    }

    #[track_caller]
    pub(crate) fn reduce_as(
        self,
        name: &'static str,
        f: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.combine_as(name, Reduce(f))
    }

    #[track_caller]
    pub(crate) fn combine_as<F: Combine<V>>(
        self,
        name: &'static str,
        combine: F,
    ) -> Dataset<(K, F::Combiner), impl Pipe<Item = (K, F::Combiner)>> {
        let target = Target::for_inputs(&[&self.meta]);
        self.combine_to(target, name, combine)
    }

    #[track_caller]
    pub(crate) fn combine_to<F: Combine<V>>(
        self,
        target: Target<K>,
        name: &'static str,
        combine: F,
    ) -> Dataset<(K, F::Combiner), impl Pipe<Item = (K, F::Combiner)>> {
        // Even without a shuffle, spilling changes the order.
        let meta = target.operator(name, &[&self.meta]).determinism(Determinism::Unordered).build();
        combined(meta, self.pipe, target, combine)
    }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Deals the records out evenly over `partitions`, by a shuffle. Their order is not kept.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sizes = engine.range(0..9, 1).repartition(3).map_partitions(|_task, numbers| [numbers.count()]);
    /// assert_eq!(sizes.collect().wait()?, [3, 3, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn repartition(self, partitions: usize) -> Dataset<T, impl Pipe<Item = T>> {
        // A node of its own, since it is the map stage that depends on the order of its input.
        let dealer = self.meta.then("deal").by_record().order_sensitive();
        let dealer = dealer.content(Content::InputsAndPosition).build();
        let edge = Dependency::Shuffle(Arc::clone(&dealer.node), ShuffleId(dealer.core.next_id()));
        let operator = Operator::new(&dealer.core, "repartition", partitions).input(&dealer, edge);
        let meta = operator.dividing().require(partitions > 0, || NO_PARTITIONS.into()).build();
        let (layout, partitions) = (Layout::of(partitions), meta.node.partitions());
        let parent = self.pipe;
        let write = move |task: &Task, partition: usize, out: &mut BlockWriter<T>| {
            let turns = (0..partitions).cycle().skip(hash(&partition) as usize % partitions);
            parent
                .open(task, partition)
                .zip(turns)
                .for_each(|(record, turn)| out.push(layout.buckets_of(turn).start, record));
        };
        let input = ShuffleInput::shuffled(&meta, 0, Placing::NONE, write);
        read_through(meta, input)
    }

    /// Each distinct record with how often it comes, as a lazy dataset.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize(['a', 'a'], 2).count_by_value().collect().wait()?, [('a', 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count_by_value(self) -> Dataset<(T, u64), impl Pipe<Item = (T, u64)>>
    where
        T: Key,
    {
        self.keyed_for_shuffle(|record| (record, 1)).reduce_as("count_by_value", |a, b| a + b)
    }

    /// Keeps one of each set of equal records, in no particular order. It needs no shuffle if the dataset has a
    /// partitioner.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([7, 7, 7], 2).distinct().collect().wait()?, [7]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn distinct(self) -> Dataset<T, impl Pipe<Item = T>>
    where
        T: Key,
    {
        let partitions = self.meta.shuffle_partitions.unwrap_or(self.meta.node.partitions());
        let target = Target::by_hash(partitions);
        // Equal records have equal keys, so under any partitioner they are together already.
        let meta = if self.meta.node.partitioning().is_some()
            && partitions == self.meta.node.partitions()
        {
            self.meta.then_keeping_keys("distinct").determinism(Determinism::Unordered).build()
        } else {
            let unplaced =
                self.meta.then("key_by").counted_as("distinct's keys").by_record().build();
            target.operator("distinct", &[&unplaced]).partitioned(None, None).build()
        };
        let parent = self.pipe;
        let keyed =
            pipe(move |task, partition| parent.open(task, partition).map(|record| (record, ())));
        combined(meta.clone(), keyed, target, Reduce(|(), ()| ()))
            .map_as(meta, |(record, ())| record)
    }
}

/// The one combining primitive.
pub(super) fn combined<K: Key, V: Data, P: Pipe<Item = (K, V)>, F: Combine<V>>(
    meta: Meta,
    parent: P,
    target: Target<K>,
    combine: F,
) -> Dataset<(K, F::Combiner), impl Pipe<Item = (K, F::Combiner)>> {
    let combine = UserFn::new(&meta, combine);
    let merge = Aggregate::merging(Arc::clone(&combine));
    let feed = move |task: &Task, partition, combiner: &mut Combiner<'_, _, _>| {
        combiner.add_all(parent.open(task, partition), &*combine);
    };
    combined_by(meta, target, Arc::new(feed), merge)
}

/// Gives a combiner the records of a partition.
pub(super) type Feed<K, C> = Arc<dyn Fn(&Task, usize, &mut Combiner<'_, K, C>) + Send + Sync>;

/// The same for records that come in any way.
pub(super) fn combined_by<K: Key, C: Data>(
    meta: Meta,
    target: Target<K>,
    feed: Feed<K, C>,
    merge: Merge<K, C>,
) -> Dataset<(K, C), impl Pipe<Item = (K, C)>> {
    let (layout, mut shuffle) = (target.layout, None);
    if !meta.is_narrow(0) {
        let (placing, feed) = (target.placing::<C>(), Arc::clone(&feed));
        shuffle = Some(ShuffleInput::shuffled(&meta, 0, placing, move |task, partition, out| {
            let mut combiner = Combiner::before_shuffle(task, Outlet::Shuffle(out, &target));
            feed(task, partition, &mut combiner);
            combiner.finish();
        }));
    }
    // It owns the operators before it, so it must be dropped with stack to spare.
    let feed = Deep::new(feed);
    let open = move |task: &Task, partition| {
        let next_piece: NextPiece<K, C> = match &shuffle {
            Some(input) => {
                let (mut pieces, merge) =
                    (input.pieces(task, layout, partition), Arc::clone(&merge));
                Box::new(move |combiner| {
                    let Some(piece) = pieces.next() else { return false };
                    merge(combiner, piece);
                    true
                })
            }
            None => {
                let (task, mut unused) = (task.clone(), Some(Arc::clone(&feed)));
                Box::new(move |combiner| {
                    let Some(feed) = unused.take() else { return false };
                    with_stack(|| feed(&task, partition, combiner));
                    true
                })
            }
        };
        Aggregate::new(task, next_piece, Arc::clone(&merge))
    };
    Dataset::new(meta, pipe(open))
}

/// An input whose pairs are shuffled as they are, if they need to be.
pub(crate) fn by_key<K: Key, V: Data, P: Pipe<Item = (K, V)>>(
    meta: &Meta,
    position: usize,
    parent: P,
    target: &Target<K>,
) -> ShuffleInput<(K, V)> {
    let (placing, target) = (target.placing::<V>(), target.clone());
    ShuffleInput::new(meta, position, parent, placing, move |parent, task, partition, out| {
        parent
            .open(task, partition)
            .for_each(|pair| out.push(target.bucket(task, hash(&pair.0), &pair.0), pair));
    })
}

/// The dataset that is just its one input.
pub(super) fn read_through<T: Data>(
    meta: Meta,
    input: ShuffleInput<T>,
) -> Dataset<T, impl Pipe<Item = T>> {
    let layout = Layout::of(meta.node.partitions());
    let open = move |task: &Task, partition| {
        let (opened, buckets) = (input.open(task, layout, partition), layout.buckets_of(partition));
        let positions =
            positions_in_share(opened.extent.share, opened.extent.records(buckets.clone()));
        opened.batches(buckets, positions).records(task)
    };
    Dataset::new(meta, pipe(open))
}

pub(super) fn duplicate<F>(f: F) -> (Arc<F>, Arc<F>) {
    let f = Arc::new(f);
    (Arc::clone(&f), f)
}

pub(super) fn pushed<T>(mut list: Vec<T>, item: T) -> Vec<T> {
    list.push(item);
    list
}

pub(super) fn appended<T>(mut list: Vec<T>, mut more: Vec<T>) -> Vec<T> {
    list.append(&mut more);
    list
}
