//! What happened, for whoever watches. Nothing in scheduling depends on a notice.

use std::sync::Arc;

use tindra_lineage::{Failure, JobId, Node, StageId, StageShape, WorkerId};

use crate::Pool;
use crate::backend::{Launch, StageAttempt, Stored, WorkerLoss, WorkerSpec};
use crate::tasks::EndedRun;

/// One happening. Cheap to clone.
#[derive(Clone, Debug)]
pub enum Notice {
    /// A job was accepted. It is queued until it starts.
    JobSubmitted(Arc<JobInfo>),
    /// A job left the queue, with all the stages in its lineage, parents first.
    JobStarted(JobId, Arc<[ListedStage]>),
    /// A job's handle is about to resolve, with this failure if any. Comes exactly once.
    JobEnded(JobId, Option<Arc<Failure>>),
    /// A stage attempt's tasks, this many, were queued.
    StageSubmitted(Arc<StageAttempt>, usize),
    /// A stage attempt ended, with this failure if any. Its killed tasks may end later.
    StageEnded(Arc<StageAttempt>, Option<Arc<Failure>>),
    /// A run's first task has started. The others are first heard of when the run ends.
    RunStarted(Arc<Launch>),
    /// A run ended.
    RunEnded(Arc<EndedRun>),
    /// A worker joined.
    WorkerAdded(Arc<WorkerSpec>),
    /// A worker went, for the reason given.
    WorkerLost(WorkerId, WorkerLoss, Arc<str>),
    /// Stored data was let go.
    Released(Stored),
}

/// What the user asked for.
#[derive(Debug)]
pub struct JobInfo {
    /// The job.
    pub id: JobId,
    /// The id of the outermost action or scope that it is part of.
    pub action: JobId,
    /// What the user knows it by.
    pub label: JobLabel,
    /// Its pool.
    pub pool: Arc<Pool>,
    /// Its tags.
    pub tags: Vec<Arc<str>>,
    /// For a preparatory job, the dataset that needs it.
    pub prepares: Option<Arc<Node>>,
    /// A memory budget of its own.
    pub memory_limit: Option<usize>,
    /// About how much memory it takes while it is queued.
    pub queued_bytes: usize,
}

/// What the user knows a job by.
#[derive(Clone, Debug)]
pub struct JobLabel {
    /// The action, such as `collect`, or the preparation for it, such as `sample`.
    pub action: &'static str,
    /// Where the user applied the action.
    pub location: &'static std::panic::Location<'static>,
    /// The name that the user gave the action.
    pub name: Option<Arc<str>>,
}

/// A stage in a job's lineage.
#[derive(Clone, Debug)]
pub struct ListedStage {
    /// Its id. Jobs that are live together share a shuffle's stage; a later job gets a new one.
    pub id: StageId,
    /// What it computes.
    pub shape: Arc<StageShape>,
    /// The stages whose shuffles it reads.
    pub parents: Vec<StageId>,
    /// How many tasks it has when it runs in full.
    pub tasks: usize,
    /// Whether, as things stand, it need not run.
    pub skipped: bool,
}
