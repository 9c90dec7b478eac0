//! Checkpoints: a dataset's records, held by the driver in place of its lineage.

use std::sync::Arc;

use tindra_executor::Task;
use tindra_executor::remote::EndpointId;
use tindra_lineage::{DatasetId, Partitioning};

use super::Dataset;
use super::cache::store;
use super::held::{Held, names_of};
use super::outside::origin_of_checkpoint;
use crate::context::{Core, unique_digest};
use crate::graph::{Boxed, Outline, Pipe};
use crate::job::{Job, Kept, Runner};
use crate::reuse::Provenance;
use crate::{Action, Data};

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// An action that computes the records, and gives a dataset that holds them in place of the recipe that made them.
    ///
    /// Use it every few rounds of a long loop, so that the chain of earlier rounds can be freed. Use it too to fix the
    /// records of an [indeterminate](Self::indeterminate) dataset. This process keeps them, in memory or else on disk,
    /// so they outlive any worker of a cluster, but not the engine. If keys were placed by hash, the next operator by
    /// key still needs no shuffle.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let mut numbers = engine.range(0..3, 1).boxed();
    /// for _ in 0..100 {
    ///     numbers = numbers.map(|n| n + 1).checkpoint().wait()?;
    /// }
    /// assert_eq!(numbers.collect().wait()?, [100, 101, 102]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn checkpoint(&self) -> Action<Dataset<T>> {
        let (job, core) = (self.store_job(), &self.meta.core);
        let partitioning = self
            .meta
            .node
            .partitioning()
            .filter(|partitioning| matches!(partitioning, Partitioning::Hash { .. }));
        let outline = Outline {
            id: EndpointId(core.next_id()),
            partitions: self.meta.node.partitions(),
            partitioning,
        };
        let mut meta = outline.operator(core).build_as(DatasetId(outline.id.0));
        meta.has_unknown_content = false;
        let source = self.meta.provenance.as_ref().map(|provenance| provenance.key());
        let body = async move |runner: Runner| {
            let blocks = runner.run(&job).await?;
            if let Some(state) = &meta.core.state {
                let (vault, names) = (Arc::clone(&state.vault), names_of(&blocks));
                let key = match source {
                    Some(source) => runner.read_results(move || source(&*vault)).await?,
                    None => unique_digest(),
                };
                meta.provenance = Some(Provenance::of_checkpoint(&meta.node, key, names));
            }
            let held = Held::new(&meta.core, outline.id);
            held.fill(blocks);
            meta.origin = Some(origin_of_checkpoint(outline, Arc::clone(&held)));
            let open = move |task: &Task, partition| held.batches(task, partition);
            Ok(Dataset::new(meta, Boxed::new(open)))
        };
        Action::new(&self.meta, "checkpoint", body).exported_by(&self.meta)
    }

    pub(crate) fn store_job(&self) -> Job<Kept<T>> {
        let pipe = self.pipe.clone();
        self.plan_jobs().map(|jobs| jobs.store.clone()).unwrap_or_else(|| {
            let keep =
                move |task: &Task, partition| Kept::new(partition, store(&pipe, task, partition));
            self.meta.job("store", keep).in_shares()
        })
    }
}

impl<T: Data> Dataset<T> {
    /// A worker's view of a checkpoint, which reads from the driver.
    pub(crate) fn remote_checkpoint(core: &Arc<Core>, outline: Outline) -> Self {
        let held = Held::new(core, outline.id);
        let open = move |task: &Task, partition| held.batches(task, partition);
        Dataset::new(outline.operator(core).build_as(DatasetId(outline.id.0)), Boxed::new(open))
    }
}
