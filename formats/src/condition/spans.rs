//! Sorted ranges of values, searched by halves.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::Span;

#[derive(Clone)]
pub struct Spans<K>(pub Vec<Span<K>>);

impl<K: PartialOrd> Spans<K> {
    pub fn new(mut spans: Vec<Span<K>>) -> Self {
        fn start<K>(span: &Span<K>) -> Option<&K> {
            if let Included(low) | Excluded(low) = &span.low { Some(low) } else { None }
        }
        spans.sort_by(|a, b| start(a).partial_cmp(&start(b)).unwrap_or(Ordering::Equal));
        Self(spans)
    }

    /// NaN is only in a span that has no bounds.
    #[inline]
    pub fn contains<Q: PartialOrd + ?Sized>(&self, value: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.overlaps(value, value)
    }

    /// Whether it may hold a value from `least` to `most`.
    #[inline]
    pub fn overlaps<Q: PartialOrd + ?Sized>(&self, least: &Q, most: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        let reaches = |span: &Span<K>| match &span.high {
            Included(high) => least <= high.borrow(),
            Excluded(high) => least < high.borrow(),
            Unbounded => true,
        };
        let first = self.0.partition_point(|span| !reaches(span));
        self.0.get(first).is_some_and(|span| match &span.low {
            Included(low) => low.borrow() <= most,
            Excluded(low) => low.borrow() < most,
            Unbounded => true,
        })
    }
}
