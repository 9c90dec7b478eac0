//! Joins with no shuffle, in which every task has all of the smaller dataset.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use foldhash::fast::FixedState;
use tindra_executor::Task;
use tindra_lineage::Failure;

use super::Dataset;
use crate::graph::{Meta, Pipe, Prelude, pipe};
use crate::job::Gathered;
use crate::{Data, Key};

type Table<K, W> = HashMap<K, Arc<[W]>, FixedState>;

#[expect(clippy::type_complexity, reason = "the types are those of the other joins")]
impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Like [`join`](Self::join), with no shuffle: the first action collects `small` in a job of its
    /// own, and every task gets a copy. It must fit in memory as a result would, and then counts
    /// against the budget as a broadcast does.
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

    /// Like [`left_outer_join`](Self::left_outer_join), in the way of [`broadcast_join`](Self::broadcast_join).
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

    /// The anti join: like [`subtract_by_key`](Self::subtract_by_key), in the way of
    /// [`broadcast_join`](Self::broadcast_join). Only the keys of `small` are collected.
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
        let index = |keys: Vec<K>| keys.into_iter().collect::<HashSet<K, FixedState>>();
        let (meta, keys) = self.with_broadcast("broadcast_subtract_by_key", small.keys(), index);
        let left = self.pipe;
        let open = move |task: &Task, partition| {
            let (keys, reader) = (keys.clone(), task.clone());
            left.open(task, partition)
                .filter(move |(key, _)| keys.get(&reader).is_some_and(|keys| !keys.contains(key)))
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
        let (meta, table) = self.with_broadcast(name, small, by_key);
        let left = self.pipe;
        let open = move |task: &Task, partition| {
            let (table, reader) = (table.clone(), task.clone());
            task.checked(left.open(task, partition).flat_map(move |(key, value)| {
                let found = table.get(&reader).and_then(|table| table.get(&key));
                let last = shape(found.and_then(|values| values.last().cloned()));
                // One match is the common case, and is taken without touching a shared count.
                let others = found.filter(|values| values.len() > 1);
                let others = others.map(|values| (Arc::clone(values), key.clone(), value.clone()));
                let others = others.into_iter().flat_map(move |(values, key, value)| {
                    let matches = (0..values.len() - 1).map(move |at| values[at].clone());
                    let matches = matches.filter_map(move |other| shape(Some(other)));
                    matches.map(move |other| (key.clone(), (value.clone(), other)))
                });
                others.chain(last.map(|last| (key, (value, last))))
            }))
        };
        Dataset::new(meta, pipe(open))
    }

    /// Starts an operator on this dataset, whose tasks can read the `index` of all of `small`.
    #[track_caller]
    fn with_broadcast<T: Data, I: Data>(
        &self,
        name: &'static str,
        small: Dataset<T, impl Pipe<Item = T>>,
        index: impl Fn(Vec<T>) -> I + Send + Sync + 'static,
    ) -> (Meta, Prelude<I>) {
        let finish = move |parts| Ok::<_, Box<Failure>>(index(Gathered::join(parts)?));
        let index = Prelude::new("broadcast", &small.meta, small.collect_job(), finish);
        let operator = self.meta.then_keeping_keys(name).by_record();
        let mut meta = operator.same_engine(&small.meta).build();
        index.needed_by(&mut meta);
        (meta, index)
    }
}

fn by_key<K: Key, W>(pairs: Vec<(K, W)>) -> Table<K, W> {
    let mut table: HashMap<K, Vec<W>, FixedState> = HashMap::default();
    for (key, value) in pairs {
        table.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(value);
    }
    table.into_iter().map(|(key, values)| (key, Arc::from(values))).collect()
}
