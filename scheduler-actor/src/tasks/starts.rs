//! A new job of a pool that is under its share starts soon, however many others came with it.
//!
//! Its claim nearly always wins it a slot at once. But a crowd of newcomers have equal claims, and
//! the last would wait a time slice for each of the others. So every few milliseconds, those that
//! still wait take a slot regardless, and have their first turn.

use std::cmp::Reverse;
use std::time::Duration;

use tindra_lineage::JobId;

use super::TaskScheduler;
use super::lending::MAX_HOLDERS;
use crate::backend::FIRST_TURN;

/// Half of the 10 ms that are promised. The rest is for timers, mailboxes and the OS.
const LONGEST_WAIT: Duration = Duration::from_millis(5);
/// As many as run at once by default.
const MAX_STARTS: usize = 256;

impl TaskScheduler {
    pub(super) fn start_overdue_jobs(&mut self) {
        if self.starts_due.take_if(|due| *due <= self.now).is_some() {
            // The newest, since any older have had this chance before. A pool's jobs start in order.
            let jobs: Vec<_> = self.pools.unstarted().rev().take(MAX_STARTS).collect();
            jobs.into_iter().rev().for_each(|job| self.force_start(job));
        }
        let is_needed = self.settings.lending && self.pools.unstarted().next().is_some();
        self.starts_due = is_needed.then(|| self.starts_due.unwrap_or(self.now + LONGEST_WAIT));
    }

    fn force_start(&mut self, job: JobId) {
        if !self.pools.is_under_share(job) {
            return;
        }
        let holders = self.active.iter().map(|id| (*id, &self.runs[id]));
        let mut lenders: Vec<_> = holders
            .filter(|(_, run)| run.killed || self.pools.must_yield(run.launch.attempt.job, job))
            .map(|(id, _)| id)
            .take(MAX_HOLDERS)
            .collect();
        lenders.sort_by_cached_key(|id| Reverse(self.hold_of(*id)));
        for lender in lenders {
            let worker = self.runs[&lender].launch.worker;
            if let Some(usage) = self.first_use(job, worker) {
                self.lend(lender, usage);
                // The next in the crowd may take the slot before any time has passed.
                return self.pools.charge(job, FIRST_TURN);
            }
        }
    }
}
