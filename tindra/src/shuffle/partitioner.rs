//! Rules that place keys, and Spark's choice of one for a keyed operator.

use std::any::Any;
use std::fmt;
use std::mem::needs_drop;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tindra_executor::Task;
use tindra_lineage::{Dependency, Failure, FailureKind, Mapping, Partitioning, ShuffleId};

use super::output::hashing_of;
use super::{Layout, Placing, hash};
use crate::graph::{Meta, NO_PARTITIONS, Operator};
use crate::{Data, Key};

/// A rule that says which partition each key goes to. See [`Dataset::partition_by`](crate::Dataset::partition_by).
///
/// Two datasets that have the same partitioner can be joined with no further shuffle.
pub struct Partitioner<K>(pub(crate) Target<K>);

impl<K> Partitioner<K> {
    /// Places each key by its hash, as operators by key do by default. All such partitioners with the same number of
    /// partitions count as the same.
    ///
    /// ```
    /// # use tindra::Partitioner;
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([(1_u64, ()), (1, ())], 2).partition_by(Partitioner::hash(4));
    /// let sizes = pairs.write_shuffles().wait()?.remove(0);
    /// assert_eq!(sizes.len(), 4);
    /// assert!(sizes.contains(&2)); // equal keys are together
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn hash(partitions: usize) -> Self {
        Self(Target::by_hash(partitions))
    }

    /// Places each key in the partition that `place` returns. If that is not less than `partitions`, the job fails with
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// It counts as the same only as its own clones, so clone one partitioner for both sides of a join.
    ///
    /// ```
    /// # use tindra::Partitioner;
    /// # let engine = tindra::Engine::new()?;
    /// let by_tens = Partitioner::custom(2, |key: &u64| *key as usize / 10);
    /// let pairs = engine.parallelize([(15_u64, ()), (3, ())], 1).partition_by(by_tens);
    /// assert_eq!(pairs.collect().wait()?, [(3, ()), (15, ())]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn custom(partitions: usize, place: impl Fn(&K) -> usize + Send + Sync + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let partitioning =
            Partitioning::Custom { partitions, id: NEXT_ID.fetch_add(1, Ordering::Relaxed) };
        Self(Target::located(partitioning, move |task, key| match place(key) {
            partition if partition < partitions => partition,
            partition => {
                let message = format!(
                    "a custom partitioner returned {partition}, but has only {partitions} partitions"
                );
                task.fail(Failure::new(FailureKind::InvalidJob, message));
                0
            }
        }))
    }
}

impl<K> Clone for Partitioner<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Partitioner<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.partitioning.fmt(f)
    }
}

type Locate<K> = dyn Fn(&Task, &K) -> usize + Send + Sync;

struct Locator<K>(Box<Locate<K>>);

/// The partitioning that an operator's output will have.
pub(crate) struct Target<K> {
    any: AnyTarget,
    /// `None` for a hash.
    locator: Option<Arc<Locator<K>>>,
}

/// A [`Locator`] of any keys.
type Placement = Option<Arc<dyn Any + Send + Sync>>;

/// What does not depend on the type of a target's keys.
#[derive(Clone, Copy)]
pub(crate) struct AnyTarget {
    partitioning: Partitioning,
    pub(crate) layout: Layout,
}

impl<K> Target<K> {
    pub(crate) fn by_hash(partitions: usize) -> Self {
        Self { any: AnyTarget::by_hash(partitions), locator: None }
    }

    pub(crate) fn located(
        partitioning: Partitioning,
        locate: impl Fn(&Task, &K) -> usize + Send + Sync + 'static,
    ) -> Self {
        Self {
            any: AnyTarget::new(partitioning),
            locator: Some(Arc::new(Locator(Box::new(locate)))),
        }
    }
}

impl<K: 'static> Target<K> {
    /// Starts an operator whose inputs are brought to this partitioning, and which has it too.
    #[track_caller]
    pub(crate) fn operator<'a>(&self, name: &'static str, inputs: &[&'a Meta]) -> Operator<'a> {
        self.any.operator(name, inputs, self.locator.clone().map(|locator| locator as _))
    }

    /// What the user asked for; else the largest partitioned input's partitioner, unless it is
    /// ten times too small; else a hash into as many partitions as the largest input has.
    pub(crate) fn for_inputs(inputs: &[&Meta]) -> Self {
        let (any, placement) = AnyTarget::for_inputs(inputs);
        let Some(placement) = placement else { return Self { any, locator: None } };
        let locator = placement.downcast().expect("what keeps a partitioner keeps the key's type");
        Self { any, locator: Some(locator) }
    }
}

impl AnyTarget {
    fn new(partitioning: Partitioning) -> Self {
        Self { partitioning, layout: Layout::of(partitioning.partitions()) }
    }

    fn by_hash(partitions: usize) -> Self {
        Self::new(Partitioning::Hash { partitions })
    }

    fn for_inputs(inputs: &[&Meta]) -> (Self, Placement) {
        if let Some(partitions) = inputs.iter().find_map(|input| input.shuffle_partitions) {
            return (Self::by_hash(partitions), None);
        }
        let size = |input: &&Meta| input.node.partitions();
        let most = inputs.iter().map(size).max().unwrap_or(0);
        // Reversed, so that the first wins a tie.
        let best = inputs
            .iter()
            .copied()
            .rev()
            .filter(|input| input.node.partitioning().is_some())
            .max_by_key(size);
        best.filter(|best| most < 10 * size(best))
            .and_then(|best| Some((Self::new(best.node.partitioning()?), best.placement.clone())))
            .unwrap_or_else(|| (Self::by_hash(most), None))
    }

    /// An input that is partitioned this way already needs no shuffle, unless its stage is too long.
    fn edge(&self, input: &Meta) -> Dependency {
        match input.node.partitioning() == Some(self.partitioning) && !input.node.should_end_stage()
        {
            true => Dependency::Narrow(Arc::clone(&input.node), Mapping::OneToOne),
            false => Dependency::Shuffle(Arc::clone(&input.node), ShuffleId(input.core.next_id())),
        }
    }

    #[track_caller]
    fn operator<'a>(
        &self,
        name: &'static str,
        inputs: &[&'a Meta],
        placement: Placement,
    ) -> Operator<'a> {
        let partitions = self.partitioning.partitions();
        let has_room = partitions > 0 || inputs.iter().all(|input| input.node.partitions() == 0);
        let operator = Operator::new(&inputs[0].core, name, partitions)
            .partitioned(Some(self.partitioning), placement)
            .require(has_room, || NO_PARTITIONS.into());
        let add_input =
            |operator: Operator<'a>, input: &&'a Meta| operator.input(input, self.edge(input));
        inputs.iter().fold(operator, add_input).dividing()
    }
}

impl<K> Deref for Target<K> {
    type Target = AnyTarget;

    #[inline]
    fn deref(&self) -> &AnyTarget {
        &self.any
    }
}

impl<K: Key> Target<K> {
    #[inline(always)]
    pub(crate) fn bucket(&self, task: &Task, hash: u64, key: &K) -> u32 {
        let by_hash = self.layout.by_hash(hash);
        let Some(locator) = &self.locator else { return by_hash };
        // A copy, or the key would be put on the stack for every record, whether or not this is reached.
        let partition = match const { needs_drop::<K>() } {
            true => (locator.0)(task, key),
            false => (locator.0)(task, &key.clone()),
        };
        self.layout.moved_to(partition, by_hash)
    }

    /// How pairs find their buckets: as `finish` makes them of those of their keys.
    pub(crate) fn placing_by<V: Data>(&self, finish: fn(Layout, u32) -> u32) -> Placing {
        let target = self.clone();
        let place = move |task: &Task, (key, _): &(K, V)| {
            finish(target.layout, target.bucket(task, hash(key), key))
        };
        Placing { hashing: self.locator.is_none().then_some(hashing_of::<K>), ..Placing::by(place) }
    }

    pub(crate) fn placing<V: Data>(&self) -> Placing {
        self.placing_by::<V>(|_, bucket| bucket)
    }
}

impl<K> Clone for Target<K> {
    fn clone(&self) -> Self {
        Self { any: self.any, locator: self.locator.clone() }
    }
}
