//! Keeping a dataset's partitions between jobs.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::Rereading;
use tindra_store::{Account, Block, Destination, Limits};

use super::Dataset;
use crate::Data;
use crate::context::scope;
use crate::graph::{Batches, Boxed, CacheSwitch, Pipe};
use crate::reuse::{Role, shape_of};

/// Computes a partition into a block.
pub(super) fn store<T: Data>(
    pipe: &impl Pipe<Item = T>,
    task: &Task,
    partition: usize,
) -> Arc<Block> {
    fill(task.store().unnamed(task.account()), pipe, task, partition)
}

fn fill<T: Data>(
    destination: Destination,
    pipe: &impl Pipe<Item = T>,
    task: &Task,
    partition: usize,
) -> Arc<Block> {
    let mut writer = task.writer_to(destination, 1);
    pipe.open(task, partition).for_each(|record| writer.push(0, record));
    writer.finish()
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Returns a dataset that keeps each partition once it is computed, so that later jobs do not compute it again.
    /// Nothing is computed until an action runs.
    ///
    /// Jobs that want the same partition at the same time compute it once. Partitions are freed by
    /// [`uncache`](Dataset::uncache), or when the last dataset and job that can read them are gone. One that is lost is
    /// computed again.
    ///
    /// They are kept in memory or else on disk. The memory counts towards the share of the [pool](crate::Action::pool)
    /// whose job began to fill the cache, but no job's or pool's memory limit applies; for that, use
    /// [`cache_in`](Self::cache_in). A partition moves to disk when the room is needed for data of that pool that is
    /// read more, or by a pool that has less. It moves back when it is read again and again.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let squares = engine.range(0..100, 4).map(|n| n * n).cache();
    /// assert_eq!(squares.count().wait()?, 100); // computes it
    /// assert_eq!(squares.max().wait()?, Some(9801)); // reads it
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[doc(alias = "persist")]
    #[track_caller]
    pub fn cache(self) -> Dataset<T> {
        let engine = Arc::clone(self.meta.core.executor.store().engine_account());
        self.cache_for(engine)
    }

    /// Like [`cache`](Self::cache), but its memory counts against a [pool](crate::Action::pool), and
    /// so stays within that pool's [limit](crate::PoolOptions::memory_limit). Any pool's jobs can read it.
    ///
    /// ```
    /// # use tindra::{Engine, PoolOptions};
    /// let engine = Engine::builder().pools(|_| PoolOptions::new().memory_limit(8 << 20)).build()?;
    /// let numbers = engine.range(0..1_000_000, 4).cache_in("acme");
    /// assert_eq!(numbers.count().wait()?, 1_000_000);
    /// assert!(engine.status().memory().stored() <= 4 << 20);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn cache_in(self, pool: impl AsRef<str>) -> Dataset<T> {
        let (core, pool) = (&self.meta.core, pool.as_ref());
        let options = core.pools.as_ref().map(|rule| rule(pool)).unwrap_or_default();
        // Only the driver has the rule.
        let limit = scope::agreed(|| options.memory_limit.map_or(u64::MAX, |limit| limit as u64));
        let limits = Limits {
            pool: (limit < u64::MAX).then_some(limit as usize),
            job: None,
            weight: Some(scope::agreed(|| options.weight.into()) as u32),
        };
        let owner = core.executor.store().job_account(&pool.into(), limits);
        self.cache_for(owner)
    }

    #[track_caller]
    fn cache_for(self, owner: Arc<Account>) -> Dataset<T> {
        let rereading = match self.meta.node.sharing().rereading {
            Rereading::Safe => Rereading::Safe,
            // There a task may run where the partition is not cached.
            _ if self.meta.core.backend.is_cluster() => Rereading::Unsafe,
            _ => Rereading::SafeIfCached,
        };
        let mut meta = self.meta.then_keeping_keys("cache").rereading(rereading).build();
        let memo = meta.memo(Role::Cache(shape_of::<T>), &meta.node);
        let switch = CacheSwitch::on(&meta.core, &meta.node, memo);
        meta.cache = Some(Arc::clone(&switch));
        let (parent, uncached) = (self.pipe.clone(), self.pipe.boxed());
        let open = move |task: &Task, partition| {
            if !switch.is_on() {
                return uncached.batches(task, partition);
            }
            let key = switch.key(task, partition);
            // A task that fills the partition has counted its records as they came from their source.
            let is_counted = Cell::new(false);
            let compute = |destination| {
                is_counted.set(true);
                fill(destination, &parent, task, partition)
            };
            let block = task.cached(key, &owner, &|destination| match &switch.memo {
                Some(memo) if cfg!(feature = "durable") => {
                    memo.fill_cache::<T>(task, partition, destination, &compute)
                }
                _ => compute(destination),
            });
            switch.memo.as_ref().inspect(|memo| memo.on_cache_read(task, partition));
            let (batches, task) = (block.map(|block| block.reread(task.clone())), task.clone());
            Batches::new(batches.into_iter().flatten().map_while(move |batch| {
                let batch = batch
                    .inspect_err(|_| task.discard_cached(key))
                    .map_err(|error| task.fail_on_block(error))
                    .ok()?;
                if !is_counted.get() {
                    task.counters().records_read.add(batch.len() as u64);
                }
                Some(batch)
            }))
        };
        // On a cluster a task may run where the partition is not cached, and would call again.
        match mem::take(&mut meta.costly).is_empty() || !meta.core.backend.is_cluster() {
            true => Dataset::new(meta, Boxed::new(open)),
            false => Dataset::costly(meta, open),
        }
    }
}

impl<T> Dataset<T> {
    /// Frees the kept partitions of a dataset that [`cache`](Self::cache) returned, and stops
    /// keeping them, for its clones too. On any other dataset it does nothing.
    ///
    /// The dataset still works: it is computed again whenever it is read.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// assert_eq!(numbers.sum().wait()?, 45); // fills the cache
    /// numbers.uncache();
    /// assert!(!numbers.info().cached());
    /// assert_eq!(numbers.sum().wait()?, 45); // computes it again, and keeps nothing
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn uncache(&self) {
        self.meta.cache.iter().for_each(|switch| switch.set(false));
    }

    /// Undoes [`uncache`](Self::uncache): partitions are kept from when they are next computed.
    ///
    /// It does not start a cache. On a dataset that [`cache`](Self::cache) did not return, it only
    /// logs a warning.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// numbers.uncache();
    /// numbers.recache();
    /// assert!(numbers.info().cached());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn recache(&self) {
        match &self.meta.cache {
            Some(switch) => switch.set(true),
            None => {
                tracing::warn!(dataset = %self.meta.node, "nothing to cache again; call `cache` first")
            }
        }
    }

    /// Spark's name for [`uncache`](Self::uncache). Prefer that.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// numbers.unpersist();
    /// assert!(!numbers.info().cached());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn unpersist(&self) {
        self.uncache();
    }

    /// Another name for [`recache`](Self::recache). Prefer that: unlike Spark's `persist`, this does not start a cache.
    /// [`cache`](Self::cache) does.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).cache();
    /// numbers.uncache();
    /// numbers.persist();
    /// assert!(numbers.info().cached());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn persist(&self) {
        self.recache();
    }
}
