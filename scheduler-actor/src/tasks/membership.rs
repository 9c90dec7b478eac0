//! What follows when a worker joins, goes or is excluded.

use std::sync::Arc;

use tindra_lineage::{Failure, FailureKind, WorkerId};

use super::{Command, News, SetId, TaskScheduler};
use crate::Notice;
use crate::backend::{WorkerLoss, WorkerSpec};

impl TaskScheduler {
    pub(super) fn on_worker_added(&mut self, spec: WorkerSpec) {
        if self.workers.add(&spec) {
            self.out.push(Command::Dag(News::WorkerAdded(spec.clone())));
            self.out.push(Command::Notify(Notice::WorkerAdded(Arc::new(spec))));
            self.on_slots_changed();
            self.leave_room_for_all();
            let waiting = self.sets.iter().filter(|(_, set)| set.waiting.are_usual);
            for id in waiting.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.review_set(id);
            }
        }
    }

    pub(super) fn on_worker_lost(&mut self, id: WorkerId, loss: WorkerLoss, reason: &str) {
        for run in self.workers.find(id).map(|worker| worker.runs.clone()).unwrap_or_default() {
            self.abandon_run(run, loss, reason);
        }
        let spec = self.workers.remove(id);
        if spec.is_some() {
            self.out.push(Command::Notify(Notice::WorkerLost(id, loss, reason.into())));
            self.on_slots_changed();
        }
        self.out.push(Command::Dag(News::WorkerLost(id, loss)));
        self.bans.forget_worker(id);
        for set_id in self.sets.keys().copied().collect::<Vec<_>>() {
            let set = self.sets.get_mut(&set_id).expect("no set completes by a loss");
            if let Some(spec) = &spec {
                set.lanes.on_worker_lost(spec, &self.workers);
            }
            if loss == WorkerLoss::Removed {
                set.redo_outputs_on(id, &self.workers);
            }
            self.review_set(set_id);
        }
        self.leave_room_for_all();
        self.workers.offer_again();
    }

    /// Fails the stages once they have gone too long without any worker, so that no job hangs.
    pub(super) fn await_workers(&mut self) {
        let (wait, earlier) = (self.settings.worker_wait, self.workers_due.take());
        if self.workers.count() > 0 || self.sets.is_empty() {
            return;
        }
        let due = earlier.unwrap_or(self.now + wait);
        if self.now < due {
            self.workers_due = Some(due);
            return;
        }
        let message = format!(
            "the cluster has had no worker for {wait:?}; start a node, or raise `worker_wait`"
        );
        self.abort_open_sets(&Failure::new(FailureKind::Cluster, message));
    }

    pub(super) fn abort_open_sets(&mut self, failure: &Failure) {
        let open = self.sets.values().filter(|set| set.is_open());
        for attempt in open.map(|set| Arc::clone(&set.attempt)).collect::<Vec<_>>() {
            self.cancel_stage(attempt.stage);
            self.out.push(Command::Dag(News::StageAborted(attempt, failure.clone())));
        }
    }

    /// A set has succeeded, so the failures that it had were probably their workers' fault.
    pub(super) fn blame_workers(&mut self, id: SetId) {
        let before = self.bans.count();
        for (worker, tasks) in self.sets[&id].failures.counts() {
            if self.workers.find(worker).is_some() {
                self.bans.blame(self.now, self.workers.site(worker), tasks);
            }
        }
        if self.bans.count() > before {
            self.leave_room_for_all();
        }
    }

    /// Lifts the exclusions that leave a task of the set nowhere to run.
    pub(super) fn leave_room(&mut self, id: SetId) {
        if let Some(set) = self.sets.get_mut(&id).filter(|_| self.settings.exclusion) {
            set.failures.leave_room(self.workers.sites().filter(|site| !self.bans.bars(*site)));
        }
    }

    fn leave_room_for_all(&mut self) {
        if self.settings.exclusion {
            self.bans.leave_room(self.workers.sites());
            for id in self.sets.keys().copied().collect::<Vec<_>>() {
                self.leave_room(id);
            }
            self.workers.offer_again();
        }
    }
}
