//! One process's store: its accounts, and its blocks by name.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use tindra_lineage::{Failure, Stored};

use crate::arenas::Busy;
use crate::budget::Reach;
use crate::flaws::{self, Finding};
use crate::scratch::Scratch;
use crate::space::{Claim, Group, Space};
use crate::usage::Tick;
use crate::{
    Account, Client, Destination, Limits, MemoryUse, Purpose, Record, RecordType, Reservation,
    Shelf,
};

/// How a store is set up.
#[derive(Clone, Debug)]
pub struct StoreConfig {
    /// How many tasks run at once.
    pub slots: usize,
    /// The memory budget, in bytes.
    pub memory_limit: usize,
    /// Where its scratch folder goes.
    pub scratch_root: PathBuf,
    /// Whether to encode records even while they fit in memory.
    pub encodes_everything: bool,
}

/// Every block of one process.
///
/// A shuffle's or a cache's blocks are kept on a [`Shelf`] until their name is released. Any other
/// block, such as a checkpoint's or a result's, lasts as long as its owner holds it.
pub struct Store {
    space: Arc<Space>,
    shelves: DashMap<Stored, Arc<Shelf>, RandomState>,
    pools: DashMap<Arc<str>, Weak<Account>>,
}

impl Store {
    /// Makes an empty store. It makes no file until it needs one.
    pub fn new(config: StoreConfig) -> Self {
        let StoreConfig { slots, memory_limit, scratch_root, encodes_everything } = config;
        let (engine, scratch) = (Account::root(memory_limit, slots), Scratch::new(scratch_root));
        let space = Space::new(engine, scratch, slots, encodes_everything);
        Self { space, shelves: DashMap::default(), pools: DashMap::new() }
    }

    /// The shelf with this name, which is made if there is none.
    pub fn shelf(&self, name: Stored) -> Arc<Shelf> {
        let new = || Shelf::new(Group::new(&self.space, self.space.clock.advance()));
        self.find(name).unwrap_or_else(|| Arc::clone(&self.shelves.entry(name).or_insert_with(new)))
    }

    /// The shelf with this name, if there is one.
    pub fn find(&self, name: Stored) -> Option<Arc<Shelf>> {
        self.shelves.get(&name).map(|shelf| Arc::clone(&shelf))
    }

    /// Takes a shelf out of the store. Its blocks go when it is dropped.
    pub fn release(&self, name: Stored) -> Option<Arc<Shelf>> {
        self.shelves.remove(&name).map(|(_, shelf)| shelf)
    }

    /// Releases every shelf, on this thread.
    pub fn clear(&self) {
        let names: Vec<_> = self.shelves.iter().map(|entry| *entry.key()).collect();
        names.into_iter().for_each(|name| drop(self.release(name)));
    }

    /// Where to write a block that has no name, for the job with this account.
    pub fn unnamed(&self, account: &Arc<Account>) -> Destination {
        let group = Group::new(&self.space, account.opened);
        group.belongs_to(account);
        Destination { group, account: Arc::clone(account), is_result: false }
    }

    /// Where to write a part of a job's result. It spills only if other jobs' results fill memory.
    pub fn result(&self, account: &Arc<Account>) -> Destination {
        Destination { is_result: true, ..self.unnamed(account) }
    }

    /// The account that everything counts against.
    pub fn engine_account(&self) -> &Arc<Account> {
        &self.space.engine
    }

    /// The account of a pool. It keeps its limit for as long as anything counts against it.
    fn pool_account(&self, pool: &Arc<str>, limit: Option<usize>) -> Arc<Account> {
        if limit.is_none() {
            return Arc::clone(&self.space.engine);
        }
        let mut known = self.pools.entry(Arc::clone(pool)).or_default();
        if let Some(account) = known.upgrade() {
            return account;
        }
        let account = self.space.engine.child(limit, Tick::default(), None);
        *known = Arc::downgrade(&account);
        drop(known);
        self.pools.retain(|_, account| account.strong_count() > 0);
        account
    }

    /// Opens an account for a job in `pool`, or for a cache that is kept there.
    pub fn job_account(&self, pool: &Arc<str>, limits: Limits) -> Arc<Account> {
        let (opened, share) =
            (self.space.clock.advance(), self.space.shares.of(pool, limits.weight));
        self.pool_account(pool, limits.pool).child(limits.job, opened, Some(share))
    }

    /// Notes that this thread is running tasks, or is parked in one.
    pub fn busy(&self) -> Busy<'_> {
        self.space.engine.busy()
    }

    /// Counts memory that cannot move and cannot be refused. Follow it with [`relieve`](Self::relieve).
    pub fn pin(&self, bytes: usize) -> Reservation {
        self.space.engine.hold(Purpose::Pinned, bytes)
    }

    /// Grows `memory`, which cannot spill, to at least `bytes`, and evicts blocks to make up for it.
    /// `what` and `advice` go in the error.
    #[inline]
    pub fn require(
        &self,
        memory: &mut Reservation,
        bytes: usize,
        (what, advice): (&str, &str),
        client: &dyn Client,
    ) -> Result<(), Box<Failure>> {
        if bytes <= memory.bytes() {
            return Ok(());
        }
        if !memory.covers(bytes) {
            return Err(memory.refusal(what, advice));
        }
        self.space.make_room(memory.account(), Reach::Whole, &Claim::Absolute, client);
        Ok(())
    }

    /// Whether more blocks are in memory than there is room for.
    pub fn is_crowded(&self) -> bool {
        self.space.engine.overdrawn(Reach::Whole).is_some()
    }

    /// Evicts blocks until it is not crowded.
    pub fn relieve(&self, client: &dyn Client) {
        self.space.make_room(&self.space.engine, Reach::Whole, &Claim::Absolute, client);
    }

    /// Tries a few of `records` through the codec, and tells the client if their type has a flaw.
    pub fn try_codec<T: Record>(&self, records: &[T], client: &dyn Client) {
        self.check_type(RecordType::of::<T>(), &|| flaws::find(records), client);
    }

    fn check_type(&self, of: RecordType, trial: &dyn Fn() -> Option<Finding>, client: &dyn Client) {
        self.space.flaws.check(of, trial, client);
    }

    /// Whether records are to be encoded even while they fit in memory.
    pub fn encodes_everything(&self) -> bool {
        self.space.encodes_everything
    }

    /// How much of the budget is in use.
    pub fn memory_use(&self) -> MemoryUse {
        let evicted = self.space.evicted_bytes.load(Relaxed);
        MemoryUse { on_disk: self.space.scratch.bytes(), evicted, ..self.space.engine.usage() }
    }

    /// Lets it keep the pages of freed blocks for new ones. `alarm` is to have
    /// [`sweep_spares`](Self::sweep_spares) called at the time that it is given.
    pub fn keep_spares(&self, alarm: impl Fn(Instant) + Send + Sync + 'static) {
        self.space.engine.spares().alarm.get_or_init(|| Box::new(alarm));
    }

    /// Frees the spare pages that have been unused for too long by `now`.
    pub fn sweep_spares(&self, now: Instant) {
        self.space.engine.spares().sweep(now);
    }

    /// Its scratch folder, for files that their maker removes.
    pub fn scratch_folder(&self) -> std::io::Result<PathBuf> {
        self.space.scratch.folder()
    }

    /// Removes the scratch folders that killed processes have left.
    pub fn sweep_scratch(&self) {
        crate::sweep_scratch(self.space.scratch.root());
    }

    /// Removes its blocks and files. Nothing can spill after this.
    pub fn close(&self) {
        self.space.scratch.remove();
        self.space.engine.spares().close();
        self.clear();
    }
}
