//! Chooses how a map task combines, from how often its keys have repeated so far.

/// A table is first judged at this many keys, while it still fits in the CPU's cache.
pub(super) const FIRST_TABLE_KEYS: usize = 7 << 12;
const MAX_TABLE_KEYS: usize = 7 << 17;
/// A table that will hold every key is worth filling, if its entries take no more than this.
const WHOLE_TABLE_BYTES: usize = 16 << 20;
/// The table is tried again after so many times its keys, since the keys may change.
const REST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Each record goes straight into the table.
    Direct,
    /// They go a group at a time, since the table is large and no keys are much commoner than the rest.
    Grouped,
    /// They pass through a sieve that holds back the commonest keys.
    Sifting,
    /// They are not combined.
    Bypass,
}

pub(super) struct Pace {
    pub(super) mode: Mode,
    /// The records since the table was last empty, or since it was put aside.
    pub(super) seen: usize,
    /// How many records it is put aside for.
    rest: usize,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { mode: Mode::Direct, seen: 0, rest: 0 }
    }

    /// For a table with `keys` entries of this `size` that has reached its `limit`: a higher one, if
    /// that would pay.
    pub(super) fn raise(&mut self, limit: usize, keys: usize, size: usize) -> Option<usize> {
        let hits = self.seen.saturating_sub(keys);
        let higher = higher_limit(limit, keys, hits, size)?;
        if hits < keys {
            self.mode = Mode::Grouped;
        }
        Some(higher)
    }

    /// Hears that a table of so many `keys` has been emptied.
    pub(super) fn on_flush(&mut self, keys: usize, can_sift: bool) {
        let hits = self.seen.saturating_sub(keys);
        self.mode = match () {
            () if 4 * hits < self.seen => Mode::Bypass,
            () if can_sift && hits < 2 * keys => Mode::Sifting,
            () => Mode::Direct,
        };
        (self.seen, self.rest) = (0, REST * keys);
    }

    /// How many records are to go past the table, for a caller that will count them itself.
    pub(super) fn take_rest(&mut self) -> usize {
        std::mem::replace(self, Self::new()).rest
    }

    /// Hears of records that have gone past the table.
    pub(super) fn on_passed(&mut self, records: usize) {
        self.seen += records;
        if self.seen >= self.rest {
            *self = Self::new();
        }
    }
}

fn higher_limit(limit: usize, keys: usize, hits: usize, size: usize) -> Option<usize> {
    // A larger table misses the cache more. That pays if keys repeat well, but not if so
    // well that few records get through as it is.
    if hits >= 2 * keys {
        return Some(limit * 2).filter(|_| hits < 6 * keys && limit < MAX_TABLE_KEYS);
    }
    // As with birthdays, the first repeats tell how many keys there are. A quarter is to spare.
    let all_keys = keys.saturating_mul(keys + hits).checked_div(2 * hits)? / 4 * 5;
    let fits = all_keys <= WHOLE_TABLE_BYTES / size.max(16);
    (limit == FIRST_TABLE_KEYS && all_keys > limit && fits).then_some(all_keys)
}
