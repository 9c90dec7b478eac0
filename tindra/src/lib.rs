//! Runs heavy data jobs in parallel inside your program, for many callers at once. Jobs share the cores by weight,
//! stop when cancelled, and move data to disk when it does not fit in memory.
//!
//! It is Spark's execution model as a library, with a scheduler made of actix actors. It runs on threads of its own,
//! or on a Ray cluster. You need not know Spark: a job is written like a chain of iterator adaptors.
//!
//! ```
//! use tindra::Engine;
//!
//! let engine = Engine::new()?;
//! let top = engine
//!     .parallelize(["to be or", "not to be", "be"].map(String::from), 2)
//!     .flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>())
//!     .map(|word| (word, 1_u64))
//!     .reduce_by_key(|a, b| a + b)
//!     .top_by_key(1, |(_, count)| *count) // an action: nothing has run yet
//!     .wait()?; // or `.await`, or `.submit()` for a handle
//! assert_eq!(top, [("be".to_owned(), 3)]);
//! # Ok::<(), tindra::Error>(())
//! ```
//!
//! # What is lazy, what blocks and what fails
//!
//! An [`Engine`] makes [`Dataset`]s. A dataset is a recipe for records: its operators, such as `map`, compute
//! nothing. A chain of them ends in an [`Action`], such as `count`, which is lazy too. There are three ways to run it:
//!
//! | Call | Effect |
//! | --- | --- |
//! | `.await` | Runs it without blocking the thread. Dropping the future cancels it |
//! | [`wait`](Action::wait) | Runs it, and blocks the thread until it ends |
//! | [`submit`](Action::submit) | Starts it, and returns a [`JobHandle`] at once, to watch, cancel or await |
//!
//! Each gives a `Result` with an [`Error`]. A panic in one of your closures fails that action, and the engine goes on.
//!
//! # Where to look
//!
//! | To | See |
//! | --- | --- |
//! | Map, filter, join and sort | [`Dataset`] |
//! | Aggregate by key, or go through groups of any size | [`analytics`] |
//! | Read and write files | [`files`] |
//! | Call services and databases | [`services`] |
//! | Set threads and memory, and share them among callers | [`EngineBuilder`] and [`PoolOptions`] |
//! | See what is going on, and why a job was slow | [`status`] |
//! | Run on a cluster | [`Plans`] |
//! | Survive a restart, and compute only what has changed | [`durable`] |
//!
//! # Terms
//!
//! | Term | Meaning |
//! | --- | --- |
//! | Record | One item of a dataset |
//! | Partition | A part of a dataset's records. Partitions are computed in parallel |
//! | Shuffle | Moving records between partitions, as when those with equal keys must meet |
//! | Stage | The operators between two shuffles. They run together, in one pass |
//! | Task | The work of one stage on one partition |
//! | Job | The stages that give one result. An action is one job, or a few |
//! | Lineage | The operators that a dataset was made by. Data that is lost is computed again from it |
//! | Slot | The right to run one task. An engine has one for each of its [threads](EngineBuilder::threads) |
//! | Pool | A named group of jobs, such as one tenant's, with its own share of slots and memory |
//! | Spill | To move data to scratch files, so as to stay within the [memory budget](EngineBuilder::memory_limit) |
//! | Driver, worker | On a cluster, the process that has the engine, and one that runs tasks for it |
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `actix-web` | `ResponseError` for [`Error`], so that `?` works in a handler |
//! | `durable` | State folders, and the queue of [`durable`] jobs |
//! | `parquet` | Reading and writing Parquet |
//! | `ray` | `EngineBuilder::ray` |
//! | `s3` | `s3://` URLs for every reader and writer |
//! | `testing` | Fault injection, in `testing` |
//! | `zstd` (default) | Reading and writing `.zst` files |

mod action;
pub mod analytics;
mod context;
mod data;
mod dataset;
mod deep;
pub mod durable;
mod engine;
mod error;
pub mod files;
mod graph;
#[cfg(feature = "actix-web")]
mod http;
mod ids;
#[doc(hidden)]
pub mod inline_plan;
mod job;
mod plan;
mod reuse;
pub mod services;
mod shared;
mod shuffle;
pub mod status;
mod task_context;
#[cfg(feature = "testing")]
pub mod testing;

pub use action::{Action, JobHandle, JobOutcome, JobProgress, JobUpdate, JobWatcher, RecordStream};
pub use context::PoolOptions;
pub use data::{Data, Json, Key};
pub use dataset::{Dataset, Tally};
pub use engine::{Engine, EngineBuilder, Shutdown};
pub use error::{BadInput, BoxError, Error, ErrorKind};
pub use files::Files;
pub use graph::{Boxed, Explanation, Pipe, Records};
pub use ids::{DatasetId, EngineId, JobId, ShuffleId, StageId, TaskId, WorkerId};
pub use job::Progress;
pub use plan::{PlanOutput, Plans};
pub use shared::{Accumulator, Broadcast};
pub use shuffle::Partitioner;
pub use task_context::TaskContext;
