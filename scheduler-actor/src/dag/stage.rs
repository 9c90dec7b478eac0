//! A live stage and its states.

use std::collections::BTreeSet;
use std::sync::Arc;

use tindra_lineage::{CodeId, Determinism, JobId, Node, ShuffleId, StageId, StageShape, TaskId};
use tindra_waiter::Winner;

use super::sharing::Shares;
use crate::Map;
use crate::backend::{Assignment, StageAttempt};

#[derive(Debug)]
pub(super) struct Stage {
    pub(super) shape: Arc<StageShape>,
    pub(super) role: Role,
    pub(super) state: State,
    /// The live jobs that have it in their lineage.
    pub(super) jobs: BTreeSet<JobId>,
    /// The live stages that read it.
    pub(super) children: BTreeSet<StageId>,
    /// Those of them that wait for it.
    pub(super) waiters: BTreeSet<StageId>,
    pub(super) next_attempt: u32,
    /// Earlier attempts read or wrote records that have been replaced, so their tasks do not count.
    pub(super) first_valid_attempt: u32,
    /// Attempts in a row that ended for lost input or output.
    pub(super) failures: u32,
    /// Whether a task has needed a shuffle that a cache was thought to make needless.
    pub(super) distrusts_caches: bool,
    /// Whether an attempt may have tasks that are running and have not been told to stop.
    pub(super) has_tasks: bool,
    /// Tasks that have succeeded and are not yet in its jobs' progress.
    pub(super) unreported: u64,
    /// Who holds the right to commit, by index.
    pub(super) commits: Map<u32, CommitRight>,
    /// The running attempt's finished shares.
    pub(super) shares: Shares,
}

#[derive(Debug)]
pub(super) enum Role {
    ShuffleMap(ShuffleId),
    Result(Results),
    /// The last stage of a job that only writes shuffles. It has no tasks.
    Gate,
}

#[derive(Debug)]
pub(super) struct Results {
    pub(super) code: CodeId,
    pub(super) partitions: Vec<u32>,
    pub(super) irrevocable: bool,
    pub(super) allows_shares: bool,
    pub(super) record_limit: Option<u64>,
    pub(super) done: Vec<bool>,
    pub(super) missing: usize,
}

#[derive(Debug)]
pub(super) enum State {
    /// Finished, or not needed.
    Idle,
    /// For these parents.
    Waiting(BTreeSet<StageId>),
    Running(Arc<StageAttempt>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CommitRight {
    /// The task is still running.
    Claimed(TaskId),
    /// The task has succeeded.
    Used,
}

impl Stage {
    pub(super) fn new(shape: Arc<StageShape>, role: Role) -> Self {
        Self {
            shape,
            role,
            state: State::Idle,
            jobs: BTreeSet::new(),
            children: BTreeSet::new(),
            waiters: BTreeSet::new(),
            next_attempt: 0,
            first_valid_attempt: 0,
            failures: 0,
            distrusts_caches: false,
            has_tasks: false,
            unreported: 0,
            commits: Map::default(),
            shares: Shares::default(),
        }
    }

    pub(super) fn oldest_job(&self) -> JobId {
        *self.jobs.first().expect("a stage goes with its last job")
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub(super) fn is_running(&self, attempt: &StageAttempt) -> bool {
        matches!(&self.state, State::Running(running) if running.number == attempt.number)
    }

    /// Whether a whole cache spares it the shuffles behind that cache.
    pub(super) fn trusts_caches(&self) -> bool {
        !self.distrusts_caches && !matches!(self.role, Role::Gate)
    }

    /// Whether a state folder should spare its tasks all that lies behind `node`.
    pub(super) fn finds_stored(&self, node: &Node) -> bool {
        let code = match &self.role {
            Role::ShuffleMap(shuffle) => shuffle.code(),
            Role::Result(results) => results.code,
            Role::Gate => return false,
        };
        node.is_stored_for(code) || (node.is_cached() && node.is_stored_for(node.id().cache_code()))
    }

    pub(super) fn is_indeterminate(&self) -> bool {
        self.shape.end.determinism() == Determinism::Indeterminate
    }

    /// Ends the claims of a run's tasks, reported or not: a lost run never says how far it came.
    pub(super) fn settle_commits(&mut self, tasks: &[Assignment], winners: &[Winner]) {
        for Winner { index, task, .. } in winners {
            if self.commits.get(index) == Some(&CommitRight::Claimed(*task)) {
                self.commits.insert(*index, CommitRight::Used);
            }
        }
        for Assignment { index, task, .. } in tasks {
            if self.commits.get(index) == Some(&CommitRight::Claimed(*task)) {
                self.commits.remove(index);
            }
        }
    }

    /// How many tasks it has when it runs in full.
    pub(super) fn tasks(&self) -> usize {
        match &self.role {
            Role::ShuffleMap(_) => self.shape.end.partitions(),
            Role::Result(results) => results.partitions.len(),
            Role::Gate => 0,
        }
    }
}
