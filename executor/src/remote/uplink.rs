//! A worker's link to its driver and to the cluster's block store.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::{io, iter};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{DatasetId, Failure, FailureKind, ShuffleId, TaskId};
use tindra_scheduler_actor::backend::{
    Command, FetchFailure, Launch, MapOutput, MapOutputs, RunNews, Stored,
};
use tindra_store::{Block, BlockError, BlockKey, Edition, Index, RecordType, Shelf, codec};

use super::wire::{self, Attachment, BucketRecords, Parts, ToDriver};
use super::{EndpointId, LeaseRequest};
use crate::shuffle::{lost, output_key};
use crate::transport::{BlockId, Port};
use crate::{ReportSink, Task};

/// A store pays for each block, so a map output is cut by size and not by reduce partition.
const PART_BYTES: usize = 1 << 20;
/// How many parts are fetched at once, at first and at most. They are in memory until imported.
const FETCH_PARTS: Range<usize> = 8..256;
const NODE_GONE: &str = "a node that held some of it is gone";

type Reply = Result<Bytes, Box<Failure>>;

/// A worker's link to its driver.
pub struct Uplink {
    port: Arc<dyn Port>,
    next_request: AtomicU64,
    /// `None` once the driver is gone.
    requests: Mutex<Option<HashMap<u64, mpsc::Sender<Reply>>>>,
    pub(super) outputs: Mutex<HashMap<ShuffleId, HashMap<TaskId, Parts>>>,
    pub(super) switches: DashMap<DatasetId, bool>,
}

impl Uplink {
    pub(super) fn new(port: Arc<dyn Port>) -> Self {
        let (next_request, outputs, switches) = Default::default();
        Self { port, next_request, requests: Mutex::new(Some(HashMap::new())), outputs, switches }
    }

    /// Asks an endpoint of the driver's for a value, and waits for it.
    pub fn request(&self, endpoint: EndpointId, key: (u32, u32)) -> Reply {
        self.ask(|number| ToDriver::Request(number, endpoint, key))
    }

    /// Sends an endpoint of the driver's any message, and waits for its answer.
    pub fn call(&self, endpoint: EndpointId, message: Bytes) -> Reply {
        self.ask(|number| ToDriver::Call(number, endpoint, message))
    }

    /// Asks how many of a limit's places this worker may use, and waits for the answer.
    pub(crate) fn lease(&self, request: LeaseRequest) -> Result<usize, Box<Failure>> {
        codec::decode_message(&self.ask(|number| ToDriver::Lease(number, request))?)
    }

    fn ask(&self, question: impl FnOnce(u64) -> ToDriver) -> Reply {
        let number = self.next_request.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = mpsc::channel();
        self.requests.lock().as_mut().map(|requests| requests.insert(number, sender));
        self.port.send(wire::encode(&question(number))).map_err(cut_off)?;
        reply.recv().unwrap_or_else(|_| Err(cut_off(io::ErrorKind::BrokenPipe.into())))
    }

    /// Whether the user has switched this cache on or off since its plan made it.
    pub fn cache_switch(&self, dataset: DatasetId) -> Option<bool> {
        self.switches.get(&dataset).map(|on| *on)
    }

    pub(super) fn on_reply(&self, number: u64, reply: Reply) {
        if let Some(asker) =
            self.requests.lock().as_mut().and_then(|requests| requests.remove(&number))
        {
            let _ = asker.send(reply);
        }
    }

    /// Forgets the map outputs that `command` deletes, if any.
    pub(super) fn forget_outputs(&self, command: &Command) {
        let mut outputs = self.outputs.lock();
        match command {
            Command::Release(Stored::Shuffle(shuffle)) => drop(outputs.remove(shuffle)),
            Command::DiscardOutputs(shuffle, tasks) => {
                if let Some(known) = outputs.get_mut(shuffle) {
                    tasks.iter().for_each(|task| drop(known.remove(task)));
                }
            }
            _ => {}
        }
    }

    pub(super) fn close(&self) {
        self.requests.lock().take();
    }

    /// Puts a map task's output in the cluster's store.
    pub(crate) fn publish(&self, task: &Task, block: &Block) {
        let mut parts = Vec::new();
        let put = task.checked(block.pages(PART_BYTES)).try_for_each(|page| {
            let (page, id) = (page?, BlockId(task.id().0, parts.len() as u32));
            parts.extend(page.buckets());
            self.port.put(id, wire::encode(&page)).map_err(|error| cut_off(error).into())
        });
        let records =
            put.and_then(|()| block.bucket_records()).map(|counts| BucketRecords::new(&counts));
        let records = records.map_err(|error| task.fail_on_block(error)).unwrap_or_default();
        // Even after a failure, so that the driver can delete what was put.
        task.attach(Attachment::Output(parts.into(), records));
    }

    /// Fetches the parts that hold `buckets`, out of `total`. They are kept, since the next task
    /// needs most of them too. `None` if no part does.
    pub(crate) fn fetch(
        &self,
        task: &Task,
        inputs: &MapOutputs,
        buckets: &Range<u32>,
        total: u32,
        of: RecordType,
    ) -> Result<Option<Arc<Index>>, FetchFailure> {
        let parts = task.kept_for_run(inputs.shuffle, || self.parts_of(inputs))?;
        let holding = parts
            .iter()
            .filter(|(_, own)| *own.start() < buckets.end && buckets.start <= *own.end());
        let wanted: Vec<_> = holding.map(|(key, _)| *key).collect();
        if wanted.is_empty() {
            return Ok(None);
        }
        let shelf = task.store().shelf(Stored::Shuffle(inputs.shuffle));
        let absent: Vec<_> =
            wanted.iter().copied().filter(|key| shelf.get(*key).is_none()).collect();
        if let Err(error) = self.import(task, &shelf, &absent, of) {
            task.fail_on_block(error);
        }
        shelf
            .index(Edition::Of(wanted.clone()), || Some(wanted), total, task.account())
            .map(Some)
            .map_err(|missing| lost(inputs.shuffle, missing, NODE_GONE))
    }

    /// Each stored part of `inputs`, with the buckets that it may hold.
    fn parts_of(
        &self,
        inputs: &MapOutputs,
    ) -> Result<Vec<(BlockKey, RangeInclusive<u32>)>, FetchFailure> {
        if inputs.has_gaps() {
            return Err(lost(inputs.shuffle, [], NODE_GONE));
        }
        let (outputs, mut all, mut unknown) = (self.outputs.lock(), Vec::new(), Vec::new());
        for (partition, MapOutput { task: writer, .. }) in inputs.stored() {
            let key = output_key(partition, writer);
            let Some(parts) = outputs.get(&inputs.shuffle).and_then(|known| known.get(&writer))
            else {
                unknown.push(key);
                continue;
            };
            let numbered = (0..).zip(parts.iter().cloned());
            all.extend(numbered.map(|(part, buckets)| (BlockKey { part, ..key }, buckets)));
        }
        if unknown.is_empty() { Ok(all) } else { Err(lost(inputs.shuffle, unknown, NODE_GONE)) }
    }

    fn import(
        &self,
        task: &Task,
        shelf: &Shelf,
        mut keys: &[BlockKey],
        of: RecordType,
    ) -> Result<(), BlockError> {
        let mut at_once = FETCH_PARTS.start;
        while !keys.is_empty() && !task.should_stop() {
            let (group, rest) = keys.split_at(at_once.min(keys.len()));
            let ids: Vec<_> = group.iter().map(|key| BlockId(key.version, key.part)).collect();
            let parts = self.port.get(&ids).map_err(cut_off)?;
            let largest = parts.iter().flatten().map(Bytes::len).max().unwrap_or(0);
            let affordable = FETCH_PARTS.start * PART_BYTES / largest.max(1);
            at_once = affordable.clamp(FETCH_PARTS.start, FETCH_PARTS.end.min(4 * at_once));
            for (key, part) in group.iter().zip(parts).filter_map(|(key, part)| Some((*key, part?)))
            {
                let destination = shelf.destination(task.account());
                let mut pages = iter::once(codec::decode_message(&part)?);
                let block = Block::import(&mut pages, of, destination, task)?;
                // A stopped task may have left it unfinished.
                if !task.is_stopped() {
                    shelf.put(key, block);
                }
            }
            keys = rest;
        }
        Ok(())
    }
}

impl ReportSink for Uplink {
    fn report(&self, launch: &Launch, news: RunNews, attachments: Vec<(TaskId, Attachment)>) {
        // If the driver is gone, the main loop is about to find that out.
        let _ = self.port.send(wire::encode(&ToDriver::News(launch.run, news, attachments)));
    }
}

fn cut_off(error: io::Error) -> Box<Failure> {
    Box::new(Failure::new(
        FailureKind::Cluster,
        format!("a worker is cut off from its cluster: {error}"),
    ))
}
