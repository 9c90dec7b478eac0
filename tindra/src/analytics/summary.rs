//! Running values that take in records and merge, for a key or for a whole dataset alike.

use std::marker::PhantomData;

use crate::Data;
use crate::shuffle::Combine;

/// A summary of values of type `V`, whose size does not grow with their number. The default is of none.
pub(super) trait Summary<V>: Data + Default {
    fn add(&mut self, value: V);
    fn merge(&mut self, other: Self);

    fn of(values: impl Iterator<Item = V>) -> Self {
        let mut summary = Self::default();
        values.for_each(|value| summary.add(value));
        summary
    }
}

/// Combines values into an `S`.
pub(super) struct Summarize<S>(pub(super) PhantomData<fn() -> S>);

impl<V, S: Summary<V>> Combine<V> for Summarize<S> {
    type Combiner = S;

    fn create(&self, value: V) -> S {
        self.add(S::default(), value)
    }

    fn add(&self, mut summary: S, value: V) -> S {
        summary.add(value);
        summary
    }

    fn merge(&self, mut first: S, second: S) -> S {
        first.merge(second);
        first
    }
}
