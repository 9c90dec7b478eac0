//! Keeping a dataset's partitions between jobs.

use std::sync::Arc;

use tindra_executor::Task;
use tindra_executor::block::{Block, BlockWriter};

use super::Dataset;
use crate::Data;
use crate::graph::{Batches, Boxed, CacheSwitch, Pipe};

/// Computes a partition into a block.
pub(super) fn store<T: Data>(
    pipe: &impl Pipe<Item = T>,
    task: &Task,
    partition: usize,
) -> Arc<Block<T>> {
    let mut writer = BlockWriter::new(task, 1);
    pipe.open(task, partition).for_each(|record| writer.push(0, record));
    writer.finish()
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Returns a dataset that keeps each partition once it is computed, in memory or else on disk.
    ///
    /// Jobs that want the same partition at the same time compute it once. It is freed when the
    /// last dataset and job that can read it are gone, and computed again if it is lost.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let squares = engine.range(0..100, 4).map(|n| n * n).cache();
    /// assert_eq!(squares.count().wait()?, 100); // computes it
    /// assert_eq!(squares.max().wait()?, Some(9801)); // reads it
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn cache(self) -> Dataset<T> {
        let mut meta = self.meta.then_keeping_keys("cache").build();
        let switch = CacheSwitch::on(&meta.core, &meta.node);
        meta.cache = Some(Arc::clone(&switch));
        let (parent, uncached) = (self.pipe.clone(), self.pipe.boxed());
        let open = move |task: &Task, partition| {
            if !switch.is_on() {
                return uncached.batches(task, partition);
            }
            let key = switch.key(task, partition);
            let (block, task) =
                (task.cached(key, || store(&parent, task, partition)), task.clone());
            Batches::new(block.into_iter().flat_map(|block| block.read_all()).map_while(
                move |batch| {
                    let batch = batch
                        .inspect_err(|_| task.evict(key))
                        .map_err(|error| task.fail_on_block(error))
                        .ok()?;
                    task.count(|metrics| metrics.records_read += batch.len() as u64);
                    Some(batch)
                },
            ))
        };
        Dataset::new(meta, Boxed::new(open))
    }
}

impl<T> Dataset<T> {
    /// Drops the kept partitions of a dataset that [`cache`](Self::cache) returned, and stops
    /// keeping them, for its clones too. On any other dataset it does nothing.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// numbers.unpersist();
    /// assert_eq!(numbers.count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn unpersist(&self) {
        self.meta.cache.iter().for_each(|switch| switch.set(false));
    }

    /// Undoes [`unpersist`](Self::unpersist): partitions are kept from when they are next computed.
    ///
    /// Unlike Spark's, it does not start a cache: on a dataset that [`cache`](Self::cache) did not
    /// return, it only logs a warning.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// numbers.unpersist();
    /// numbers.persist();
    /// assert_eq!(numbers.count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn persist(&self) {
        match &self.meta.cache {
            Some(switch) => switch.set(true),
            None => {
                tracing::warn!(dataset = %self.meta.node, "nothing to persist; call `cache` first")
            }
        }
    }
}
