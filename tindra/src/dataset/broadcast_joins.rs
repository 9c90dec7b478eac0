//! Joins with no shuffle, in which every task has all of the smaller dataset.

use std::iter;
use std::sync::{Arc, OnceLock};

use tindra_executor::Task;

use super::Dataset;
use crate::graph::{Meta, Pipe, Prelude, pipe};
use crate::job::Gathered;
use crate::shuffle::{BroadcastTable, Keys, Link, hash};
use crate::{Data, Key};

#[expect(clippy::type_complexity, reason = "the types are those of the other joins")]
impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Like [`join`](Self::join), but every task looks keys up in all of `small`, so this dataset is not shuffled.
    ///
    /// The first action collects `small` in a job of its own. It must fit in half of the memory budget, as any
    /// [collected](Self::collect) result must. It then stays in memory, and pushes other data to disk.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('a', 30), ('b', 40)], 2), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.broadcast_join(pets).collect().wait()?, [('a', (30, true))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_join<W: Data>(
        self,
        small: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (V, W)), impl Pipe<Item = (K, (V, W))>> {
        self.join_broadcast("broadcast_join", small, |found| found)
    }

    /// Like [`broadcast_join`](Self::broadcast_join), but also keeps the pairs of this dataset that have no match, with
    /// `None`.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('a', 30), ('b', 40)], 2), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.broadcast_left_outer_join(pets).collect().wait()?, [('a', (30, Some(true))), ('b', (40, None))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_left_outer_join<W: Data>(
        self,
        small: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (V, Option<W>)), impl Pipe<Item = (K, (V, Option<W>))>> {
        self.join_broadcast("broadcast_left_outer_join", small, Some)
    }

    /// Keeps the pairs whose key is not in `small`: an anti join, with no shuffle. The keys of `small` are held in
    /// memory, as for [`broadcast_join`](Self::broadcast_join).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (all, banned) = (engine.parallelize([('a', 1), ('b', 2)], 2), engine.parallelize([('a', ())], 1));
    /// assert_eq!(all.broadcast_subtract_by_key(banned).collect().wait()?, [('b', 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[doc(alias = "broadcast_anti_join")]
    #[track_caller]
    pub fn broadcast_subtract_by_key<W: Send + 'static>(
        self,
        small: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let (meta, keys) =
            self.with_broadcast("broadcast_subtract_by_key", small.keys(), |key| key);
        let left = self.pipe;
        let open = move |task: &Task, partition| {
            let keys = keys.open(task);
            let is_kept =
                move |key: &K| keys.as_ref().is_some_and(|keys| keys.first(key).is_none());
            left.open(task, partition).filter(move |(key, _)| is_kept(key))
        };
        Dataset::new(meta, pipe(open))
    }

    /// `shape` says what a match, or the lack of one, becomes in the output, if anything.
    #[track_caller]
    fn join_broadcast<W: Data, O: Send + 'static>(
        self,
        name: &'static str,
        small: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
        shape: impl Fn(Option<W>) -> Option<O> + Copy + Send + Sync + 'static,
    ) -> Dataset<(K, (V, O)), impl Pipe<Item = (K, (V, O))>> {
        let (meta, small) = self.with_broadcast(name, small, |(key, _)| key);
        let left = self.pipe;
        let open = move |task: &Task, partition| {
            let (small, mut left, mut current) =
                (small.open(task), left.open(task, partition), None);
            task.checked(iter::from_fn(move || {
                let small = small.as_ref()?;
                loop {
                    let (link, (key, value)) = match current.take() {
                        Some((link, pair)) => (Some(link), pair),
                        None => left.next().map(|pair| (small.first(&pair.0), pair))?,
                    };
                    if let Some(next) = link.and_then(|link| small.table().after(link)) {
                        current = Some((next, (key.clone(), value.clone())));
                    }
                    let found = link.map(|link| small.records()[link.position].1.clone());
                    if let Some(found) = shape(found) {
                        return Some((key, (value, found)));
                    }
                }
            }))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Starts an operator on this dataset, whose tasks can look up all of `small` by its `key`.
    #[track_caller]
    fn with_broadcast<T: Data, F: Fn(&T) -> &K>(
        &self,
        name: &'static str,
        small: Dataset<T, impl Pipe<Item = T>>,
        key: F,
    ) -> (Meta, Arc<Small<T, F>>) {
        let records = Prelude::new("broadcast", &small.meta, small.collect_job(), Gathered::join);
        let operator = self.meta.then_keeping_keys(name).by_record();
        let mut meta = operator.same_engine(&small.meta).build();
        records.needed_by(&mut meta);
        (meta, Arc::new(Small { records, key, table: OnceLock::new() }))
    }
}

/// The dataset that is broadcast, and this process's table of it.
struct Small<T, F> {
    records: Prelude<Vec<T>>,
    key: F,
    table: OnceLock<BroadcastTable>,
}

/// One whose table has been built.
struct Opened<T, F>(Arc<Small<T, F>>);

impl<K: Key, T: Data, F: Fn(&T) -> &K> Small<T, F> {
    /// `None` if the task must end.
    fn open(self: &Arc<Self>, task: &Task) -> Option<Opened<T, F>> {
        let records = self.records.get(task)?;
        let key = |position: usize| (self.key)(&records[position]);
        let keys = Keys {
            count: records.len(),
            hash: &|position| hash(key(position)),
            are_equal: &|a, b| key(a) == key(b),
        };
        let table = self.table.get_or_init(|| BroadcastTable::new(task, records.len()));
        table.build(task, &keys).then(|| Opened(Arc::clone(self)))
    }
}

impl<K: Key, T: Data, F: Fn(&T) -> &K> Opened<T, F> {
    #[inline]
    fn records(&self) -> &[T] {
        self.0.records.peek().expect("it has been opened")
    }

    #[inline]
    fn table(&self) -> &BroadcastTable {
        self.0.table.get().expect("it has been opened")
    }

    #[inline]
    fn first(&self, key: &K) -> Option<Link> {
        let records = self.records();
        self.table().first(hash(key), |position| (self.0.key)(&records[position]) == key)
    }
}
