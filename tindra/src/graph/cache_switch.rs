//! Whether a dataset is cached, here and on a cluster's workers.

use std::sync::Arc;

use tindra_executor::{CacheKey, Task};
use tindra_lineage::{Determinism, Node};
use tindra_scheduler_actor::backend::Stored;
use tindra_scheduler_actor::dag;

use crate::context::Core;
use crate::reuse::Memo;

/// Keeps a dataset's cached partitions for as long as a dataset or a task can read them.
pub(crate) struct CacheSwitch {
    core: Arc<Core>,
    node: Arc<Node>,
    pub(crate) memo: Option<Arc<Memo>>,
}

impl CacheSwitch {
    /// Starts keeping the partitions of `node`.
    pub(crate) fn on(core: &Arc<Core>, node: &Arc<Node>, memo: Option<Arc<Memo>>) -> Arc<Self> {
        node.set_cached(true);
        Arc::new(Self { core: Arc::clone(core), node: Arc::clone(node), memo })
    }

    pub(crate) fn set(&self, on: bool) {
        self.node.set_cached(on);
        self.core.backend.driver().inspect(|driver| driver.switch_cache(self.node.id(), Some(on)));
        if !on {
            // The user may want it read anew.
            self.memo.as_ref().inspect(|memo| memo.retire());
            self.release();
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        let from_driver =
            self.core.executor.uplink().and_then(|uplink| uplink.cache_switch(self.node.id()));
        from_driver.unwrap_or_else(|| self.node.is_cached())
    }

    /// Only posts: this may run on a web worker, which must not wait for the disk.
    fn release(&self) {
        self.core.post(dag::Event::Released(Stored::Cache(self.node.id())));
    }

    pub(crate) fn key(&self, task: &Task, partition: usize) -> CacheKey {
        // Partitions made from two writings of an indeterminate shuffle would not fit together.
        let inputs = match self.node.determinism() {
            Determinism::Indeterminate => self.node.shuffles_read(|_| false),
            Determinism::Determinate | Determinism::Unordered => Vec::new(),
        };
        let generation = inputs
            .into_iter()
            .filter_map(|shuffle| task.input(shuffle))
            .map(|outputs| outputs.generation)
            .sum();
        CacheKey { dataset: self.node.id(), partition: partition as u32, generation }
    }
}

impl Drop for CacheSwitch {
    fn drop(&mut self) {
        self.core.backend.driver().inspect(|driver| driver.switch_cache(self.node.id(), None));
        self.release();
    }
}
