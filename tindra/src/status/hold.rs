//! The limits that can keep a job waiting.

use std::fmt;

/// The limit that keeps a job waiting, and its value. Displays as a clause that names the setting,
/// whose wording may change.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hold {
    /// Its pool's [`max_running_jobs`](crate::PoolOptions::max_running_jobs).
    #[non_exhaustive]
    PoolJobs {
        /// Its value.
        limit: usize,
    },
    /// The engine's [`max_running_jobs`](crate::EngineBuilder::max_running_jobs).
    #[non_exhaustive]
    EngineJobs {
        /// Its value.
        limit: usize,
        /// How many of those places are kept for pools that have fewer jobs running.
        kept: usize,
    },
    /// The durable queue's [`max_running_jobs`](crate::durable::StateDir::max_running_jobs).
    #[non_exhaustive]
    DurableJobs {
        /// Its value.
        limit: usize,
    },
    /// Other jobs have all the slots.
    #[non_exhaustive]
    Slots {
        /// How many there are.
        limit: usize,
    },
    /// Its pool's [`max_waiting_tasks`](crate::PoolOptions::max_waiting_tasks).
    #[non_exhaustive]
    WaitingTasks {
        /// Its value.
        limit: usize,
    },
    /// The [`concurrency`](crate::services::Limit::concurrency) of a limit on calls.
    #[non_exhaustive]
    CallsInFlight {
        /// As [`LimitStatus::name`](super::LimitStatus::name).
        name: String,
        /// Its value.
        limit: usize,
    },
    /// The [`per_second`](crate::services::Limit::per_second) of a limit on calls.
    #[non_exhaustive]
    CallRate {
        /// As [`LimitStatus::name`](super::LimitStatus::name).
        name: String,
        /// Its value.
        limit: f64,
    },
}

impl Hold {
    /// The kind's name in lower case, such as `pool_jobs`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::PoolJobs { .. } => "pool_jobs",
            Self::EngineJobs { .. } => "engine_jobs",
            Self::DurableJobs { .. } => "durable_jobs",
            Self::Slots { .. } => "slots",
            Self::WaitingTasks { .. } => "waiting_tasks",
            Self::CallsInFlight { .. } => "calls_in_flight",
            Self::CallRate { .. } => "call_rate",
        }
    }

    /// The limit's value, whatever its kind.
    pub fn limit(&self) -> f64 {
        match *self {
            Self::PoolJobs { limit }
            | Self::EngineJobs { limit, .. }
            | Self::DurableJobs { limit }
            | Self::Slots { limit }
            | Self::WaitingTasks { limit }
            | Self::CallsInFlight { limit, .. } => limit as f64,
            Self::CallRate { limit, .. } => limit,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PoolJobs { limit } => {
                write!(
                    f,
                    "its pool's limit on running jobs, `PoolOptions::max_running_jobs`, is {limit}"
                )
            }
            Self::EngineJobs { limit, kept } => {
                let setting = "`EngineBuilder::max_running_jobs`";
                write!(f, "the engine's limit on running jobs, {setting}, is {limit}")?;
                match kept {
                    0 => Ok(()),
                    _ => write!(f, ", of which {kept} are kept for pools with fewer jobs"),
                }
            }
            Self::DurableJobs { limit } => {
                write!(
                    f,
                    "the queue's limit on running jobs, `StateDir::max_running_jobs`, is {limit}"
                )
            }
            Self::Slots { limit: 0 } => f.write_str("there is no worker"),
            Self::Slots { limit } => write!(f, "other jobs have all the slots, {limit} in all"),
            Self::WaitingTasks { limit } => {
                let setting = "`PoolOptions::max_waiting_tasks`";
                write!(f, "its pool's limit on tasks that wait for services, {setting}, is {limit}")
            }
            Self::CallsInFlight { name, limit } => {
                write!(
                    f,
                    "the limit on calls in flight to {name:?}, `Limit::concurrency`, is {limit}"
                )
            }
            Self::CallRate { name, limit } => {
                write!(
                    f,
                    "the limit on calls a second to {name:?}, `Limit::per_second`, is {limit}"
                )
            }
        }
    }
}
