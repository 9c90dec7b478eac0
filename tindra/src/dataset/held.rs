//! A dataset's records, held by the driver and read by tasks in any process.

use std::iter;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use itertools::{Either, Itertools};
use tindra_executor::Task;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::Failure;
use tindra_store::{Block, Digest, Page, RecordType, codec};

use crate::Data;
use crate::context::{Core, Registration, unique_digest};
use crate::graph::Batches;
use crate::job::{Kept, PAGE_BYTES, lost_result};
use crate::reuse::Fact;

/// What a worker asks for in place of a block's position, to learn which blocks there are.
const CONTENTS: u32 = u32::MAX;

pub(super) struct Held<T> {
    id: EndpointId,
    /// Those that have records, in order. Never set on a cluster's worker.
    blocks: OnceLock<Vec<Kept<T>>>,
    /// The partition of each of those. A worker asks for it once, so an empty partition costs nothing.
    contents: OnceLock<Vec<usize>>,
    /// Names its records, in an engine with a state folder.
    digest: OnceLock<Digest>,
    registration: Registration,
}

impl<T: Data> Held<T> {
    pub(super) fn new(core: &Arc<Core>, id: EndpointId) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            id,
            blocks: OnceLock::new(),
            contents: OnceLock::new(),
            digest: OnceLock::new(),
            registration: core.register_endpoint(id, this.clone()),
        })
    }

    /// The first call stands.
    pub(super) fn fill(&self, mut blocks: Vec<Kept<T>>) {
        let blocks = self.blocks.get_or_init(|| {
            if self.registration.core.state.is_some() {
                self.digest.get_or_init(|| Digest::of(&names_of(&blocks)));
            }
            blocks.retain(|kept| kept.block.sizes().records > 0);
            blocks
        });
        self.contents.get_or_init(|| blocks.iter().map(|kept| kept.partition).collect());
    }

    /// Names its records, which it must have by the time that this is asked.
    pub(super) fn content(self: &Arc<Self>) -> Fact {
        let this = Arc::downgrade(self);
        Arc::new(move |_| {
            this.upgrade().and_then(|it| it.digest.get().copied()).unwrap_or_else(unique_digest)
        })
    }

    /// Only the driver has any.
    pub(super) fn blocks(&self) -> &[Kept<T>] {
        self.blocks.get().map_or(&[], Vec::as_slice)
    }

    pub(super) fn batches(&self, task: &Task, partition: usize) -> Batches<T> {
        let contents =
            self.contents(task).map_err(|failure| task.fail(failure)).unwrap_or_default();
        let positions = contents.partition_point(|own| *own < partition)
            ..contents.partition_point(|own| *own <= partition);
        let (id, reader, task) = (self.id, task.clone(), task.clone());
        let batches = match self.blocks.get() {
            Some(blocks) => {
                let blocks = blocks[positions].iter().map(|kept| Arc::clone(&kept.block));
                let blocks = blocks.collect_vec().into_iter();
                Either::Left(blocks.flat_map(move |block| block.reread(reader.clone())))
            }
            None => {
                let pages = positions.flat_map(move |at| {
                    fetch_pages(reader.clone(), id, at as u32, RecordType::of::<T>())
                });
                Either::Right(pages.flat_map(|page: Arc<Block>| page.read_all()))
            }
        };
        Batches::new(batches.map_while(move |batch| counted(&task, batch.map_err(lost_result))))
    }

    fn contents(&self, task: &Task) -> Result<&[usize], Box<Failure>> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let contents = codec::decode_message(&request(task, self.id, (CONTENTS, 0))?)?;
        Ok(self.contents.get_or_init(|| contents))
    }
}

impl<T: Data> Endpoint for Held<T> {
    fn serve(&self, (position, chunk): (u32, u32)) -> Result<Bytes, Box<Failure>> {
        let contents = self.contents.get().expect("the records are held before a task reads them");
        if position == CONTENTS {
            return Ok(codec::encode_message(contents).into());
        }
        let page = self.blocks()[position as usize].block.page(chunk as usize, PAGE_BYTES);
        Ok(codec::encode_message(&page.map_err(lost_result)?).into())
    }
}

/// Names each partition of `blocks` by the stored computation that it came from, or else anew.
pub(super) fn names_of<T>(blocks: &[Kept<T>]) -> Vec<Digest> {
    let partitions = blocks.chunk_by(|a, b| a.partition == b.partition);
    partitions.map(|own| own[0].stamp.map_or_else(unique_digest, |it| Digest::of(&it))).collect()
}

fn request(task: &Task, id: EndpointId, key: (u32, u32)) -> Result<Bytes, Box<Failure>> {
    task.executor().uplink().expect("only a worker lacks the records").request(id, key)
}

/// The pages of the block at `position`. They end early if the task fails over one.
fn fetch_pages(
    task: Task,
    id: EndpointId,
    position: u32,
    of: RecordType,
) -> impl Iterator<Item = Arc<Block>> {
    let mut next_chunk = 0;
    let mut fetch = move |task: &Task| {
        let page: Page = codec::decode_message(&request(task, id, (position, next_chunk))?)?;
        next_chunk += page.chunks() as u32;
        if page.chunks() == 0 {
            return Ok(None);
        }
        Block::import(&mut iter::once(page), of, task.store().unnamed(task.account()), task)
            .map(Some)
            .map_err(lost_result)
    };
    iter::from_fn(move || fetch(&task).map_err(|failure| task.fail(failure)).ok()?)
}

fn counted<T>(task: &Task, batch: Result<Vec<T>, Box<Failure>>) -> Option<Vec<T>> {
    batch
        .inspect(|batch| _ = task.counters().records_read.add(batch.len() as u64))
        .map_err(|failure| task.fail(failure))
        .ok()
}
