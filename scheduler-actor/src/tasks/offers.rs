//! Giving a slot to the job with the best claim that can use it.

use std::time::Duration;

use tindra_lineage::{JobId, RunId, WorkerId};

use super::runs::RunState;
use super::set::Pick;
use super::{SetId, TaskScheduler};
use crate::backend::Signal;

/// Until a job has had this much slot time it may be a small one, so the last threads are kept for it.
const SMALL_JOB: Duration = Duration::from_millis(100);
/// How many of a job's task sets are asked about one slot.
const MAX_SETS_ASKED: usize = 8;

/// How a job would use a slot.
#[derive(Clone, Debug)]
pub(super) enum Use {
    Resume(RunId),
    Launch(SetId, Pick),
}

impl TaskScheduler {
    /// Offers one slot of each worker in turn, so that work spreads, until nobody takes one.
    pub(super) fn fill_free_slots(&mut self) {
        let mut last = None;
        while self.pools.is_wanted()
            && let Some(worker) = self.workers.next_free(last)
        {
            last = Some(worker);
            match self.best_use(worker, None).or_else(|| self.any_paused_run(worker)) {
                Some(usage) => self.give_slot(usage, worker),
                None => self.workers.decline(worker),
            }
        }
    }

    /// What the best claimant that outranks `holder` would do with a slot on a worker.
    pub(super) fn best_use(&mut self, worker_id: WorkerId, holder: Option<JobId>) -> Option<Use> {
        let (worker, site) = (self.workers.get(worker_id), self.workers.site(worker_id));
        let is_banned = self.bans.bars(site);
        for job in self.pools.claimants() {
            if holder.is_some_and(|holder| !self.pools.outranks(job, holder)) {
                break;
            }
            // Begun work goes first, since it holds memory.
            let work = self.pools.job(job);
            if let Some(run) = work.paused.intersection(&worker.runs).next() {
                return Some(Use::Resume(*run));
            }
            let quarters = match (work.used < SMALL_JOB, work.runs) {
                (true, 0) => 4,
                (true, _) => 3,
                (false, _) => 2,
            };
            let spare = worker.spec.spare_threads * quarters / 4;
            if is_banned || worker.runs.len() >= worker.spec.slots + spare {
                continue;
            }
            for id in work.pending.iter().take(MAX_SETS_ASKED) {
                let set = self.sets.get_mut(id).expect("only live sets are pending");
                if let Some(pick) = set.pick(self.now, site) {
                    return Some(Use::Launch(*id, pick));
                }
                self.alarms.follow(self.now, *id, set);
            }
        }
        None
    }

    /// Only the best claimants are asked, and a run of a worse one must not leave its slot empty.
    fn any_paused_run(&self, worker: WorkerId) -> Option<Use> {
        let mut runs = self.workers.get(worker).runs.iter().copied();
        runs.find(|run| self.runs[run].state == RunState::Paused).map(Use::Resume)
    }

    pub(super) fn give_slot(&mut self, usage: Use, worker: WorkerId) {
        match usage {
            Use::Launch(set, pick) => self.launch(set, &pick, worker),
            Use::Resume(run) => {
                self.set_state(run, RunState::Active(self.now));
                self.signal(run, Signal::Resume);
            }
        }
    }
}
