//! Which job may have another thread. A parked task keeps its own, so there are more than slots.
//!
//! Every job is sure of one, and every pool of one for each slot, so none depends on what others
//! hold. Beyond those a worker has a few to share. Runs that wait for services take none of these.

use std::collections::BTreeMap;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, JobId, RunId, WorkerId};

use super::pools::Pools;
use super::workers::{Worker, Workers};
use super::{TaskScheduler, waiting};
use crate::backend::{TaskOutcome, TaskReport};
use crate::{LeftoverId, Time};

/// Until a job has had this much slot time it may be a short one, so half of the spare threads are
/// kept for it.
const YOUNG_JOB: Duration = Duration::from_millis(100);
/// How long after the OS has refused a thread it is asked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A worker has all the threads that the OS will give it.
#[derive(Debug)]
pub(super) struct Shortage {
    threads: usize,
    until: Time,
}

/// How readily a job is given another thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// The slot has other takers, whose work is begun.
    Usual,
    /// The slot would stay empty.
    IdleSlot,
}

/// The threads of one worker, as they stand.
pub(super) struct Threads<'a> {
    worker: &'a Worker,
    shortage: Option<&'a Shortage>,
    workers: &'a Workers,
}

impl<'a> Threads<'a> {
    pub(super) fn of(
        id: WorkerId,
        workers: &'a Workers,
        shortages: &'a BTreeMap<WorkerId, Shortage>,
    ) -> Self {
        Self { worker: workers.get(id), shortage: shortages.get(&id), workers }
    }

    pub(super) fn has_one_for(&self, job: JobId, need: Need, pools: &Pools) -> bool {
        let Self { worker, shortage, workers } = *self;
        if shortage.is_some_and(|shortage| worker.runs.len() >= shortage.threads)
            || !waiting::has_room_for(job, pools, workers.count())
        {
            return false;
        }
        let (work, slots) = (pools.job(job), workers.slots());
        let sure_of = if need == Need::IdleSlot { slots } else { 1 };
        let spare = worker.spec.spare_threads / if work.used < YOUNG_JOB { 1 } else { 2 };
        work.threads - work.waiting < sure_of
            || worker.runs.len() - worker.killed - worker.waiting < worker.spec.slots + spare
            || pools.of(&work.pool).threads - pools.of(&work.pool).waiting < slots
    }
}

impl TaskScheduler {
    /// The worker goes on with the threads that it has, unless they are all stuck.
    pub(super) fn on_no_thread(&mut self, id: RunId) {
        let Some(worker) = self.runs.get(&id).map(|run| run.launch.worker) else {
            return;
        };
        let report = TaskReport { outcome: TaskOutcome::Killed, ..TaskReport::default() };
        self.on_run_ended(id, vec![report]);
        let others = &self.workers.get(worker).runs;
        let are_stuck = others.iter().all(|run| self.ledger.is_stuck(LeftoverId::Run(*run)));
        let threads = others.len().max(1);
        if are_stuck && !others.is_empty() && self.workers.count() == 1 {
            let message = "the system refuses to start a thread, and all that the engine has are stuck \
                           in jobs that have ended; raise the limit on threads, and give blocking \
                           calls timeouts of their own";
            return self.abort_open_sets(&Failure::new(FailureKind::Overloaded, message));
        }
        self.shortages.insert(worker, Shortage { threads, until: self.now + RETRY_AFTER });
    }

    pub(super) fn next_thread_retry(&self) -> Option<Time> {
        let retries = self.shortages.values().map(|shortage| shortage.until);
        retries.min().filter(|_| self.pools.is_wanted())
    }

    pub(super) fn end_shortages(&mut self) {
        let before = self.shortages.len();
        self.shortages.retain(|_, shortage| self.now < shortage.until);
        if self.shortages.len() < before {
            self.workers.offer_again();
        }
    }
}
