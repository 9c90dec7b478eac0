//! Operators that work record by record. They fuse into one loop.

use std::iter;
use std::ops::AddAssign;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::Determinism;

use super::{Dataset, UserFn, partition_output};
use crate::graph::{Meta, Pipe, pipe};
use crate::{Accumulator, BoxError, Data};

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Replaces each record.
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
        let meta = self.meta.then("map").build();
        self.map_as(meta, f)
    }

    /// Keeps the records for which `keep` holds, and the partitioner.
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
        let meta = self.meta.then_keeping_keys("filter").build();
        let (parent, keep) = (self.pipe, UserFn::new(&meta, keep));
        let open = move |task: &Task, partition| {
            let keep = Arc::clone(&keep);
            parent.open(task, partition).filter(move |record| keep.call(|keep| keep(record)))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Replaces each record, and drops those that give `None`.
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
        let meta = self.meta.then("filter_map").build();
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let f = Arc::clone(&f);
            parent.open(task, partition).filter_map(move |record| f.call(|f| f(record)))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Replaces each record with any number of them. What `f` returns must own its contents.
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
        let meta = self.meta.then("flat_map").build();
        self.flat_map_as(meta, f)
    }

    /// Replaces each record, or fails the task with the error, which becomes the job's error's source.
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
        let meta = self.meta.then("try_map").build();
        let (parent, f) = (self.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let (f, records, task) = (Arc::clone(&f), parent.open(task, partition), task.clone());
            records.map_while(move |record| {
                f.call(|f| f(record)).map_err(|error| f.fail(&task, error.into())).ok()
            })
        };
        Dataset::new(meta, pipe(open))
    }

    /// Pairs each record with a key.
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

    /// Keeps each record with probability `fraction`, from 0 to 1. The same seed and the same input
    /// in the same order give the same sample.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let tenth = engine.range(0..10_000, 4).sample(0.1, 7).count().wait()?;
    /// assert!((900..1100).contains(&tenth));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sample(self, fraction: f64, seed: u64) -> Dataset<T, impl Pipe<Item = T>> {
        let operator = self.meta.then_keeping_keys("sample").order_sensitive();
        let meta = operator
            .require((0.0..=1.0).contains(&fraction), || {
                format!("the fraction {fraction} is not from 0 to 1")
            })
            .build();
        let parent = self.pipe;
        let open = move |task: &Task, partition| {
            let mut random = fastrand::Rng::with_seed(crate::shuffle::hash(&(seed, partition)));
            parent.open(task, partition).filter(move |_| random.f64() < fraction)
        };
        Dataset::new(meta, pipe(open))
    }

    /// Passes each record on, and adds `measure` of it to an accumulator.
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
        let meta = self.meta.then_keeping_keys("accumulate").build();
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

    /// Declares that computing this again may give other records, say because it reads a clock,
    /// draws random numbers or depends on the order of shuffled records.
    ///
    /// If a shuffle of it is then lost in part, all of it is written again and its readers start
    /// over, so that no result mixes two versions.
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
                .determinism(Determinism::Indeterminate)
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
        let meta = self.meta.then("key_by").build();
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
        let open = move |task: &Task, partition| FlatMap {
            outer: parent.open(task, partition),
            inner: None::<I::IntoIter>,
            f: Arc::clone(&f),
            task: task.clone(),
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<K: Send + 'static, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Replaces each value. Unlike `map`, it keeps the partitioner, which can save a shuffle.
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
        let meta = self.meta.then_keeping_keys("map_values").build();
        self.map_as(meta, move |(key, value)| (key, f(value)))
    }

    /// Replaces each value with any number of them, and keeps the partitioner.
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
        let meta = self.meta.then_keeping_keys("flat_map_values").build();
        self.flat_map_as(meta, move |(key, value)| {
            f(value).into_iter().map(move |value| (key.clone(), value))
        })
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
        let meta = self.meta.then("keys").build();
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
        let meta = self.meta.then("values").build();
        self.map_as(meta, |(_, value)| value)
    }
}

/// Unlike the standard one, it can be stopped within one record's output, which may be endless.
struct FlatMap<O, I, F> {
    outer: O,
    inner: Option<I>,
    f: Arc<UserFn<F>>,
    task: Task,
}

impl<O: Iterator, I: IntoIterator, F: Fn(O::Item) -> I> Iterator for FlatMap<O, I::IntoIter, F> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        while !self.task.should_stop() {
            if let Some(record) =
                self.inner.as_mut().and_then(|inner| self.f.call(|_| inner.next()))
            {
                return Some(record);
            }
            self.inner = None;
            let record = self.outer.next()?;
            self.inner = Some(self.f.call(|f| f(record).into_iter()));
        }
        None
    }

    #[inline]
    fn fold<B, G: FnMut(B, I::Item) -> B>(self, start: B, mut step: G) -> B {
        let Self { outer, inner, f, task } = self;
        let mut drain = |total, mut inner: I::IntoIter| {
            iter::from_fn(|| if task.should_stop() { None } else { f.call(|_| inner.next()) })
                .fold(total, &mut step)
        };
        let start = inner.into_iter().fold(start, &mut drain);
        outer.fold(start, |total, record| drain(total, f.call(|f| f(record).into_iter())))
    }
}
