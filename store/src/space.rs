//! Where blocks lie, and which of them leave memory when room is needed.
//!
//! Blocks that are used together, such as those of one cache, form a [`Group`]. The group used
//! longest ago goes first, but only for one that is hotter: a new group pushes out those not used
//! since it was begun, and a block on disk those not used since it was last read. So a scan of more
//! than fits never evicts what it is about to read. Between pools, their shares decide instead.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use crate::budget::Reach;
use crate::flaws::Flaws;
use crate::scratch::Scratch;
use crate::share::{Share, Shares};
use crate::size::backstop::Surcharge;
use crate::usage::{Stamp, Tick};
use crate::{Account, Client, Reservation};

const MOST_DERIVED: usize = 1024;

pub(crate) struct Space {
    pub(crate) engine: Arc<Account>,
    pub(crate) scratch: Scratch,
    pub(crate) flaws: Flaws,
    pub(crate) shares: Arc<Shares>,
    pub(crate) clock: Stamp,
    pub(crate) slots: usize,
    pub(crate) encodes_everything: bool,
    pub(crate) evicted_bytes: AtomicU64,
    /// The groups that have something in memory. A place is corrected only when its turn comes.
    queue: Mutex<BTreeMap<Turn, Weak<Group>>>,
    derived: Mutex<DerivedList>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    last_use: Tick,
    /// The group's address.
    tiebreak: usize,
}

/// What may be evicted for the sake of something that needs room.
pub(crate) enum Claim<'a> {
    /// Anything, since it cannot go to disk itself.
    Absolute,
    /// For a block of so many bytes: those of fuller pools, and its own pool's not used `since` then.
    Block { share: Option<&'a Arc<Share>>, bytes: usize, since: Tick },
}

/// Something in memory that could be on disk.
pub(crate) trait Resident: Send + Sync {
    fn account(&self) -> &Account;
    fn evict(&self, space: &Space, client: &dyn Client) -> Eviction;
}

type Evictee = (Arc<Group>, Arc<dyn Resident>);

pub(crate) enum Eviction {
    Done,
    /// Its records cannot be encoded, so it stays for good.
    Impossible,
    /// The client was stopped, or the disk failed.
    Abandoned,
}

/// Something worked out from blocks, which can be dropped and worked out again.
pub(crate) trait Derived: Send + Sync {
    fn forget(&self);
}

#[derive(Default)]
struct DerivedList {
    oldest_first: VecDeque<(Weak<dyn Derived>, usize)>,
    bytes: usize,
}

pub(crate) struct Group {
    pub(crate) space: Arc<Space>,
    pub(crate) begun: Tick,
    pub(crate) surcharge: Surcharge,
    /// That of the pool that first wrote to it.
    share: OnceLock<Arc<Share>>,
    last_use: Stamp,
    /// Locked after the queue, if both are.
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    residents: Vec<Weak<dyn Resident>>,
    turn: Option<Turn>,
}

impl Space {
    pub(crate) fn new(
        engine: Arc<Account>,
        scratch: Scratch,
        slots: usize,
        encodes_everything: bool,
    ) -> Arc<Self> {
        let (flaws, shares, clock, evicted_bytes, queue, derived) = Default::default();
        Arc::new(Self {
            engine,
            scratch,
            flaws,
            shares,
            clock,
            slots,
            encodes_everything,
            evicted_bytes,
            queue,
            derived,
        })
    }

    /// Evicts until `account` and those above it are within their limits, and says whether they are.
    pub(crate) fn make_room(
        &self,
        account: &Account,
        reach: Reach,
        claim: &Claim<'_>,
        client: &dyn Client,
    ) -> bool {
        while let Some(overdrawn) = account.overdrawn(reach) {
            let Some((group, resident)) = self.next_to_go(overdrawn, claim) else {
                return false;
            };
            if let Eviction::Abandoned = resident.evict(self, client) {
                group.add_resident(Arc::downgrade(&resident));
                return false;
            }
        }
        true
    }

    fn next_to_go(&self, overdrawn: &Account, claim: &Claim<'_>) -> Option<Evictee> {
        let (own, bytes, since) = match *claim {
            Claim::Absolute => (None, 0, Tick::NEVER),
            Claim::Block { share, bytes, since } => (share, bytes, since),
        };
        if !overdrawn.is_engine() {
            return self.take_coldest(overdrawn, since, |_| true);
        }
        // With a block to spare, so that two pools do not trade one back and forth.
        let fuller = self.shares.others_fuller_than(own, own.map_or(0, |own| own.load(bytes)));
        let from = |share: Option<&Arc<Share>>, since| {
            let is_of_pool =
                |group: &Group| group.share().map(Arc::as_ptr) == share.map(Arc::as_ptr);
            self.take_coldest(overdrawn, since, is_of_pool)
        };
        fuller.iter().find_map(|share| from(Some(share), Tick::NEVER)).or_else(|| from(own, since))
    }

    /// Takes a resident that counts against `account`, of the coldest wanted group not used `since` then.
    fn take_coldest(
        &self,
        account: &Account,
        since: Tick,
        is_wanted: impl Fn(&Group) -> bool,
    ) -> Option<Evictee> {
        let mut passed = Bound::Unbounded;
        loop {
            let (turn, group) = self.coldest(passed, since)?;
            if let Some(resident) =
                is_wanted(&group).then(|| group.take_resident(account)).flatten()
            {
                return Some((group, resident));
            }
            passed = Bound::Excluded(turn);
        }
    }

    fn coldest(&self, after: Bound<Turn>, since: Tick) -> Option<(Turn, Arc<Group>)> {
        // Dropping a group takes the queue's lock, so those met here must outlive it.
        let mut met = Vec::new();
        let mut queue = self.queue.lock();
        loop {
            let (&turn, group) = queue.range((after, Bound::Unbounded)).next()?;
            if turn.last_use >= since {
                return None;
            }
            let Some(group) = group.upgrade() else {
                queue.remove(&turn);
                continue;
            };
            let mut members = group.members.lock();
            let due = Turn { last_use: group.last_use.get(), ..turn };
            if due == turn && !members.residents.is_empty() {
                drop(members);
                return Some((turn, group));
            }
            queue.remove(&turn);
            members.turn = (!members.residents.is_empty()).then_some(due);
            queue.extend(members.turn.map(|due| (due, Arc::downgrade(&group))));
            drop(members);
            met.push(group);
        }
    }

    /// Notes something derived, and has the oldest forgotten once all pass a quarter of the budget.
    pub(crate) fn keep_derived(&self, derived: Weak<dyn Derived>, bytes: usize) {
        let mut list = self.derived.lock();
        let mut dropped = Vec::new();
        while let Some((oldest, held)) = list.oldest_first.front()
            && (oldest.strong_count() == 0
                || list.bytes + bytes > self.engine.limit() / 4
                || list.oldest_first.len() >= MOST_DERIVED)
        {
            list.bytes -= *held;
            dropped.extend(list.oldest_first.pop_front());
        }
        list.bytes += bytes;
        list.oldest_first.push_back((derived, bytes));
        drop(list);
        dropped.iter().filter_map(|(old, _)| old.upgrade()).for_each(|old| old.forget());
    }
}

impl Group {
    pub(crate) fn new(space: &Arc<Space>, begun: Tick) -> Arc<Self> {
        let (space, last_use) = (Arc::clone(space), Stamp::at(space.clock.get()));
        let (surcharge, share, members) = Default::default();
        Arc::new(Self { space, begun, surcharge, share, last_use, members })
    }

    pub(crate) fn belongs_to(&self, account: &Account) {
        if let Some(share) = &account.share {
            self.share.get_or_init(|| Arc::clone(share));
        }
    }

    pub(crate) fn share(&self) -> Option<&Arc<Share>> {
        self.share.get()
    }

    /// Finds room for a block, if need be by evicting groups not used `since` then.
    pub(crate) fn admit(
        &self,
        account: &Arc<Account>,
        bytes: usize,
        reach: Reach,
        since: Tick,
        client: &dyn Client,
    ) -> Option<Reservation> {
        let share = self.share();
        let room = account.could_store(bytes, reach).then(|| account.hold_stored(share, bytes))?;
        let claim = match reach {
            Reach::LastResort => Claim::Absolute,
            _ => Claim::Block { share, bytes, since },
        };
        self.space.make_room(account, reach, &claim, client).then_some(room)
    }

    pub(crate) fn touch(&self) {
        self.last_use.raise(self.space.clock.get());
    }

    pub(crate) fn add_resident(self: &Arc<Self>, resident: Weak<dyn Resident>) {
        let mut members = self.members.lock();
        members.residents.push(resident);
        if members.turn.is_some() {
            return;
        }
        drop(members);
        let mut queue = self.space.queue.lock();
        let turn = Turn { last_use: self.last_use.get(), tiebreak: Arc::as_ptr(self).addr() };
        queue.insert(*self.members.lock().turn.get_or_insert(turn), Arc::downgrade(self));
    }

    /// Takes its latest resident, if that counts against `account`.
    fn take_resident(&self, account: &Account) -> Option<Arc<dyn Resident>> {
        let mut members = self.members.lock();
        let resident =
            std::iter::from_fn(|| members.residents.pop()).find_map(|it| it.upgrade())?;
        let is_wanted = resident.account().is_within(account);
        if !is_wanted {
            members.residents.push(Arc::downgrade(&resident));
        }
        // Its records may go with this reference, and their destructors are user code.
        drop(members);
        is_wanted.then_some(resident)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(turn) = self.members.get_mut().turn {
            self.space.queue.lock().remove(&turn);
        }
    }
}
