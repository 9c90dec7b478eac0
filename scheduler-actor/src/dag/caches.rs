//! Where cached partitions are.
//!
//! This is only a hint. A task that misses a block computes it, and if its input is gone too, the
//! fetch failure brings that back.

use tindra_lineage::{DatasetId, Node, WorkerId};

use crate::Map;
use crate::backend::CachedBlock;

/// Knows a dataset from the first job that may cache it until it is released.
#[derive(Debug, Default)]
pub(super) struct CacheTracker(Map<DatasetId, Map<u32, WorkerId>>);

impl CacheTracker {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn declare(&mut self, dataset: DatasetId) {
        self.0.entry(dataset).or_default();
    }

    /// Records a block, and says whether its dataset is still wanted.
    pub(super) fn add(&mut self, block: &CachedBlock, worker: WorkerId) -> bool {
        self.0
            .get_mut(&block.dataset)
            .map(|blocks| blocks.insert(block.partition, worker))
            .is_some()
    }

    pub(super) fn remove(&mut self, dataset: DatasetId) {
        self.0.remove(&dataset);
    }

    pub(super) fn forget_blocks(&mut self, dataset: DatasetId) {
        self.0.entry(dataset).and_modify(Map::clear);
    }

    pub(super) fn forget_worker(&mut self, worker: WorkerId) {
        self.0.values_mut().for_each(|blocks| blocks.retain(|_, holder| *holder != worker));
    }

    /// The worker that has each cached partition of `node`, if any has one.
    pub(super) fn holders(&self, node: &Node) -> Option<&Map<u32, WorkerId>> {
        node.is_cached().then(|| self.0.get(&node.id()))?.filter(|blocks| !blocks.is_empty())
    }

    /// Whether no partition of `node` needs computing.
    pub(super) fn covers(&self, node: &Node) -> bool {
        self.holders(node).map_or(0, Map::len) == node.partitions()
    }
}
