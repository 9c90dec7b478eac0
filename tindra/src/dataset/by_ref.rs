//! A reduce whose keys are borrowed, and made only when they are new.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use tindra_executor::{StopFlag, Task, with_blame};
use tindra_lineage::{Determinism, Node};

use super::keyed::combined_by;
use super::{Dataset, Reduce, UserFn};
use crate::graph::{Meta, Pipe};
use crate::shuffle::{Aggregate, Combine, Combiner, Target};
use crate::{Data, Key};

/// The running totals of a [`reduce_by_ref`](Dataset::reduce_by_ref), to which its closure [adds](Self::add).
pub struct Tally<'a, 'b, K, V> {
    combiner: &'a mut Combiner<'b, K, V>,
    merge: &'a dyn Fn(V, V) -> V,
    stop: StopFlag<'a>,
    node: &'a Node,
}

impl<K: Key, V: Data> Tally<'_, '_, K, V> {
    /// Merges `value` into the total for `key`, which is borrowed: a `&str` for a `String`, say. An owned key is made
    /// only when the task needs one. As in a `HashMap`, the two forms of a key must hash alike.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let lines = engine.parallelize(["to be or not to be".to_owned()], 1);
    /// let counts = lines.reduce_by_ref(
    ///     |line, counts| line.split(' ').for_each(|word| counts.add(word, 1_u64)),
    ///     |a, b| a + b,
    /// );
    /// assert_eq!(counts.lookup("be".to_owned()).wait()?, [2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[inline]
    pub fn add<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, value: V)
    where
        K: Borrow<Q> + for<'q> From<&'q Q>,
    {
        if !self.stop.should_stop() {
            self.combiner.add_borrowed(key, value, self.merge);
        }
    }

    /// Runs user code that adds to it.
    #[inline(always)]
    pub(crate) fn fill_by(&mut self, emit: impl FnOnce(&mut Self)) {
        with_blame(self.node, || emit(self));
    }
}

impl<K, V> fmt::Debug for Tally<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tally").finish_non_exhaustive()
    }
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Like [`reduce_by_key`](Dataset::reduce_by_key), but with keys that are borrowed from the records, which saves an
    /// allocation for each repeated key.
    ///
    /// `emit` is called for each record, and [adds](Tally::add) any number of keys and values. `merge` combines two
    /// values of one key, and must be associative and commutative.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let paths = engine.parallelize(["/a/1", "/a/2"].map(String::from), 2);
    /// let hits = paths.reduce_by_ref(|path, hits| hits.add(&path[..2], 1), |a, b| a + b);
    /// let hits: Vec<(String, u64)> = hits.collect().wait()?;
    /// assert_eq!(hits, [("/a".into(), 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by_ref<K: Key, V: Data>(
        self,
        emit: impl Fn(T, &mut Tally<'_, '_, K, V>) + Send + Sync + 'static,
        merge: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let parent = self.pipe;
        reduced_by_ref(&self.meta, merge, move |task, partition, tally| {
            parent.open(task, partition).for_each(|record| tally.fill_by(|all| emit(record, all)));
        })
    }
}

/// The totals of what `fill` adds for each partition of `input`.
#[track_caller]
pub(crate) fn reduced_by_ref<K: Key, V: Data, M, F>(
    input: &Meta,
    merge: M,
    fill: F,
) -> Dataset<(K, V), impl Pipe<Item = (K, V)> + use<K, V, M, F>>
where
    M: Fn(V, V) -> V + Send + Sync + 'static,
    F: Fn(&Task, usize, &mut Tally<'_, '_, K, V>) + Send + Sync + 'static,
{
    // The keys are new, so no partitioner of the input holds for them.
    let keyed = input.then("key_by_ref").by_record().build();
    let target = Target::for_inputs(&[&keyed]);
    let meta =
        target.operator("reduce_by_ref", &[&keyed]).determinism(Determinism::Unordered).build();
    let (combine, node) = (UserFn::new(&meta, Reduce(merge)), Arc::clone(&keyed.node));
    let merge = Aggregate::merging(Arc::clone(&combine));
    let feed = move |task: &Task, partition, combiner: &mut Combiner<'_, K, V>| {
        let merge = &|a, b| combine.merge(a, b);
        fill(task, partition, &mut Tally { combiner, merge, stop: task.stop_flag(), node: &node });
    };
    combined_by(meta, target, Arc::new(feed), merge)
}
