//! What an engine is doing: events, snapshots, and logs for Spark's History Server.
//!
//! | To | Call |
//! | --- | --- |
//! | List jobs, pools, workers, caches, memory and stuck threads | [`Engine::status`](crate::Engine::status) |
//! | See one job's stages and timeline, and why it was slow | [`Engine::job_details`](crate::Engine::job_details) |
//! | Read events as a stream | [`Engine::events`](crate::Engine::events) |
//! | Have a closure called with each event | [`Engine::on_event`](crate::Engine::on_event) |
//! | Write events in Spark's format | [`Engine::log_events`](crate::Engine::log_events) |
//!
//! None of them can slow a job down by being slow. The `tindra-ui` crate shows it all as web pages.

mod caches;
mod decision;
mod diagnosis;
mod doubling;
mod event;
mod event_log;
mod info;
mod job;
mod listener;
mod monitor;
mod queue;
mod record;
mod repeats;
mod reuse;
mod run;
mod snapshot;
mod spark;
mod store;
mod stuck;
mod timeline;

pub use self::decision::{Decision, DecisionKind};
pub use self::diagnosis::{Diagnosis, DiagnosisKind};
pub use self::event::{Event, EventKind};
pub use self::event_log::EventLog;
pub use self::info::{
    DatasetInfo, Input, JobInfo, Metrics, PartitionerInfo, StageInfo, TaskInfo, TaskOutcome,
};
pub use self::listener::Listener;
pub(crate) use self::monitor::Monitor;
pub use self::queue::Events;
pub use self::reuse::{MissReason, Reuse};
pub use self::snapshot::{
    CacheStatus, JobDetails, JobState, JobStatus, Lane, MemoryStatus, PoolStatus, SlowestTask,
    Span, StageState, StageStatus, Status, TaskCounts, Totals, WorkerStatus,
};
pub use self::stuck::StuckThread;
