//! Taking slots from running tasks, so that no job waits for another's long task.
//!
//! The borrower starts at once, without waiting for the lender to park. If the lender never
//! reaches a check, the two run side by side and the OS shares the core.

use std::cmp::Reverse;
use std::time::Duration;

use tindra_lineage::RunId;

use super::TaskScheduler;
use super::offers::Use;
use super::runs::RunState;
use super::threads::Need;
use crate::Time;
use crate::backend::Signal;

/// How often slots change hands between jobs that all want them.
const TIME_SLICE: Duration = Duration::from_millis(10);
/// How many runs one rebalancing looks at. On a large cluster it takes them in turn.
pub(super) const MAX_HOLDERS: usize = 64;

impl TaskScheduler {
    pub(super) fn next_rebalance(&self) -> Option<Time> {
        let contended =
            self.settings.lending && !self.active.is_empty() && self.pools.is_contended();
        contended.then(|| self.last_rebalance + TIME_SLICE)
    }

    pub(super) fn rebalance(&mut self) {
        self.last_rebalance = self.now;
        let in_turn = self
            .active
            .range(self.rebalance_from..)
            .chain(self.active.range(..self.rebalance_from));
        let mut holders: Vec<_> = in_turn.take(MAX_HOLDERS).copied().collect();
        self.rebalance_from = RunId(holders.last().map_or(0, |run| run.0 + 1));
        holders.iter().for_each(|run| self.charge(*run));
        holders.sort_by_cached_key(|id| Reverse(self.hold_of(*id)));
        holders.into_iter().for_each(|run| self.lend_if_outranked(run));
    }

    /// Charges the time that had no rival, before one comes and it would count as shared.
    pub(super) fn charge_time_alone(&mut self) {
        if self.next_rebalance().is_none() {
            let holders: Vec<_> = self.active.iter().take(MAX_HOLDERS).copied().collect();
            holders.into_iter().for_each(|run| self.charge(run));
        }
    }

    /// Orders the runs that hold slots. The greatest has the worst claim; of one job's runs that is
    /// the newest, which has least to keep in memory.
    pub(super) fn hold_of(&self, id: RunId) -> impl Ord + use<> {
        let run = &self.runs[&id];
        (run.killed, self.pools.hold(run.launch.attempt.job), id)
    }

    fn lend_if_outranked(&mut self, id: RunId) {
        let run = &self.runs[&id];
        let holder = (!run.killed).then_some(run.launch.attempt.job);
        if let Some(usage) = self.best_use(run.launch.worker, holder, Need::Usual) {
            self.lend(id, usage);
        }
    }

    pub(super) fn lend(&mut self, id: RunId, usage: Use) {
        let run = &self.runs[&id];
        let worker = run.launch.worker;
        if run.killed {
            self.set_state(id, RunState::Aside);
        } else {
            self.set_state(id, RunState::Paused);
            self.signal(id, Signal::Pause);
        }
        self.give_slot(usage, worker);
    }

    /// A run that waits for another's block, or for a service, gives up its slot.
    pub(super) fn on_run_blocked(&mut self, id: RunId) {
        let Some(run) = self.runs.get(&id).filter(|run| !run.killed) else {
            return;
        };
        if matches!(run.state, RunState::Active(_)) {
            self.signal(id, Signal::Pause);
        }
        self.set_state(id, RunState::Aside);
    }

    pub(super) fn on_run_unblocked(&mut self, id: RunId) {
        if self.runs.get(&id).is_some_and(|run| run.state == RunState::Aside && !run.killed) {
            self.set_state(id, RunState::Paused);
        }
    }
}
