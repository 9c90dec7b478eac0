//! Each key's values as a stream, for a closure of the user's.

use std::cmp::Ordering;
use std::sync::Arc;
use std::{fmt, iter};

use tindra_executor::Task;
use tindra_lineage::{Determinism, Rereading};

use super::Values;
use crate::dataset::{UserFn, by_key};
use crate::graph::{Batches, Meta, Pipe, pipe};
use crate::shuffle::{Group, Layout, ShuffleInput, Target, groups};
use crate::{Data, Dataset, Key};

/// A closure that compares two values. There is nothing to implement.
pub trait Order<V>: Fn(&V, &V) -> Ordering + Send + Sync + 'static {}

impl<V, F: Fn(&V, &V) -> Ordering + Send + Sync + 'static> Order<V> for F {}

/// Pairs whose values are about to be streamed, key by key, to a closure. See [`Dataset::groups`].
#[must_use = "it does nothing until `map` or `flat_map` makes a dataset"]
pub struct Groups<K, V, P, O> {
    pairs: Dataset<(K, V), P>,
    order: O,
}

impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Groups the values by key, to stream each group to a closure: sort the [`Groups`] if you need to, and then call
    /// `map` or `flat_map` for a lazy dataset.
    ///
    /// Unlike one of [`group_by_key`](Self::group_by_key), a group may be of any size: what does not fit in memory goes
    /// to disk.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let visits = engine.parallelize([('a', 60), ('a', 0), ('a', 9000)], 2);
    /// let earliest = visits.groups().sorted().map(|_user, times| times.take(2).collect::<Vec<_>>());
    /// assert_eq!(earliest.collect().wait()?, [('a', vec![0, 60])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn groups(self) -> Groups<K, V, P, impl Order<V>> {
        Groups { pairs: self, order: any_order }
    }
}

impl<K: Key, V: Data, P: Pipe<Item = (K, V)>, O: Order<V>> Groups<K, V, P, O> {
    /// Sorts each key's values, least first, before the closure sees them.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let times = engine.parallelize([('a', 9), ('a', 4)], 2);
    /// let in_order = times.groups().sorted().flat_map(|_, times| times);
    /// assert_eq!(in_order.collect().wait()?, [('a', 4), ('a', 9)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted(self) -> Groups<K, V, P, impl Order<V>>
    where
        V: Ord,
    {
        self.sorted_by(V::cmp)
    }

    /// Sorts each key's values by `compare`, least first. Equal values come in no particular order.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let times = engine.parallelize([('a', 4), ('a', 9)], 2);
    /// let latest = times.groups().sorted_by(|a, b| b.cmp(a)).map(|_, mut times| times.next());
    /// assert_eq!(latest.collect().wait()?, [('a', Some(9))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted_by<C>(self, compare: C) -> Groups<K, V, P, C>
    where
        C: Fn(&V, &V) -> Ordering + Send + Sync + 'static,
    {
        Groups { pairs: self.pairs, order: compare }
    }

    /// Sorts each key's values by what `key` returns for them, least first. It is called for each comparison. Equal
    /// values come in no particular order.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let errors = engine.parallelize([('a', -9), ('a', 4)], 2);
    /// let smallest = errors.groups().sorted_by_key(|n| i32::abs(*n)).map(|_, mut errors| errors.next());
    /// assert_eq!(smallest.collect().wait()?, [('a', Some(4))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted_by_key<S: Ord>(
        self,
        key: impl Fn(&V) -> S + Send + Sync + 'static,
    ) -> Groups<K, V, P, impl Order<V>> {
        self.sorted_by(move |a, b| key(a).cmp(&key(b)))
    }

    /// Pairs each key with what `f` makes of its values, which it need not read to the end.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.parallelize([('a', 1), ('a', 2)], 2).groups().map(|_, values| values.sum::<u32>());
    /// assert_eq!(sums.collect().wait()?, [('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        f: impl Fn(&K, Values<V>) -> U + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        self.apply("groups.map", move |(key, values)| {
            let made = f(&key, values);
            iter::once((key, made))
        })
    }

    /// Pairs each key with each item that `f` gives. It may return a lazy iterator over the values, so the
    /// output of a group may be of any size too.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let times = engine.parallelize([('a', 9), ('a', 4)], 2);
    /// let numbered = times.groups().sorted().flat_map(|_, times| times.enumerate());
    /// assert_eq!(numbered.collect().wait()?, [('a', (0, 4)), ('a', (1, 9))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<U: Send + 'static, I: IntoIterator<Item = U> + 'static>(
        self,
        f: impl Fn(&K, Values<V>) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        self.apply("groups.flat_map", move |(key, values)| {
            f(&key, values).into_iter().map(move |made| (key.clone(), made))
        })
    }

    #[track_caller]
    fn apply<U: Send + 'static, I: Iterator<Item = (K, U)> + 'static>(
        self,
        name: &'static str,
        f: impl Fn((K, Values<V>)) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        let Dataset { meta: input, pipe: parent, .. } = self.pairs;
        let target = Target::for_inputs(&[&input]);
        let operator = target.operator(name, &[&input]).determinism(Determinism::Unordered);
        let meta = operator.rereading(Rereading::Unsafe).build();
        let input = by_key(&meta, 0, parent, &target);
        let (f, order) = (UserFn::new(&meta, f), blamed(&meta, self.order));
        let open = move |task: &Task, partition| {
            f.flat_map(task, each_group(task, &input, target.layout, partition, order.clone()))
        };
        Dataset::new(meta, pipe(open))
    }
}

pub(super) fn any_order<V>(_: &V, _: &V) -> Ordering {
    Ordering::Equal
}

/// The same order, whose panics name the operator of `meta`.
pub(super) fn blamed<V, O: Order<V>>(meta: &Meta, order: O) -> impl Order<V> + Clone + use<V, O> {
    let order: Arc<UserFn<O>> = UserFn::new(meta, order);
    move |a: &V, b: &V| order.call(|order| order(a, b))
}

pub(super) fn each_group<K: Key, V: Data, O: Order<V> + Clone>(
    task: &Task,
    input: &ShuffleInput<(K, V)>,
    layout: Layout,
    partition: usize,
    order: O,
) -> impl Iterator<Item = (K, Values<V>)> + use<K, V, O> {
    let pieces = input.pieces(task, layout, partition);
    let pieces = pieces.map(|piece| (piece, Batches::<(K, ())>::new(iter::empty())));
    groups(task, pieces, (order, any_order)).map(|Group { key, left, .. }| (key, left))
}

impl<K, V, P, O> fmt::Debug for Groups<K, V, P, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Groups").field(&self.pairs).finish()
    }
}
