//! One process's share of an engine: its budget, its blocks, and the registries that turn the
//! scheduler's ids back into code.

use std::any::Any;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{CodeId, Failure, JobId, ShuffleId, TaskId};
use tindra_scheduler_actor::backend::{Assignment, StageAttempt, Stored};
use tracing::Span;

use crate::cache::CacheStore;
use crate::remote::Uplink;
use crate::scratch::Scratch;
use crate::shuffle::ShuffleStore;
use crate::{Account, Limits, MemoryUse, Task, ThreadPool};

/// What the tasks of a stage run.
pub trait TaskCode: Send + Sync {
    /// Computes the task's partition, and leaves its result or shuffle output in place.
    fn run(&self, task: &Task);
}

/// Where a job's results wait until the scheduler has named the winners.
pub trait ResultSink: Any + Send + Sync {
    /// Takes a result that was computed in another process.
    fn receive(&self, assignment: Assignment, bytes: Bytes) -> Result<(), Box<Failure>>;
}

/// What a job's tasks need to know of it.
pub struct JobScope {
    /// What its memory counts against.
    pub account: Arc<Account>,
    /// The limits behind that account, for other processes to apply.
    pub limits: Limits,
    /// `None` in other processes, and for a job that has ended.
    pub results: Option<Arc<dyn ResultSink>>,
    span: Span,
    stage_spans: Mutex<Vec<(Weak<StageAttempt>, Span)>>,
}

impl JobScope {
    /// Describes a job whose stages' spans are children of `span`.
    pub fn new(
        account: Arc<Account>,
        limits: Limits,
        results: Option<Arc<dyn ResultSink>>,
        span: Span,
    ) -> Arc<Self> {
        Arc::new(Self { account, limits, results, span, stage_spans: Mutex::default() })
    }

    /// The subscriber that the job was submitted under, if it traces the job.
    pub(crate) fn subscriber(&self) -> Option<tracing::Dispatch> {
        self.span.with_subscriber(|(_, subscriber)| subscriber.clone())
    }

    /// Made here, on a worker thread, because a subscriber is user code.
    pub(crate) fn stage_span(&self, attempt: &Arc<StageAttempt>) -> Span {
        let mut spans = self.stage_spans.lock();
        spans.retain(|(attempt, _)| attempt.strong_count() > 0);
        if let Some((_, span)) =
            spans.iter().rev().find(|(known, _)| known.as_ptr() == Arc::as_ptr(attempt))
        {
            return span.clone();
        }
        let span = tracing::info_span!(parent: &self.span, "stage", id = attempt.stage.0, attempt = attempt.number);
        spans.push((Arc::downgrade(attempt), span.clone()));
        span
    }
}

/// How an executor is set up.
#[derive(Clone, Debug)]
pub struct ExecutorConfig {
    /// How many tasks run at once.
    pub slots: usize,
    /// The memory budget, in bytes.
    pub memory_limit: usize,
    /// Where its scratch folder goes.
    pub scratch_root: PathBuf,
}

/// One process's share of an engine.
pub struct Executor {
    slots: usize,
    memory: Arc<Account>,
    pool_accounts: DashMap<Arc<str>, Weak<Account>>,
    scratch: Scratch,
    pub(crate) shuffles: ShuffleStore,
    pub(crate) caches: CacheStore,
    codes: DashMap<CodeId, Weak<dyn TaskCode>>,
    jobs: DashMap<JobId, Arc<JobScope>>,
    chores: ThreadPool,
    handlers: ThreadPool,
    callbacks: ThreadPool,
    pub(crate) uplink: OnceLock<Arc<Uplink>>,
}

impl Executor {
    /// Makes an executor. It starts no thread and makes no file until it needs one.
    pub fn new(config: ExecutorConfig) -> Arc<Self> {
        let ExecutorConfig { slots, memory_limit, scratch_root } = config;
        let (pool_accounts, shuffles, caches, codes, jobs, uplink) = Default::default();
        let (memory, scratch) = (Account::root(memory_limit, slots), Scratch::new(scratch_root));
        let chores = ThreadPool::new("tindra-chores", 1, 3);
        let handlers = ThreadPool::new("tindra-handler", 1, slots + 8);
        let callbacks = ThreadPool::new("tindra-callback", 0, slots + 8);
        Arc::new(Self {
            slots,
            memory,
            pool_accounts,
            scratch,
            shuffles,
            caches,
            codes,
            jobs,
            chores,
            handlers,
            callbacks,
            uplink,
        })
    }

    /// How many tasks run at once.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// The threads for the user's result handlers. Those that block delay only their own kind.
    pub fn callbacks(&self) -> &ThreadPool {
        &self.callbacks
    }

    /// The threads for the last steps of jobs, such as merges and commits.
    pub fn handlers(&self) -> &ThreadPool {
        &self.handlers
    }

    /// The threads for the engine's own brief work, such as freeing blocks and resolving handles.
    pub fn chores(&self) -> &ThreadPool {
        &self.chores
    }

    /// How much of the budget is in use.
    pub fn memory_use(&self) -> MemoryUse {
        MemoryUse { on_disk: self.scratch.bytes(), ..self.memory.usage() }
    }

    /// Opens an account for a job in `pool`.
    pub fn account(&self, pool: &Arc<str>, limits: Limits) -> Arc<Account> {
        if limits.pool.is_none() {
            return self.memory.child(limits.job);
        }
        let mut known = self.pool_accounts.entry(Arc::clone(pool)).or_default();
        if let Some(account) = known.upgrade() {
            return account.child(limits.job);
        }
        let account = self.memory.child(limits.pool);
        *known = Arc::downgrade(&account);
        drop(known);
        self.pool_accounts.retain(|_, account| account.strong_count() > 0);
        account.child(limits.job)
    }

    /// The link to the driver, in a cluster's worker.
    pub fn uplink(&self) -> Option<&Arc<Uplink>> {
        self.uplink.get()
    }

    /// Lets tasks find `code` for as long as something else keeps it alive.
    pub fn add_code(&self, id: CodeId, code: Weak<dyn TaskCode>) {
        self.codes.insert(id, code);
    }

    /// Undoes [`add_code`](Self::add_code).
    pub fn remove_code(&self, id: CodeId) {
        self.codes.remove(&id);
    }

    pub(crate) fn has_code(&self, id: CodeId) -> bool {
        self.codes.contains_key(&id)
    }

    pub(crate) fn code(&self, id: CodeId) -> Option<Arc<dyn TaskCode>> {
        self.codes.get(&id)?.upgrade()
    }

    /// Lets tasks find their job.
    pub fn add_job(&self, id: JobId, scope: Arc<JobScope>) {
        self.jobs.insert(id, scope);
    }

    /// Undoes [`add_job`](Self::add_job).
    pub fn remove_job(&self, id: JobId) {
        self.jobs.remove(&id);
    }

    pub(crate) fn job(&self, id: JobId) -> Option<Arc<JobScope>> {
        self.jobs.get(&id).map(|scope| Arc::clone(&scope))
    }

    /// Takes no hold on the job, so it is safe on the scheduler's thread.
    pub(crate) fn job_limits(&self, id: JobId) -> Limits {
        self.jobs.get(&id).map(|scope| scope.limits).unwrap_or_default()
    }

    /// How many records a map task wrote to each bucket that has any.
    pub fn output_records(
        &self,
        shuffle: ShuffleId,
        partition: u32,
        task: TaskId,
    ) -> Vec<(u32, u64)> {
        self.shuffles
            .find(shuffle)
            .map(|blocks| blocks.bucket_records((partition, task)))
            .unwrap_or_default()
    }

    /// Deletes a map partition's output without telling the scheduler, as a fault would.
    pub fn lose_output(&self, shuffle: ShuffleId, partition: u32) {
        self.shuffles.find(shuffle).inspect(|blocks| blocks.remove(|writer| writer.0 == partition));
    }

    pub(crate) fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Removes, in the background, the scratch folders that killed processes have left.
    pub fn sweep_scratch(self: &Arc<Self>) {
        let this = Arc::clone(self);
        self.chores.spawn(move || this.scratch.sweep());
    }

    /// Deletes stored data in the background. Tasks that start from now on do not find it.
    pub(crate) fn release(self: &Arc<Self>, stored: Stored) {
        match stored {
            // Taken out at once, because the dataset may be persisted again.
            Stored::Cache(dataset) => self
                .caches
                .take(dataset)
                .into_iter()
                .for_each(|blocks| self.chores.spawn(|| drop(blocks))),
            Stored::Shuffle(shuffle) => {
                let this = Arc::clone(self);
                self.chores.spawn(move || this.shuffles.release(shuffle));
            }
        }
    }

    /// Deletes what these attempts wrote, on this thread.
    pub(crate) fn discard_outputs(&self, shuffle: ShuffleId, tasks: &[TaskId]) {
        let tasks: HashSet<_> = tasks.iter().collect();
        self.shuffles
            .find(shuffle)
            .inspect(|blocks| blocks.remove(|(_, task)| tasks.contains(&task)));
    }

    /// Deletes every block, on this thread.
    pub fn clear(&self) {
        self.shuffles.ids().into_iter().for_each(|shuffle| self.shuffles.release(shuffle));
        self.caches.ids().into_iter().for_each(|dataset| drop(self.caches.take(dataset)));
    }

    /// Ends its threads, waiting for them until `deadline`, and removes its blocks and files.
    pub fn shut_down(&self, deadline: Instant) {
        self.callbacks.shut_down(deadline);
        self.handlers.shut_down(deadline);
        self.chores.shut_down(deadline);
        self.scratch.remove();
        self.clear();
    }
}
