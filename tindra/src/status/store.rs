//! What is known of an engine, folded from its notices: live jobs and actions, a bounded history of
//! ended ones, open runs, pools, workers and caches.

use std::sync::Arc;

use foldhash::HashMap;
use tindra_lineage::RunId;
use tindra_scheduler_actor::backend::Launch;
use tindra_scheduler_actor::tasks::EndedRun;
use tindra_scheduler_actor::{Notice, Settings, Time};

use super::actions::{Actions, Spec};
use super::caches::Caches;
use super::contention::Contention;
use super::doubling::Unions;
use super::event::{EventKind, Happening};
use super::history::History;
use super::info::{JobInfo, StageInfo, TaskOutcome};
use super::job::JobRecord;
use super::job_status::JobState;
use super::metrics::Metrics;
use super::monitor::{Epoch, TimedNotice};
use super::pools::Pools;
use super::repeats::Computed;
use super::run::{Listing, Meter, OpenRun, Outlived, RunDigest};
use super::snapshot::Totals;
use super::workers::Workers;
use crate::{Error, JobId, StageId};

/// How many open runs are looked at to name a pool that a job competes with.
const RIVALS_SAMPLED: usize = 16;

pub(super) struct Store {
    pub(super) epoch: Epoch,
    pub(super) jobs: HashMap<JobId, Box<JobRecord>>,
    history: History,
    pub(super) actions: Actions,
    /// For each stage, the live jobs that list it.
    listings: HashMap<StageId, Vec<Listing>>,
    pub(super) runs: HashMap<RunId, OpenRun>,
    meter: Meter,
    pub(super) pools: Pools,
    pub(super) workers: Workers,
    pub(super) caches: Caches,
    computed: Computed,
    unions: Unions,
    /// Without the work of open runs.
    pub(super) totals: Totals,
    /// The most that a snapshot has given as the work of all tasks.
    pub(super) shown: Metrics,
}

/// An open run, as one of the jobs that it works for sees it.
#[derive(Clone, Copy)]
pub(super) struct OwnRun {
    id: RunId,
    /// Its stage's place in the job.
    position: usize,
}

impl Store {
    pub(super) fn new(history: usize, settings: Settings, epoch: Epoch) -> Self {
        Self {
            epoch,
            jobs: HashMap::default(),
            history: History::new(history),
            actions: Actions::new(history, epoch),
            listings: HashMap::default(),
            runs: HashMap::default(),
            meter: Meter::default(),
            pools: Pools::new(settings),
            workers: Workers::default(),
            caches: Caches::default(),
            computed: Computed::default(),
            unions: Unions::default(),
            totals: Totals::default(),
            shown: Metrics::default(),
        }
    }

    pub(super) fn apply(&mut self, entry: &TimedNotice, happening: Happening<'_>) {
        let now = entry.at;
        let kind = match happening {
            Happening::Event(kind) => kind,
            Happening::RunEnded(run) => return self.on_run_ended(now, run),
        };
        match (kind, &entry.notice) {
            (EventKind::WorkerAdded { worker, host, slots }, _) => {
                self.workers.on_added(worker, host, slots);
            }
            (EventKind::WorkerLost { worker, reason }, _) => {
                self.workers.on_lost(worker, reason);
                self.caches.forget_worker(worker);
            }
            (EventKind::JobSubmitted { job }, Notice::JobSubmitted(spec)) => {
                self.on_job_submitted(now, job, spec);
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

    pub(super) fn on_action_admitted(&mut self, now: Time, spec: Spec) {
        self.pools.enter(&spec.pool);
        self.pools.update(now, &spec.pool.name, |pool| pool.actions += 1);
        self.actions.on_admitted(now, spec);
    }

    pub(super) fn on_action_ended(&mut self, now: Time, id: JobId, error: Option<Error>) {
        if let Some(pool) = self.actions.on_ended(now, id, error, &mut self.totals) {
            self.pools.update(now, &pool, |pool| pool.actions -= 1);
        }
    }

    /// The live jobs that a run works for.
    pub(super) fn owners(&self, run: &OpenRun) -> impl Iterator<Item = Listing> {
        self.listings.get(&run.stage()).into_iter().flatten().copied()
    }

    /// A live job's open runs, oldest first.
    pub(super) fn open_runs(&self, job: &JobRecord) -> Vec<OwnRun> {
        if !job.has_open_runs() {
            return Vec::new();
        }
        let place = |(id, run): (&RunId, &OpenRun)| {
            let Listing { position, .. } = self.owners(run).find(|it| it.job == job.info.id)?;
            Some(OwnRun { id: *id, position })
        };
        let mut runs: Vec<_> = self.runs.iter().filter_map(place).collect();
        runs.sort_unstable_by_key(|run| run.id);
        runs
    }

    /// Draws a live job's `open` runs, and accounts for what other jobs have run during its life.
    pub(super) fn settle(
        &self,
        job: &mut JobRecord,
        open: &[OwnRun],
        now: Time,
        outcome: Option<TaskOutcome>,
    ) {
        for run in open {
            job.add_open_run(now, &self.runs[&run.id], outcome);
        }
        if job.state == JobState::Queued {
            blame_admission(&self.pools, job, now);
        }
        job.contention.rival =
            job.contention.rival.take().or_else(|| self.rival_of(&job.info.pool));
        let pool = self.pools.get(&job.info.pool).runs;
        job.contention.close(self.meter.read(now), pool.read(now), self.workers.slots);
    }

    fn update(&mut self, stage: StageId, mut change: impl FnMut(&mut JobRecord, usize)) {
        for Listing { job, position } in self.listings.get(&stage).into_iter().flatten() {
            change(self.jobs.get_mut(job).expect("only live jobs list stages"), *position);
        }
    }

    fn first_listing(&self, stage: StageId) -> Option<Listing> {
        self.listings.get(&stage)?.first().copied()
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

    fn on_job_submitted(&mut self, now: Time, info: JobInfo, spec: &Spec) {
        self.pools.enter(&spec.pool);
        self.pools.update(now, &info.pool, |pool| pool.queued_jobs += 1);
        self.actions.on_job_submitted(info.action_id);
        let pool = self.pools.get(&info.pool);
        let mut contention =
            Contention::open(self.meter.read(now), pool.runs.read(now), pool.fullness.read(now));
        contention.rival = self.rival_of(&info.pool);
        self.jobs.insert(info.id, Box::new(JobRecord::new(info, spec, now, contention)));
    }

    fn on_job_started(&mut self, now: Time, id: JobId, stages: Arc<[StageInfo]>) {
        let running_elsewhere = |stage: &StageInfo| {
            let Listing { job, position } = self.first_listing(stage.id)?;
            self.jobs[&job].running_stage(position)
        };
        let shared = stages.iter().map(running_elsewhere).collect();
        // A job can be cancelled before the scheduler has heard of that.
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.state == JobState::Queued) else {
            return;
        };
        for (position, stage) in stages.iter().enumerate() {
            self.listings.entry(stage.id).or_default().push(Listing { job: id, position });
        }
        job.doubling = self.unions.note(&stages).map(Box::new);
        blame_admission(&self.pools, job, now);
        job.on_started(now, stages, shared);
        self.pools.update(now, &job.info.pool, |pool| {
            pool.queued_jobs -= 1;
            pool.running_jobs += 1;
        });
    }

    fn on_job_ended(&mut self, now: Time, id: JobId, error: Option<Error>) {
        if self.jobs.get(&id).is_none_or(|job| job.state.has_ended()) {
            return;
        }
        let mut job = self.jobs.remove(&id).expect("checked above");
        let open = self.open_runs(&job);
        self.settle(&mut job, &open, now, Some(TaskOutcome::Killed));
        for OwnRun { id: run, position } in open {
            let run = self.runs.get_mut(&run).expect("it is open");
            let effort = run.read().0.stopped_at(now);
            job.stage_mut(position).credit(effort);
            // What it goes on to do for another job is none of this one's.
            if self.listings[&run.stage()].len() == 1 {
                let listing = Listing { job: id, position };
                run.outlived.push(Outlived { listing, counted: effort.metrics });
            }
        }
        for stage in job.listed.iter() {
            let jobs = self.listings.get_mut(&stage.id).expect("a live job lists its stages");
            jobs.retain(|listing| listing.job != id);
            if jobs.is_empty() {
                self.listings.remove(&stage.id);
            }
        }
        self.pools.update(now, &job.info.pool, |pool| match job.state {
            JobState::Queued => pool.queued_jobs -= 1,
            _ => pool.running_jobs -= 1,
        });
        job.on_ended(now, error);
        self.totals.count_job(job.state, now - job.submitted, job.first_wait(now));
        self.history.add(id, job.size(), job.state == JobState::Failed);
        self.jobs.insert(id, job);
        while let Some(oldest) = self.history.pop_excess() {
            let job = self.jobs.remove(&oldest).expect("an ended job is kept until now");
            self.computed.forget(oldest, &job.listed);
            self.actions.on_job_forgotten(job.status(now, self.epoch));
        }
    }

    fn on_stage_ended(&mut self, now: Time, id: StageId, error: Option<&Error>) {
        self.update(id, |job, position| job.stage_mut(position).on_ended(now, id, error));
        if let Some(Listing { job, position }) = self.first_listing(id).filter(|_| error.is_none())
        {
            let job = self.jobs.get_mut(&job).expect("only live jobs list stages");
            self.computed.note(job, position);
        }
    }

    fn on_run_started(&mut self, now: Time, launch: &Arc<Launch>) {
        // A shared stage can outlive the job that started it, and that job's pool.
        let owner = self.jobs.get(&launch.attempt.job.into()).filter(|job| !job.state.has_ended());
        let heir = || Some(&self.jobs[&self.first_listing(launch.attempt.stage.into())?.job]);
        let pool =
            Arc::clone(owner.or_else(heir).map_or(&launch.attempt.pool, |job| &job.info.pool));
        let run = OpenRun { launch: Arc::clone(launch), pool, launched: now, outlived: Vec::new() };
        self.count_run(now, &run, 1);
        self.update(run.stage(), |job, position| job.stage_mut(position).on_run_started(now));
        self.runs.insert(launch.run, run);
    }

    fn count_run(&mut self, now: Time, run: &OpenRun, by: isize) {
        self.meter.change(now, by);
        self.pools.update(now, &run.pool, |pool| pool.runs.change(now, by));
        if let Some(worker) = self.workers.all.get_mut(&run.worker()) {
            worker.running_tasks = worker.running_tasks.saturating_add_signed(by);
        }
    }

    fn on_run_ended(&mut self, now: Time, run: &EndedRun) {
        let Some(open) = self.runs.remove(&run.launch.run) else {
            return;
        };
        self.count_run(now, &open, -1);
        let mut digest = RunDigest::of(run);
        if digest.succeeded == 0 {
            digest.count_seen(&open);
        }
        self.totals.tasks_succeeded += digest.succeeded;
        self.totals.tasks_failed += digest.failed;
        self.totals.tasks_killed += digest.killed;
        self.totals.metrics.add(&digest.effort.metrics);
        if let Some(worker) = self.workers.all.get_mut(&digest.worker) {
            worker.ended_tasks += run.reports.len() as u64;
            worker.failed_tasks += digest.failed;
            worker.metrics.add(&digest.effort.metrics);
        }
        let rival = self.rival_of(&open.pool);
        self.update(digest.stage, |job, position| {
            job.on_run_ended(now, position, &digest);
            job.contention.rival = job.contention.rival.take().or_else(|| rival.clone());
        });
        // On a cluster, the last that was seen of it may have been long before its job ended.
        for Outlived { listing, counted } in open.outlived {
            if let Some(job) = self.jobs.get_mut(&listing.job) {
                let unseen = digest.effort.metrics.moved_since(&counted);
                job.stage_mut(listing.position).metrics.add(&unseen);
            }
        }
        if let Some(Listing { job, position }) = self.first_listing(digest.stage) {
            let stage = &self.jobs[&job].listed[position];
            for block in run.reports.iter().flat_map(|report| report.cached()) {
                self.caches.add(stage, block, digest.worker);
            }
        }
    }
}

fn blame_admission(pools: &Pools, job: &mut JobRecord, now: Time) {
    let limit = pools.blame(&job.info.pool, job.submitted, job.contention.full_before, now);
    job.contention.admission = Some(limit);
}
