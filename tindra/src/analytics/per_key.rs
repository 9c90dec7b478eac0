//! Aggregates of each key's values. All of them combine values before the shuffle.

use std::cmp::{self, Ordering};
use std::fmt;
use std::iter::{self, Sum};
use std::marker::PhantomData;
use std::sync::Arc;

use tindra_executor::{BlockWriter, Task};
use tindra_lineage::Determinism;

use super::distinct::DistinctSketch;
use super::groups::each_group;
use super::quantiles::{QuantileSketch, Ranks, Sortable};
use super::stats::Mean;
use super::summary::{Summarize, Summary};
use super::{Number, Order, Stats};
use crate::dataset::{Reduce, SAMPLE_LOTS, by_lot, keep_top};
use crate::graph::{Pipe, pipe};
use crate::shuffle::{Combine, Combiner, Outlet, ShuffleInput, Target, hash};
use crate::{Data, Dataset, Key};

const NOT_EMPTY: &str = "a key has at least one value";

/// Pairs whose values are about to be aggregated for each key. See [`Dataset::per_key`].
#[must_use = "it does nothing until one of its methods makes a dataset"]
pub struct PerKey<K, V, P> {
    pairs: Dataset<(K, V), P>,
}

impl<K: Key, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Aggregates each key's values: follow it with a method of [`PerKey`], such as `sum`, `mean` or `top`.
    ///
    /// Those have the names of the actions that aggregate a whole dataset, but each gives a lazy dataset with one pair
    /// for each key. As in [`reduce_by_key`](Self::reduce_by_key), values are combined before the shuffle, and the
    /// result is partitioned by key.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let prices = engine.parallelize([('a', 1), ('a', 2)], 2);
    /// assert_eq!(prices.per_key().mean().collect().wait()?, [('a', 1.5)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn per_key(self) -> PerKey<K, V, P> {
        PerKey { pairs: self }
    }
}

impl<K: Key, V: Send + 'static, P: Pipe<Item = (K, V)>> PerKey<K, V, P> {
    /// How many values each key has.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().count().collect().wait()?, [('a', 4)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count(self) -> Dataset<(K, u64), impl Pipe<Item = (K, u64)>> {
        self.pairs.map_values(|_| 1).reduce_as("per_key.count", |a, b| a + b)
    }
}

impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> PerKey<K, V, P> {
    /// The sum of each key's values, as `Iterator::sum` gives it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().sum().collect().wait()?, [('a', 14)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(self) -> Dataset<(K, V), impl Pipe<Item = (K, V)>>
    where
        V: Sum,
    {
        self.pairs.reduce_as("per_key.sum", |a, b| [a, b].into_iter().sum())
    }

    /// Each key's least value.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().min().collect().wait()?, [('a', 1)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min(self) -> Dataset<(K, V), impl Pipe<Item = (K, V)>>
    where
        V: Ord,
    {
        self.pairs.reduce_as("per_key.min", V::min)
    }

    /// Each key's least value by `compare`. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 2.0), ('a', 0.5)], 2);
    /// assert_eq!(pairs.per_key().min_by(f64::total_cmp).collect().wait()?, [('a', 0.5)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by(
        self,
        compare: impl Fn(&V, &V) -> Ordering + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.pairs.reduce_as("per_key.min_by", move |a, b| cmp::min_by(a, b, &compare))
    }

    /// Each key's value for which `key` is least. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 4), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().min_by_key(|n| n % 4).collect().wait()?, [('a', 4)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by_key<S: Ord>(
        self,
        key: impl Fn(&V) -> S + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.pairs.reduce_as("per_key.min_by_key", move |a, b| cmp::min_by_key(a, b, &key))
    }

    /// Each key's greatest value.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().max().collect().wait()?, [('a', 5)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max(self) -> Dataset<(K, V), impl Pipe<Item = (K, V)>>
    where
        V: Ord,
    {
        self.pairs.reduce_as("per_key.max", V::max)
    }

    /// Each key's greatest value by `compare`. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 2.0), ('a', 0.5)], 2);
    /// assert_eq!(pairs.per_key().max_by(f64::total_cmp).collect().wait()?, [('a', 2.0)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max_by(
        self,
        compare: impl Fn(&V, &V) -> Ordering + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.pairs.reduce_as("per_key.max_by", move |a, b| cmp::max_by(a, b, &compare))
    }

    /// Each key's value for which `key` is greatest. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 4), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().max_by_key(|n| n % 4).collect().wait()?, [('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max_by_key<S: Ord>(
        self,
        key: impl Fn(&V) -> S + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        self.pairs.reduce_as("per_key.max_by_key", move |a, b| cmp::max_by_key(a, b, &key))
    }

    /// Each key's `n` greatest values, greatest first.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().top(3).collect().wait()?, [('a', vec![5, 5, 3])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top(self, n: usize) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>>
    where
        V: Ord,
    {
        self.top_as("per_key.top", n, V::cmp)
    }

    /// Each key's `n` greatest values by `compare`, greatest first. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 2.0), ('a', 0.5)], 2);
    /// assert_eq!(pairs.per_key().top_by(1, f64::total_cmp).collect().wait()?, [('a', vec![2.0])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by(
        self,
        n: usize,
        compare: impl Fn(&V, &V) -> Ordering + Send + Sync + 'static,
    ) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>> {
        self.top_as("per_key.top_by", n, compare)
    }

    /// Each key's `n` values for which `key` is greatest, greatest first. Of equal ones, any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().top_by_key(2, |n| -n).collect().wait()?, [('a', vec![1, 3])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by_key<S: Ord>(
        self,
        n: usize,
        key: impl Fn(&V) -> S + Send + Sync + 'static,
    ) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>> {
        self.top_as("per_key.top_by_key", n, move |a: &V, b: &V| key(a).cmp(&key(b)))
    }

    /// `n` of each key's values, chosen as by [`Dataset::take_sample`].
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().take_sample(2, 7).map_values(|sample| sample.len()).collect().wait()?, [('a', 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn take_sample(
        self,
        n: usize,
        seed: u64,
    ) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>> {
        let drawn = self.pairs.with_lots(SAMPLE_LOTS, seed);
        let meta = drawn.meta.clone();
        let drawn = drawn.map_as(meta, |(lot, (key, value))| (key, (lot, value)));
        let chosen = drawn.per_key().top_as("per_key.take_sample", n, by_lot);
        chosen.finish_values(|chosen| chosen.into_iter().map(|(_, value)| value).collect())
    }

    /// How many distinct values each key has. It takes two shuffles, and any number of values.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().count_distinct().collect().wait()?, [('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count_distinct(self) -> Dataset<(K, u64), impl Pipe<Item = (K, u64)>>
    where
        V: Key,
    {
        // The first shuffle is by key and value, which spreads a hot key.
        let (target, distinct) = (Target::for_inputs(&[&self.pairs.meta]), self.pairs.distinct());
        distinct.map_values(|_| 1).combine_to(
            target,
            "per_key.count_distinct",
            Reduce(|a, b| a + b),
        )
    }

    /// An estimate of how many distinct values each key has, with one shuffle. It is as accurate as
    /// [`Dataset::approx_count_distinct`].
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().approx_count_distinct().collect().wait()?, [('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn approx_count_distinct(self) -> Dataset<(K, u64), impl Pipe<Item = (K, u64)>>
    where
        V: Key,
    {
        self.summarize("per_key.approx_count_distinct", |sketch: DistinctSketch| sketch.count())
    }

    #[track_caller]
    fn top_as(
        self,
        name: &'static str,
        n: usize,
        compare: impl Order<V>,
    ) -> Dataset<(K, Vec<V>), impl Pipe<Item = (K, Vec<V>)>> {
        let compare = Arc::new(compare);
        let candidates = self.pairs.combine_as(name, Top { n, compare: Arc::clone(&compare) });
        candidates.finish_values(move |mut best| {
            keep_top(&mut best, n, &*compare);
            best
        })
    }

    #[track_caller]
    fn summarize<S: Summary<V>, O: Send + 'static>(
        self,
        name: &'static str,
        finish: impl Fn(S) -> O + Send + Sync + 'static,
    ) -> Dataset<(K, O), impl Pipe<Item = (K, O)>> {
        self.pairs.combine_as(name, Summarize(PhantomData)).finish_values(finish)
    }
}

impl<K: Key, V: Number, P: Pipe<Item = (K, V)>> PerKey<K, V, P> {
    /// The mean of each key's values.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().mean().collect().wait()?, [('a', 3.5)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn mean(self) -> Dataset<(K, f64), impl Pipe<Item = (K, f64)>> {
        self.summarize("per_key.mean", |mean: Mean| mean.value())
    }

    /// The summary statistics of each key's values.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().stats().map_values(|stats| stats.max()).collect().wait()?, [('a', 5.0)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn stats(self) -> Dataset<(K, Stats), impl Pipe<Item = (K, Stats)>> {
        self.summarize("per_key.stats", |stats: Option<Stats>| stats.expect(NOT_EMPTY))
    }

    /// Each key's exact quantiles, as by [`Dataset::quantiles`]. Equal values are combined before the shuffle. One task
    /// sorts a key's distinct values, on disk if need be.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().quantiles([0.5, 1.0]).collect().wait()?, [('a', vec![4.0, 5.0])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn quantiles<R: IntoIterator<Item = f64>>(
        self,
        ranks: R,
    ) -> Dataset<(K, Vec<f64>), impl Pipe<Item = (K, Vec<f64>)> + use<K, V, P, R>> {
        self.quantiles_as("per_key.quantiles", Ranks::new(ranks))
    }

    /// Estimates of each key's quantiles, as accurate as those of [`Dataset::approx_quantiles`].
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([('a', 1), ('a', 5), ('a', 5), ('a', 3)], 2);
    /// assert_eq!(pairs.per_key().approx_quantiles([0.5]).collect().wait()?, [('a', vec![4.0])]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn approx_quantiles<R: IntoIterator<Item = f64>>(
        self,
        ranks: R,
    ) -> Dataset<(K, Vec<f64>), impl Pipe<Item = (K, Vec<f64>)> + use<K, V, P, R>> {
        let ranks = Ranks::new(ranks);
        let mistake = ranks.mistake();
        let finish = move |sketch: QuantileSketch| sketch.quantiles(&ranks).expect(NOT_EMPTY);
        self.summarize("per_key.approx_quantiles", finish).refusing(mistake)
    }

    #[track_caller]
    pub(super) fn quantiles_as(
        self,
        name: &'static str,
        ranks: Ranks,
    ) -> Dataset<(K, Vec<f64>), impl Pipe<Item = (K, Vec<f64>)>> {
        // Each value is counted under `None` too. That sorts first, so a key's total is known in time.
        let counted =
            self.pairs.flat_map_values(|value| [(None, 1), (Some(Sortable::new(value)), 1)]);
        let target = Target::for_inputs(&[&counted.meta]);
        let meta =
            target.operator(name, &[&counted.meta]).determinism(Determinism::Unordered).build();
        let (layout, mistake) = (target.layout, ranks.mistake());
        let placing = target.placing::<Counted>();
        let input = ShuffleInput::new(
            &meta,
            0,
            counted.pipe,
            placing,
            move |parent, task, partition, out| {
                shuffle_counts(task, parent.open(task, partition), &target, out);
            },
        );
        let open = move |task: &Task, partition| {
            let (groups, ranks) =
                (each_group(task, &input, layout, partition, Counted::cmp), ranks.clone());
            groups.map(move |(key, values)| {
                let mut values = values.peekable();
                let totals = iter::from_fn(|| values.next_if(|(value, _)| value.is_none()));
                let count = totals.map(|(_, count)| count).sum();
                let sorted = values.filter_map(|(value, times)| Some((value?, times)));
                (key, ranks.of_sorted(count, sorted))
            })
        };
        Dataset::new(meta, pipe(open)).refusing(mistake)
    }
}

/// A value, or `None` for any, and how often it comes.
type Counted = (Option<Sortable>, u64);

/// Combines by key and value, but places by key alone.
fn shuffle_counts<K: Key>(
    task: &Task,
    records: impl Iterator<Item = (K, Counted)>,
    target: &Target<K>,
    out: &mut BlockWriter<(K, Counted)>,
) {
    let records = records.map(|(key, (value, times))| ((key, value), times));
    let mut write = |((key, value), times)| {
        out.push(target.bucket(task, hash(&key), &key), (key, (value, times)));
    };
    let mut combiner = Combiner::before_shuffle(task, Outlet::Each(&mut write));
    combiner.add_all(records, &Reduce(|a, b| a + b));
    combiner.finish();
}

/// Keeps up to twice `n` candidates, so that sorting them costs little for each.
struct Top<C> {
    n: usize,
    compare: Arc<C>,
}

impl<V: Data, C: Order<V>> Combine<V> for Top<C> {
    type Combiner = Vec<V>;

    fn create(&self, value: V) -> Vec<V> {
        vec![value]
    }

    fn add(&self, mut best: Vec<V>, value: V) -> Vec<V> {
        best.push(value);
        if best.len() / 2 >= self.n {
            keep_top(&mut best, self.n, &*self.compare);
        }
        best
    }

    fn merge(&self, first: Vec<V>, second: Vec<V>) -> Vec<V> {
        second.into_iter().fold(first, |best, value| self.add(best, value))
    }
}

impl<K, V, P> fmt::Debug for PerKey<K, V, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PerKey").field(&self.pairs).finish()
    }
}
