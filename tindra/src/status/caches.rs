//! The cached partitions that tasks have reported, for as long as their datasets are cached.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tindra_scheduler_actor::backend::CachedBlock;

use super::info::{DatasetInfo, StageInfo};
use super::snapshot::CacheStatus;
use crate::{DatasetId, WorkerId};

#[derive(Default)]
pub(super) struct Caches(BTreeMap<DatasetId, Cache>);

struct Cache {
    dataset: DatasetInfo,
    /// The latest copy of each partition.
    blocks: HashMap<u32, (WorkerId, CachedBlock)>,
}

impl Caches {
    pub(super) fn add(&mut self, stage: &StageInfo, block: &CachedBlock, worker: WorkerId) {
        if let Some(dataset) = stage.dataset(block.dataset.into()) {
            let empty = || Cache { dataset: dataset.clone(), blocks: HashMap::default() };
            let cache = self.0.entry(dataset.id).or_insert_with(empty);
            cache.blocks.insert(block.partition, (worker, *block));
        }
    }

    pub(super) fn remove(&mut self, dataset: DatasetId) {
        self.0.remove(&dataset);
    }

    pub(super) fn forget_worker(&mut self, lost: WorkerId) {
        self.0.retain(|_, cache| {
            cache.blocks.retain(|_, (worker, _)| *worker != lost);
            !cache.blocks.is_empty()
        });
    }

    pub(super) fn status(&self) -> Vec<CacheStatus> {
        let describe = |cache: &Cache| {
            let bytes = |on_disk| {
                let blocks = cache.blocks.values().filter(|(_, block)| block.on_disk == on_disk);
                blocks.map(|(_, block)| block.bytes).sum()
            };
            CacheStatus {
                dataset: cache.dataset.clone(),
                partitions: cache.blocks.len(),
                memory_bytes: bytes(false),
                disk_bytes: bytes(true),
            }
        };
        self.0.values().map(describe).collect()
    }
}
