//! Brings two datasets of pairs to one partitioning, for the operators that take both.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tindra_executor::Task;
use tindra_lineage::{Dependency, Determinism};

use super::Dataset;
use super::keyed::by_key;
use crate::graph::{Batches, Meta, Operator, Pipe, pipe};
use crate::shuffle::{Combine, Keep, PairInputs, Sides, Target, aggregate};
use crate::{Data, Key};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Side<V, W> {
    Left(V),
    Right(W),
}

pub(crate) struct Pair<K, V, W, P, Q> {
    left: Dataset<(K, V), P>,
    right: Dataset<(K, W), Q>,
    target: Target<K>,
}

impl<K: Key, V: Data, W: Data, P: Pipe<Item = (K, V)>, Q: Pipe<Item = (K, W)>> Pair<K, V, W, P, Q> {
    pub(crate) fn new(left: Dataset<(K, V), P>, right: Dataset<(K, W), Q>) -> Self {
        Self::with_target(Target::for_inputs(&[&left.meta, &right.meta]), left, right)
    }

    pub(super) fn with_target(
        target: Target<K>,
        left: Dataset<(K, V), P>,
        right: Dataset<(K, W), Q>,
    ) -> Self {
        Self { left, right, target }
    }

    #[track_caller]
    pub(crate) fn operator(&self, name: &'static str) -> Operator<'_> {
        // Even without a shuffle, spilling changes the order.
        self.target
            .operator(name, &[&self.left.meta, &self.right.meta])
            .determinism(Determinism::Unordered)
    }

    /// The inputs of the [operator](Self::operator) that became `meta`.
    pub(crate) fn into_inputs(self, meta: &Meta) -> PairInputs<K, V, W> {
        PairInputs {
            operator: meta.node.id(),
            left: by_key(meta, 0, self.left.pipe, &self.target),
            right: by_key(meta, 1, self.right.pipe, &self.target),
            layout: self.target.layout,
        }
    }

    #[track_caller]
    pub(super) fn join<O: Send + 'static>(
        self,
        name: &'static str,
        keep: Keep,
        shape: impl Fn(Option<V>, Option<W>) -> O + Copy + Send + Sync + 'static,
    ) -> Dataset<(K, O), impl Pipe<Item = (K, O)>> {
        let operator = self.operator(name);
        let keeps_lone_shuffled = match operator.edges() {
            [Dependency::Narrow(..), Dependency::Shuffle(..)] => Some(keep.lone_right),
            [Dependency::Shuffle(..), Dependency::Narrow(..)] => Some(keep.lone_left),
            _ => None,
        };
        let meta = match keeps_lone_shuffled {
            None => operator.build(),
            // A share of the narrow side cannot tell which of the other's rows have no match at all.
            Some(true) => operator.dividing_beside_narrow().build(),
            Some(false) => operator.dividing_beside_narrow().by_record().build(),
        };
        let inputs = self.into_inputs(&meta);
        let open = move |task: &Task, partition| {
            let rows = inputs.join(task, partition, keep);
            rows.map(move |(key, left, right)| (key, shape(left, right)))
        };
        Dataset::new(meta, pipe(open))
    }

    #[track_caller]
    pub(super) fn combine<F: Combine<Side<V, W>>>(
        self,
        name: &'static str,
        combine: F,
    ) -> Dataset<(K, F::Combiner), impl Pipe<Item = (K, F::Combiner)>> {
        let (meta, combine) = (self.operator(name).build(), Arc::new(combine));
        let inputs = self.into_inputs(&meta);
        let tagged = |(left, right): Sides<K, V, W>| {
            let left = left.map(|batch| {
                batch.into_iter().map(|(key, value)| (key, Side::Left(value))).collect()
            });
            Batches::new(left.chain(right.map(|batch| {
                batch.into_iter().map(|(key, value)| (key, Side::Right(value))).collect()
            })))
        };
        let open = move |task: &Task, partition| {
            aggregate(task, inputs.pieces(task, partition).map(tagged), Arc::clone(&combine))
        };
        Dataset::new(meta, pipe(open))
    }
}
