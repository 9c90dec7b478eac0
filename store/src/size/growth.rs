//! Follows the size of values that a closure of the user's keeps growing.
//!
//! The closure may add any amount at each call, whatever it is given. So now and then one call is
//! measured, before and after, and the calls that follow are taken to add as much. Measuring is
//! spaced by its own cost, which keeps that constant for each call.

use super::{Size, measure, tighten};
use crate::Record;

const LEAST_GAP: usize = 16;
/// Growth of less than this is not worth measuring everything again.
const NEGLIGIBLE: usize = 16 << 10;
/// However little they seem to grow, all values are measured after this many calls for each part.
const CALLS_PER_STEP: usize = 8;

/// The heap of one running value, or of all those in a table.
#[derive(Default)]
pub struct Growth {
    measured: usize,
    /// What measuring them all takes.
    steps: usize,
    /// The estimated growth, and the calls, since then.
    grown: usize,
    calls: usize,
    each_call: usize,
    until_sample: usize,
}

impl Growth {
    /// The estimate, in bytes.
    #[inline]
    pub fn heap(&self) -> usize {
        self.measured + self.grown
    }

    /// Counts a new value.
    #[inline]
    pub fn add(&mut self, size: Size) {
        self.measured += size.heap;
        self.steps += size.steps + 1;
    }

    /// Calls `grow` on one of the values, which takes in something that holds `given` bytes.
    #[inline]
    pub fn fold<T: Record>(&mut self, value: T, given: usize, grow: impl FnOnce(T) -> T) -> T {
        self.calls += 1;
        let before = (self.until_sample == 0).then(|| measure(&value).heap);
        let value = grow(value);
        match before {
            Some(before) => self.on_sample(before, measure(&value)),
            None => self.until_sample -= 1,
        }
        self.grown += self.each_call.max(given);
        value
    }

    #[cold]
    fn on_sample(&mut self, before: usize, after: Size) {
        self.each_call = after.heap.saturating_sub(before);
        // Uneven gaps, so that keys that take turns are all seen.
        let jitter = self.calls.wrapping_mul(0x9e37_79b9) >> 16;
        self.until_sample = LEAST_GAP + after.steps + jitter % LEAST_GAP;
    }

    /// Whether it is time to [`remeasure`](Self::remeasure). The values' table takes `beside` bytes.
    #[inline]
    pub fn is_stale(&self, beside: usize) -> bool {
        self.grown > (self.measured + beside) / 2 + NEGLIGIBLE
            || self.calls > CALLS_PER_STEP * (self.steps + LEAST_GAP)
    }

    /// Replaces the estimate by a measurement of all the values.
    #[cold]
    pub fn remeasure<'a, T: Record>(&mut self, values: impl Iterator<Item = &'a mut T>) {
        let mut fresh = Self { until_sample: self.until_sample, ..Self::default() };
        // Only growth can have brought spare capacity with it.
        let has_grown = self.grown > NEGLIGIBLE;
        values.for_each(|value| fresh.add(if has_grown { tighten(value) } else { measure(value) }));
        fresh.each_call = fresh.measured.saturating_sub(self.measured) / self.calls.max(1);
        *self = fresh;
    }
}
