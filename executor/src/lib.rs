//! Where Tindra's tasks run: worker threads, shuffle and cache blocks, and the memory budget.
//!
//! An [`Executor`] holds one process's share of an engine. A [`Worker`] runs tasks on it, for the
//! local scheduler or, through [`remote`] and a [`transport`], for a cluster's driver.
//!
//! This crate is internal; programs use `tindra`.

mod blame;
pub mod block;
mod cache;
pub mod codec;
mod executor;
mod memory;
pub mod remote;
mod scratch;
pub mod shuffle;
mod signal;
mod size;
mod task;
mod threads;
pub mod transport;
mod worker;

pub use blame::{catch_panic, with_blame};
pub use cache::CacheKey;
pub use executor::{Executor, ExecutorConfig, JobScope, ResultSink, TaskCode};
pub use memory::{Account, Limits, MemoryUse, Purpose, Reservation};
pub use size::heap_bytes;
pub use task::Task;
pub use threads::ThreadPool;
pub use worker::{ReportSink, Worker};

/// What the engine can hold: it can be copied, shared between threads, measured and encoded.
pub trait Record:
    Clone + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static
{
}

impl<T: Clone + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static> Record
    for T
{
}
