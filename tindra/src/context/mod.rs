//! What everything that belongs to one engine shares: its scheduler, backend, admission and ids.

mod admission;
mod backend;
mod core;
mod pool;
pub(crate) mod scope;

pub(crate) use self::admission::{Admission, Control, Ticket};
pub(crate) use self::backend::{Backend, Reporter, WorkerProgram, Workers};
pub(crate) use self::core::{Core, PoolRule, Registration};
pub use self::pool::PoolOptions;
