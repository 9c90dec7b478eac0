//! Adds up amounts by bucket, when only the range of buckets that each lies in is known.

use crate::block::chunk::Outline;

/// Amounts are kept with so many binary places.
const FRACTION_BITS: u32 = 20;

/// For each of so many buckets and one more, about how much of `amount` comes before it. Each chunk's
/// is spread evenly over its buckets.
pub(super) fn totals_before<'a>(
    chunks: impl Iterator<Item = &'a Outline>,
    buckets: u32,
    amount: impl Fn(&Outline) -> usize,
) -> Vec<u64> {
    // First, by how much each bucket's share differs from that of the one before.
    let mut totals = vec![0_u64; buckets as usize + 1];
    for chunk in chunks {
        let (first, end) = (chunk.first_bucket as usize, chunk.last_bucket as usize + 1);
        let share = ((amount(chunk) as u64) << FRACTION_BITS).div_ceil((end - first) as u64);
        totals[first] = totals[first].wrapping_add(share);
        totals[end] = totals[end].wrapping_sub(share);
    }
    let (mut share, mut total) = (0_u64, 0_u128);
    for slot in &mut totals {
        share = share.wrapping_add(*slot);
        *slot = (total >> FRACTION_BITS) as u64;
        total += u128::from(share);
    }
    totals
}

/// For each of so many buckets and one more, how many of those before it lie within one of `chunks`.
pub(super) fn occupied_before<'a>(
    chunks: impl Iterator<Item = &'a Outline>,
    buckets: u32,
) -> Vec<u32> {
    // First, how far the chunks that start at each bucket reach.
    let mut counts = vec![0; buckets as usize + 1];
    for chunk in chunks {
        let end = &mut counts[chunk.first_bucket as usize];
        *end = (*end).max(chunk.last_bucket + 1);
    }
    let (mut reach, mut occupied) = (0, 0);
    for (bucket, slot) in (0..).zip(&mut counts) {
        reach = reach.max(std::mem::replace(slot, occupied));
        occupied += u32::from(bucket < reach);
    }
    counts
}
