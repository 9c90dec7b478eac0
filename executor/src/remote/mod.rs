//! Running tasks in other processes, over a [`transport`](crate::transport).
//!
//! The [`Driver`] is the scheduler's backend, and [`serve`] is a worker's main loop. The driver
//! pushes only commands and the places of map outputs. A worker pulls the rest as it needs it
//! (plans, broadcasts, sort bounds, checkpoints), so one that joins late needs no catching up.

mod directory;
mod driver;
mod in_process;
mod leases;
mod outputs;
mod pulse;
#[cfg(test)]
mod scale;
mod serve;
mod uplink;
mod wire;

use bytes::Bytes;
use tindra_lineage::{Failure, TaskId};

pub use self::driver::Driver;
pub use self::in_process::InProcessCluster;
pub(crate) use self::leases::LeaseRequest;
pub use self::serve::{Replica, serve};
pub use self::uplink::Uplink;
pub use self::wire::{Attachment, Welcome};

/// Names something of the driver's that workers can ask for or send to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct EndpointId(pub u64);

impl EndpointId {
    /// The driver's input files.
    pub const ORIGINALS: Self = Self(u64::MAX);
}

/// The driver's side of an [`EndpointId`]. Called on threads that may run user code.
pub trait Endpoint: Send + Sync {
    /// Answers [`Uplink::request`].
    fn serve(&self, _key: (u32, u32)) -> Result<Bytes, Box<Failure>> {
        Ok(Bytes::new())
    }

    /// Answers [`Uplink::call`].
    fn answer(&self, _message: &[u8]) -> Result<Bytes, Box<Failure>> {
        Ok(Bytes::new())
    }

    /// Takes an [`Attachment::Update`] from a task that succeeded.
    fn receive(&self, _task: TaskId, _update: Bytes) -> Result<(), Box<Failure>> {
        Ok(())
    }
}
