//! Recovery from lineage: lost output is written again, and its readers rolled back if it may differ.

use std::collections::BTreeSet;
use std::mem;

use tindra_lineage::{Determinism, Failure, FailureKind, ShuffleId, StageId, TaskId, WorkerId};
use tindra_waiter::Verdict;

use super::stage::Role;
use super::{Command, DagScheduler};
use crate::backend::{self, FetchFailure, StageAttempt, WorkerLoss};

impl DagScheduler {
    pub(super) fn on_worker_lost(&mut self, worker: WorkerId, loss: WorkerLoss) {
        self.caches.forget_worker(worker);
        self.slots.remove(&worker);
        // Nothing runs again yet: the readers may have all that they need.
        if loss == WorkerLoss::Removed {
            self.outputs.forget_worker(worker);
            for writer in self.writers.values() {
                self.stages.entry(*writer).and_modify(|stage| stage.shares.forget_worker(worker));
            }
            self.hosts.remove(&worker);
        }
    }

    pub(super) fn on_stage_aborted(&mut self, attempt: &StageAttempt, failure: &Failure) {
        if self.is_running(attempt) {
            self.fail_jobs_needing(attempt.stage, failure);
        }
    }

    pub(super) fn on_fetch_failed(&mut self, attempt: &StageAttempt, fetch: &FetchFailure) {
        // Outputs are named by attempt, so a stale report cannot condemn their replacements.
        if let Some(shuffle) = self.outputs.find(fetch.shuffle) {
            let lost = fetch.lost.iter();
            let lost =
                lost.flat_map(|(partition, task)| shuffle.forget(*partition, *task)).collect();
            self.discard(fetch.shuffle, lost);
        }
        // Only the first report of an attempt finds it running, so an attempt fails once.
        if !self.is_running(attempt) {
            return;
        }
        let stage = self.stage_mut(attempt.stage);
        // Trusting a cache was the scheduler's own guess, so the stage is not charged for it.
        let misled = fetch.lost.is_empty() && !mem::replace(&mut stage.distrusts_caches, true);
        let message = format!("it could not read shuffle {}: {}", fetch.shuffle, fetch.reason);
        let failure = Failure::new(FailureKind::RecoveryFailed, message);
        if misled {
            self.end_attempt(attempt.stage, Some(&failure));
            return self.submit(vec![attempt.stage]);
        }
        self.retry_stage(attempt.stage, &failure);
    }

    /// Ends the running attempt, and submits another unless too many have failed in a row.
    pub(super) fn retry_stage(&mut self, id: StageId, failure: &Failure) {
        let limit = self.settings.max_stage_attempts;
        let stage = self.stage_mut(id);
        stage.failures += 1;
        if stage.failures < limit {
            self.end_attempt(id, Some(failure));
            return self.submit(vec![id]);
        }
        stage.failures = 0;
        let message = format!(
            "{limit} attempts in a row at the stage failed; in the last, {}",
            failure.message
        );
        self.fail_jobs_needing(
            id,
            &Failure { stage: Some(id), ..Failure::new(FailureKind::RecoveryFailed, message) },
        );
    }

    /// An indeterminate map stage runs in full, and whatever was computed from its old output goes.
    pub(super) fn prepare_to_rerun(&mut self, id: StageId) {
        let stage = &self.stages[&id];
        if let Role::ShuffleMap(shuffle) = stage.role
            && stage.is_indeterminate()
            && self.outputs.get(shuffle).missing() > 0
            && self.void_outputs(id, shuffle)
        {
            self.roll_back_readers(id);
        }
    }

    /// Forgets all that a map stage has written or is writing, and says whether any was read.
    pub(super) fn void_outputs(&mut self, id: StageId, shuffle: ShuffleId) -> bool {
        let stage = self.stage_mut(id);
        stage.first_valid_attempt = stage.next_attempt;
        self.stop_tasks(id);
        self.discard_outputs(shuffle);
        self.outputs.get_mut(shuffle).renew()
    }

    fn roll_back_readers(&mut self, origin: StageId) {
        let end = &self.stages[&origin].shape.end;
        let message = format!(
            "lost output of {end} had to be computed again and may now differ, but results computed from it have \
             already been used; call `checkpoint` on that dataset first"
        );
        let too_late =
            Failure { stage: Some(origin), ..Failure::new(FailureKind::RecoveryFailed, message) };
        let reason = Failure::new(FailureKind::RecoveryFailed, "its input is being computed again");
        let (mut doomed, mut last_stages) = (Vec::new(), Vec::new());
        for id in self.descendants(origin) {
            let members = self.stages[&id].shape.members.iter();
            let outdated = members.filter(|node| node.determinism() == Determinism::Indeterminate);
            outdated.for_each(|node| self.caches.forget_blocks(node.id()));
            let stage = self.stage_mut(id);
            let job = stage.oldest_job();
            stage.first_valid_attempt = stage.next_attempt;
            match &mut stage.role {
                Role::ShuffleMap(shuffle) => {
                    let shuffle = *shuffle;
                    self.void_outputs(id, shuffle);
                }
                Role::Result(results) => {
                    let any_done = results.missing < results.done.len();
                    if (results.irrevocable && any_done) || !stage.commits.is_empty() {
                        doomed.push(job);
                    } else if any_done {
                        results.done.fill(false);
                        results.missing = results.done.len();
                        self.out.push(Command::Waiter(job, Verdict::Revoke));
                    }
                }
                Role::Gate => {}
            }
            if !matches!(self.stages[&id].role, Role::ShuffleMap(_)) {
                last_stages.push(id);
            }
            self.halt(id, &reason);
        }
        // Planning first keeps the stages that other jobs need from going with the doomed jobs.
        self.submit(last_stages);
        doomed.into_iter().for_each(|job| self.fail_job(job, &too_late));
    }

    fn descendants(&self, origin: StageId) -> BTreeSet<StageId> {
        let (mut found, mut todo) = (BTreeSet::new(), vec![origin]);
        while let Some(id) = todo.pop() {
            todo.extend(self.stages[&id].children.iter().filter(|child| found.insert(**child)));
        }
        found
    }

    pub(super) fn discard_outputs(&mut self, shuffle: ShuffleId) {
        let tasks = self.outputs.find(shuffle).map(|outputs| outputs.forget_where(|_| true));
        self.discard(shuffle, tasks.unwrap_or_default());
    }

    pub(super) fn discard(&mut self, shuffle: ShuffleId, tasks: Vec<TaskId>) {
        if !tasks.is_empty() {
            self.out.push(Command::Backend(backend::Command::DiscardOutputs(shuffle, tasks)));
        }
    }
}
