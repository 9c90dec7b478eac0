//! What a cluster must supply: processes, ordered messages to and from each, and a store on each
//! node for the output of its map tasks.
//!
//! Messages and slices are opaque bytes here. Stages, placement and recovery stay with the driver.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tindra_lineage::{ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::WorkerLoss;
pub use tindra_store::Slice;

/// How a worker reaches one node's store. It may hold a secret, and so is never shown.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address(pub Arc<str>);

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Address(..)")
    }
}

/// A process's part of the memory of a cluster's node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryShare {
    /// The bytes that the node offers to all the programs on it, if it says.
    pub offered: Option<u64>,
    /// The bytes that the cluster keeps for itself there.
    pub set_aside: u64,
    /// How much of the rest is this process's, from 0 to 1.
    pub fraction: f64,
}

impl MemoryShare {
    /// That of a process that has its machine to itself.
    pub const ALL: Self = Self { offered: None, set_aside: 0, fraction: 1.0 };

    /// Its bytes, on a machine or in a container that has `total`.
    pub fn of(self, total: u64) -> u64 {
        // What is set aside may lie outside this process's container, and be larger than that.
        let rest = total - self.set_aside.min(total / 2);
        (rest.min(self.offered.unwrap_or(u64::MAX)) as f64 * self.fraction) as u64
    }
}

/// The driver's end. No method blocks: calls are queued, and take effect in order.
pub trait Cluster: Send + Sync {
    /// Sends a message to a worker. One to a lost worker is dropped.
    fn send(&self, worker: WorkerId, message: Bytes);

    /// Deletes what these tasks have stored, or else all of the shuffle, on every node.
    fn release(&self, shuffle: ShuffleId, tasks: Option<&[TaskId]>);

    /// Ends the workers and deletes all that is stored. Unlike the others this waits, for a bounded
    /// time, until the cluster's threads and child processes are gone.
    fn shut_down(&self);
}

/// A worker process that is ready for messages.
#[derive(Clone, Debug, Deserialize)]
pub struct Member {
    /// Its node. Workers on one node have the same.
    pub host: Arc<str>,
    /// The CPUs that it may use.
    pub slots: usize,
    /// Where its map outputs will be.
    pub store: Address,
    /// The memory that it may use.
    pub memory: MemoryShare,
}

/// What the driver hears, in order, on a thread of the cluster's.
#[derive(Debug)]
pub enum ClusterEvent {
    /// A worker has joined. One that replaces a crashed worker has a new id.
    Joined(WorkerId, Member),
    /// A worker sent this. What it stored before can now be read.
    Message(WorkerId, Bytes),
    /// A worker is gone, for the reason given. Nothing more is heard from it, except that
    /// `Removed` follows `Crashed` if its node goes later. What a removed worker stored goes with it.
    Lost(WorkerId, WorkerLoss, String),
    /// The cluster itself is gone, for the reason given.
    Broken(String),
}

/// Some buckets of some map outputs, all in one store.
pub struct Wanted<'a> {
    /// The store.
    pub store: &'a Address,
    /// The shuffle.
    pub shuffle: ShuffleId,
    /// The map tasks.
    pub tasks: &'a [TaskId],
    /// The buckets.
    pub buckets: Range<u32>,
    /// Asked several times a second while nothing arrives. It may block.
    pub gives_up: &'a dyn Fn() -> bool,
}

/// A worker's end, shared by all its threads.
pub trait Port: Send + Sync {
    /// Waits for the driver's next message. `None` means that the driver is gone.
    fn receive(&self) -> Option<Bytes>;

    /// Sends a message to the driver.
    fn send(&self, message: Bytes) -> io::Result<()>;

    /// Stores a task's output, which outlives this process but not its node.
    fn put(
        &self,
        shuffle: ShuffleId,
        task: TaskId,
        slices: &mut dyn Iterator<Item = Slice>,
    ) -> io::Result<()>;

    /// Hands `take` the slices that may hold the wanted buckets, in the order in which they were
    /// stored, with their task's position in the list. Slices that [follow](Slice::follows) each
    /// other may come joined. `None` says that a task's output is missing or damaged.
    ///
    /// It fails within seconds if the store cannot be reached.
    fn get(&self, wanted: &Wanted, take: &mut dyn FnMut(usize, Option<Bytes>)) -> io::Result<()>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_leaves_out_the_clusters_store_whatever_the_node_offers() {
        let share = |offered, fraction| MemoryShare { offered, set_aside: 30, fraction };
        assert_eq!(MemoryShare::ALL.of(100), 100);
        assert_eq!(share(Some(64), 0.5).of(100), 32);
        // KubeRay offers the container's whole limit.
        assert_eq!(share(Some(100), 1.0).of(100), 70);
        assert_eq!(share(None, 1.0).of(20), 10);
    }
}
