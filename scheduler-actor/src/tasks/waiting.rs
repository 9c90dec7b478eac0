//! Runs that wait for services. They keep their threads and no slot, so they are counted apart.
//!
//! A stage gets more of them only while that would speed it up, and a pool only up to its limit.

use std::mem;

use tindra_lineage::{JobId, RunId, WorkerId};

use super::pools::Pools;
use super::workers::Workers;
use super::{TaskScheduler, set_id};
use crate::Map;
use crate::backend::{Launch, Load, WorkerSpec};

/// Once there are this many for each worker, a pool gets no more than it is sure of.
const ALL_POOLS: usize = 2048;
const SURE_OF: usize = 16;

/// One task set's runs, as far as they wait.
#[derive(Debug, Default)]
pub(super) struct WaitingRuns {
    /// Whether one has ever waited.
    pub(super) are_usual: bool,
    by_worker: Map<WorkerId, Company>,
}

/// Those on one worker.
#[derive(Debug)]
struct Company {
    slots: usize,
    runs: usize,
    /// How many of them have waited.
    waiting: usize,
    load: u64,
}

impl Company {
    fn is_enough(&self) -> bool {
        // The rest of the stage may need every core, however few tasks keep the service busy.
        // Runs that have yet to wait are taken to be like the others.
        self.waiting > 0
            && self.runs >= self.slots
            && self.load * self.runs as u64 >= Load::FULL.0 * self.waiting as u64
    }
}

impl WaitingRuns {
    pub(super) fn are_enough_on(&self, worker: WorkerId) -> bool {
        self.by_worker.get(&worker).is_some_and(Company::is_enough)
    }

    pub(super) fn are_enough_everywhere(&self, workers: &Workers) -> bool {
        self.by_worker.len() == workers.count().max(1)
            && self.by_worker.values().all(Company::is_enough)
    }

    pub(super) fn on_launched(&mut self, worker: &WorkerSpec) {
        let new = Company { slots: worker.slots, runs: 0, waiting: 0, load: 0 };
        self.by_worker.entry(worker.id).or_insert(new).runs += 1;
    }

    pub(super) fn on_ended(&mut self, worker: WorkerId) {
        self.company(worker).runs -= 1;
        if self.company(worker).runs == 0 {
            self.by_worker.remove(&worker);
        }
    }

    fn company(&mut self, worker: WorkerId) -> &mut Company {
        self.by_worker.get_mut(&worker).expect("a company is kept while it has a run")
    }
}

/// Whether a job may start a task that will probably wait, as its others do.
pub(super) fn has_room_for(job: JobId, pools: &Pools, workers: usize) -> bool {
    let work = pools.job(job);
    if work.waiting == 0 {
        return true;
    }
    let pool = pools.of(&work.pool);
    let in_pool = (pool.waiting + work.threads - work.waiting) / workers;
    in_pool < pool.max_waiting && (in_pool < SURE_OF || pools.waiting() / workers < ALL_POOLS)
}

impl TaskScheduler {
    pub(super) fn on_run_waiting(&mut self, id: RunId, load: Load) {
        let Some(run) = self.runs.get(&id).filter(|run| !run.killed) else {
            return;
        };
        let set = set_id(&run.launch.attempt);
        self.set_load(id, Some(load));
        self.on_run_blocked(id);
        self.review_set(set);
    }

    /// A run counts as waiting from its first wait until it is killed or has ended.
    pub(super) fn set_load(&mut self, id: RunId, load: Option<Load>) {
        let run = self.runs.get_mut(&id).expect("only a live run has a load");
        let before = mem::replace(&mut run.load, load);
        if before == load {
            return;
        }
        let Launch { attempt, worker, .. } = &*run.launch;
        let set = self.sets.get_mut(&set_id(attempt)).expect("a task set outlives its runs");
        set.waiting.are_usual = true;
        let (company, worker) = (set.waiting.company(*worker), self.workers.get_mut(*worker));
        let gained = isize::from(load.is_some()) - isize::from(before.is_some());
        company.load = company.load + load.unwrap_or_default().0 - before.unwrap_or_default().0;
        company.waiting = company.waiting.strict_add_signed(gained);
        worker.waiting = worker.waiting.strict_add_signed(gained);
        self.pools.add_waiting(attempt.job, gained);
        self.workers.offer_again();
    }
}
