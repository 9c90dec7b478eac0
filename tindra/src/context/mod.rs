//! What everything that belongs to one engine shares: its scheduler, backend, admission and ids.

mod admission;
mod backend;
mod control;
mod core;
mod pool;
pub(crate) mod scope;

pub(crate) use self::admission::{Admission, Ticket};
pub(crate) use self::backend::{Backend, Reporter, WorkerProgram, Workers};
pub(crate) use self::control::{Control, OutputPhase};
pub(crate) use self::core::{Core, PoolRule, Provider, Providers, Registration};
pub use self::pool::PoolOptions;
