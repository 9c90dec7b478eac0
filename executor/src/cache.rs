//! Cached partitions. Of the tasks that want one at the same time, one computes it and the rest wait.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tindra_lineage::{DatasetId, Stored};
use tindra_scheduler_actor::backend::CachedBlock;
use tindra_store::{Account, Block, BlockKey, Destination};

use crate::Task;
use crate::signal::RunSignal;

/// Names a cached partition.
#[derive(Clone, Copy, Debug)]
pub struct CacheKey {
    /// The dataset.
    pub dataset: DatasetId,
    /// The partition.
    pub partition: u32,
    /// For an indeterminate dataset, which writing of its input the partition must come from.
    pub generation: u64,
}

impl CacheKey {
    fn block(self) -> BlockKey {
        BlockKey { partition: self.partition, version: self.generation }
    }
}

/// The partitions that are being computed.
#[derive(Default)]
pub(crate) struct Computing(Mutex<HashMap<(DatasetId, u32), Computation>>);

struct Computation {
    owner: Arc<RunSignal>,
    waiters: Vec<Waiter>,
}

impl Computing {
    /// Lets others compute what a killed run was computing, since it may never return.
    pub(crate) fn revoke_claims(&self, run: &Arc<RunSignal>) {
        let is_of_run = |_: &_, it: &mut Computation| Arc::ptr_eq(&it.owner, run);
        let revoked: Vec<_> = self.0.lock().extract_if(is_of_run).collect();
        // Outside the lock, since this wakes their waiters.
        drop(revoked);
    }
}

/// A task that waits for a partition. Dropping this wakes it.
struct Waiter {
    released: Arc<AtomicBool>,
    signal: Arc<RunSignal>,
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.released.store(true, Ordering::Release);
        self.signal.wake();
    }
}

/// The duty to compute a partition. If it is given up, even by a panic, a waiter takes over.
struct Claim<'a> {
    computing: &'a Computing,
    key: CacheKey,
    owner: &'a Arc<RunSignal>,
}

impl Claim<'_> {
    /// Calls `last_act` and gives the claim up, unless it has been revoked or given up already.
    fn end_with(&self, last_act: impl FnOnce()) -> Option<()> {
        let mut all = self.computing.0.lock();
        let ended = match all.entry((self.key.dataset, self.key.partition)) {
            Entry::Occupied(own) if Arc::ptr_eq(&own.get().owner, self.owner) => own.remove(),
            _ => return None,
        };
        last_act();
        drop(all);
        drop(ended);
        Some(())
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.end_with(|| ());
    }
}

impl Task {
    /// Returns a cached partition, and has `compute` write it if nobody has or is. Its memory counts
    /// against `owner`, and for the share of that pool or else this task's. `None` if the task is
    /// stopped first, in which case nothing is kept.
    pub fn cached(
        &self,
        key: CacheKey,
        owner: &Arc<Account>,
        compute: &dyn Fn(Destination) -> Arc<Block>,
    ) -> Option<Arc<Block>> {
        let shelf = self.store().shelf(Stored::Cache(key.dataset));
        let mut claim = None;
        // It looks once more with the claim in hand, since the block may have come just before.
        let block = loop {
            if self.should_stop() {
                return None;
            }
            match (shelf.get(key.block()), &claim) {
                (Some(block), _) => break block,
                (None, None) => claim = self.claim_or_wait(key),
                (None, Some(claim)) => {
                    if key.generation > 0 {
                        shelf.remove(|outdated| outdated.partition == key.partition);
                    }
                    shelf.belongs_to(owner);
                    shelf.belongs_to(self.account());
                    let block = compute(shelf.destination(owner));
                    if self.is_stopped() {
                        return None;
                    }
                    claim.end_with(|| shelf.put(key.block(), Arc::clone(&block)))?;
                    break block;
                }
            }
        };
        // Hits are announced too, since the task that computed the block may have been killed since.
        let CacheKey { dataset, partition, .. } = key;
        let sizes = block.sizes();
        let (bytes, on_disk) = (sizes.bytes() as u64, sizes.on_disk > 0);
        self.note_cached(CachedBlock { dataset, partition, bytes, on_disk });
        Some(block)
    }

    fn claim_or_wait(&self, key: CacheKey) -> Option<Claim<'_>> {
        let computing = &self.executor().computing;
        let released = Arc::new(AtomicBool::new(false));
        match computing.0.lock().entry((key.dataset, key.partition)) {
            Entry::Vacant(free) => {
                let owner = self.signal();
                free.insert(Computation { owner: Arc::clone(owner), waiters: Vec::new() });
                return Some(Claim { computing, key, owner });
            }
            Entry::Occupied(taken) => {
                let (released, signal) = (Arc::clone(&released), Arc::clone(self.signal()));
                taken.into_mut().waiters.push(Waiter { released, signal });
            }
        }
        self.wait_without_slot(|| released.load(Ordering::Acquire));
        None
    }

    /// Drops a cached partition that cannot be read.
    pub fn discard_cached(&self, key: CacheKey) {
        if let Some(shelf) = self.store().find(Stored::Cache(key.dataset)) {
            shelf.remove(|block| block == key.block());
        }
    }
}
