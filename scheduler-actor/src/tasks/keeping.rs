//! A small job keeps its slots between its stages.
//!
//! A big task that is resumed for that moment takes its core for a whole time slice of the OS,
//! while the small job's next task waits for the core. The job pays for the time that it keeps.

use std::mem;

use tindra_lineage::{JobId, WorkerId};

use super::TaskScheduler;
use crate::Time;

#[derive(Debug)]
pub(super) struct KeptSlot {
    job: JobId,
    worker: WorkerId,
    since: Time,
}

impl TaskScheduler {
    /// Keeps the slot of a run that has just ended, if its job is small and has the better claim.
    pub(super) fn keep_slot(&mut self, job: JobId, worker: WorkerId) {
        let is_allowed = self.settings.lending && !self.settings.slot_keeping.is_zero();
        let Some(rival) = self.pools.claimants(&|_| true).next().filter(|_| is_allowed) else {
            return;
        };
        if self.pools.is_waiting_and_small(job) && self.pools.outranks(job, rival) {
            self.workers.add_busy(worker, 1);
            self.kept.push(KeptSlot { job, worker, since: self.now });
        }
    }

    pub(super) fn kept_until(&self) -> Option<Time> {
        self.kept.first().map(|slot| slot.since + self.settings.slot_keeping)
    }

    /// Offers the kept slots to whoever has the best claim now.
    pub(super) fn free_kept_slots(&mut self) {
        for KeptSlot { job, worker, since } in mem::take(&mut self.kept) {
            self.pools.charge(job, self.now - since);
            self.workers.add_busy(worker, -1);
        }
    }
}
