//! Which records of a shared partition fall to one task.
//!
//! The counts of records are estimates, but every task of the stage attempt has the same ones. So the
//! shares never overlap, and the last takes whatever lies beyond the estimate.

use std::ops::Range;

use tindra_lineage::even_share;
use tindra_scheduler_actor::backend::Share;

/// Every position.
pub(crate) const ALL: Range<usize> = 0..usize::MAX;

/// The positions that fall to `share`, among about so many `records`.
pub(crate) fn positions_in_share(share: Option<Share>, records: Option<usize>) -> Range<usize> {
    let Some((Share { number, of, .. }, records)) = share.zip(records) else {
        return ALL;
    };
    let even = even_share(records as u64, of as usize, number as usize);
    even.start as usize..if number + 1 == of { ALL.end } else { even.end as usize }
}

/// Those of `buckets` that start within `share`. No key is then in two shares.
pub(crate) fn buckets_in_share(
    share: Option<Share>,
    buckets: Range<u32>,
    records: impl Fn(Range<u32>) -> Option<usize>,
) -> Range<u32> {
    if share.is_none() {
        return buckets;
    }
    let positions = positions_in_share(share, records(buckets.clone()));
    let first_from = |position| {
        let starts_there = |bucket: &u32| records(buckets.start..*bucket) >= Some(position);
        buckets.clone().find(starts_there).unwrap_or(buckets.end)
    };
    first_from(positions.start)..first_from(positions.end)
}

/// How much of a stretch of records lies within a share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Overlap {
    Nothing,
    Whole,
    /// These of its positions.
    Part(Range<usize>),
}

impl Overlap {
    /// An empty stretch is in one share too, since its size is only an estimate.
    pub(super) fn of(stretch: Range<usize>, share: &Range<usize>) -> Self {
        let common = stretch.start.max(share.start)..stretch.end.min(share.end);
        if share.contains(&stretch.start) && stretch.end <= share.end {
            Self::Whole
        } else if common.is_empty() {
            Self::Nothing
        } else {
            Self::Part(common.start - stretch.start..common.end - stretch.start)
        }
    }
}

/// The positions among `records` that are to them as `part` is to `whole`.
pub(super) fn scaled(part: Range<usize>, whole: usize, records: usize) -> Range<usize> {
    let scale = |position| (position as u128 * records as u128 / whole as u128) as usize;
    scale(part.start)..if part.end == whole { ALL.end } else { scale(part.end) }
}
