//! Tindra's untyped lineage graph, how it is cut into stages, and the failures that name places in it.
//!
//! The graph is plain data: it holds no closure or record, so any thread may walk or drop it.
//! Every walk is a loop. This crate is internal; programs use `tindra`.

mod failure;
mod ids;
mod node;
mod partitioning;
mod reuse;
mod sharing;
mod stages;

pub use failure::{Cause, Failure, FailureKind, InputFault, UserError};
pub use ids::{CodeId, DatasetId, JobId, RunId, ShuffleId, StageId, Stored, TaskId, WorkerId};
pub use node::{Dependency, Determinism, Mapping, Node, NodeSpec};
pub use partitioning::{Partitioning, even_share};
pub use reuse::{Miss, Reuse, StoredStages};
pub use sharing::{Divider, Rereading, Sharing};
pub use stages::{StageShape, cut_again, cut_recent_stages, cut_stages};
