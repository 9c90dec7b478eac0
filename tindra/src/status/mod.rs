//! What an engine is doing: events, snapshots, and logs for Spark's History Server.
//!
//! | To | Call |
//! | --- | --- |
//! | List actions, jobs, pools, workers, caches, calls, the durable queue, memory and stuck threads | [`Engine::status`](crate::Engine::status) |
//! | See an action or a scope with all its jobs | [`Engine::action_details`](crate::Engine::action_details) |
//! | See one job's stages and timeline, and why it was slow | [`Engine::job_details`](crate::Engine::job_details) |
//! | Read events as a stream | [`Engine::events`](crate::Engine::events) |
//! | Have a closure called with each event | [`Engine::on_event`](crate::Engine::on_event) |
//! | Write events in Spark's format | [`Engine::log_events`](crate::Engine::log_events) |
//!
//! A snapshot is plain data, which does not change once taken. A reader that is slow misses events, and never slows a
//! job down. The `tindra-ui` crate shows it all as web pages.
//!
//! An *action* runs as one or more *jobs*, a job is cut into *stages* wherever records are shuffled, and a stage has a
//! *task* for each partition. A task runs in a *slot*, and is *parked* while it has given that up, to let another job
//! in or to wait for something. The [crate's front page](crate#terms) has the other terms.

mod actions;
mod caches;
mod contention;
mod decision;
mod diagnosis;
mod doubling;
mod durable;
mod event;
mod event_log;
mod histogram;
mod history;
mod hold;
mod info;
mod job;
mod job_status;
mod listener;
mod metrics;
mod monitor;
mod pools;
mod present;
mod processes;
mod queue;
mod record;
mod repeats;
mod reuse;
mod run;
mod snapshot;
mod spark;
mod stage;
mod store;
mod stuck;
mod timeline;
mod workers;

pub use self::actions::{ActionDetails, ActionStatus};
pub use self::decision::{Decision, DecisionKind};
pub use self::diagnosis::{Diagnosis, DiagnosisKind};
pub use self::durable::{DurableStatus, EnqueuedJob, EnqueuedState};
pub use self::event::{Event, EventKind};
pub use self::event_log::EventLog;
pub use self::histogram::Histogram;
pub use self::hold::Hold;
pub use self::info::{
    DatasetInfo, Input, JobInfo, PartitionerInfo, StageInfo, TaskInfo, TaskOutcome,
};
pub use self::job_status::{
    JobDetails, JobState, JobStatus, Lane, SlowestTask, Span, StageState, StageStatus, TaskCounts,
};
pub use self::listener::Listener;
pub use self::metrics::Metrics;
pub(crate) use self::monitor::{Monitor, Setup};
pub use self::pools::{PoolSettings, PoolStatus};
pub use self::processes::LimitStatus;
pub(crate) use self::processes::Processes;
pub use self::queue::Events;
pub use self::reuse::{MissReason, Reuse};
pub use self::snapshot::{CacheStatus, MemoryStatus, Status, Totals, WorkerStatus};
pub use self::stuck::StuckThread;
