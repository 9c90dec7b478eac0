//! Adds up chunks by bucket, when only the range of buckets that each lies in is known.

use std::iter;
use std::ops::Range;

use crate::block::OftenOne;
use crate::block::chunk::Outline;

/// Amounts are kept with so many binary places.
const FRACTION_BITS: u32 = 20;

/// What an index needs to know of some chunks. The tallies of its parts add up to that of a shuffle.
pub(super) struct Tally {
    records: Spread,
    /// The footprints of the mixed chunks.
    mixed: Spread,
    /// For each bucket and one more, how far the chunks that start there reach.
    reach: Vec<u32>,
    bytes: usize,
}

/// An amount, of which each chunk's is spread evenly over its buckets.
struct Spread {
    /// For each bucket and one more, by how much its share differs from that of the one before.
    steps: Vec<u64>,
    total: usize,
}

impl Tally {
    pub(super) fn of<'a>(chunks: impl Iterator<Item = &'a Outline>, buckets: u32) -> Self {
        let places = buckets as usize + 1;
        let spread = || Spread { steps: vec![0; places], total: 0 };
        let mut tally =
            Self { records: spread(), mixed: spread(), reach: vec![0; places], bytes: 0 };
        for chunk in chunks {
            tally.records.add(chunk, chunk.records);
            if chunk.is_mixed() {
                tally.mixed.add(chunk, chunk.footprint());
            }
            let end = &mut tally.reach[chunk.first_bucket as usize];
            *end = (*end).max(chunk.last_bucket + 1);
            tally.bytes += chunk.bytes;
        }
        tally
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.records.merge(&other.records);
        self.mixed.merge(&other.mixed);
        iter::zip(&mut self.reach, other.reach).for_each(|(own, other)| *own = other.max(*own));
        self.bytes += other.bytes;
        self
    }

    pub(super) fn record_bytes(&self) -> usize {
        self.bytes / self.records.total.max(1)
    }

    pub(super) fn records_before(&self) -> Vec<u64> {
        self.records.totals_before()
    }

    /// For each bucket and one more, how many of those before it lie within some chunk.
    pub(super) fn occupied_before(self) -> Vec<u32> {
        let (mut counts, mut reach, mut occupied) = (self.reach, 0, 0);
        for (bucket, slot) in (0..).zip(&mut counts) {
            reach = reach.max(std::mem::replace(slot, occupied));
            occupied += u32::from(bucket < reach);
        }
        counts
    }

    /// Cuts the buckets into ranges, whose shares of the mixed chunks take about `bytes` each.
    pub(super) fn windows(&self, bytes: usize) -> OftenOne<Range<u32>> {
        let buckets = self.reach.len() as u32 - 1;
        if self.mixed.total <= bytes {
            return iter::once(0..buckets).collect();
        }
        let before = self.mixed.totals_before();
        let (mut windows, mut start) = (OftenOne::new(), 0);
        while start < buckets {
            let full = before[start as usize] + bytes as u64;
            let end = buckets.min(before.partition_point(|before| *before < full) as u32);
            windows.push(start..end);
            start = end;
        }
        windows
    }
}

impl Spread {
    fn add(&mut self, chunk: &Outline, amount: usize) {
        let (first, end) = (chunk.first_bucket as usize, chunk.last_bucket as usize + 1);
        let share = ((amount as u64) << FRACTION_BITS).div_ceil((end - first) as u64);
        self.steps[first] = self.steps[first].wrapping_add(share);
        self.steps[end] = self.steps[end].wrapping_sub(share);
        self.total += amount;
    }

    fn merge(&mut self, other: &Self) {
        for (own, other) in iter::zip(&mut self.steps, &other.steps) {
            *own = own.wrapping_add(*other);
        }
        self.total += other.total;
    }

    /// For each bucket and one more, about how much comes before it.
    fn totals_before(&self) -> Vec<u64> {
        let (mut share, mut total) = (0_u64, 0_u128);
        let before = |step: &u64| {
            let before = (total >> FRACTION_BITS) as u64;
            share = share.wrapping_add(*step);
            total += u128::from(share);
            before
        };
        self.steps.iter().map(before).collect()
    }
}
