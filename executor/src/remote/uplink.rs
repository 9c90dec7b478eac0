//! A worker's link to its driver.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{DatasetId, Failure, FailureKind, TaskId, WorkerId};
use tindra_scheduler_actor::backend::{Launch, RunNews};
use tindra_store::codec;

use super::wire::{self, Attachment, ToDriver};
use super::{EndpointId, LeaseRequest};
use crate::ReportSink;
use crate::transport::{Address, Port};

type Reply = Result<Bytes, Box<Failure>>;

/// A worker's link to its driver.
pub struct Uplink {
    pub(super) port: Arc<dyn Port>,
    next_request: AtomicU64,
    /// `None` once the driver is gone.
    requests: Mutex<Option<HashMap<u64, mpsc::Sender<Reply>>>>,
    /// Where each worker's map outputs are, until it is removed.
    pub(super) stores: DashMap<WorkerId, Address>,
    pub(super) switches: DashMap<DatasetId, bool>,
}

impl Uplink {
    pub(super) fn new(port: Arc<dyn Port>) -> Self {
        Self {
            port,
            next_request: AtomicU64::new(0),
            requests: Mutex::new(Some(HashMap::new())),
            stores: DashMap::new(),
            switches: DashMap::new(),
        }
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

    pub(super) fn tell(&self, message: &ToDriver) {
        // If the driver is gone, the main loop is about to find that out.
        let _ = self.port.send(wire::encode(message));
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

    pub(super) fn close(&self) {
        self.requests.lock().take();
    }
}

impl ReportSink for Uplink {
    fn report(&self, launch: &Launch, news: RunNews, attachments: Vec<(TaskId, Attachment)>) {
        self.tell(&ToDriver::News(launch.run, news, attachments));
    }
}

fn cut_off(error: io::Error) -> Box<Failure> {
    Box::new(Failure::new(
        FailureKind::Cluster,
        format!("a worker is cut off from its cluster: {error}"),
    ))
}
