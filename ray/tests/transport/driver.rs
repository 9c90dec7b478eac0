//! A driver that a test steps through, event by event.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_executor::transport::{Cluster, ClusterEvent, Member, MemoryShare};
use tindra_lineage::WorkerId;
use tindra_ray::Options;
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::nodes::{self, Node, PATIENCE};

pub struct Driver {
    pub cluster: Box<dyn Cluster>,
    pub events: Receiver<ClusterEvent>,
    pub memory: MemoryShare,
    /// While this is locked, the driver says nothing.
    pub is_busy: Arc<Mutex<bool>>,
    members: RefCell<HashMap<WorkerId, Member>>,
}

impl Driver {
    /// With the workers that had joined when `connect` returned.
    #[track_caller]
    pub fn connect<const WORKERS: usize>(options: &Options) -> (Self, [WorkerId; WORKERS]) {
        let ((sender, events), is_busy) = (mpsc::channel(), Arc::<Mutex<bool>>::default());
        let connection = tindra_ray::connect(&nodes::address(), options).unwrap();
        let (memory, flag) = (connection.memory(), Arc::clone(&is_busy));
        let on_event = move |event| drop(sender.send(event));
        let cluster = connection.listen(on_event, move || *flag.lock()).unwrap();
        let early: Vec<_> = events.try_iter().collect();
        let (cluster, members) = (Box::new(cluster), RefCell::default());
        let driver = Self { cluster, events, memory, is_busy, members };
        let workers: Vec<_> = early.into_iter().map(|event| driver.admit(event)).collect();
        (driver, workers.try_into().unwrap())
    }

    #[track_caller]
    pub fn on_both_nodes() -> (Self, [WorkerId; 2]) {
        Self::connect(&Options::default())
    }

    #[track_caller]
    fn admit(&self, event: ClusterEvent) -> WorkerId {
        let ClusterEvent::Joined(worker, member) = event else {
            panic!("expected a new worker, not {event:?}")
        };
        assert!(self.members.borrow_mut().insert(worker, member).is_none());
        worker
    }

    pub fn member(&self, worker: WorkerId) -> Member {
        self.members.borrow()[&worker].clone()
    }

    pub fn host(&self, worker: WorkerId) -> Arc<str> {
        self.member(worker).host
    }

    #[track_caller]
    pub fn event(&self) -> ClusterEvent {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub fn message(&self, from: WorkerId) -> Bytes {
        match self.event() {
            ClusterEvent::Message(worker, message) if worker == from => message,
            other => panic!("expected a message from {from}, not {other:?}"),
        }
    }

    #[track_caller]
    pub fn joined(&self) -> WorkerId {
        self.admit(self.event())
    }

    #[track_caller]
    pub fn lost(&self, expected: WorkerId, how: WorkerLoss) -> String {
        match self.event() {
            ClusterEvent::Lost(worker, loss, why) if (worker, loss) == (expected, how) => why,
            other => panic!("expected {expected} to be {how:?}, not {other:?}"),
        }
    }

    pub fn order(&self, worker: WorkerId, order: &str) {
        self.cluster.send(worker, format!("!{order}").into());
    }

    #[track_caller]
    pub fn ask(&self, worker: WorkerId, order: &str) -> String {
        self.order(worker, order);
        String::from_utf8(self.message(worker).into()).unwrap()
    }

    /// The order to read these tasks' outputs from where `writer` put them.
    pub fn getting(&self, tasks: &str, writer: WorkerId) -> String {
        format!("get {tasks}@{}", self.member(writer).store.0)
    }

    #[track_caller]
    pub fn get(&self, reader: WorkerId, tasks: &str, writer: WorkerId) -> String {
        self.ask(reader, &self.getting(tasks, writer))
    }

    pub fn pid(&self, worker: WorkerId) -> u32 {
        self.ask(worker, "pid").parse().unwrap()
    }

    pub fn node(&self, worker: WorkerId) -> Node {
        Node(self.ask(worker, "node").parse().unwrap())
    }
}
