//! Where Tindra's tasks run: worker threads, and the two ends of a cluster.
//!
//! An [`Executor`] holds one process's share of an engine. A [`Worker`] runs tasks on it, for the
//! local scheduler or, through [`remote`] and a [`transport`], for a cluster's driver.
//!
//! This crate is internal; programs use `tindra`.

mod absence;
mod blame;
mod cache;
mod cores;
mod executor;
mod freeing;
mod job_scope;
mod lanes;
mod limits;
mod occupant;
mod os_thread;
mod relay;
pub mod remote;
mod runtime;
mod shuffle;
mod signal;
mod task;
mod threads;
pub mod transport;
mod vigil;
mod vitals;
mod worker;

pub use absence::{Absence, Bell};
pub use blame::{catch_panic, with_blame};
pub use cache::CacheKey;
pub use executor::{Executor, TaskCode};
pub use job_scope::{JobScope, ResultSink};
pub use lanes::Lane;
pub use limits::{Caller, Permit, Quota};
pub use occupant::Occupant;
pub use runtime::Runtime;
pub use shuffle::{ShuffleBatches, ShuffleReader};
pub use task::{BlockWriter, Posted, StopFlag, Task};
pub use threads::{DEFAULT_STACK_SIZE, ThreadPool};
pub use vitals::{Calls, Vitals};
pub use worker::{ReportSink, Worker};
