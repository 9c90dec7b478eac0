//! The ways in which operators say how values combine.

use super::UserFn;
use crate::Data;
use crate::shuffle::Combine;

/// Create, add and merge.
pub(super) struct Functions<A, B, M>(pub(super) A, pub(super) B, pub(super) M);

impl<V: Data, C: Data, A, B, M> Combine<V> for Functions<A, B, M>
where
    A: Fn(V) -> C + Send + Sync + 'static,
    B: Fn(C, V) -> C + Send + Sync + 'static,
    M: Fn(C, C) -> C + Send + Sync + 'static,
{
    type Combiner = C;

    fn create(&self, value: V) -> C {
        self.0(value)
    }

    fn add(&self, combiner: C, value: V) -> C {
        self.1(combiner, value)
    }

    fn merge(&self, first: C, second: C) -> C {
        self.2(first, second)
    }
}

pub(crate) struct Reduce<F>(pub(crate) F);

impl<V: Data, F: Fn(V, V) -> V + Send + Sync + 'static> Combine<V> for Reduce<F> {
    type Combiner = V;

    fn create(&self, value: V) -> V {
        value
    }

    fn add(&self, combiner: V, value: V) -> V {
        self.0(combiner, value)
    }

    fn merge(&self, first: V, second: V) -> V {
        self.0(first, second)
    }
}

impl<V: Data, F: Combine<V>> Combine<V> for UserFn<F> {
    type Combiner = F::Combiner;

    #[inline]
    fn create(&self, value: V) -> F::Combiner {
        self.call(|f| f.create(value))
    }

    #[inline]
    fn add(&self, combiner: F::Combiner, value: V) -> F::Combiner {
        self.call(|f| f.add(combiner, value))
    }

    #[inline]
    fn merge(&self, first: F::Combiner, second: F::Combiner) -> F::Combiner {
        self.call(|f| f.merge(first, second))
    }
}
