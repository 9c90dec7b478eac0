//! Makes snapshots: what the store has folded, and on top of it what open runs have done so far.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::Phase;

use super::actions::ActionDetails;
use super::hold::Hold;
use super::job::JobRecord;
use super::job_status::{JobState, JobStatus};
use super::metrics::Metrics;
use super::processes::Processes;
use super::run::{Effort, Listing, OpenRun};
use super::snapshot::{MemoryStatus, Status, Totals};
use super::store::Store;
use crate::JobId;

/// A store at one moment, with each open run read once.
pub(super) struct Present<'a> {
    store: &'a Store,
    processes: &'a Processes,
    now: Time,
    runs: Vec<(&'a OpenRun, Effort)>,
    /// The jobs that have a run which is not parked for want of a slot.
    going: HashSet<JobId>,
    has_free_slot: bool,
    held_by_calls: HashMap<JobId, Hold>,
    /// How many runs of each pool wait for services.
    calling: HashMap<&'a str, usize>,
}

impl<'a> Present<'a> {
    pub(super) fn new(store: &'a Store, processes: &'a Processes, now: Time) -> Self {
        let (mut runs, mut going) = (Vec::new(), HashSet::default());
        let (mut held_by_calls, mut calling) = (HashMap::default(), HashMap::default());
        let (limits, mut busy_slots) = (processes.holds(), 0);
        for run in store.runs.values() {
            let ((effort, phase), owners) = (run.read(), || store.owners(run).map(|it| it.job));
            runs.push((run, effort));
            match phase {
                Phase::Parked => continue,
                Phase::Running | Phase::Idle => busy_slots += 1,
                Phase::Calling => {
                    *calling.entry(&*run.pool).or_default() += 1;
                    if let Some(limit) = limits.get(&run.launch.attempt.job.into()) {
                        held_by_calls.extend(owners().map(|job| (job, limit.clone())));
                    }
                }
            }
            going.extend(owners());
        }
        let has_free_slot = busy_slots < store.workers.slots;
        Self { store, processes, now, runs, going, has_free_slot, held_by_calls, calling }
    }

    fn held_by_waiting_tasks(&self, job: &JobRecord) -> Option<Hold> {
        let calling = *self.calling.get(&*job.info.pool)?;
        let limit = self.store.pools.get(&job.info.pool).spec.max_waiting_runs;
        let is_reached = calling >= limit.saturating_mul(self.store.workers.live());
        (is_reached && job.has_tasks_to_start()).then_some(Hold::WaitingTasks { limit })
    }

    pub(super) fn hold(&self, job: &JobRecord) -> Option<Hold> {
        let lacks_slot =
            || !self.has_free_slot && !self.going.contains(&job.info.id) && job.wants_slots();
        match job.state {
            JobState::Queued => self.store.pools.hold(&job.info.pool),
            JobState::Running if lacks_slot() => {
                Some(Hold::Slots { limit: self.store.workers.slots })
            }
            JobState::Running => self
                .held_by_calls
                .get(&job.info.id)
                .cloned()
                .or_else(|| self.held_by_waiting_tasks(job)),
            _ => None,
        }
    }

    /// What each open run adds to each of its jobs.
    fn credits(&self) -> impl Iterator<Item = (Listing, Effort)> {
        self.runs.iter().flat_map(|(run, effort)| self.store.owners(run).map(|it| (it, *effort)))
    }

    /// A copy of a job's record, brought up to now.
    pub(super) fn job(&self, id: JobId) -> Option<JobRecord> {
        let mut job = JobRecord::clone(self.store.jobs.get(&id)?);
        if !job.state.has_ended() {
            let open = self.store.open_runs(&job);
            self.store.settle(&mut job, &open, self.now, None);
        }
        for (owner, effort) in self.credits().filter(|(owner, _)| owner.job == id) {
            job.stage_mut(owner.position).credit(effort);
        }
        job.budgets.engine = self.processes.task_budget();
        Some(job)
    }

    fn jobs(&self, is_wanted: impl Fn(&JobRecord) -> bool) -> Vec<JobStatus> {
        let mut open_work = HashMap::<_, Metrics>::default();
        self.credits()
            .for_each(|(owner, it)| open_work.entry(owner.job).or_default().add(&it.metrics));
        let describe = |job: &JobRecord| {
            let mut status =
                JobStatus { hold: self.hold(job), ..job.status(self.now, self.store.epoch) };
            open_work.get(&job.info.id).inspect(|work| status.metrics.add(work));
            status
        };
        let jobs = self.store.jobs.iter().filter(|(_, job)| is_wanted(job));
        // Sorted first, since a status is large to move.
        jobs.sorted_unstable_by_key(|(id, _)| **id).map(|(_, job)| describe(job)).collect()
    }

    pub(super) fn action(&self, id: JobId) -> Option<ActionDetails> {
        self.store.actions.details(self.now, id, || self.jobs(|job| job.info.action_id == id))
    }

    /// It lacks what the store does not know: stuck threads and the state folder.
    pub(super) fn status(&self, max_queued_jobs: usize) -> Status {
        let Self { store, processes, .. } = self;
        let (mut workers, mut metrics) = (store.workers.all.clone(), store.totals.metrics);
        for (run, effort) in &self.runs {
            workers.entry(run.worker()).and_modify(|worker| worker.metrics.add(&effort.metrics));
            metrics.add(&effort.metrics);
        }
        for (worker, memory) in processes.worker_memory() {
            workers.entry(worker).and_modify(|worker| worker.memory = Some(memory));
        }
        let queued = store.jobs.values().filter(|job| job.state == JobState::Queued);
        let (jobs, queued) = (self.jobs(|_| true), queued.map(|job| job.queued_bytes).sum());
        Status {
            actions: store.actions.status(self.now, &jobs),
            jobs,
            pools: store.pools.status(),
            workers: workers.into_values().collect(),
            caches: store.caches.status(),
            stuck_threads: Vec::new(),
            limits: processes.limits_in_use(),
            durable: None,
            max_running_jobs: store.pools.settings.max_running_jobs,
            max_queued_jobs,
            started: store.epoch.at(Time(0)),
            memory: MemoryStatus { queued, ..MemoryStatus::of(processes.own.memory) },
            totals: Totals {
                // The time of a cluster's open runs is reckoned between reports, and may prove too long.
                metrics: metrics.at_least(&store.shown),
                evicted_bytes: processes.evicted_bytes(),
                ..store.totals.clone()
            },
        }
    }
}
