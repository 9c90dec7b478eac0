//! What a cluster must supply: processes, ordered messages to and from each, and a block store.
//!
//! Messages and blocks are opaque bytes here. Stages, placement and recovery stay with the driver.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tindra_lineage::WorkerId;
use tindra_scheduler_actor::backend::WorkerLoss;

/// Names a block. The writer picks it, and no two blocks share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId(pub u64, pub u32);

/// The driver's end. No method blocks: calls are queued, and take effect in order.
pub trait Cluster: Send + Sync {
    /// Sends a message to a worker. One to a lost worker is dropped.
    fn send(&self, worker: WorkerId, message: Bytes);

    /// Lets a worker [`get`](Port::get) these blocks, from the next message to it onwards.
    fn share(&self, worker: WorkerId, blocks: Vec<BlockId>);

    /// Deletes blocks, everywhere. Unknown ones are ignored.
    fn release(&self, blocks: Vec<BlockId>);

    /// Ends the workers and deletes all blocks. Unlike the others this waits, for a bounded time,
    /// until the cluster's threads and child processes are gone.
    fn shut_down(&self);
}

/// What the driver hears, in order, on a thread of the cluster's.
#[derive(Debug)]
pub enum ClusterEvent {
    /// A worker process is ready for messages. One that replaces a crashed worker has a new id.
    Joined {
        /// Its id.
        worker: WorkerId,
        /// Its node. Workers on one node have the same.
        host: Arc<str>,
        /// The CPUs that it may use.
        slots: usize,
    },
    /// A worker sent this. The blocks that it put before can now be shared.
    Message(WorkerId, Bytes),
    /// A worker is gone, for the reason given. Nothing more is heard from it, except that
    /// `Removed` follows `Crashed` if its node goes later. The blocks of a removed worker are released.
    Lost(WorkerId, WorkerLoss, String),
    /// The cluster itself is gone, for the reason given.
    Broken(String),
}

/// A worker's end, shared by all its threads.
pub trait Port: Send + Sync {
    /// Waits for the driver's next message. `None` means that the driver is gone.
    fn receive(&self) -> Option<Bytes>;

    /// Sends a message to the driver.
    fn send(&self, message: Bytes) -> io::Result<()>;

    /// Stores a block, which outlives this process but not its node. May wait for room.
    fn put(&self, block: BlockId, bytes: Bytes) -> io::Result<()>;

    /// Waits for shared blocks. Each is `None` if it is lost, which includes, within seconds,
    /// being on a worker that was removed or being released while this call waits.
    fn get(&self, blocks: &[BlockId]) -> io::Result<Vec<Option<Bytes>>>;
}
