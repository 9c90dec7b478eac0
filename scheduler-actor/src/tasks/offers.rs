//! Giving a slot to the job with the best claim that can use it.

use std::collections::{BTreeMap, BTreeSet};

use tindra_lineage::{JobId, RunId, WorkerId};

use super::alarms::Alarms;
use super::runs::RunState;
use super::set::{Pick, TaskSet};
use super::threads::{Need, Threads};
use super::workers::Site;
use super::{SetId, TaskScheduler};
use crate::Time;
use crate::backend::Signal;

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
            let usage = self
                .best_use(worker, None, Need::Usual)
                .or_else(|| self.any_paused_run(worker))
                .or_else(|| self.best_use(worker, None, Need::IdleSlot));
            match usage {
                Some(usage) => self.give_slot(usage, worker),
                None => self.workers.decline(worker),
            }
        }
    }

    /// What the best claimant that outranks `holder` would do with a slot on a worker.
    pub(super) fn best_use(
        &mut self,
        id: WorkerId,
        holder: Option<JobId>,
        need: Need,
    ) -> Option<Use> {
        let (worker, site) = (self.workers.get(id), self.workers.site(id));
        let threads = Threads::of(id, &self.workers, &self.shortages);
        let (pools, is_banned) = (&self.pools, self.bans.bars(site));
        let paused_here = |job| pools.job(job).paused.intersection(&worker.runs).next().copied();
        let can_launch = |job| !is_banned && threads.has_one_for(job, need, pools);
        // Jobs that only lack a thread have the best claims of all, and must not hide the others.
        let is_able = |job| !pools.job(job).paused.is_empty() || is_banned || can_launch(job);
        for job in pools.claimants(&is_able) {
            if holder.is_some_and(|holder| !pools.outranks(job, holder)) {
                break;
            }
            // Begun work goes first, since it holds memory.
            if let Some(run) = paused_here(job) {
                return Some(Use::Resume(run));
            }
            let pending = &pools.job(job).pending;
            if can_launch(job)
                && let Some(usage) = pick(pending, &mut self.sets, &mut self.alarms, self.now, site)
            {
                return Some(usage);
            }
        }
        None
    }

    /// What a job that has no run would do with a slot on a worker.
    pub(super) fn first_use(&mut self, job: JobId, worker: WorkerId) -> Option<Use> {
        let site = self.workers.site(worker);
        let threads = Threads::of(worker, &self.workers, &self.shortages);
        if self.bans.bars(site) || !threads.has_one_for(job, Need::Usual, &self.pools) {
            return None;
        }
        pick(&self.pools.job(job).pending, &mut self.sets, &mut self.alarms, self.now, site)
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

/// What the first of the `pending` sets that can use `site` would launch there.
fn pick(
    pending: &BTreeSet<SetId>,
    sets: &mut BTreeMap<SetId, TaskSet>,
    alarms: &mut Alarms,
    now: Time,
    site: Site<'_>,
) -> Option<Use> {
    pending.iter().take(MAX_SETS_ASKED).find_map(|id| {
        let set = sets.get_mut(id).expect("only live sets are pending");
        let pick = set.pick(now, site);
        if pick.is_none() {
            alarms.follow(now, *id, set);
        }
        Some(Use::Launch(*id, pick?))
    })
}
