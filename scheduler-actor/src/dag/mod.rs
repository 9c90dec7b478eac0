//! The DAG scheduler's state machine: jobs in, stage attempts out.
//!
//! A job holds every stage in its lineage up to its horizon, and jobs that are live together share a
//! shuffle's stage. A stage runs only while some job's last stage waits for it, directly or through others.

mod admission;
mod caches;
mod horizon;
mod jobs;
mod outputs;
mod placement;
mod recovery;
mod results;
mod sharing;
mod stage;
mod submission;

use std::collections::BTreeSet;
use std::sync::Arc;

use tindra_lineage::{CodeId, Failure, JobId, ShuffleId, StageId, StageShape, WorkerId};
use tindra_waiter::Verdict;

use self::admission::JobQueue;
use self::caches::CacheTracker;
use self::jobs::JobRecord;
use self::outputs::OutputTracker;
use self::stage::Stage;
use crate::backend::{self, Inputs, Stored};
use crate::{JobLabel, Map, Notice, Pool, Settings, Time, tasks};

/// A job, as the scheduler needs to know it.
#[derive(Debug)]
pub struct JobSpec {
    /// Its id.
    pub id: JobId,
    /// What the user knows it by.
    pub label: JobLabel,
    /// Its pool.
    pub pool: Arc<Pool>,
    /// From [`tindra_lineage::cut_stages`] or [`tindra_lineage::cut_recent_stages`].
    pub stages: Vec<Arc<StageShape>>,
    /// What it does with the last stage.
    pub goal: Goal,
    /// Failures of one task that fail its stage.
    pub max_attempts: u32,
    /// When it fails as timed out.
    pub deadline: Option<Time>,
}

/// What a job does with its last stage.
#[derive(Debug)]
pub enum Goal {
    /// Runs it.
    Results {
        /// What the tasks run.
        code: CodeId,
        /// The partitions to run it on.
        partitions: Vec<u32>,
        /// Whether the user sees each result as it comes, so that none can be taken back.
        irrevocable: bool,
        /// Whether a partition may have several results, each for a share of its records.
        allows_shares: bool,
        /// How many records of each partition are wanted, if not all.
        record_limit: Option<u64>,
    },
    /// Only writes the shuffles that it reads. The waiter is told of no winner.
    Shuffles,
}

impl Goal {
    /// How many winners the job's waiter must count.
    pub fn results(&self) -> usize {
        match self {
            Self::Results { partitions, .. } => partitions.len(),
            Self::Shuffles => 0,
        }
    }
}

/// What the DAG scheduler hears.
#[derive(Debug)]
pub enum Event {
    /// A job was submitted.
    JobSubmitted(JobSpec),
    /// A job must stop and fail with this.
    JobCancelled(JobId, Failure),
    /// Every job that needs a stage must stop and fail with this.
    StageCancelled(StageId, Failure),
    /// A job's waiter has decided its outcome.
    JobSettled(JobId),
    /// Nothing can read this any more, or the user has uncached it.
    Released(Stored),
    /// Every output of a shuffle is known to be gone.
    ShuffleLost(ShuffleId),
    /// News from the task scheduler.
    Tasks(tasks::News),
    /// The time from [`DagScheduler::next_wake`] has come.
    Woke,
    /// The engine is stopping, and every job fails with this.
    Stopping(Failure),
}

/// What the DAG scheduler asks for.
#[derive(Debug)]
pub enum Command {
    /// Of the task scheduler.
    Tasks(tasks::Order),
    /// Of a job's waiter.
    Waiter(JobId, Verdict<Inputs>),
    /// Of the backend.
    Backend(backend::Command),
    /// Show how far a job has come.
    Progress(JobId, Progress),
    /// Tell whoever watches.
    Notify(Notice),
}

/// How far a job has come. Recovery can raise the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Tasks that have succeeded.
    pub done: u64,
    /// Tasks that must.
    pub total: u64,
}

/// Decides which stages run, and what a lost output or a failed stage means for each job.
#[derive(Debug)]
pub struct DagScheduler {
    settings: Settings,
    queue: JobQueue,
    jobs: Map<JobId, JobRecord>,
    deadlines: BTreeSet<(Time, JobId)>,
    stages: Map<StageId, Stage>,
    writers: Map<ShuffleId, StageId>,
    /// Stages that may start, by oldest job. A list, so that one start leading to another is a loop.
    ready: BTreeSet<(JobId, StageId)>,
    /// The host of each worker that may run tasks or hold their output.
    hosts: Map<WorkerId, Arc<str>>,
    /// Those of each worker that may run tasks.
    slots: Map<WorkerId, usize>,
    outputs: OutputTracker,
    caches: CacheTracker,
    next_stage: u64,
    out: Vec<Command>,
}

impl DagScheduler {
    /// Makes a scheduler with no jobs.
    pub fn new(settings: Settings) -> Self {
        Self {
            queue: JobQueue::new(&settings),
            settings,
            jobs: Map::default(),
            deadlines: BTreeSet::new(),
            stages: Map::default(),
            writers: Map::default(),
            ready: BTreeSet::new(),
            hosts: Map::default(),
            slots: Map::default(),
            outputs: OutputTracker::default(),
            caches: CacheTracker::default(),
            next_stage: 0,
            out: Vec::new(),
        }
    }

    /// Takes one event, and returns what to do about it, in order.
    pub fn handle(&mut self, now: Time, event: Event) -> impl Iterator<Item = Command> {
        match event {
            Event::JobSubmitted(spec) => self.on_job_submitted(spec),
            Event::JobCancelled(job, failure) => self.fail_job(job, &failure),
            Event::StageCancelled(stage, failure) => self.fail_jobs_needing(stage, &failure),
            Event::JobSettled(job) => self.on_job_settled(job),
            Event::Released(stored) => self.on_released(stored),
            Event::ShuffleLost(shuffle) => self.discard_outputs(shuffle),
            Event::Tasks(news) => self.on_news(news),
            Event::Stopping(failure) => self.on_stopping(&failure),
            Event::Woke => {}
        }
        // On every event, because a busy mailbox delays timers.
        self.fail_overdue_jobs(now);
        self.start_ready_stages();
        while self.start_admitted_job() {
            self.start_ready_stages();
        }
        self.out.drain(..)
    }

    /// When it next needs [`Event::Woke`].
    pub fn next_wake(&self) -> Option<Time> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    /// Whether it holds no record of any job, stage, shuffle or cache.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
            && self.deadlines.is_empty()
            && self.queue.is_empty()
            && self.stages.is_empty()
            && self.writers.is_empty()
            && self.outputs.is_empty()
            && self.caches.is_empty()
    }

    fn on_news(&mut self, news: tasks::News) {
        match news {
            tasks::News::TasksEnded(run) => self.on_tasks_ended(&run),
            tasks::News::StageCompleted(attempt) => self.on_stage_completed(&attempt),
            tasks::News::StageAborted(attempt, failure) => {
                self.on_stage_aborted(&attempt, &failure)
            }
            tasks::News::JobRefused(job, failure) => self.fail_job(job, &failure),
            tasks::News::CommitRequested(launch, task) => self.on_commit_requested(&launch, task),
            tasks::News::WorkerAdded(worker) => {
                self.slots.insert(worker.id, worker.slots);
                self.hosts.insert(worker.id, worker.host);
            }
            tasks::News::WorkerLost(worker, loss) => self.on_worker_lost(worker, loss),
        }
    }

    fn on_released(&mut self, stored: Stored) {
        match stored {
            Stored::Cache(dataset) => self.caches.remove(dataset),
            // A dropped job's cancellation may still be on its way.
            Stored::Shuffle(shuffle) if !self.outputs.release(shuffle) => return,
            Stored::Shuffle(_) => {}
        }
        self.out.push(Command::Backend(backend::Command::Release(stored)));
        self.out.push(Command::Notify(Notice::Released(stored)));
    }

    fn stage_mut(&mut self, stage: StageId) -> &mut Stage {
        self.stages.get_mut(&stage).expect("a live job holds all its stages")
    }
}
