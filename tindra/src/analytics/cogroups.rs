//! Each key's values in two datasets as two streams, for a closure of the user's.

use std::cmp::Ordering;
use std::{fmt, iter};

use tindra_executor::Task;
use tindra_lineage::Rereading;

use super::groups::{any_order, blamed};
use super::{Order, Values};
use crate::dataset::{Pair, UserFn};
use crate::graph::{Pipe, pipe};
use crate::shuffle::{Group, groups};
use crate::{Data, Dataset, Key};

/// Two datasets whose values are about to be streamed, key by key, to a closure. See
/// [`Dataset::cogroups`].
#[must_use = "it does nothing until `map` or `flat_map` makes a dataset"]
pub struct Cogroups<K, V, W, L, R> {
    left: Dataset<(K, V)>,
    right: Dataset<(K, W)>,
    left_order: L,
    right_order: R,
}

impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Like [`groups`](Self::groups), for each key of either dataset: the closure gets its values in
    /// this one and in `other`. It can read the two in turns, and both may be of any size.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (clicks, sales) = (engine.parallelize([('a', 5), ('a', 1)], 2), engine.parallelize([('a', 3)], 1));
    /// let before_first_sale = clicks.cogroups(sales).sorted().map(|_user, clicks, mut sales| {
    ///     let first_sale = sales.next().unwrap_or(u32::MAX);
    ///     clicks.take_while(|time| *time < first_sale).count()
    /// });
    /// assert_eq!(before_first_sale.collect().wait()?, [('a', 1)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cogroups<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Cogroups<K, V, W, impl Order<V>, impl Order<W>> {
        let (left, right) = (self.boxed(), other.boxed());
        Cogroups { left, right, left_order: any_order, right_order: any_order }
    }
}

impl<K: Key, V: Data, W: Data, L: Order<V>, R: Order<W>> Cogroups<K, V, W, L, R> {
    /// Sorts each key's values on both sides, least first, before the closure sees them.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # let left = engine.parallelize([('a', 5_u32), ('a', 1)], 1);
    /// # let right = engine.parallelize([('a', 3_u32)], 1);
    /// // The key 'a' has 5 and 1 on the left, and 3 on the right.
    /// let values = left.cogroups(right).sorted().flat_map(|_, left, right| left.chain(right));
    /// assert_eq!(values.collect().wait()?, [('a', 1), ('a', 5), ('a', 3)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted(self) -> Cogroups<K, V, W, impl Order<V>, impl Order<W>>
    where
        V: Ord,
        W: Ord,
    {
        self.sorted_by(V::cmp, W::cmp)
    }

    /// Sorts each key's values by a comparison for each side, least first. Equal values come in no particular order.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let bids = engine.parallelize([('a', 1_u32), ('a', 5)], 1);
    /// let asks = engine.parallelize([('a', 8_u32), ('a', 6)], 1);
    /// let best_first = bids.cogroups(asks).sorted_by(|a, b| b.cmp(a), u32::cmp);
    /// let best = best_first.map(|_, bids, asks| bids.zip(asks).next());
    /// assert_eq!(best.collect().wait()?, [('a', Some((5, 6)))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted_by<A, B>(self, left: A, right: B) -> Cogroups<K, V, W, A, B>
    where
        A: Fn(&V, &V) -> Ordering + Send + Sync + 'static,
        B: Fn(&W, &W) -> Ordering + Send + Sync + 'static,
    {
        Cogroups { left: self.left, right: self.right, left_order: left, right_order: right }
    }

    /// Sorts each key's values by what a function for each side returns for them, least first. Those are called for
    /// each comparison. Equal values come in no particular order.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let bids = engine.parallelize([('a', 1_u32), ('a', 5)], 1);
    /// let asks = engine.parallelize([('a', 8_u32), ('a', 6)], 1);
    /// let best_first = bids.cogroups(asks).sorted_by_key(|bid| std::cmp::Reverse(*bid), |ask| *ask);
    /// let best = best_first.map(|_, bids, asks| bids.zip(asks).next());
    /// assert_eq!(best.collect().wait()?, [('a', Some((5, 6)))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn sorted_by_key<A: Ord, B: Ord>(
        self,
        left: impl Fn(&V) -> A + Send + Sync + 'static,
        right: impl Fn(&W) -> B + Send + Sync + 'static,
    ) -> Cogroups<K, V, W, impl Order<V>, impl Order<W>> {
        self.sorted_by(move |a, b| left(a).cmp(&left(b)), move |a, b| right(a).cmp(&right(b)))
    }

    /// Pairs each key with what `f` makes of its values on both sides. Either side may be empty, and `f` need not read
    /// them to the end.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let clicks = engine.parallelize([('a', 5_u32), ('a', 1)], 1);
    /// let sales = engine.parallelize([('a', 3_u32)], 1);
    /// let counts = clicks.cogroups(sales).map(|_, clicks, sales| (clicks.count(), sales.count()));
    /// assert_eq!(counts.collect().wait()?, [('a', (2, 1))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        f: impl Fn(&K, Values<V>, Values<W>) -> U + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        self.apply("cogroups.map", move |Group { key, left, right }| {
            let made = f(&key, left, right);
            iter::once((key, made))
        })
    }

    /// Pairs each key with each item that `f` gives for its values on both sides. It may return a lazy iterator over
    /// them, so the output of a key may be of any size too.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (starts, ends) = (engine.parallelize([('a', 1_u32)], 1), engine.parallelize([('a', 4_u32)], 1));
    /// let spans = starts.cogroups(ends).flat_map(|_, starts, ends| starts.zip(ends));
    /// assert_eq!(spans.collect().wait()?, [('a', (1, 4))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<U: Send + 'static, I: IntoIterator<Item = U> + 'static>(
        self,
        f: impl Fn(&K, Values<V>, Values<W>) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        self.apply("cogroups.flat_map", move |Group { key, left, right }| {
            f(&key, left, right).into_iter().map(move |made| (key.clone(), made))
        })
    }

    #[track_caller]
    fn apply<U: Send + 'static, I: Iterator<Item = (K, U)> + 'static>(
        self,
        name: &'static str,
        f: impl Fn(Group<K, V, W>) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, U), impl Pipe<Item = (K, U)>> {
        let pair = Pair::new(self.left, self.right);
        let meta = pair.operator(name).rereading(Rereading::Unsafe).build();
        let (inputs, f) = (pair.into_inputs(&meta), UserFn::new(&meta, f));
        let orders = (blamed(&meta, self.left_order), blamed(&meta, self.right_order));
        let open = move |task: &Task, partition| {
            f.flat_map(task, groups(task, inputs.pieces(task, partition), orders.clone()))
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<K, V, W, L, R> fmt::Debug for Cogroups<K, V, W, L, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cogroups").field(&self.left).field(&self.right).finish()
    }
}
