//! Checkpoints: a dataset's records, held by the driver in place of its lineage.

use std::iter;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use tindra_executor::Task;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::{DatasetId, Failure, Partitioning};
use tindra_store::{Block, Page, codec};

use super::Dataset;
use super::cache::store;
use crate::context::{Core, Registration};
use crate::graph::{Batches, Boxed, Need, Origin, Outline, Pipe};
use crate::job::{Job, Kept, PAGE_BYTES, lost_result};
use crate::{Action, Data};

struct Held<T> {
    blocks: Vec<Kept<T>>,
    _registration: Registration,
}

impl<T: Data> Endpoint for Held<T> {
    fn serve(&self, (partition, chunk): (u32, u32)) -> Result<Bytes, Box<Failure>> {
        let page = self.blocks[partition as usize]
            .0
            .page(chunk as usize, PAGE_BYTES)
            .map_err(lost_result)?;
        Ok(codec::encode_message(&page).into())
    }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Computes the records now, and gives a dataset that holds them and has no lineage.
    ///
    /// Use it every few rounds of a long loop, and to fix the records of an indeterminate dataset.
    /// The driver keeps them, in memory or else on disk, so they outlive any worker but not the
    /// engine. A hash partitioner is kept.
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
        let outline =
            Outline { id: EndpointId(core.next_id()), partitions: self.partitions(), partitioning };
        let mut meta = outline.operator(core).build_as(DatasetId(outline.id.0));
        let body = async move |runner: crate::job::Runner| {
            let blocks = runner.run(&job).await?;
            let held = |this: &Weak<Held<T>>| Held {
                blocks,
                _registration: meta.core.register_endpoint(outline.id, this.clone()),
            };
            let held = Arc::new_cyclic(held);
            meta.origin = Some(Origin::checkpoint(outline, Need::Endpoint(held.clone())));
            let open = move |task: &Task, partition: usize| {
                let (task, batches) = (task.clone(), held.blocks[partition].0.reread(task.clone()));
                Batches::new(
                    batches.map_while(move |batch| counted(&task, batch.map_err(lost_result))),
                )
            };
            Ok(Dataset::new(meta, Boxed::new(open)))
        };
        Action::new(&self.meta, "checkpoint", body).exported_by(&self.meta)
    }

    pub(crate) fn store_job(&self) -> Job<Kept<T>> {
        let pipe = self.pipe.clone();
        self.meta.exported().unwrap_or_else(|| {
            self.meta.job(move |task, partition| Kept(store(&pipe, task, partition)))
        })
    }
}

impl<T: Data> Dataset<T> {
    /// A worker's view of a checkpoint, which reads from the driver.
    pub(crate) fn remote_checkpoint(core: &Arc<Core>, outline: Outline) -> Self {
        let open = move |task: &Task, partition: usize| {
            let (asker, task, mut next_chunk) = (task.clone(), task.clone(), 0);
            let pages = iter::from_fn(move || {
                fetch_page(&asker, outline.id, partition, &mut next_chunk)
                    .map_err(|failure| asker.fail(failure))
                    .ok()?
            });
            let batches = pages.flat_map(|page: Arc<Block<T>>| page.read_all());
            Batches::new(batches.map_while(move |batch| counted(&task, batch.map_err(lost_result))))
        };
        Dataset::new(outline.operator(core).build_as(DatasetId(outline.id.0)), Boxed::new(open))
    }
}

fn fetch_page<T: Data>(
    task: &Task,
    id: EndpointId,
    partition: usize,
    next_chunk: &mut usize,
) -> Result<Option<Arc<Block<T>>>, Box<Failure>> {
    let uplink = task.executor().uplink().expect("only a worker rebuilds a checkpoint");
    let page: Page =
        codec::decode_message(&uplink.request(id, (partition as u32, *next_chunk as u32))?)?;
    *next_chunk += page.chunks();
    if page.chunks() == 0 {
        return Ok(None);
    }
    Block::import([page], task.store().unnamed(task.account()), task).map(Some).map_err(lost_result)
}

fn counted<T>(task: &Task, batch: Result<Vec<T>, Box<Failure>>) -> Option<Vec<T>> {
    batch
        .inspect(|batch| task.count(|metrics| metrics.records_read += batch.len() as u64))
        .map_err(|failure| task.fail(failure))
        .ok()
}
