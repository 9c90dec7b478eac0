//! Shuffle output: one block a map task, whose buckets are the reduce partitions or parts of them.

mod reader;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{ShuffleId, TaskId};

pub use self::reader::ShuffleReader;
pub(crate) use self::reader::{Index, gaps};
use crate::block::Block;
use crate::{Record, Task};

/// A map partition, and the attempt that wrote its output.
pub(crate) type Writer = (u32, TaskId);

/// A block's writer and, for a block fetched from a cluster, which part of that output it is.
type BlockKey = (Writer, u32);

trait AnyBlock: Any + Send + Sync {
    fn bucket_records(&self) -> Vec<(u32, u64)>;
}

impl<T: Record> AnyBlock for Block<T> {
    fn bucket_records(&self) -> Vec<(u32, u64)> {
        Block::bucket_records(self)
    }
}

#[derive(Default)]
pub(crate) struct ShuffleStore(DashMap<ShuffleId, Arc<Shuffle>>);

/// This process's blocks of one shuffle.
#[derive(Default)]
pub(crate) struct Shuffle {
    blocks: Mutex<HashMap<BlockKey, Arc<dyn AnyBlock>, foldhash::fast::FixedState>>,
    /// For one version of the map outputs. Locked while it is built, so that it is built once.
    index: Mutex<Option<(u64, Arc<dyn Any + Send + Sync>)>>,
}

impl Shuffle {
    pub(crate) fn insert<T: Record>(&self, key: BlockKey, block: Arc<Block<T>>) {
        let replaced = self.blocks.lock().insert(key, block);
        drop(replaced);
    }

    pub(crate) fn block<T: Record>(&self, key: BlockKey) -> Option<Arc<Block<T>>> {
        let block: Arc<dyn Any + Send + Sync> = self.blocks.lock().get(&key)?.clone();
        block.downcast().ok()
    }

    pub(crate) fn bucket_records(&self, writer: Writer) -> Vec<(u32, u64)> {
        self.blocks.lock().get(&(writer, 0)).map(|block| block.bucket_records()).unwrap_or_default()
    }

    pub(crate) fn remove(&self, doomed: impl Fn(Writer) -> bool) {
        // Records are dropped outside the locks, since their destructors are user code.
        let blocks: Vec<_> =
            self.blocks.lock().extract_if(|(writer, _), _| doomed(*writer)).collect();
        let index = self.index.lock().take();
        drop((blocks, index));
    }
}

impl ShuffleStore {
    pub(crate) fn get(&self, shuffle: ShuffleId) -> Arc<Shuffle> {
        Arc::clone(&self.0.entry(shuffle).or_default())
    }

    pub(crate) fn find(&self, shuffle: ShuffleId) -> Option<Arc<Shuffle>> {
        self.0.get(&shuffle).map(|entry| Arc::clone(&entry))
    }

    pub(crate) fn release(&self, shuffle: ShuffleId) {
        self.0.remove(&shuffle);
    }

    pub(crate) fn ids(&self) -> Vec<ShuffleId> {
        self.0.iter().map(|entry| *entry.key()).collect()
    }
}

impl Task {
    /// Makes `block` this task's output for `shuffle`, unless the task has been stopped.
    pub fn write_shuffle<T: Record>(&self, shuffle: ShuffleId, block: Arc<Block<T>>) {
        if self.should_stop() {
            return;
        }
        self.count(|metrics| {
            metrics.shuffle_records_written += block.records() as u64;
            metrics.shuffle_bytes_written += block.bytes() as u64;
        });
        match self.executor().uplink() {
            Some(uplink) => uplink.publish(self, &block),
            None => self
                .executor()
                .shuffles
                .get(shuffle)
                .insert(((self.assignment().partition, self.id()), 0), block),
        }
    }
}
