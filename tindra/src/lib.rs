//! Spark's execution model as a library: typed datasets, lineage cut into stages at shuffles, and
//! a scheduler made of actix actors. It runs on threads of its own inside your program, or on Ray.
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
//! An [`Engine`] makes [`Dataset`]s. Their operators are lazy, and end in an [`Action`], which runs
//! as one or more jobs. [`analytics`] has aggregates by key and groups of any size;
//! [`files`] reads and writes; [`services`] calls services and databases;
//! [`status`] shows what is going on; [`Plans`] take a job to a cluster; [`durable`] jobs outlive the
//! process, and compute only what has changed.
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
