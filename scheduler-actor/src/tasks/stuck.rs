//! Counts leftover threads against their pools until they return.
//!
//! A pool with its fill of them has its new jobs *held*: the threads may be just about to return.
//! Once they are stuck, the held jobs are refused. Jobs that have begun are left to finish.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use tindra_lineage::JobId;

use super::runs::RunState;
use super::{Command, News, TaskScheduler, set_id};
use crate::backend::{Launch, Signal};
use crate::{Activity, Leftover, LeftoverChange, LeftoverId, Leftovers, STUCK_AFTER, Time};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    all: Leftovers,
    stuck: Leftovers,
    /// When each of the others will be stuck.
    pending: BTreeSet<(Time, LeftoverId)>,
    /// Those that have not been refused yet.
    held: BTreeSet<JobId>,
    /// Whether the held jobs need another look.
    has_changed: bool,
}

impl Ledger {
    pub(super) fn is_empty(&self) -> bool {
        self.all.threads().next().is_none() && self.pending.is_empty() && self.held.is_empty()
    }

    pub(super) fn next_stuck(&self) -> Option<Time> {
        self.pending.first().map(|(due, _)| *due)
    }

    pub(super) fn has_stuck_threads(&self) -> bool {
        self.stuck.threads().next().is_some()
    }

    pub(super) fn is_stuck(&self, id: LeftoverId) -> bool {
        self.stuck.get(id).is_some()
    }
}

impl TaskScheduler {
    pub(super) fn leave_run_over(&mut self, launch: Arc<Launch>) {
        let (id, set) = (LeftoverId::Run(launch.run), &self.sets[&set_id(&launch.attempt)]);
        let thread = Leftover {
            job: launch.attempt.job,
            label: set.label.clone(),
            pool: Arc::clone(&launch.attempt.pool),
            activity: Activity::Task(launch, Arc::clone(&set.dataset)),
            since: self.now,
        };
        self.add_leftover(id, Arc::new(thread));
    }

    pub(super) fn add_leftover(&mut self, id: LeftoverId, thread: Arc<Leftover>) {
        self.ledger.pending.insert((thread.since + STUCK_AFTER, id));
        self.ledger.all.apply(LeftoverChange::Added(id, thread));
    }

    pub(super) fn remove_leftover(&mut self, id: LeftoverId) {
        let Some(since) = self.ledger.all.get(id).map(|thread| thread.since) else {
            return;
        };
        self.ledger.all.apply(LeftoverChange::Removed(id));
        self.ledger.has_changed = true;
        if !self.ledger.pending.remove(&(since + STUCK_AFTER, id)) {
            self.change_stuck(LeftoverChange::Removed(id));
        }
    }

    pub(super) fn on_slots_changed(&mut self) {
        let change = LeftoverChange::Slots(self.workers.slots());
        self.ledger.all.apply(change.clone());
        self.change_stuck(change);
    }

    pub(super) fn mark_stuck_threads(&mut self) {
        while self.ledger.next_stuck().is_some_and(|due| due <= self.now)
            && let Some((_, id)) = self.ledger.pending.pop_first()
        {
            let thread = self.ledger.all.get(id).expect("a thread that returns is not pending");
            self.change_stuck(LeftoverChange::Added(id, Arc::clone(thread)));
            if let LeftoverId::Run(run) = id {
                // Without lending, nothing else would free its slot.
                self.set_state(run, RunState::Aside);
                self.signal(run, Signal::Demote);
            }
        }
    }

    fn change_stuck(&mut self, change: LeftoverChange) {
        self.ledger.stuck.apply(change.clone());
        self.ledger.has_changed = true;
        self.out.push(Command::Stuck(change));
    }

    pub(super) fn hold_if_barred(&mut self, job: JobId) {
        if self.ledger.all.bars(&self.pools.job(job).pool) {
            self.pools.update(job, |work| work.is_held = true);
            self.ledger.held.insert(job);
            self.ledger.has_changed = true;
        }
    }

    pub(super) fn review_held_jobs(&mut self) {
        if !mem::take(&mut self.ledger.has_changed) {
            return;
        }
        for job in self.ledger.held.clone() {
            let pool = &self.pools.job(job).pool;
            if let Some(failure) = self.ledger.stuck.refusal(pool) {
                self.ledger.held.remove(&job);
                self.out.push(Command::Dag(News::JobRefused(job, failure)));
            } else if !self.ledger.all.bars(pool) {
                self.release_held_job(job);
            }
        }
    }

    pub(super) fn release_held_job(&mut self, job: JobId) {
        self.ledger.held.remove(&job);
        if self.pools.find(job).is_some_and(|work| work.is_held) {
            self.pools.update(job, |work| work.is_held = false);
            self.workers.offer_again();
        }
    }
}
