//! Starting and stopping stage attempts: a stage starts as soon as no parent is missing.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use tindra_lineage::{Failure, FailureKind, StageId};
use tindra_waiter::Verdict;

use super::stage::{Role, State};
use super::{Command, DagScheduler};
use crate::Notice;
use crate::backend::{Inputs, StageAttempt};
use crate::tasks::{Order, TaskSetSpec};

impl DagScheduler {
    /// Makes each stage wait for its missing parents, and marks the stages that have none as ready.
    pub(super) fn submit(&mut self, mut todo: Vec<StageId>) {
        while let Some(id) = todo.pop() {
            self.look_behind_horizon(id);
            let missing = self.missing_parents(id);
            for &parent_id in &missing {
                let parent = self.stage_mut(parent_id);
                parent.waiters.insert(id);
                if parent.is_idle() {
                    parent.state = State::Waiting(BTreeSet::new());
                    todo.push(parent_id);
                }
            }
            if missing.is_empty() {
                self.ready.insert((self.stages[&id].oldest_job(), id));
            }
            self.stage_mut(id).state = State::Waiting(missing);
        }
    }

    fn missing_parents(&self, id: StageId) -> BTreeSet<StageId> {
        let stage = &self.stages[&id];
        let unfinished = |shuffle: &&_| {
            self.outputs.get(**shuffle).missing() > 0
                || !self.stages[&self.writers[*shuffle]].is_idle()
        };
        if !stage.shape.reads.iter().any(|shuffle| unfinished(&shuffle)) {
            return BTreeSet::new();
        }
        let needed = stage.shape.end.shuffles_read(|node| {
            let is_kept = || self.caches.covers(node) || stage.finds_stored(node);
            stage.shape.stops_at(node) || (stage.trusts_caches() && is_kept())
        });
        needed.iter().filter(unfinished).map(|shuffle| self.writers[shuffle]).collect()
    }

    pub(super) fn start_ready_stages(&mut self) {
        while let Some((_, id)) = self.ready.pop_first() {
            // Starting one stage can roll back, and so fail or delay, another.
            if !self.is_ready(id) {
                continue;
            }
            if !self.missing_parents(id).is_empty() {
                self.submit(vec![id]);
                continue;
            }
            self.prepare_to_rerun(id);
            if self.is_ready(id) {
                self.start_stage(id);
            }
        }
    }

    fn is_ready(&self, id: StageId) -> bool {
        let state = self.stages.get(&id).map(|stage| &stage.state);
        matches!(state, Some(State::Waiting(parents)) if parents.is_empty())
    }

    /// Whether this is its stage's current attempt. News of any other is stale.
    pub(super) fn is_running(&self, attempt: &StageAttempt) -> bool {
        self.stages.get(&attempt.stage).is_some_and(|stage| stage.is_running(attempt))
    }

    fn start_stage(&mut self, id: StageId) {
        let stage = &self.stages[&id];
        let job = stage.oldest_job();
        let inputs: Inputs = stage
            .shape
            .reads
            .iter()
            .map(|shuffle| self.outputs.get_mut(*shuffle).hand_to_reader())
            .collect();
        let (code, mut tasks): (_, Vec<_>) = match &stage.role {
            Role::ShuffleMap(shuffle) => (
                shuffle.code(),
                self.outputs
                    .get(*shuffle)
                    .missing_partitions()
                    .map(|index| (index, index))
                    .collect(),
            ),
            Role::Result(results) => {
                let all = (0..).zip(results.partitions.iter().copied());
                (results.code, all.filter(|(index, _)| !results.done[*index as usize]).collect())
            }
            Role::Gate => {
                self.out.push(Command::Waiter(job, Verdict::Commit(Vec::new(), inputs)));
                return self.release_finished_job(job);
            }
        };
        if tasks.is_empty() {
            // Leftover tasks of an earlier attempt finished it while it waited.
            self.stop_tasks(id);
            return self.finish_map_stage(id);
        }
        let shared = self.share_large_partitions(id, &mut tasks);
        let stage = &self.stages[&id];
        let record_limit = match &stage.role {
            Role::Result(results) => results.record_limit,
            _ => None,
        };
        let owner = &self.jobs[&job];
        let (label, pool, max_attempts) =
            (owner.label.clone(), Arc::clone(&owner.pool), owner.max_attempts);
        let dataset = Arc::clone(&stage.shape.end);
        let (number, writes) = (stage.next_attempt, stage.shape.writes);
        if let Some(shuffle) = writes {
            self.outputs.get_mut(shuffle).basis = self.outputs.basis(&stage.shape.reads);
        }
        let preferences =
            self.preferences(&stage.shape, tasks.iter().map(|(_, partition)| *partition));
        let attempt = Arc::new(StageAttempt {
            stage: id,
            number,
            job,
            pool: Arc::clone(&pool.name),
            code,
            writes,
            inputs,
            record_limit,
            shared,
        });
        let stage = self.stage_mut(id);
        stage.next_attempt += 1;
        stage.has_tasks = true;
        stage.state = State::Running(Arc::clone(&attempt));
        self.out.push(Command::Notify(Notice::StageSubmitted(Arc::clone(&attempt), tasks.len())));
        self.out.push(Command::Tasks(Order::Submit(TaskSetSpec {
            attempt,
            dataset,
            label,
            pool,
            max_attempts,
            tasks,
            preferences,
        })));
    }

    /// A map stage's attempt has run all its tasks. Submits the children that waited only for it.
    pub(super) fn on_stage_completed(&mut self, attempt: &StageAttempt) {
        let id = attempt.stage;
        if !self.is_running(attempt) {
            return;
        }
        // The task scheduler has stopped whatever else ran for it.
        self.stage_mut(id).has_tasks = false;
        if self.missing_tasks(id) > 0 {
            let failure = Failure::new(
                FailureKind::RecoveryFailed,
                "some of its output was lost while it ran",
            );
            return self.retry_stage(id, &failure);
        }
        self.end_attempt(id, None);
        self.finish_map_stage(id);
    }

    fn finish_map_stage(&mut self, id: StageId) {
        self.report_progress(id);
        let stage = self.stage_mut(id);
        (stage.state, stage.failures) = (State::Idle, 0);
        let mut unblocked = Vec::new();
        for child in mem::take(&mut stage.waiters) {
            if let State::Waiting(parents) = &mut self.stage_mut(child).state {
                parents.remove(&id);
                unblocked.extend(parents.is_empty().then_some(child));
            }
        }
        self.submit(unblocked);
    }

    /// Makes a stage idle, and kills the tasks of all its attempts.
    pub(super) fn halt(&mut self, id: StageId, reason: &Failure) {
        self.stop_tasks(id);
        self.end_attempt(id, Some(reason));
    }

    pub(super) fn stop_tasks(&mut self, id: StageId) {
        if mem::take(&mut self.stage_mut(id).has_tasks) {
            self.out.push(Command::Tasks(Order::CancelStage(id)));
        }
    }

    /// Makes a stage idle, and announces the end of its attempt if it has one.
    pub(super) fn end_attempt(&mut self, id: StageId, failure: Option<&Failure>) {
        match mem::replace(&mut self.stage_mut(id).state, State::Idle) {
            State::Idle => {}
            State::Waiting(parents) => {
                for parent in parents {
                    self.stage_mut(parent).waiters.remove(&id);
                }
            }
            State::Running(attempt) => {
                self.abandon_shares(&attempt);
                self.out.push(Command::Notify(Notice::StageEnded(
                    attempt,
                    failure.cloned().map(Arc::new),
                )));
            }
        }
    }

    pub(super) fn missing_tasks(&self, id: StageId) -> usize {
        match &self.stages[&id].role {
            Role::ShuffleMap(shuffle) => self.outputs.get(*shuffle).missing(),
            Role::Result(results) => results.missing,
            Role::Gate => 0,
        }
    }
}
