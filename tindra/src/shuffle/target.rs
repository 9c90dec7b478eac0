//! Where a keyed operator sends each key, and Spark's choice of that from its inputs.

use std::any::Any;
use std::mem::needs_drop;
use std::ops::Deref;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::{Dependency, Mapping, Partitioning, ShuffleId};

use super::output::hashing_of;
use super::{Layout, Placing, hash};
use crate::graph::{Meta, NO_PARTITIONS, Operator};
use crate::{Data, Key};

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
    pub(super) partitioning: Partitioning,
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
