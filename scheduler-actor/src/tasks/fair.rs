//! Weighted fair queueing, used once between pools and once between the jobs of each.
//!
//! Counting slots cannot share two cores 3 to 1, so each member has a *virtual time*: the slot time
//! that it has used, over its weight. The lowest goes next. The queue's own virtual time is what
//! each member would have under perfect sharing.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::time::Duration;

use crate::{JobOrder, Map};

const MILLISECOND: i64 = 1_000_000;
/// A newcomer starts this far behind the queue, so a small job is done before it meets its equals.
const HEAD_START: i64 = 30 * MILLISECOND;
/// How far behind the queue a member can stay for free. Less than a newcomer's head start.
const MAX_SAVINGS: i64 = HEAD_START / 2;
/// A member with a fresh job claims as if it were this much further behind. That is only lent, so it
/// changes no share, but it puts a small job before newcomers that have turned out to be long.
const FRESH_ADVANCE: i64 = 45 * MILLISECOND;
/// Members with fresh jobs together count for at least one in this many of those that want a slot.
/// Beside a crowd of long jobs, an equal share is too little even for a trickle of small ones.
const FRESH_PART: usize = 10;
/// How far behind the queue a member can be. One that fresh jobs keep passing must get to pass them.
const MAX_LAG: i64 = MAX_SAVINGS + HEAD_START + FRESH_ADVANCE;
/// How much a member can owe for time that nobody else could use.
const MAX_DEBT: i64 = 1000 * MILLISECOND;
/// Counted for each slot held, so that slots given at one instant are shared by weight too.
const SLOT_DEPOSIT: i64 = MILLISECOND;
/// How much better a claim must be for a slot to change hands in mid-task.
const SWITCH_COST: i64 = 4 * MILLISECOND;

/// A member's right to one more slot. Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    /// The part of its minimum share that it holds, in millionths, or the maximum if it has it all.
    satisfaction: u64,
    virtual_time: i64,
}

#[derive(Debug)]
struct Member {
    weight: i64,
    min_share: usize,
    virtual_time: i64,
    slots: usize,
    wants_slot: bool,
    is_fresh: bool,
    /// The most weight that was competing when it took a slot, since it was last charged.
    shared_with: i64,
}

impl Member {
    fn claim(&self, order: JobOrder, slots: usize) -> Claim {
        let satisfaction = if slots < self.min_share {
            (slots * 1_000_000 / self.min_share) as u64
        } else {
            u64::MAX
        };
        match order {
            JobOrder::Fair => Claim {
                satisfaction,
                virtual_time: self.claimed_time() + slots as i64 * SLOT_DEPOSIT / self.weight,
            },
            // All claims tie, so the key decides.
            JobOrder::Fifo => Claim::default(),
        }
    }

    fn claimed_time(&self) -> i64 {
        self.virtual_time - if self.is_fresh { FRESH_ADVANCE } else { 0 }
    }

    fn competing_weight(&self) -> i64 {
        if self.wants_slot || self.slots > 0 { self.weight } else { 0 }
    }
}

#[derive(Debug)]
pub(super) struct FairQueue<K> {
    order: JobOrder,
    members: Map<K, Member>,
    wanting: BTreeSet<(Claim, K)>,
    /// The virtual times of those that have left and are still ahead of a newcomer.
    absent: Map<K, i64>,
    absent_by_time: BTreeSet<(i64, K)>,
    virtual_time: i64,
    competing_weight: i64,
    /// Since it last knew no member. Time is counted for this much weight, so that a head start lasts
    /// as long among weights of 100 as among weights of 1.
    least_weight: i64,
    fresh_members: usize,
}

impl<K: Clone + Hash + Ord> FairQueue<K> {
    pub(super) fn new(order: JobOrder) -> Self {
        Self {
            order,
            members: Map::default(),
            wanting: BTreeSet::new(),
            absent: Map::default(),
            absent_by_time: BTreeSet::new(),
            virtual_time: 0,
            competing_weight: 0,
            least_weight: 1,
            fresh_members: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn join(&mut self, key: K, weight: u32, min_share: u32) {
        let mut virtual_time = self.virtual_time - HEAD_START;
        if let Some(left_at) = self.absent.remove(&key) {
            self.absent_by_time.remove(&(left_at, key.clone()));
            virtual_time = virtual_time.max(left_at);
        }
        let member = Member {
            weight: weight.max(1).into(),
            min_share: min_share as usize,
            virtual_time,
            slots: 0,
            wants_slot: false,
            is_fresh: false,
            shared_with: 0,
        };
        if member.weight < self.least_weight || (self.is_empty() && self.absent.is_empty()) {
            self.least_weight = member.weight;
        }
        self.members.insert(key, member);
    }

    /// Removes a member that neither holds nor wants a slot.
    pub(super) fn leave(&mut self, key: &K) {
        self.members.remove(key);
    }

    /// Removes a member that may come back, and would otherwise get a head start each time.
    pub(super) fn leave_for_now(&mut self, key: &K) {
        if let Some(member) = self.members.remove(key) {
            self.absent.insert(key.clone(), member.virtual_time);
            self.absent_by_time.insert((member.virtual_time, key.clone()));
        }
        let floor = self.virtual_time - HEAD_START;
        while self.absent_by_time.first().is_some_and(|(left_at, _)| *left_at <= floor)
            && let Some((_, key)) = self.absent_by_time.pop_first()
        {
            self.absent.remove(&key);
        }
    }

    /// Makes newcomers of all those that have left.
    pub(super) fn forget_absent(&mut self) {
        self.absent.clear();
        self.absent_by_time.clear();
    }

    /// The members that want a slot, best claim first.
    pub(super) fn wanting(&self) -> impl Iterator<Item = &K> {
        self.wanting.iter().map(|(_, key)| key)
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.wanting.is_empty()
    }

    pub(super) fn set_wanting(&mut self, key: &K, wants_slot: bool) {
        if self.members[key].wants_slot == wants_slot {
            return;
        }
        let floor = self.virtual_time - HEAD_START;
        self.update(key, |member| {
            if member.competing_weight() == 0 {
                member.virtual_time = member.virtual_time.max(floor);
            }
            member.wants_slot = wants_slot;
        });
    }

    pub(super) fn set_fresh(&mut self, key: &K, is_fresh: bool) {
        if self.members[key].is_fresh == is_fresh {
            return;
        }
        self.fresh_members = if is_fresh { self.fresh_members + 1 } else { self.fresh_members - 1 };
        self.update(key, |member| member.is_fresh = is_fresh);
    }

    pub(super) fn has_fresh_member(&self) -> bool {
        self.fresh_members > 0
    }

    /// Whether a member has had no more time than perfect sharing would give it, or lacks its minimum.
    pub(super) fn is_under_share(&self, key: &K) -> bool {
        let member = &self.members[key];
        member.virtual_time <= self.virtual_time || member.slots < member.min_share
    }

    /// Whether no older member must have all that it wants first.
    pub(super) fn is_in_turn(&self, key: &K) -> bool {
        self.order == JobOrder::Fair || self.wanting().next() == Some(key)
    }

    /// Whether minimum shares forbid `claimant` to take a slot from `holder`.
    pub(super) fn needs_its_slots_more(&self, holder: &K, claimant: &K) -> bool {
        let claimant = &self.members[claimant];
        self.hold(holder).0.satisfaction < claimant.claim(self.order, claimant.slots).satisfaction
    }

    pub(super) fn add_slots(&mut self, key: &K, slots: isize) {
        let competing = self.competing_weight;
        self.update(key, |member| {
            let held = member.slots.checked_add_signed(slots);
            member.slots = held.expect("only a held slot is given up");
            member.shared_with = member.shared_with.max(competing);
        });
    }

    /// Counts time for which a member has held a slot.
    pub(super) fn charge(&mut self, key: &K, time: Duration) {
        let nanos = (time.as_nanos() as i64).saturating_mul(self.least_weight);
        // A rival that has only just left shared this time too.
        let competing = self.competing_weight;
        self.virtual_time += nanos / competing.max(self.members[key].shared_with).max(1);
        let now = self.virtual_time;
        let discount = (self.wanting.len() / (FRESH_PART * self.fresh_members.max(1))).max(1);
        self.update(key, |member| {
            member.shared_with = competing;
            let discount = if member.is_fresh { discount as i64 } else { 1 };
            let cost = nanos / member.weight / discount;
            // A surcharge wears a head start off, so that the next newcomer's is worth something.
            // It is small, so that an old member still has most of its share among newcomers.
            let lag = now - member.virtual_time - cost;
            let surcharge = (lag - MAX_SAVINGS).clamp(0, cost / 4);
            // Any greater lag goes whatever the weight, or a heavy member could live on it for seconds.
            let surcharge = surcharge.max((lag - HEAD_START).min(time.as_nanos() as i64 / 4));
            member.virtual_time =
                (member.virtual_time + cost + surcharge).clamp(now - MAX_LAG, now + MAX_DEBT);
        });
        // When some members cannot use their share, the rest all run ahead of perfect sharing.
        if let Some((_, best)) = self.wanting.first().filter(|_| self.order == JobOrder::Fair) {
            self.virtual_time =
                self.virtual_time.max(self.members[best].claimed_time() - MAX_SAVINGS);
        }
    }

    /// The claim that a member has to the last slot that it took, and the tie-break.
    pub(super) fn hold(&self, key: &K) -> (Claim, K) {
        let member = &self.members[key];
        (member.claim(self.order, member.slots.saturating_sub(1)), key.clone())
    }

    /// Whether `claimant` has enough of a better claim to take a slot from `holder`.
    pub(super) fn outranks(&self, claimant: &K, holder: &K) -> bool {
        let member = &self.members[claimant];
        let mut claim = member.claim(self.order, member.slots);
        if self.order == JobOrder::Fair {
            claim.virtual_time += SWITCH_COST / member.weight.max(self.members[holder].weight);
        }
        (claim, claimant.clone()) < self.hold(holder)
    }

    fn update(&mut self, key: &K, change: impl FnOnce(&mut Member)) {
        let member = self.members.get_mut(key).expect("a member leaves only when it has no work");
        self.competing_weight -= member.competing_weight();
        if member.wants_slot {
            self.wanting.remove(&(member.claim(self.order, member.slots), key.clone()));
        }
        change(member);
        self.competing_weight += member.competing_weight();
        if member.wants_slot {
            self.wanting.insert((member.claim(self.order, member.slots), key.clone()));
        }
    }
}
