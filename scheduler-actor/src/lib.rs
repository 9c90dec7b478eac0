//! Tindra's two schedulers, each a thin actor round a pure state machine.
//!
//! [`dag::DagScheduler`] turns jobs into stage attempts and recovers lost output.
//! [`tasks::TaskScheduler`] gives slots to task sets and retries tasks. An event and the time go
//! in, and commands come out; neither has a clock, I/O, a lock or user code. [`Scheduler`] runs
//! both on an event loop, and [`backend`] is the seam to whatever runs the tasks.
//!
//! This crate is internal; programs use `tindra`.

mod actors;
pub mod backend;
pub mod dag;
mod gauge;
mod leftovers;
mod notice;
mod settings;
pub mod tasks;
mod time;

pub use actors::{CROWDED_OUT, Event, Inbox, Observer, Scheduler, Submission, VIGIL_REST};
pub use leftovers::{
    Activity, Demote, Leftover, LeftoverChange, LeftoverId, Leftovers, STUCK_AFTER,
};
pub use notice::{JobInfo, JobLabel, ListedStage, Notice};
pub use settings::{JobOrder, Pool, Settings};
pub use time::{Clock, Time};

/// Fixed-seed, so that the state machines replay exactly.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;
