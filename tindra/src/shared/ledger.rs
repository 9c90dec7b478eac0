//! An accumulator's total, in which each partition of each operator counts once.

use std::collections::BTreeMap;
use std::mem;
use std::ops::AddAssign;
use std::sync::Weak;

use serde::{Deserialize, Serialize};
use tindra_lineage::{DatasetId, StageId, TaskId};
use tindra_scheduler_actor::backend::{Share, StageAttempt};

/// An operator and one of its partitions.
type Place = (u64, usize);
/// Lives while an operator can run again. Unknown for an update from a cluster's worker.
type Owner = Option<Weak<dyn Send + Sync>>;

/// What one task has added for one operator.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Posting<T> {
    pub(super) place: Place,
    pub(super) extent: Extent,
    pub(super) value: T,
}

/// How much of its partition the operator saw.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Extent {
    Start,
    Whole,
    /// The share with this number.
    Share(Cut, u32),
}

/// One way to divide a partition, whose shares fit together. A stage with a union may have several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Cut {
    stage: StageId,
    attempt: u32,
    divider: DatasetId,
    shares: u32,
}

impl Extent {
    pub(super) fn of_share(attempt: &StageAttempt, Share { divider, number, of }: Share) -> Self {
        Self::Share(
            Cut { stage: attempt.stage, attempt: attempt.number, divider, shares: of },
            number,
        )
    }
}

#[derive(Default)]
pub(super) struct Ledger<T> {
    /// The total of operators that are gone, and so cannot run again.
    settled: T,
    open: BTreeMap<Place, Contribution<T>>,
    shares: BTreeMap<(Place, Cut), Shares<T>>,
    settle_at: usize,
}

struct Contribution<T> {
    value: T,
    rank: Rank,
    owner: Owner,
}

/// Of two contributions for one partition the greater stands: a whole one, and then the later task's.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    is_whole: bool,
    task: TaskId,
}

/// The shares of a partition that have come so far. They count once they are all in.
struct Shares<T> {
    by_number: BTreeMap<u32, T>,
    owner: Owner,
}

impl<T: Clone + Default + AddAssign> Ledger<T> {
    pub(super) fn total(&self) -> T {
        let mut total = self.settled.clone();
        self.open.values().for_each(|entry| total += entry.value.clone());
        total
    }

    /// Returns the total and starts afresh. A partition whose shares are still coming counts later.
    pub(super) fn take(&mut self) -> T {
        let mut total = mem::take(&mut self.settled);
        mem::take(&mut self.open).into_values().for_each(|entry| total += entry.value);
        total
    }

    pub(super) fn record(&mut self, posting: Posting<T>, task: TaskId, owner: Owner) {
        let Posting { place, extent, value } = posting;
        let value = match extent {
            Extent::Share(cut, number) => self.add_share((place, cut), number, value, &owner),
            Extent::Start | Extent::Whole => Some(value),
        };
        let rank = Rank { is_whole: !matches!(extent, Extent::Start), task };
        if let Some(value) = value
            && self.open.get(&place).is_none_or(|earlier| earlier.rank <= rank)
        {
            self.open.insert(place, Contribution { value, rank, owner });
        }
        if self.open.len() + self.shares.len() > self.settle_at {
            self.settle();
        }
    }

    /// Returns the partition's total, if this was its last share.
    fn add_share(
        &mut self,
        key @ (_, cut): (Place, Cut),
        number: u32,
        value: T,
        owner: &Owner,
    ) -> Option<T> {
        let none_yet = || Shares { by_number: BTreeMap::new(), owner: owner.clone() };
        let shares = self.shares.entry(key).or_insert_with(none_yet);
        shares.by_number.insert(number, value);
        if shares.by_number.len() < cut.shares as usize {
            return None;
        }
        let mut total = T::default();
        self.shares.remove(&key)?.by_number.into_values().for_each(|value| total += value);
        Some(total)
    }

    fn settle(&mut self) {
        let is_gone = |owner: &Owner| owner.as_ref().is_some_and(|it| it.strong_count() == 0);
        for (_, entry) in self.open.extract_if(.., |_, entry| is_gone(&entry.owner)) {
            self.settled += entry.value;
        }
        self.shares.retain(|_, shares| !is_gone(&shares.owner));
        self.settle_at = 2 * (self.open.len() + self.shares.len()) + 1024;
    }
}
