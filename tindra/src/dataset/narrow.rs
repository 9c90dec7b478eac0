//! Operators that work record by record. They fuse into one loop.

use std::ops::AddAssign;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::Determinism;

use super::{Dataset, UserFn, partition_output};
use crate::graph::{Meta, Pipe, pipe};
use crate::reuse::Content;
use crate::{Accumulator, BoxError, Data};

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Replaces each record with what `f` makes of it. To change only the values of pairs, prefer
    /// [`map_values`](Self::map_values), which can save a shuffle.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..3, 2).map(|n| n * 2).collect().wait()?, [0, 2, 4]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        let meta = self.meta.then("map").by_record().build();
        self.map_as(meta, f)
    }

    /// Keeps the records for which `keep` returns true. The dataset keeps its partitioner.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..5, 2).filter(|n| n % 2 == 1).collect().wait()?, [1, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn filter(
        self,
        keep: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Dataset<T, impl Pipe<Item = T>> {
        let meta = self.meta.then_keeping_keys("filter").by_record().build();
        let (parent, keep) = (self.pipe, UserFn::new(&meta, keep));
        let open = move |task: &Task, partition| {
            let keep = Arc::clone(&keep);
            parent.open(task, partition).filter(move |record| keep.call(|keep| keep(record)))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Replaces each record with what `f` makes of it, and drops those for which it returns `None`.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..4, 2).filter_map(|n| n.checked_sub(2)).collect().wait()?, [0, 1]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        f: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        let meta = self.meta.then("filter_map").by_record().build();
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let f = Arc::clone(&f);
            parent.open(task, partition).filter_map(move |record| f.call(|f| f(record)))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Replaces each record with all the items that `f` returns for it.
    ///
    /// They cannot borrow from the record. To split a line into words, collect them into a `Vec<String>`, or count them
    /// with [`reduce_by_ref`](Self::reduce_by_ref).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..3, 2).flat_map(|n| 0..n).collect().wait()?, [0, 0, 1]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<U, I>(
        self,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>>
    where
        U: Send + 'static,
        I: IntoIterator<Item = U> + 'static,
    {
        let meta = self.meta.then("flat_map").by_record().build();
        self.flat_map_as(meta, f)
    }

    /// Like [`map`](Self::map), for a function that may fail. An `Err` fails the task. Once that has no attempts left,
    /// the job fails with [`TaskFailed`](crate::ErrorKind::TaskFailed), whose `source` is the error.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.parallelize(["1", "x"].map(String::from), 1).try_map(|text| text.parse::<u8>());
    /// assert!(numbers.sum().wait().unwrap_err().message().contains("invalid digit"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U, E>(
        self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>>
    where
        U: Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let meta = self.meta.then("try_map").by_record().build();
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let (f, records, task) = (Arc::clone(&f), parent.open(task, partition), task.clone());
            records.map_while(move |record| {
                f.call(|f| f(record)).map_err(|error| f.fail(&task, error.into())).ok()
            })
        };
        Dataset::new(meta, pipe(open))
    }

    /// Turns each record into the pair `(key, record)`, for the operators that work by key.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(4..6, 1).key_by(|n| n % 2).collect().wait()?, [(0, 4), (1, 5)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn key_by<K: Send + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Dataset<(K, T), impl Pipe<Item = (K, T)>> {
        self.keyed_for_shuffle(move |record| (key(&record), record))
    }

    /// Passes each record on unchanged, and adds what `measure` returns for it to an [`Accumulator`]. A record counts
    /// once, however often it is computed.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let bytes = engine.accumulator::<usize>();
    /// let words = engine.parallelize(["ab", "c"].map(String::from), 2).accumulate(&bytes, |word| word.len());
    /// words.count().wait()?;
    /// words.count().wait()?;
    /// assert_eq!(bytes.value(), 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn accumulate<A, F>(
        self,
        accumulator: &Accumulator<A>,
        measure: F,
    ) -> Dataset<T, impl Pipe<Item = T> + use<T, P, A, F>>
    where
        A: Data + Default + AddAssign,
        F: Fn(&T) -> A + Send + Sync + 'static,
    {
        let meta = self.meta.then_keeping_keys("accumulate").by_record().build();
        let (parent, measure, accumulator) =
            (self.pipe, UserFn::new(&meta, measure), accumulator.clone());
        let open = move |task: &Task, partition| {
            let (context, measure, accumulator) =
                (measure.context(task, partition), Arc::clone(&measure), accumulator.clone());
            // Even an empty partition replaces what an earlier computation of it added.
            accumulator.add(&context, A::default());
            let adder = context.clone();
            let records = parent
                .open(task, partition)
                .inspect(move |record| accumulator.add(&adder, measure.call(|f| f(record))));
            partition_output(context, records)
        };
        Dataset::new(meta, pipe(open))
    }

    /// Declares that computing this again may give other records, say because it reads a clock, draws random numbers or
    /// depends on the order of shuffled records.
    ///
    /// When part of a shuffle is lost, as when a worker dies, the engine usually computes only that part again. After
    /// this it computes the whole shuffle again and restarts the stages that read it, so that no result mixes two
    /// versions of the records.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let stamped = engine.range(0..4, 2).map(|n| (std::process::id(), n)).indeterminate();
    /// assert_eq!(stamped.group_by_key().count().wait()?, 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn indeterminate(self) -> Self {
        Dataset::new(
            self.meta
                .then_keeping_keys("indeterminate")
                .by_record()
                .determinism(Determinism::Indeterminate)
                .content(Content::Unknown)
                .build(),
            self.pipe,
        )
    }

    /// Makes the pairs for a keyed operator to shuffle.
    #[track_caller]
    pub(super) fn keyed_for_shuffle<U: Send + 'static>(
        self,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        let meta = self.meta.then("key_by").by_record().build();
        self.map_as(meta, f)
    }

    /// Maps, as the operator that `meta` describes.
    pub(crate) fn map_as<U: Send + 'static>(
        self,
        meta: Meta,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let f = Arc::clone(&f);
            parent.open(task, partition).map(move |record| f.call(|f| f(record)))
        };
        Dataset::new(meta, pipe(open))
    }

    fn flat_map_as<U, I>(
        self,
        meta: Meta,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>>
    where
        U: Send + 'static,
        I: IntoIterator<Item = U> + 'static,
    {
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| f.flat_map(task, parent.open(task, partition));
        Dataset::new(meta, pipe(open))
    }
}

impl<K: Send + 'static, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Replaces the value of each pair. Unlike `map`, it cannot change the keys, so the dataset keeps its partitioner
    /// and the next operator by key may need no shuffle.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([('a', 1)], 1).map_values(|n| n + 1).collect().wait()?, [('a', 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map_values<W: Send + 'static>(
        self,
        f: impl Fn(V) -> W + Send + Sync + 'static,
    ) -> Dataset<(K, W), impl Pipe<Item = (K, W)>> {
        let meta = self.meta.then_keeping_keys("map_values").by_record().build();
        self.map_as(meta, move |(key, value)| (key, f(value)))
    }

    /// Replaces each pair with one for each item that `f` returns, all with the same key. The dataset keeps its
    /// partitioner.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let spread = engine.parallelize([('a', 2)], 1).flat_map_values(|n| 0..n);
    /// assert_eq!(spread.collect().wait()?, [('a', 0), ('a', 1)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<W, I>(
        self,
        f: impl Fn(V) -> I + Send + Sync + 'static,
    ) -> Dataset<(K, W), impl Pipe<Item = (K, W)>>
    where
        K: Clone,
        W: Send + 'static,
        I: IntoIterator<Item = W> + 'static,
    {
        let meta = self.meta.then_keeping_keys("flat_map_values").by_record().build();
        self.flat_map_as(meta, move |(key, value)| {
            f(value).into_iter().map(move |value| (key.clone(), value))
        })
    }

    /// Maps the values as the last step of the operator that made them.
    pub(crate) fn finish_values<W: Send + 'static>(
        self,
        f: impl Fn(V) -> W + Send + Sync + 'static,
    ) -> Dataset<(K, W), impl Pipe<Item = (K, W)>> {
        let meta = self.meta.clone();
        self.map_as(meta, move |(key, value)| (key, f(value)))
    }

    /// The key of each pair.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([('a', 1)], 1).keys().collect().wait()?, ['a']);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn keys(self) -> Dataset<K, impl Pipe<Item = K>> {
        let meta = self.meta.then("keys").by_record().build();
        self.map_as(meta, |(key, _)| key)
    }

    /// The value of each pair.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([('a', 1)], 1).values().collect().wait()?, [1]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn values(self) -> Dataset<V, impl Pipe<Item = V>> {
        let meta = self.meta.then("values").by_record().build();
        self.map_as(meta, |(_, value)| value)
    }
}
