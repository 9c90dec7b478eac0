//! A driver that a test steps through, event by event.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use bytes::Bytes;
use tindra_executor::transport::{Cluster, ClusterEvent};
use tindra_lineage::WorkerId;
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::echo::block;
use crate::nodes::{self, Node, PATIENCE};

pub struct Driver {
    pub cluster: Box<dyn Cluster>,
    pub events: Receiver<ClusterEvent>,
    /// The workers that had joined when `connect` returned, and their hosts.
    pub workers: [WorkerId; 2],
    pub hosts: [Arc<str>; 2],
}

impl Driver {
    pub fn connect() -> Self {
        let (sender, events) = mpsc::channel();
        let cluster = tindra_ray::connect(&nodes::address(), move |event| drop(sender.send(event)));
        let cluster = Box::new(cluster.unwrap());
        let joined = [(); 2].map(|()| match events.try_recv() {
            Ok(ClusterEvent::Joined { worker, host, slots: 1 }) => (worker, host),
            other => panic!("expected a worker with one slot, not {other:?}"),
        });
        let workers = [joined[0].0, joined[1].0];
        Self { cluster, events, workers, hosts: joined.map(|(_, host)| host) }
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
    pub fn joined(&self) -> (WorkerId, Arc<str>) {
        match self.event() {
            ClusterEvent::Joined { worker, host, .. } => (worker, host),
            other => panic!("expected a new worker, not {other:?}"),
        }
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

    pub fn share(&self, worker: WorkerId, numbers: &[u64]) {
        self.cluster.share(worker, numbers.iter().copied().map(block).collect());
    }

    pub fn pid(&self, worker: WorkerId) -> u32 {
        self.ask(worker, "pid").parse().unwrap()
    }

    pub fn node(&self, worker: WorkerId) -> Node {
        Node(self.ask(worker, "node").parse().unwrap())
    }
}
