//! What everything that belongs to one engine shares: its scheduler, backend, admission and ids.

mod admission;
mod backend;
mod control;
mod core;
mod pool;
mod runs;
pub(crate) mod scope;
mod state;

pub(crate) use self::admission::{Admission, AdmissionTicket};
pub(crate) use self::backend::{Backend, Reporter, WorkerProgram, Workers};
pub(crate) use self::control::{Control, OutputPhase};
pub(crate) use self::core::{Core, PoolRule, Provider, Providers, Registration};
pub use self::pool::PoolOptions;
#[cfg(feature = "durable")]
pub(crate) use self::runs::QueuedJob;
pub(crate) use self::runs::{Keeper, Run, RunEnding, unique_digest};
pub(crate) use self::state::State;
#[cfg(feature = "durable")]
pub(crate) use self::state::StateService;
