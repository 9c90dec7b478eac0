//! The live workers, and which of them have a slot to offer.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use tindra_lineage::{RunId, WorkerId};

use crate::backend::WorkerSpec;
use crate::{Map, Set};

#[derive(Debug)]
pub(super) struct Worker {
    pub(super) spec: WorkerSpec,
    /// All its runs, parked or not.
    pub(super) runs: BTreeSet<RunId>,
    /// How many of them have been told to stop. Those count against their pools alone.
    pub(super) killed: usize,
    /// How many of the rest wait for services, which also count against their pools alone.
    pub(super) waiting: usize,
    /// How many of them hold a slot.
    busy: usize,
}

/// Where a task might run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site<'a> {
    pub(super) worker: WorkerId,
    pub(super) host: &'a Arc<str>,
    /// Whether there is another host. If not, avoiding this one would mean running nowhere.
    pub(super) host_is_avoidable: bool,
}

#[derive(Debug, Default)]
pub(super) struct Workers {
    live: Map<WorkerId, Worker>,
    per_host: Map<Arc<str>, usize>,
    /// So that a late or repeated introduction does not bring one back.
    departed: Set<WorkerId>,
    /// Those with a free slot that is still to be offered.
    free: BTreeSet<WorkerId>,
    /// Those with a free slot that every job has refused, which rest until something changes.
    declined: BTreeSet<WorkerId>,
    slots: usize,
}

impl Workers {
    /// Adds a worker, and says whether it is new.
    pub(super) fn add(&mut self, spec: &WorkerSpec) -> bool {
        if self.live.contains_key(&spec.id) || self.departed.contains(&spec.id) {
            return false;
        }
        self.slots += spec.slots;
        *self.per_host.entry(Arc::clone(&spec.host)).or_default() += 1;
        self.live.insert(
            spec.id,
            Worker { spec: spec.clone(), runs: BTreeSet::new(), killed: 0, waiting: 0, busy: 0 },
        );
        self.add_busy(spec.id, 0);
        true
    }

    pub(super) fn remove(&mut self, id: WorkerId) -> Option<WorkerSpec> {
        self.departed.insert(id);
        let Worker { spec, .. } = self.live.remove(&id)?;
        self.slots -= spec.slots;
        self.free.remove(&id);
        self.declined.remove(&id);
        match self.per_host.get_mut(&spec.host) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.per_host.remove(&spec.host)),
        }
        Some(spec)
    }

    pub(super) fn count(&self) -> usize {
        self.live.len()
    }

    pub(super) fn slots(&self) -> usize {
        self.slots
    }

    pub(super) fn has_host(&self, host: &str) -> bool {
        self.per_host.contains_key(host)
    }

    pub(super) fn find(&self, id: WorkerId) -> Option<&Worker> {
        self.live.get(&id)
    }

    pub(super) fn get(&self, id: WorkerId) -> &Worker {
        self.find(id).expect("a worker outlives its runs")
    }

    pub(super) fn get_mut(&mut self, id: WorkerId) -> &mut Worker {
        self.live.get_mut(&id).expect("a worker outlives its runs")
    }

    pub(super) fn site(&self, worker: WorkerId) -> Site<'_> {
        let host = &self.get(worker).spec.host;
        Site { worker, host, host_is_avoidable: self.per_host.len() > 1 }
    }

    pub(super) fn sites(&self) -> impl Iterator<Item = Site<'_>> + Clone {
        self.live.keys().map(|id| self.site(*id))
    }

    /// Counts slots taken or given up, and puts any that is free on offer.
    pub(super) fn add_busy(&mut self, id: WorkerId, slots: isize) {
        let worker = self.get_mut(id);
        worker.busy = worker.busy.checked_add_signed(slots).expect("only a held slot is given up");
        if worker.busy < worker.spec.slots {
            self.free.insert(id);
        } else {
            self.free.remove(&id);
        }
        self.declined.remove(&id);
    }

    /// The next worker with a slot on offer, going round from `last`.
    pub(super) fn next_free(&self, last: Option<WorkerId>) -> Option<WorkerId> {
        let later = |last| self.free.range((Bound::Excluded(last), Bound::Unbounded)).next();
        last.and_then(later).or(self.free.first()).copied()
    }

    pub(super) fn decline(&mut self, id: WorkerId) {
        self.free.remove(&id);
        self.declined.insert(id);
    }

    pub(super) fn offer_again(&mut self) {
        self.free.extend(std::mem::take(&mut self.declined));
    }

    pub(super) fn all_are_busy(&self) -> bool {
        self.free.is_empty() && self.declined.is_empty()
    }
}
