//! Wide operators on two datasets. An input that is already partitioned as needed is not shuffled.

use super::Dataset;
use super::combiners::Functions;
use super::keyed::{appended, pushed};
use super::pair::{Pair, Side};
use crate::graph::Pipe;
use crate::shuffle::{Keep, Target};
use crate::{Data, Key};

const INNER: Keep = Keep { matches: true, ..Keep::NOTHING };
const BOTH: &str = "the join keeps only rows that have this side";

#[expect(clippy::type_complexity, reason = "the types are the ones that users know from Spark")]
impl<K: Key, V: Data, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Pairs each value with each value of `other` that has the same key: an inner join. The rows come in no particular
    /// order.
    ///
    /// Each side is shuffled, unless its keys are placed as needed already. Each task builds its hash tables on the
    /// smaller side, so either may come first. Inputs of any size work, and so does one key with most of the records.
    /// If `other` is small, [`broadcast_join`](Self::broadcast_join) needs no shuffle.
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
        Pair::new(self, other)
            .join("join", INNER, |left, right| (left.expect(BOTH), right.expect(BOTH)))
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
        Pair::new(self, other).join(
            "left_outer_join",
            Keep { lone_left: true, ..INNER },
            |left, right| (left.expect(BOTH), right),
        )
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
        Pair::new(self, other).join(
            "right_outer_join",
            Keep { lone_right: true, ..INNER },
            |left, right| (left, right.expect(BOTH)),
        )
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
        Pair::new(self, other).join(
            "full_outer_join",
            Keep { lone_left: true, lone_right: true, ..INNER },
            |left, right| (left, right),
        )
    }

    /// Keeps the pairs whose key is not in `other`: an anti join. Unlike a join's, the number of its partitions follows
    /// from this dataset alone.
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
        let target = if self.meta.node.partitions() == 0 && self.meta.shuffle_partitions.is_none() {
            Target::by_hash(other.meta.node.partitions().min(1))
        } else {
            Target::for_inputs(&[&self.meta])
        };
        let pair = Pair::with_target(target, self, other.finish_values(drop));
        let keep = Keep { lone_left: true, ..Keep::NOTHING };
        pair.join("subtract_by_key", keep, |left, _| left.expect(BOTH))
    }

    /// Gathers, for each key of either dataset, its values in this one and its values in `other`.
    ///
    /// One key's values must fit in half of the memory budget, or the job fails with
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory). [`cogroups`](Self::cogroups) takes any number.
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
        Pair::new(self, other).combine(
            "cogroup",
            Functions(move |value| add((Vec::new(), Vec::new()), value), add, merge),
        )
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
        const IN_LEFT: u8 = 1;
        const IN_RIGHT: u8 = 2;
        let keyed = |record| (record, ());
        let pair = Pair::new(self.keyed_for_shuffle(keyed), other.keyed_for_shuffle(keyed));
        let bit = |side| if matches!(side, Side::Left(())) { IN_LEFT } else { IN_RIGHT };
        let sides = pair.combine(
            "intersection",
            Functions(bit, move |seen, side| seen | bit(side), |a, b| a | b),
        );
        sides.filter_map(|(record, seen)| (seen == (IN_LEFT | IN_RIGHT)).then_some(record))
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
