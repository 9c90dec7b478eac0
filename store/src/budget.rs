//! The memory budget: an account for the engine, beneath it one for each limited pool and each job.
//!
//! Half of a limit may go to stored blocks, and half to the buffers of running tasks. What cannot
//! move, such as a broadcast or a result, takes its room from both.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

use crate::arenas::{Arena, Arenas, Busy, LEAST_SHARE};
use crate::share::Share;
use crate::size::backstop::Surcharge;
use crate::spares::Spares;
use crate::usage::Tick;

/// What other jobs hold never denies a job less than this for its results.
const SMALL_RESULT: usize = 1 << 20;
/// The last of the stored half is kept for blocks under this size, so that small jobs stay off the disk.
const SMALL_BLOCK: usize = 64 << 10;
/// Counting a buffer this small would cost more than filling it, and its task's stack is larger.
const UNCOUNTED_BUFFER: usize = 2 << 10;
const MIN_LEAST_BUFFER: usize = 64 << 10;
const MAX_LEAST_BUFFER: usize = 4 << 20;

/// What memory is held for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Blocks that can move to disk.
    Stored,
    /// Broadcasts, input and the like, which never move and are never refused.
    Pinned,
    /// A task's buffer or table, which spills if refused.
    Working,
    /// Single values and groups, which fail the job if refused.
    Required,
    /// The blocks of a result, which wait on disk if refused.
    Gathered,
    /// Not memory, but the size that a result will have once it is put together.
    Claimed,
}

/// The limits beneath the engine's that apply to a job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// Its pool's.
    pub pool: Option<usize>,
    /// Its own.
    pub job: Option<usize>,
    /// Its pool's weight, by which the room for blocks is shared.
    pub weight: Option<u32>,
}

/// How much of an engine's budget is in use, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryUse {
    /// The budget.
    pub limit: usize,
    /// Blocks, broadcasts and input in memory.
    pub stored: usize,
    /// Tasks' buffers, and results not yet handed over.
    pub working: usize,
    /// Empty pages, kept a moment for the next job.
    pub spare: usize,
    /// Scratch files.
    pub on_disk: u64,
    /// All that has ever been moved out of memory to make room.
    pub evicted: u64,
}

/// A limit and what is held against it.
#[derive(Debug)]
pub struct Account {
    parent: Option<Arc<Account>>,
    /// No more than the parent's.
    limit: usize,
    slots: usize,
    pub(crate) opened: Tick,
    /// That of the pool whose job or cache it is for.
    pub(crate) share: Option<Arc<Share>>,
    held: [AtomicUsize; 6],
    /// How many buffers are large.
    large_buffers: AtomicUsize,
    arenas: Arc<Arenas>,
    spares: Arc<Spares>,
    pub(crate) surcharge: Surcharge,
}

/// How much of the stored half a block may fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All but what is kept for small blocks.
    Usual,
    Whole,
    /// All of it, whatever else is held, for records that encoding would harm.
    LastResort,
}

impl Reach {
    pub(crate) fn for_block(bytes: usize) -> Self {
        if bytes < SMALL_BLOCK { Self::Whole } else { Self::Usual }
    }
}

impl Account {
    pub(crate) fn root(limit: usize, slots: usize) -> Arc<Self> {
        let (opened, held, large_buffers, surcharge) = Default::default();
        let arenas = Arenas::new(limit, slots);
        Arc::new(Self {
            parent: None,
            limit,
            slots,
            opened,
            share: None,
            held,
            large_buffers,
            arenas,
            spares: Arc::default(),
            surcharge,
        })
    }

    pub(crate) fn child(
        self: &Arc<Self>,
        limit: Option<usize>,
        opened: Tick,
        share: Option<Arc<Share>>,
    ) -> Arc<Self> {
        let limit = limit.map_or(self.limit, |limit| limit.min(self.limit));
        let (parent, (held, large_buffers, surcharge)) =
            (Some(Arc::clone(self)), Default::default());
        let (slots, arenas) = (self.slots, Arc::clone(&self.arenas));
        Arc::new(Self {
            parent,
            limit,
            slots,
            opened,
            share,
            held,
            large_buffers,
            arenas,
            spares: Arc::clone(&self.spares),
            surcharge,
        })
    }

    pub(crate) fn usage(&self) -> MemoryUse {
        let stored = self.held(Purpose::Stored) + self.held(Purpose::Pinned);
        let working = self.held(Purpose::Working) + self.results();
        let spare = self.spares.bytes();
        MemoryUse { limit: self.limit, stored, working, spare, ..MemoryUse::default() }
    }

    /// Starts a reservation of nothing.
    pub fn reserve(self: &Arc<Self>, purpose: Purpose) -> Reservation {
        let can_spill = matches!(purpose, Purpose::Stored | Purpose::Working | Purpose::Gathered);
        let arena = can_spill.then(|| self.arenas.of_this_thread());
        Reservation { account: Arc::clone(self), purpose, bytes: 0, arena, share: None }
    }

    /// Holds `bytes`, whatever the budget says.
    pub fn hold(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Reservation {
        let mut reservation = self.reserve(purpose);
        reservation.resize(bytes);
        reservation
    }

    /// Holds `bytes` of blocks, which also count for a pool's share.
    pub(crate) fn hold_stored(
        self: &Arc<Self>,
        share: Option<&Arc<Share>>,
        bytes: usize,
    ) -> Reservation {
        let mut reservation = self.reserve(Purpose::Stored);
        reservation.share = share.cloned();
        reservation.resize(bytes);
        reservation
    }

    pub(crate) fn is_engine(&self) -> bool {
        self.parent.is_none()
    }

    /// The most that may be held, in bytes.
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn busy(&self) -> Busy<'_> {
        self.arenas.busy()
    }

    pub(crate) fn engine(&self) -> &Account {
        self.chain().last().unwrap_or(self)
    }

    /// All the memory that is held.
    pub(crate) fn total(&self) -> usize {
        let MemoryUse { stored, working, .. } = self.usage();
        stored + working
    }

    pub(crate) fn spares(&self) -> &Arc<Spares> {
        &self.spares
    }

    /// Spare pages may fill what all else leaves of half of the budget.
    pub(crate) fn room_for_spares(&self) -> usize {
        let engine = self.engine();
        (engine.limit / 2).saturating_sub(engine.total())
    }

    /// The innermost account, from this one up, that holds more blocks than it has room for.
    pub(crate) fn overdrawn(&self, reach: Reach) -> Option<&Account> {
        self.chain().find(|account| account.held(Purpose::Stored) > account.block_room(reach))
    }

    /// Whether a block of this size could be kept, if all others went.
    pub(crate) fn could_store(&self, bytes: usize, reach: Reach) -> bool {
        self.chain().all(|account| bytes <= account.block_room(reach))
            && (reach != Reach::Usual || self.arenas.of_this_thread().has_room_for(bytes))
    }

    pub(crate) fn is_within(&self, outer: &Account) -> bool {
        self.chain().any(|account| std::ptr::eq(account, outer))
    }

    fn block_room(&self, reach: Reach) -> usize {
        let sixteenth = self.limit / 16;
        // Results take the room of blocks only once they have taken half of that of buffers.
        let taken = self.held(Purpose::Pinned) + self.results().saturating_sub(4 * sixteenth);
        let room = 8 * sixteenth - taken.min(6 * sixteenth);
        match reach {
            Reach::Usual => room - sixteenth,
            Reach::Whole => room,
            Reach::LastResort => 8 * sixteenth,
        }
    }

    /// Whether the results of all jobs are within so many quarters of each limit, or this one's are small.
    pub(crate) fn has_result_room(&self, quarters: usize) -> bool {
        self.results() <= SMALL_RESULT
            || self.chain().all(|account| account.results() <= account.limit / 4 * quarters)
    }

    fn has_buffer_room(&self, one_buffer: usize) -> bool {
        let working = self.held(Purpose::Working);
        let pinned = self.held(Purpose::Pinned).min(self.limit / 8 * 5);
        // Parked tasks keep their buffers, so the more there are, the smaller each must be.
        one_buffer <= self.limit / 2 / self.large_buffers.load(Relaxed).max(1)
            && working <= self.limit / 2
            && working + pinned + self.held(Purpose::Stored) + self.results() <= self.limit
    }

    /// What a task may hold whatever the others do: 1/128 of the limit, or less in a crowd.
    pub(crate) fn least_share(&self) -> usize {
        self.arenas.least_share(self.limit)
    }

    /// What a buffer gets however busy the engine is, so that no task spills record by record.
    fn least_buffer(&self) -> usize {
        self.least_share().clamp(MIN_LEAST_BUFFER, MAX_LEAST_BUFFER)
    }

    /// A buffer past this is large. Unlike the least, it does not change while a buffer is held.
    fn small_buffer(&self) -> usize {
        (self.limit / LEAST_SHARE).clamp(MIN_LEAST_BUFFER, MAX_LEAST_BUFFER)
    }

    fn results(&self) -> usize {
        self.held(Purpose::Required) + self.held(Purpose::Gathered)
    }

    fn held(&self, purpose: Purpose) -> usize {
        self.held[purpose as usize].load(Relaxed)
    }

    fn chain(&self) -> impl Iterator<Item = &Account> {
        iter::successors(Some(self), |account| account.parent.as_deref())
    }
}

/// Bytes held against an account and those above it, until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Arc<Account>,
    purpose: Purpose,
    bytes: usize,
    /// That of the thread that made it, if it is for something that can spill.
    arena: Option<Arc<Arena>>,
    share: Option<Arc<Share>>,
}

impl Reservation {
    /// How much it holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn account(&self) -> &Arc<Account> {
        &self.account
    }

    /// Whether the budget allows `bytes`, which it grows to hold. Nearly always just a comparison.
    #[inline]
    pub fn covers(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.grow(bytes)
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> bool {
        if self.purpose == Purpose::Working && bytes <= UNCOUNTED_BUFFER {
            return true;
        }
        // Growing in steps keeps the shared counters off the path of each record.
        self.try_resize(bytes + (bytes / 8).clamp(16 << 10, 4 << 20)) || self.try_resize(bytes)
    }

    /// The failure of a job that was refused room for `what`.
    pub(crate) fn refusal(&self, what: &str, advice: &str) -> Box<Failure> {
        let limit = ByteSize(self.account.limit as u64).display().iec();
        let crowded = match self.purpose {
            Purpose::Required => ", less if other jobs need theirs",
            _ => "",
        };
        let message = format!(
            "{what} cannot fit in memory: a job may keep half of its {limit} limit for data that \
             cannot spill{crowded}; {advice}, or raise the memory limit"
        );
        Box::new(Failure::new(FailureKind::OutOfMemory, message))
    }

    /// Grows to exactly `bytes` if the budget allows.
    pub(crate) fn try_resize(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        // Taking first and then looking means that two racing tasks cannot both get the last of it.
        self.count(bytes);
        let granted = self.is_within_budget();
        self.resize(if granted { bytes } else { before });
        granted
    }

    /// Holds `bytes`, whatever the budget says.
    pub fn resize(&mut self, bytes: usize) {
        self.count(bytes);
        if let Some(arena) = self.arena.as_ref().filter(|_| bytes > 0) {
            arena.raise_mark();
        }
        if bytes > 0 && self.account.spares.bytes() > 0 {
            self.account.spares.shrink_to(self.account.room_for_spares());
        }
    }

    fn count(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        self.arena.as_ref().inspect(|arena| arena.resize(self.bytes, bytes));
        self.share.as_ref().inspect(|share| share.resize(self.bytes, bytes));
        let is_large =
            |bytes| self.purpose == Purpose::Working && bytes > self.account.small_buffer();
        let buffers = usize::from(is_large(bytes)).wrapping_sub(is_large(self.bytes).into());
        for account in self.account.chain() {
            account.held[self.purpose as usize].fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            if buffers != 0 {
                account.large_buffers.fetch_add(buffers, Relaxed);
            }
        }
        self.bytes = bytes;
    }

    fn is_within_budget(&self) -> bool {
        let own = &*self.account;
        let fits_alone =
            || own.held(Purpose::Required) + own.held(Purpose::Claimed) <= own.limit / 2;
        let fits_arena = || self.arena.as_ref().is_none_or(|arena| arena.has_room_for(0));
        match self.purpose {
            Purpose::Pinned => true,
            Purpose::Stored => own.overdrawn(Reach::for_block(self.bytes)).is_none(),
            Purpose::Working => {
                self.bytes <= own.least_buffer()
                    || (self.bytes <= own.limit / (3 * own.arenas.running())
                        && fits_arena()
                        && own.chain().all(|account| account.has_buffer_room(self.bytes)))
            }
            Purpose::Required => {
                fits_alone() && (self.bytes <= SMALL_RESULT || own.has_result_room(3))
            }
            Purpose::Gathered => {
                own.has_result_room(2) && (own.results() <= SMALL_RESULT || fits_arena())
            }
            Purpose::Claimed => fits_alone(),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
