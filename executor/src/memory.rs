//! The memory budget: an account for the engine, beneath it one for each limited pool and each job.
//!
//! Half of a limit may go to stored blocks, and half to the buffers of running tasks. Both spill
//! when refused. What cannot spill pushes those two out as they next grow, and fails past half.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

/// What other jobs hold never makes a job fail for want of less than this.
const SMALL: usize = 1 << 20;

/// What memory is held for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Shuffle output and cached partitions, which go to disk if refused.
    Stored,
    /// A task's buffer or table, which spills if refused.
    Working,
    /// Results and single groups, which fail the job if refused.
    Required,
}

/// The limits beneath the engine's that apply to a job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// Its pool's.
    pub pool: Option<usize>,
    /// Its own.
    pub job: Option<usize>,
}

/// How much of an engine's budget is in use, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// The budget.
    pub limit: usize,
    /// Shuffle output and cached partitions in memory.
    pub stored: usize,
    /// Tasks' buffers, and results not yet handed over.
    pub working: usize,
    /// Scratch files.
    pub on_disk: u64,
}

/// A limit and what is held against it.
#[derive(Debug)]
pub struct Account {
    parent: Option<Arc<Account>>,
    /// No more than the parent's.
    limit: usize,
    slots: usize,
    held: [AtomicUsize; 3],
}

impl Account {
    pub(crate) fn root(limit: usize, slots: usize) -> Arc<Self> {
        Arc::new(Self { parent: None, limit, slots, held: Default::default() })
    }

    pub(crate) fn child(self: &Arc<Self>, limit: Option<usize>) -> Arc<Self> {
        let limit = limit.map_or(self.limit, |limit| limit.min(self.limit));
        Arc::new(Self {
            parent: Some(Arc::clone(self)),
            limit,
            slots: self.slots,
            held: Default::default(),
        })
    }

    pub(crate) fn usage(&self) -> MemoryUse {
        let working = self.held(Purpose::Working) + self.held(Purpose::Required);
        MemoryUse { limit: self.limit, stored: self.held(Purpose::Stored), working, on_disk: 0 }
    }

    /// Starts a reservation of nothing.
    pub fn reserve(self: &Arc<Self>, purpose: Purpose) -> Reservation {
        Reservation { account: Arc::clone(self), purpose, bytes: 0 }
    }

    /// The most that may be held, in bytes.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What a buffer gets however busy the engine is, so that no task spills record by record.
    fn least_buffer(&self) -> usize {
        (self.limit / 64).clamp(64 << 10, 4 << 20)
    }

    fn held(&self, purpose: Purpose) -> usize {
        self.held[purpose as usize].load(Relaxed)
    }

    fn total(&self) -> usize {
        self.held.iter().map(|held| held.load(Relaxed)).sum()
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
}

impl Reservation {
    /// How much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows to hold at least `bytes` if the budget allows. Nearly always just a comparison.
    #[inline]
    pub fn covers(&mut self, bytes: usize) -> bool {
        // Growing in steps keeps the shared counters off the path of each record.
        bytes <= self.bytes
            || self.try_resize(bytes + (bytes / 8).clamp(16 << 10, 4 << 20))
            || self.try_resize(bytes)
    }

    /// Like [`covers`](Self::covers), for memory that cannot spill. `what` and `advice` go in the error.
    #[inline]
    pub fn require(&mut self, bytes: usize, what: &str, advice: &str) -> Result<(), Box<Failure>> {
        if self.covers(bytes) { Ok(()) } else { Err(self.refusal(what, advice)) }
    }

    #[cold]
    fn refusal(&self, what: &str, advice: &str) -> Box<Failure> {
        let limit = ByteSize(self.account.limit as u64).display().iec();
        let message = format!(
            "{what} cannot fit in memory: a job may keep half of its {limit} limit for data that cannot spill, less \
             if other jobs need theirs; {advice}, or raise the memory limit"
        );
        Box::new(Failure::new(FailureKind::OutOfMemory, message))
    }

    /// Grows to exactly `bytes` if the budget allows.
    #[cold]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        // Taking first and then looking means that two racing tasks cannot both get the last of it.
        self.resize(bytes);
        let granted = self.is_within_budget(bytes.saturating_sub(before));
        if !granted {
            self.resize(before);
        }
        granted
    }

    /// Holds `bytes`, whatever the budget says.
    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            for account in self.account.chain() {
                account.held[self.purpose as usize]
                    .fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            }
            self.bytes = bytes;
        }
    }

    fn is_within_budget(&self, added: usize) -> bool {
        let own = &*self.account;
        let within = |share: fn(usize) -> usize| {
            own.chain().all(|account| {
                account.held(self.purpose) <= share(account.limit)
                    && account.total() <= account.limit
            })
        };
        match self.purpose {
            // A little is kept back for small blocks, so that small jobs stay off the disk.
            Purpose::Stored if added < 64 << 10 => within(|limit| limit / 2),
            Purpose::Stored => within(|limit| limit / 16 * 7),
            Purpose::Working => {
                let fair_share = own.limit / (3 * own.slots);
                self.bytes <= own.least_buffer()
                    || (self.bytes <= fair_share && within(|limit| limit / 2))
            }
            Purpose::Required => {
                let fits_beside_others = own
                    .chain()
                    .all(|account| account.held(Purpose::Required) <= account.limit / 4 * 3);
                own.held(Purpose::Required) <= own.limit / 2
                    && (self.bytes <= SMALL || fits_beside_others)
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
