//! When things were last used, on a clock that only counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A moment. Only their order means anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tick(u64);

impl Tick {
    /// Later than any use.
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

/// A moment that threads share.
#[derive(Debug, Default)]
pub(crate) struct Stamp(AtomicU64);

impl Stamp {
    pub(crate) fn at(tick: Tick) -> Self {
        Self(tick.0.into())
    }

    pub(crate) fn get(&self) -> Tick {
        Tick(self.0.load(Relaxed))
    }

    /// Moves it on to `tick`, and returns what it was. Mostly this only reads.
    pub(crate) fn raise(&self, tick: Tick) -> Tick {
        let before = self.get();
        if before < tick { Tick(self.0.fetch_max(tick.0, Relaxed)) } else { before }
    }

    /// As a clock: returns a moment that is later than all so far.
    pub(crate) fn advance(&self) -> Tick {
        Tick(self.0.fetch_add(1, Relaxed) + 1)
    }
}
