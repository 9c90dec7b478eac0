//! A dataset's records, held by the driver and read by tasks in any process.

use std::iter;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use tindra_executor::Task;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::Failure;
use tindra_store::{Block, Page, codec};

use crate::Data;
use crate::context::{Core, Registration};
use crate::graph::Batches;
use crate::job::{Kept, PAGE_BYTES, lost_result};

pub(super) struct Held<T> {
    id: EndpointId,
    /// By partition. Never set on a cluster's worker.
    blocks: OnceLock<Vec<Kept<T>>>,
    _registration: Registration,
}

impl<T: Data> Held<T> {
    pub(super) fn new(core: &Arc<Core>, id: EndpointId) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            id,
            blocks: OnceLock::new(),
            _registration: core.register_endpoint(id, this.clone()),
        })
    }

    /// The first call stands.
    pub(super) fn fill(&self, blocks: Vec<Kept<T>>) {
        self.blocks.get_or_init(|| blocks);
    }

    /// By partition. Only the driver has any.
    pub(super) fn blocks(&self) -> &[Kept<T>] {
        self.blocks.get().map_or(&[], Vec::as_slice)
    }

    pub(super) fn batches(&self, task: &Task, partition: usize) -> Batches<T> {
        let (id, task) = (self.id, task.clone());
        if let Some(blocks) = self.blocks.get() {
            let batches = blocks[partition].0.reread(task.clone());
            return Batches::new(
                batches.map_while(move |batch| counted(&task, batch.map_err(lost_result))),
            );
        }
        let (asker, mut next_chunk) = (task.clone(), 0);
        let pages = iter::from_fn(move || {
            fetch_page(&asker, id, partition, &mut next_chunk)
                .map_err(|failure| asker.fail(failure))
                .ok()?
        });
        let batches = pages.flat_map(|page: Arc<Block<T>>| page.read_all());
        Batches::new(batches.map_while(move |batch| counted(&task, batch.map_err(lost_result))))
    }
}

impl<T: Data> Endpoint for Held<T> {
    fn serve(&self, (partition, chunk): (u32, u32)) -> Result<Bytes, Box<Failure>> {
        let blocks = self.blocks.get().expect("the records are held before a task reads them");
        let page =
            blocks[partition as usize].0.page(chunk as usize, PAGE_BYTES).map_err(lost_result)?;
        Ok(codec::encode_message(&page).into())
    }
}

fn fetch_page<T: Data>(
    task: &Task,
    id: EndpointId,
    partition: usize,
    next_chunk: &mut usize,
) -> Result<Option<Arc<Block<T>>>, Box<Failure>> {
    let uplink = task.executor().uplink().expect("only a worker lacks the records");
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
