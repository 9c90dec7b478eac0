//! Descriptions of jobs, stages, datasets and tasks. They are copies, and keep no lineage alive.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::SystemTime;

use tindra_lineage::{Dependency, Failure, FailureKind, Node, Partitioning};
use tindra_scheduler_actor::ListedStage;
use tindra_scheduler_actor::backend::{self, TaskReport};

use super::record::records;
use crate::{DatasetId, Error, JobId, ShuffleId, StageId, TaskId, WorkerId};

records! {
    /// What was asked for. One action can be several jobs.
    pub struct JobInfo {
        /// The job.
        id: JobId,
        /// The [action or scope](super::ActionStatus) that it is part of; of nested scopes, the outermost.
        action_id: JobId,
        /// The action, such as `collect`, or the preparation for it, such as `sample`.
        action: &'static str,
        /// Where the action was applied.
        location: &'static Location<'static>,
        /// The name given to the action.
        name: Option<Arc<str>> => Option<&str>,
        /// The name of its pool.
        pool: Arc<str> => &str,
        /// Its tags.
        tags: Vec<String> => &[String],
        /// For a preparatory job, the dataset that needs it.
        prepares: Option<DatasetInfo> => Option<&DatasetInfo>,
    }

    /// A stage of a job: the operators between two shuffles, which run together.
    pub struct StageInfo {
        /// The stage. Jobs that run together share a shuffle's stage; a later job gets a new one.
        id: StageId,
        /// How many tasks it has when it runs in full.
        tasks: usize,
        /// The stages whose shuffles it reads.
        parents: Vec<StageId> => &[StageId],
        /// The shuffle that it writes. `None` for a job's last stage, which gives the result.
        writes: Option<ShuffleId>,
        /// The datasets that its tasks compute, each after its inputs.
        datasets: Arc<[DatasetInfo]> => &[DatasetInfo],
        /// Whether it had no need to run when the job started, as when an earlier job has left its output.
        /// It still runs if that is lost.
        skipped: bool,
    }

    /// A dataset. Displays as its operator, its name and its source line.
    pub struct DatasetInfo {
        /// The dataset.
        id: DatasetId,
        /// The operator that made it, such as `map`.
        operator: &'static str,
        /// Where the operator was applied.
        location: &'static Location<'static>,
        /// The name given to it.
        name: Option<Arc<str>> => Option<&str>,
        /// How many partitions it has.
        partitions: usize,
        /// The rule that places its keys, if one is known.
        partitioner: Option<PartitionerInfo>,
        /// Whether caching was switched on for it when the job started.
        cached: bool,
        /// Its inputs, in the operator's order.
        inputs: Vec<Input> => &[Input],
    }

    /// A task: one attempt at computing one partition of a stage.
    #[derive(Copy)]
    pub struct TaskInfo {
        /// The attempt.
        id: TaskId,
        /// Its stage.
        stage: StageId,
        /// Which attempt at the stage it belongs to, from 0.
        stage_attempt: u32,
        /// The shuffle that it writes, if any.
        writes: Option<ShuffleId>,
        /// Its place in the stage.
        index: usize,
        /// The partition that it computes.
        partition: usize,
        /// Counts from 0 within the stage attempt.
        attempt: u32,
        /// Where it runs.
        worker: WorkerId,
        /// When it started.
        started: SystemTime,
    }
}

/// Where a dataset gets records from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A dataset that the same task computes.
    Dataset(DatasetId),
    /// A shuffle that another stage writes.
    Shuffle(ShuffleId),
}

/// A rule that says which partition each key is in. Datasets with equal rules and partition counts join without a shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PartitionerInfo {
    /// By the key's hash.
    Hash,
    /// By the sampled bounds of one sort.
    #[non_exhaustive]
    Range {
        /// Tells it from the engine's other rules.
        id: u64,
    },
    /// By a function of yours.
    #[non_exhaustive]
    Custom {
        /// Tells it from the engine's other rules.
        id: u64,
    },
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskOutcome {
    /// Its result or shuffle output is in place.
    Succeeded,
    /// It panicked, returned an error or could not read its input.
    Failed,
    /// It was stopped, lost its worker, or lost to another attempt.
    Killed,
}

impl JobInfo {
    pub(super) fn new(job: &tindra_scheduler_actor::JobInfo) -> Self {
        Self {
            id: job.id.into(),
            action_id: job.action.into(),
            action: job.label.action,
            location: job.label.location,
            name: job.label.name.clone(),
            pool: Arc::clone(&job.pool.name),
            tags: job.tags.iter().map(|tag| tag.to_string()).collect(),
            prepares: job.prepares.as_ref().map(|node| DatasetInfo::new(node, node.is_cached())),
        }
    }
}

impl StageInfo {
    /// `cached` is sorted.
    pub(super) fn new(stage: &ListedStage, cached: &[tindra_lineage::DatasetId]) -> Self {
        let describe =
            |node: &Arc<Node>| DatasetInfo::new(node, cached.binary_search(&node.id()).is_ok());
        Self {
            id: stage.id.into(),
            tasks: stage.tasks,
            parents: stage.parents.iter().map(|&id| id.into()).collect(),
            writes: stage.shape.writes.map(Into::into),
            datasets: stage.shape.members.iter().map(describe).collect(),
            skipped: stage.skipped,
        }
    }

    /// The dataset that it ends in.
    pub fn end(&self) -> &DatasetInfo {
        self.datasets.last().expect("a stage computes at least one dataset")
    }

    pub(super) fn dataset(&self, id: DatasetId) -> Option<&DatasetInfo> {
        let position = self.datasets.binary_search_by_key(&id, |dataset| dataset.id).ok()?;
        Some(&self.datasets[position])
    }
}

impl DatasetInfo {
    pub(crate) fn new(node: &Node, cached: bool) -> Self {
        let input = |dependency: &Dependency| match dependency {
            Dependency::Narrow(parent, _) => Input::Dataset(parent.id().into()),
            Dependency::Shuffle(_, shuffle) => Input::Shuffle((*shuffle).into()),
        };
        Self {
            id: node.id().into(),
            operator: node.operator(),
            location: node.location(),
            name: node.name(),
            partitions: node.partitions(),
            partitioner: node.partitioning().map(|rule| match rule {
                Partitioning::Hash { .. } => PartitionerInfo::Hash,
                Partitioning::Range { id, .. } => PartitionerInfo::Range { id },
                Partitioning::Custom { id, .. } => PartitionerInfo::Custom { id },
            }),
            cached,
            inputs: node.dependencies().iter().map(input).collect(),
        }
    }

    /// Its inputs that the same task computes.
    pub(super) fn parents(&self) -> impl Iterator<Item = DatasetId> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Dataset(id) => Some(*id),
            Input::Shuffle(_) => None,
        })
    }
}

impl fmt::Display for DatasetInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operator)?;
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        write!(f, " at {}:{}", self.location.file(), self.location.line())
    }
}

impl TaskOutcome {
    pub(super) fn of(report: &TaskReport) -> Self {
        match report.outcome {
            backend::TaskOutcome::Succeeded => Self::Succeeded,
            backend::TaskOutcome::Failed(_) | backend::TaskOutcome::FetchFailed(_) => Self::Failed,
            backend::TaskOutcome::Killed | backend::TaskOutcome::CommitDenied => Self::Killed,
        }
    }
}

/// The error of a failure, without the user's own error, which status must not keep alive.
pub(super) fn error(failure: &Failure) -> Error {
    Failure { cause: None, ..failure.clone() }.into()
}

pub(super) fn task_error(report: &TaskReport) -> Option<Error> {
    match &report.outcome {
        backend::TaskOutcome::Failed(failure) => Some(error(failure)),
        backend::TaskOutcome::FetchFailed(fetch) => {
            let message = format!("could not read shuffle {}: {}", fetch.shuffle, fetch.reason);
            Some(Failure::new(FailureKind::RecoveryFailed, message).into())
        }
        _ => None,
    }
}
