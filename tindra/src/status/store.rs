//! What is known of an engine: live jobs, a bounded history of ended ones, pools, workers and caches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use tindra_lineage::RunId;
use tindra_scheduler_actor::backend::Launch;
use tindra_scheduler_actor::tasks::EndedRun;
use tindra_scheduler_actor::{Notice, Pool, Time};

use super::caches::Caches;
use super::diagnosis::Contention;
use super::doubling::Unions;
use super::event::{EventKind, Happening};
use super::info::{JobInfo, Metrics, StageInfo, TaskOutcome};
use super::job::Job;
use super::monitor::{Entry, Epoch};
use super::repeats::Computed;
use super::run::{Digest, Meter, OpenRun};
use super::snapshot::{JobState, MemoryStatus, PoolStatus, Status, Totals, WorkerStatus};
use crate::{Error, JobId, StageId, WorkerId};

/// Ended jobs are forgotten early once they take about this many bytes. The latest always stays.
const HISTORY_BYTES: usize = 16 << 20;
const LOST_WORKERS_KEPT: usize = 64;
/// How many open runs are looked at to name a pool that a job competes with.
const RIVALS_SAMPLED: usize = 16;

pub(super) struct Store {
    history: usize,
    epoch: Epoch,
    jobs: HashMap<JobId, Box<Job>>,
    /// Ended jobs in order of their ends, each with its size.
    ended: VecDeque<(JobId, usize)>,
    ended_bytes: usize,
    /// For each stage, the live jobs that list it, and where.
    listings: HashMap<StageId, Vec<(JobId, usize)>>,
    runs: HashMap<RunId, OpenRun>,
    meter: Meter,
    pools: HashMap<Arc<str>, (PoolStatus, Meter)>,
    workers: BTreeMap<WorkerId, WorkerStatus>,
    lost: VecDeque<WorkerId>,
    slots: usize,
    caches: Caches,
    computed: Computed,
    unions: Unions,
    pub(super) totals: Totals,
}

impl Store {
    pub(super) fn new(history: usize, epoch: Epoch) -> Self {
        Self {
            history,
            epoch,
            jobs: HashMap::default(),
            ended: VecDeque::new(),
            ended_bytes: 0,
            listings: HashMap::default(),
            runs: HashMap::default(),
            meter: Meter::default(),
            pools: HashMap::default(),
            workers: BTreeMap::new(),
            lost: VecDeque::new(),
            slots: 0,
            caches: Caches::default(),
            computed: Computed::default(),
            unions: Unions::default(),
            totals: Totals::default(),
        }
    }

    /// Whether it tracks jobs. It always tracks workers.
    pub(super) fn is_on(&self) -> bool {
        self.history > 0
    }

    pub(super) fn apply(&mut self, entry: &Entry, happening: Happening<'_>) {
        let now = entry.at;
        let kind = match happening {
            Happening::Event(kind) => kind,
            Happening::RunEnded(run) => return self.on_run_ended(now, run),
        };
        match (kind, &entry.notice) {
            (EventKind::WorkerAdded { worker, host, slots }, _) => {
                self.on_worker_added(worker, host, slots);
            }
            (EventKind::WorkerLost { worker, reason }, _) => self.on_worker_lost(worker, reason),
            _ if !self.is_on() => {}
            (EventKind::JobSubmitted { job }, Notice::JobSubmitted(spec)) => {
                self.on_job_submitted(now, job, &spec.pool, spec.queued_bytes);
            }
            (EventKind::JobStarted { job, stages }, _) => self.on_job_started(now, job, stages),
            (EventKind::JobEnded { job, error }, _) => self.on_job_ended(now, job, error),
            (
                EventKind::StageSubmitted { stage, tasks, .. },
                Notice::StageSubmitted(attempt, _),
            ) => {
                self.update(stage, |job, position| {
                    job.stage_mut(position).on_submitted(now, tasks, &attempt.shared)
                });
            }
            (EventKind::StageEnded { stage, error, .. }, _) => {
                self.on_stage_ended(now, stage, error.as_ref());
            }
            (_, Notice::RunStarted(launch)) => self.on_run_started(now, launch),
            (EventKind::CacheReleased { dataset }, _) => self.caches.remove(dataset),
            _ => {}
        }
    }

    pub(super) fn status(&self, now: Time, memory: MemoryStatus) -> Status {
        let mut jobs: Vec<_> = self.jobs.values().map(|job| job.status(now, self.epoch)).collect();
        jobs.sort_unstable_by_key(|job| job.info.id);
        let pool = |(pool, meter): &(PoolStatus, Meter)| PoolStatus {
            running_tasks: meter.open,
            ..pool.clone()
        };
        let mut pools: Vec<_> = self.pools.values().map(pool).collect();
        pools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let (workers, caches) = (self.workers().cloned().collect(), self.caches.status());
        let queued = self.jobs.values().filter(|job| job.state == JobState::Queued);
        let memory = MemoryStatus { queued: queued.map(|job| job.queued_bytes).sum(), ..memory };
        let (stuck_threads, totals) = (Vec::new(), self.totals.clone());
        Status { jobs, pools, workers, caches, stuck_threads, memory, totals }
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = &WorkerStatus> {
        self.workers.values()
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// A copy of a job's record, brought up to now.
    pub(super) fn job(&self, id: JobId, now: Time) -> Option<Job> {
        let mut job = Job::clone(self.jobs.get(&id)?);
        if !job.state.has_ended() {
            self.settle(&mut job, now, None);
        }
        Some(job)
    }

    /// Accounts for a live job's open runs, and for what other jobs have run during its life.
    fn settle(&self, job: &mut Job, now: Time, outcome: Option<TaskOutcome>) {
        if job.has_open_runs() {
            let id = job.info.id;
            let is_own = |run: &&OpenRun| {
                self.listings.get(&run.stage).is_some_and(|jobs| jobs.iter().any(|job| job.0 == id))
            };
            let mut runs: Vec<_> = self.runs.values().filter(is_own).collect();
            runs.sort_unstable_by_key(|run| run.launched);
            runs.into_iter().for_each(|run| job.add_open_run(now, run, outcome));
        }
        let pool = self.pools[&job.info.pool].1;
        job.contention.close(self.meter.read(now), pool.read(now), self.slots);
    }

    fn update(&mut self, stage: StageId, mut change: impl FnMut(&mut Job, usize)) {
        for (id, position) in self.listings.get(&stage).into_iter().flatten() {
            change(self.jobs.get_mut(id).expect("only live jobs list stages"), *position);
        }
    }

    fn update_pool(&mut self, name: &str, change: impl FnOnce(&mut PoolStatus, &mut Meter)) {
        if let Some((pool, meter)) = self.pools.get_mut(name) {
            change(pool, meter);
            if pool.queued_jobs + pool.running_jobs + meter.open == 0 {
                self.pools.remove(name);
            }
        }
    }

    /// Another pool that has an open run.
    fn rival_of(&self, own: &Arc<str>) -> Option<Arc<str>> {
        self.runs
            .values()
            .take(RIVALS_SAMPLED)
            .map(|run| &run.pool)
            .find(|pool| *pool != own)
            .cloned()
    }

    fn on_job_submitted(&mut self, now: Time, info: JobInfo, spec: &Pool, queued_bytes: usize) {
        let (pool, meter) = self.pools.entry(Arc::clone(&spec.name)).or_insert_with(|| {
            let pool = PoolStatus {
                name: Arc::clone(&spec.name),
                weight: spec.weight,
                min_share: spec.min_share,
                queued_jobs: 0,
                running_jobs: 0,
                running_tasks: 0,
            };
            (pool, Meter::default())
        });
        (pool.weight, pool.min_share) = (spec.weight, spec.min_share);
        pool.queued_jobs += 1;
        let mut contention = Contention::open(self.meter.read(now), meter.read(now));
        contention.rival = self.rival_of(&info.pool);
        self.jobs.insert(info.id, Box::new(Job::new(info, now, contention, queued_bytes as u64)));
    }

    fn on_job_started(&mut self, now: Time, id: JobId, stages: Arc<[StageInfo]>) {
        let running_elsewhere = |stage: &StageInfo| {
            let (other, position) = self.listings.get(&stage.id)?.first()?;
            self.jobs[other].running_stage(*position)
        };
        let shared = stages.iter().map(running_elsewhere).collect();
        // A job can be cancelled before the scheduler has heard of that.
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.state == JobState::Queued) else {
            return;
        };
        for (position, stage) in stages.iter().enumerate() {
            self.listings.entry(stage.id).or_default().push((id, position));
        }
        job.doubling = self.unions.note(&stages).map(Box::new);
        job.on_started(now, stages, shared);
        let pool = Arc::clone(&job.info.pool);
        self.update_pool(&pool, |pool, _| {
            pool.queued_jobs -= 1;
            pool.running_jobs += 1;
        });
    }

    fn on_job_ended(&mut self, now: Time, id: JobId, error: Option<Error>) {
        if self.jobs.get(&id).is_none_or(|job| job.state.has_ended()) {
            return;
        }
        let mut job = self.jobs.remove(&id).expect("checked above");
        self.settle(&mut job, now, Some(TaskOutcome::Killed));
        for stage in job.listed.iter() {
            let jobs = self.listings.get_mut(&stage.id).expect("a live job lists its stages");
            jobs.retain(|(other, _)| *other != id);
            if jobs.is_empty() {
                self.listings.remove(&stage.id);
            }
        }
        self.update_pool(&job.info.pool, |pool, _| match job.state {
            JobState::Queued => pool.queued_jobs -= 1,
            _ => pool.running_jobs -= 1,
        });
        job.on_ended(now, error);
        self.totals.job_time += now - job.submitted;
        *match job.state {
            JobState::Succeeded => &mut self.totals.jobs_succeeded,
            JobState::Cancelled => &mut self.totals.jobs_cancelled,
            _ => &mut self.totals.jobs_failed,
        } += 1;
        let size = job.size();
        self.ended.push_back((id, size));
        self.ended_bytes += size;
        self.jobs.insert(id, job);
        self.trim_history();
    }

    fn trim_history(&mut self) {
        while self.ended.len() > self.history
            || (self.ended.len() > 1 && self.ended_bytes > HISTORY_BYTES)
        {
            let (id, size) = self.ended.pop_front().expect("it is not empty");
            self.ended_bytes -= size;
            let job = self.jobs.remove(&id).expect("an ended job is kept until now");
            self.computed.forget(id, &job.listed);
        }
    }

    fn on_stage_ended(&mut self, now: Time, id: StageId, error: Option<&Error>) {
        self.update(id, |job, position| job.stage_mut(position).on_ended(now, id, error));
        if let Some((first, position)) = self.listings.get(&id).and_then(|jobs| jobs.first())
            && error.is_none()
        {
            let job = self.jobs.get_mut(first).expect("only live jobs list stages");
            self.computed.note(job, *position);
        }
    }

    fn on_run_started(&mut self, now: Time, launch: &Launch) {
        let run = OpenRun {
            stage: launch.attempt.stage.into(),
            worker: launch.worker.into(),
            pool: Arc::clone(&launch.attempt.pool),
            partition: launch.tasks[0].partition as usize,
            launched: now,
        };
        self.count_run(now, &run, 1);
        self.update(run.stage, |job, position| job.stage_mut(position).on_run_started(now));
        self.runs.insert(launch.run, run);
    }

    fn count_run(&mut self, now: Time, run: &OpenRun, by: isize) {
        self.meter.change(now, by);
        self.update_pool(&run.pool, |_, meter| meter.change(now, by));
        if let Some(worker) = self.workers.get_mut(&run.worker) {
            worker.running_tasks = worker.running_tasks.saturating_add_signed(by);
        }
    }

    fn on_run_ended(&mut self, now: Time, run: &EndedRun) {
        let Some(open) = self.runs.remove(&run.launch.run) else {
            return;
        };
        self.count_run(now, &open, -1);
        let digest = Digest::of(run);
        self.totals.tasks_succeeded += digest.succeeded;
        self.totals.tasks_failed += digest.failed;
        self.totals.tasks_killed += digest.killed;
        self.totals.metrics.add(&digest.metrics);
        if let Some(worker) = self.workers.get_mut(&digest.worker) {
            worker.ended_tasks += run.reports.len() as u64;
            worker.failed_tasks += digest.failed;
            worker.metrics.add(&digest.metrics);
        }
        let rival = self.rival_of(&open.pool);
        self.update(digest.stage, |job, position| {
            job.on_run_ended(now, position, &digest);
            job.contention.rival = job.contention.rival.take().or_else(|| rival.clone());
        });
        if let Some((job, position)) =
            self.listings.get(&digest.stage).and_then(|jobs| jobs.first())
        {
            let stage = &self.jobs[job].listed[*position];
            for block in run.reports.iter().flat_map(|report| report.cached()) {
                self.caches.add(stage, block, digest.worker);
            }
        }
    }

    fn on_worker_added(&mut self, id: WorkerId, host: Arc<str>, slots: usize) {
        let worker = WorkerStatus {
            id,
            host,
            slots,
            lost: None,
            running_tasks: 0,
            ended_tasks: 0,
            failed_tasks: 0,
            metrics: Metrics::default(),
        };
        self.workers.insert(id, worker);
        self.slots += slots;
    }

    fn on_worker_lost(&mut self, id: WorkerId, reason: Arc<str>) {
        let Some(worker) = self.workers.get_mut(&id).filter(|worker| worker.lost.is_none()) else {
            return;
        };
        worker.lost = Some(reason);
        self.slots -= worker.slots;
        self.caches.forget_worker(id);
        self.lost.push_back(id);
        if self.lost.len() > LOST_WORKERS_KEPT {
            self.lost.pop_front().map(|oldest| self.workers.remove(&oldest));
        }
    }
}
