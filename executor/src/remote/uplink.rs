//! A worker's link to its driver and to the cluster's block store.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{DatasetId, Failure, FailureKind, ShuffleId, TaskId};
use tindra_scheduler_actor::backend::{Command, FetchFailure, Launch, MapOutputs, RunNews, Stored};

use super::EndpointId;
use super::wire::{self, Attachment, Parts, ToDriver};
use crate::block::{Block, BlockError, Frame};
use crate::shuffle::{Index, Shuffle, Writer, gaps};
use crate::transport::{BlockId, Port};
use crate::{Record, ReportSink, Task, codec};

/// A store pays for each block, so a map output is cut by size and not by reduce partition.
const PART_BYTES: usize = 1 << 20;
/// How many parts are fetched at once, at first and at most. They are in memory until imported.
const FETCH_PARTS: Range<usize> = 8..256;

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
        let number = self.next_request.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = mpsc::channel();
        self.requests.lock().as_mut().map(|requests| requests.insert(number, sender));
        self.port.send(wire::encode(&ToDriver::Request(number, endpoint, key))).map_err(cut_off)?;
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

    /// Puts a map task's output in the store.
    pub(crate) fn publish<T: Record>(&self, task: &Task, block: &Block<T>) {
        let (mut parts, mut next) = (Vec::new(), 0);
        let mut put_parts = || {
            while !task.should_stop() {
                let frames;
                (frames, next) = block.frames(next, PART_BYTES)?;
                let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
                    break;
                };
                let id = BlockId(task.id().0, parts.len() as u32);
                parts.push(first.bucket..=last.bucket);
                self.port
                    .put(id, wire::encode(&frames))
                    .map_err(|error| BlockError::Failed(cut_off(error)))?;
            }
            Ok(())
        };
        put_parts().unwrap_or_else(|error| task.fail_on_block(error));
        // Even after a failure, so that the driver can delete what was put.
        task.attach(Attachment::Output(parts.into(), block.bucket_records()));
    }

    /// Fetches the parts that hold `buckets`. They are kept, since the next task needs most of them too.
    pub(crate) fn fetch<T: Record>(
        &self,
        task: &Task,
        inputs: &MapOutputs,
        buckets: Range<u32>,
    ) -> Result<Index<T>, FetchFailure> {
        let (shuffle, store) = (inputs.shuffle, task.executor().shuffles.get(inputs.shuffle));
        let (mut wanted, mut lost) = (Vec::new(), Vec::new());
        let outputs = self.outputs.lock();
        for (partition, output) in (0..).zip(&inputs.outputs) {
            let writer = (partition, output.ok_or_else(|| gaps(shuffle))?.task);
            let Some(parts) = outputs.get(&shuffle).and_then(|known| known.get(&writer.1)) else {
                lost.push(writer);
                continue;
            };
            let overlapping = (0..)
                .zip(&**parts)
                .filter(|(_, part)| *part.start() < buckets.end && buckets.start <= *part.end());
            wanted.extend(overlapping.map(|(part, _)| (writer, part)));
        }
        drop(outputs);
        let absent: Vec<_> =
            wanted.iter().copied().filter(|key| store.block::<T>(*key).is_none()).collect();
        if let Err(error) = self.import::<T>(task, &store, &absent) {
            task.fail_on_block(error);
        }
        let mut sources = Vec::new();
        for (writer, part) in wanted {
            match store.block((writer, part)) {
                Some(block) => sources.push((writer, block)),
                None => lost.push(writer),
            }
        }
        match lost.is_empty() {
            true => Ok(Index::new(sources, buckets)),
            false => Err(FetchFailure {
                shuffle,
                lost,
                reason: "a node that held some of it is gone".into(),
            }),
        }
    }

    fn import<T: Record>(
        &self,
        task: &Task,
        store: &Shuffle,
        mut keys: &[(Writer, u32)],
    ) -> Result<(), BlockError> {
        let mut at_once = FETCH_PARTS.start;
        while !keys.is_empty() && !task.should_stop() {
            let (group, rest) = keys.split_at(at_once.min(keys.len()));
            let ids: Vec<_> =
                group.iter().map(|((_, writer), part)| BlockId(writer.0, *part)).collect();
            let parts = self.port.get(&ids).map_err(|error| BlockError::Failed(cut_off(error)))?;
            let largest = parts.iter().flatten().map(Bytes::len).max().unwrap_or(0);
            let affordable = FETCH_PARTS.start * PART_BYTES / largest.max(1);
            at_once = affordable.clamp(FETCH_PARTS.start, FETCH_PARTS.end.min(4 * at_once));
            for (key, part) in group.iter().zip(parts).filter_map(|(key, part)| Some((*key, part?)))
            {
                let frames: Vec<Frame> = codec::decode(&part).map_err(BlockError::Failed)?;
                store.insert(key, Block::<T>::import(task.executor(), task.account(), frames)?);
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
