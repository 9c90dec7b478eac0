//! How an engine's state folder and its queue stand.

use std::sync::Arc;

use super::hold::Hold;
use super::record::records;
use crate::JobId;

records! {
    /// An engine's [state folder](crate::durable), and the queue in it.
    pub struct DurableStatus {
        /// How many bytes it may hold.
        size_limit: u64,
        /// About what stored work takes, which is evicted to keep within that.
        block_bytes: u64,
        /// About what the arguments and outcomes of queued jobs take, which never are.
        job_bytes: u64,
        /// The stored work that this engine has evicted.
        evicted_bytes: u64,
        /// How many queued jobs run at once.
        max_running_jobs: usize,
        /// How many jobs wait for their turn.
        queued_jobs: usize,
        /// How many are running.
        running_jobs: usize,
        /// How many are [blocked](EnqueuedState::Blocked).
        blocked_jobs: usize,
        /// The first thousand of all those: running ones, then blocked ones, then the rest, each oldest first.
        jobs: Vec<EnqueuedJob> => &[EnqueuedJob],
    }

    /// A job of the durable queue that has no stored outcome yet.
    pub struct EnqueuedJob {
        /// The caller's name for it.
        key: Arc<str> => &str,
        /// The name of its plan.
        plan: Arc<str> => &str,
        /// The name of its pool.
        pool: Arc<str> => &str,
        /// How far it has come.
        state: EnqueuedState,
        /// While it runs, its [action](super::ActionStatus).
        action_id: Option<JobId>,
        /// The limit that keeps it waiting, if one does.
        hold: Option<Hold> => Option<&Hold>,
        /// Any other reason why it does not run, for people to read.
        reason: Option<Arc<str>> => Option<&str>,
        /// How often the process had died while it ran and got no further, when this engine started.
        deaths: u32,
    }
}

/// How far a job of the durable queue has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EnqueuedState {
    /// It waits for its turn.
    Queued,
    /// It has started.
    Running,
    /// It needs another build, its cluster, or a folder that can be written.
    Blocked,
}

impl EnqueuedState {
    /// The state's name in lower case, such as `blocked`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Blocked => "blocked",
        }
    }
}
