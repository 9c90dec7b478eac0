//! Cached partitions. Of the tasks that want one at the same time, one computes it and the rest wait.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::DatasetId;
use tindra_scheduler_actor::backend::CachedBlock;

use crate::block::Block;
use crate::signal::RunSignal;
use crate::{Record, Task};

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

#[derive(Default)]
pub(crate) struct CacheStore(DashMap<DatasetId, Arc<Partitions>>);

type Partitions = Mutex<HashMap<u32, Slot>>;

enum Slot {
    Computing(Vec<Waiter>),
    Ready { block: Arc<dyn Any + Send + Sync>, generation: u64 },
}

/// A task that waits for a slot. Dropping this wakes it.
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

/// The duty to fill a slot. If it is given up, even by a panic, a waiter takes over.
struct Claim<'a> {
    partitions: &'a Partitions,
    partition: u32,
    filled: Option<Slot>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut partitions = self.partitions.lock();
        partitions.remove(&self.partition);
        partitions.extend(self.filled.take().map(|slot| (self.partition, slot)));
    }
}

impl CacheStore {
    pub(crate) fn take(&self, dataset: DatasetId) -> Option<impl Send + use<>> {
        self.0.remove(&dataset)
    }

    pub(crate) fn ids(&self) -> Vec<DatasetId> {
        self.0.iter().map(|entry| *entry.key()).collect()
    }

    fn partitions(&self, dataset: DatasetId) -> Arc<Partitions> {
        Arc::clone(&self.0.entry(dataset).or_default())
    }
}

impl Task {
    /// Returns a cached partition, computing it if nobody has or is. `None` if the task is stopped
    /// first, in which case nothing is kept.
    pub fn cached<T: Record>(
        &self,
        key: CacheKey,
        compute: impl FnOnce() -> Arc<Block<T>>,
    ) -> Option<Arc<Block<T>>> {
        let partitions = self.executor().caches.partitions(key.dataset);
        let outdated = loop {
            if self.should_stop() {
                return None;
            }
            let mut slots = partitions.lock();
            match slots.get_mut(&key.partition) {
                Some(Slot::Ready { block, generation }) if *generation == key.generation => {
                    return Arc::clone(block)
                        .downcast()
                        .ok()
                        .inspect(|block| self.announce(key, block));
                }
                Some(Slot::Computing(waiters)) => {
                    let released = Arc::new(AtomicBool::new(false));
                    waiters.push(Waiter {
                        released: Arc::clone(&released),
                        signal: Arc::clone(self.signal()),
                    });
                    drop(slots);
                    self.wait_without_slot(|| released.load(Ordering::Acquire));
                }
                _ => break slots.insert(key.partition, Slot::Computing(Vec::new())),
            }
        };
        let mut claim = Claim { partitions: &partitions, partition: key.partition, filled: None };
        drop(outdated);
        let block = compute();
        if self.is_stopped() {
            return None;
        }
        claim.filled = Some(Slot::Ready { block: block.clone(), generation: key.generation });
        self.announce(key, &block);
        Some(block)
    }

    /// Drops a cached partition that cannot be read.
    pub fn evict(&self, key: CacheKey) {
        let partitions = self.executor().caches.partitions(key.dataset);
        let mut slots = partitions.lock();
        let ready = matches!(slots.get(&key.partition), Some(Slot::Ready { .. }));
        let evicted = ready.then(|| slots.remove(&key.partition));
        drop(slots);
        drop(evicted);
    }

    /// Hits are announced too, since the task that computed the block may have been killed since.
    fn announce<T: Record>(&self, key: CacheKey, block: &Arc<Block<T>>) {
        let CacheKey { dataset, partition, .. } = key;
        self.note_cached(CachedBlock {
            dataset,
            partition,
            bytes: block.bytes() as u64,
            on_disk: block.is_on_disk(),
        });
    }
}
