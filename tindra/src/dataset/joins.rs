//! Wide operators on two datasets. An input that is already partitioned as needed is not shuffled.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tindra_executor::Task;
use tindra_lineage::Determinism;

use super::Dataset;
use super::combiners::Functions;
use super::keyed::{appended, by_key, pushed};
use crate::graph::{Batches, Meta, Pipe, Prelude, pipe};
use crate::job::Gathered;
use crate::shuffle::{Combine, Input, Keep, Layout, Sides, Target, aggregate, join, pieces};
use crate::{Data, Key};

const INNER: Keep = Keep { matches: true, lone_left: false, lone_right: false };
const BOTH: &str = "the join keeps only rows that have this side";

#[expect(clippy::type_complexity, reason = "the types are the ones that users know from Spark")]
impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Pairs each value with each value of `other` that has the same key.
    ///
    /// `other` is put in hash tables, so let it be the smaller. Any size works, and so does one hot key.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('a', 30), ('b', 40)], 1), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.join(pets).collect().wait()?, [('a', (30, true))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn join<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (V, W)), impl Pipe<Item = (K, (V, W))>> {
        Pair::new("join", None, self, other)
            .join(INNER, |left, right| (left.expect(BOTH), right.expect(BOTH)))
    }

    /// Like [`join`](Self::join), and keeps the pairs of this dataset that have no match.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('b', 40)], 1), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.left_outer_join(pets).collect().wait()?, [('b', (40, None))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn left_outer_join<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (V, Option<W>)), impl Pipe<Item = (K, (V, Option<W>))>> {
        Pair::new("left_outer_join", None, self, other)
            .join(Keep { lone_left: true, ..INNER }, |left, right| (left.expect(BOTH), right))
    }

    /// Like [`join`](Self::join), and keeps the pairs of `other` that have no match.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('b', 40)], 1), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.right_outer_join(pets).collect().wait()?, [('a', (None, true))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn right_outer_join<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (Option<V>, W)), impl Pipe<Item = (K, (Option<V>, W))>> {
        Pair::new("right_outer_join", None, self, other)
            .join(Keep { lone_right: true, ..INNER }, |left, right| (left, right.expect(BOTH)))
    }

    /// Like [`join`](Self::join), and keeps the pairs of both that have no match.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (ages, pets) = (engine.parallelize([('b', 40)], 1), engine.parallelize([('a', true)], 1));
    /// assert_eq!(ages.full_outer_join(pets).collect().wait()?, [('b', (Some(40), None)), ('a', (None, Some(true)))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn full_outer_join<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (Option<V>, Option<W>)), impl Pipe<Item = (K, (Option<V>, Option<W>))>> {
        Pair::new("full_outer_join", None, self, other)
            .join(Keep { lone_left: true, lone_right: true, ..INNER }, |left, right| (left, right))
    }

    /// The pairs whose key is not in `other`. Its partitioning depends on this dataset alone.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (all, banned) = (engine.parallelize([('a', 1), ('b', 2)], 1), engine.parallelize([('a', ())], 1));
    /// assert_eq!(all.subtract_by_key(banned).collect().wait()?, [('b', 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn subtract_by_key<W: Send + 'static>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        // With no partitions of its own, it still needs one to send `other` to.
        let target = if self.partitions() == 0 && self.meta.shuffle_partitions.is_none() {
            Target::by_hash(other.partitions().min(1))
        } else {
            Target::for_inputs(&[&self.meta])
        };
        let meta = other.meta.clone();
        let pair = Pair::new(
            "subtract_by_key",
            Some(target),
            self,
            other.map_as(meta, |(key, _)| (key, ())),
        );
        pair.join(Keep { matches: false, lone_left: true, lone_right: false }, |left, _| {
            left.expect(BOTH)
        })
    }

    /// For each key of either dataset, its values in this one and in `other`, which must fit in memory.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let groups = engine.parallelize([('a', 1), ('a', 1)], 1).cogroup(engine.parallelize([('a', true)], 1));
    /// assert_eq!(groups.collect().wait()?, [('a', (vec![1, 1], vec![true]))]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn cogroup<W: Data>(
        self,
        other: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Dataset<(K, (Vec<V>, Vec<W>)), impl Pipe<Item = (K, (Vec<V>, Vec<W>))>> {
        let add = |(left, right), value| match value {
            Side::Left(value) => (pushed(left, value), right),
            Side::Right(value) => (left, pushed(right, value)),
        };
        let merge =
            |a: (Vec<V>, Vec<W>), b: (Vec<V>, Vec<W>)| (appended(a.0, b.0), appended(a.1, b.1));
        Pair::new("cogroup", None, self, other).combine(Functions(
            move |value| add((Vec::new(), Vec::new()), value),
            add,
            merge,
        ))
    }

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
        let index = |parts: Vec<Gathered<(K, W)>>| {
            let mut table: HashMap<K, Vec<W>, foldhash::fast::FixedState> = HashMap::default();
            Gathered::join(parts)?.into_iter().for_each(|(key, value)| {
                table.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(value)
            });
            Ok(table.into_iter().map(|(key, values)| (key, Arc::from(values))).collect::<HashMap<
                K,
                Arc<[W]>,
                foldhash::fast::FixedState,
            >>())
        };
        let right = small.pipe;
        let table = Prelude::new(
            "broadcast",
            &small.meta,
            move |task, partition| Gathered::of(task, right.open(task, partition)),
            index,
        );
        let mut meta =
            self.meta.then_keeping_keys("broadcast_join").same_engine(&small.meta).build();
        table.needed_by(&mut meta);
        let left = self.pipe;
        let open = move |task: &Task, partition| {
            let (table, reader) = (table.clone(), task.clone());
            task.checked(left.open(task, partition).flat_map(move |(key, value)| {
                let found = |key: &K| table.get(&reader).and_then(|table| table.get(key));
                // One match is the common case, and is taken without touching a shared count.
                let (last, others) = match found(&key) {
                    Some(values) if values.len() == 1 => (Some(values[0].clone()), None),
                    Some(values) => (
                        values.last().cloned(),
                        Some((Arc::clone(values), key.clone(), value.clone())),
                    ),
                    None => (None, None),
                };
                let others = others.into_iter().flat_map(|(values, key, value)| {
                    (0..values.len() - 1)
                        .map(move |at| (key.clone(), (value.clone(), values[at].clone())))
                });
                others.chain(last.map(|last| (key, (value, last))))
            }))
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<T: Key, P: Pipe<Item = T>> Dataset<T, P> {
    /// The records that are in both datasets, each once.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([1, 2, 2], 2).intersection(engine.parallelize([2, 3], 1)).collect().wait()?, [2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn intersection(
        self,
        other: Dataset<T, impl Pipe<Item = T>>,
    ) -> Dataset<T, impl Pipe<Item = T>> {
        let keyed = |record| (record, ());
        let pair = Pair::new(
            "intersection",
            None,
            self.keyed_for_shuffle(keyed),
            other.keyed_for_shuffle(keyed),
        );
        let bit = |side| if matches!(side, Side::Left(())) { 1_u8 } else { 2 };
        let sides = pair.combine(Functions(bit, move |seen, side| seen | bit(side), |a, b| a | b));
        sides.filter_map(|(record, seen)| (seen == 3).then_some(record))
    }

    /// The records that are not in `other`, as often as they are in this dataset.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([1, 1, 2], 1).subtract(engine.parallelize([2], 1)).collect().wait()?, [1, 1]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn subtract(
        self,
        other: Dataset<T, impl Pipe<Item = T>>,
    ) -> Dataset<T, impl Pipe<Item = T>> {
        self.keyed_for_shuffle(|record| (record, ()))
            .subtract_by_key(other.map(|record| (record, ())))
            .keys()
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Side<V, W> {
    Left(V),
    Right(W),
}

/// Two inputs, brought to one partitioning.
struct Pair<K, V, W> {
    meta: Meta,
    inputs: Inputs<K, V, W>,
}

struct Inputs<K, V, W> {
    left: Input<(K, V)>,
    right: Input<(K, W)>,
    layout: Layout,
}

impl<K: Key, V: Data, W: Data> Pair<K, V, W> {
    #[track_caller]
    fn new(
        name: &'static str,
        target: Option<Target<K>>,
        left: Dataset<(K, V), impl Pipe<Item = (K, V)>>,
        right: Dataset<(K, W), impl Pipe<Item = (K, W)>>,
    ) -> Self {
        let metas = [&left.meta, &right.meta];
        let target = target.unwrap_or_else(|| Target::for_inputs(&metas));
        // Even without a shuffle, spilling changes the order.
        let meta = target.operator(name, &metas).determinism(Determinism::Unordered).build();
        let inputs = Inputs {
            left: by_key(&meta, 0, left.pipe, &target),
            right: by_key(&meta, 1, right.pipe, &target),
            layout: target.layout,
        };
        Self { meta, inputs }
    }

    fn join<O: Send + 'static>(
        self,
        keep: Keep,
        shape: impl Fn(Option<V>, Option<W>) -> O + Copy + Send + Sync + 'static,
    ) -> Dataset<(K, O), impl Pipe<Item = (K, O)>> {
        let open = move |task: &Task, partition| {
            join(task, self.inputs.pieces(task, partition), keep)
                .map(move |(key, left, right)| (key, shape(left, right)))
        };
        Dataset::new(self.meta, pipe(open))
    }

    fn combine<F: Combine<Side<V, W>>>(
        self,
        combine: F,
    ) -> Dataset<(K, F::Combiner), impl Pipe<Item = (K, F::Combiner)>> {
        let combine = Arc::new(combine);
        let tagged = |(left, right): Sides<K, V, W>| {
            let left = left.map(|batch| {
                batch.into_iter().map(|(key, value)| (key, Side::Left(value))).collect()
            });
            Batches::new(left.chain(right.map(|batch| {
                batch.into_iter().map(|(key, value)| (key, Side::Right(value))).collect()
            })))
        };
        let open = move |task: &Task, partition| {
            aggregate(task, self.inputs.pieces(task, partition).map(tagged), Arc::clone(&combine))
        };
        Dataset::new(self.meta, pipe(open))
    }
}

impl<K: Key, V: Data, W: Data> Inputs<K, V, W> {
    fn pieces(
        &self,
        task: &Task,
        partition: usize,
    ) -> impl Iterator<Item = Sides<K, V, W>> + use<K, V, W> {
        let (left, right) = (
            self.left.open(task, self.layout, partition),
            self.right.open(task, self.layout, partition),
        );
        let pieces = pieces(self.layout.buckets_of(partition), |buckets| {
            Some(left.records(buckets.clone())? + right.records(buckets)?)
        });
        let task = task.clone();
        pieces.map(move |buckets| {
            (left.batches(&task, buckets.clone()), right.batches(&task, buckets))
        })
    }
}
