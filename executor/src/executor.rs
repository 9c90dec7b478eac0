//! One process's share of an engine: its store, its threads, and the registries that turn the
//! scheduler's ids back into code.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tindra_lineage::{CodeId, Failure, JobId, ShuffleId, TaskId};
use tindra_scheduler_actor::Leftovers;
use tindra_scheduler_actor::backend::Stored;
use tindra_store::{Background, BlockError, Limits, Reservation, Store, StoreConfig};

use crate::cache::Computing;
use crate::cores::Cores;
use crate::freeing::free;
use crate::lanes::Lanes;
use crate::limits::Gates;
use crate::relay::Relay;
use crate::remote::Uplink;
use crate::runtime::LazyRuntime;
use crate::shuffle::output_key;
use crate::{JobScope, Lane, Runtime, Task, ThreadPool};

/// How many threads one pool's chores may have.
const CHORES: usize = 3;
/// How many pools can have all their lanes blocked before others wait.
const FULL_LANES: usize = 128;

/// What the tasks of a stage run.
pub trait TaskCode: Send + Sync {
    /// Computes the task's partition, and leaves its result or shuffle output in place.
    fn run(&self, task: &Task);
}

/// One process's share of an engine.
pub struct Executor {
    slots: usize,
    pub(crate) stack_size: usize,
    store: Store,
    pub(crate) computing: Computing,
    pub(crate) cores: Cores,
    codes: DashMap<CodeId, Weak<dyn TaskCode>, RandomState>,
    jobs: DashMap<JobId, Arc<JobScope>, RandomState>,
    handlers: ThreadPool,
    /// What all the lanes run on.
    helpers: ThreadPool,
    own_chores: Lane,
    mover: Lane,
    /// Where a driver reads its input files, for workers that have copies of them.
    pub(crate) originals: Lane,
    chores: Arc<Lanes>,
    steps: Arc<Lanes>,
    freeing: Arc<Lanes>,
    assembly: Arc<Relay>,
    runtime: Mutex<LazyRuntime>,
    pub(crate) gates: Gates,
    pub(crate) uplink: OnceLock<Arc<Uplink>>,
}

fn store_that_keeps_spares(
    config: StoreConfig,
    owner: &Weak<Executor>,
    helpers: &ThreadPool,
) -> Store {
    let (store, owner, helpers) = (Store::new(config), Weak::clone(owner), helpers.clone());
    store.keep_spares(move |time| {
        let owner = Weak::clone(&owner);
        helpers.set_alarm(time, move || {
            if let Some(owner) = owner.upgrade() {
                owner.store.sweep_spares(Instant::now());
            }
        });
    });
    store
}

impl Executor {
    /// Makes an executor. It starts no thread and makes no file until it needs one.
    pub fn new(config: StoreConfig, stack_size: usize) -> Arc<Self> {
        let slots = config.slots;
        // A pool whose lane is all stuck is then refused, and does not wait for ever.
        let steps = Leftovers::pool_fill(slots);
        let most_helpers = FULL_LANES * (2 * CHORES + slots + steps);
        let helpers = ThreadPool::new("tindra-helper", 1, most_helpers, stack_size);
        let own_lane = |width| Lanes::new(&helpers, width).of(&Arc::default());
        Arc::new_cyclic(|this| Self {
            slots,
            stack_size,
            store: store_that_keeps_spares(config, this, &helpers),
            computing: Computing::default(),
            cores: Cores::new(slots),
            codes: DashMap::default(),
            jobs: DashMap::default(),
            handlers: ThreadPool::new("tindra-handler", 1, usize::MAX, stack_size),
            own_chores: own_lane(CHORES),
            mover: own_lane(1),
            originals: own_lane(slots),
            chores: Lanes::new(&helpers, CHORES),
            steps: Lanes::new(&helpers, steps),
            freeing: Lanes::new(&helpers, slots.max(CHORES)),
            assembly: Relay::new(&helpers),
            runtime: Mutex::new(LazyRuntime::Unstarted(None)),
            gates: Gates::default(),
            helpers: helpers.clone(),
            uplink: OnceLock::new(),
        })
    }

    /// How many tasks run at once.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// Starts the threads without which a job might never end.
    pub fn start(&self) -> io::Result<()> {
        self.handlers.start()?;
        self.helpers.start()
    }

    /// The threads for merges, commits and result handlers. A running job has one at most, and the
    /// scheduler bounds those left over, so there is one for every call.
    pub fn handlers(&self) -> &ThreadPool {
        &self.handlers
    }

    /// The lane for the engine's own brief work, which runs no code of a job's.
    pub fn own_chores(&self) -> &Lane {
        &self.own_chores
    }

    /// The lane for a pool's brief work, such as resolving its handles and running its destructors.
    pub fn chores(&self, pool: &Arc<str>) -> Lane {
        self.chores.of(pool)
    }

    /// The lane for what a pool's actions do between their jobs.
    pub fn steps(&self, pool: &Arc<str>) -> Lane {
        self.steps.of(pool)
    }

    /// Has futures use this runtime, in place of one of its own. Call it before any has run.
    pub fn use_runtime(&self, handle: tokio::runtime::Handle) {
        *self.runtime.lock() = LazyRuntime::Unstarted(Some(handle));
    }

    /// The runtime for the user's futures, which is started on first use.
    pub fn runtime(&self) -> Result<Arc<Runtime>, Box<Failure>> {
        self.runtime.lock().get(self.slots, self.stack_size)
    }

    /// Runs `work`, which puts a spilled result together, after all that came before. Such results did
    /// not fit in memory at once, and the allocator would keep the room of one for each thread used.
    pub fn assemble(&self, work: impl FnOnce() + Send + 'static) {
        self.assembly.spawn(work);
    }

    /// Has running tasks give up their cores for a moment, since the scheduler has something to do.
    pub fn make_way(&self) {
        self.cores.make_way();
    }

    /// Its blocks and its budget.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Counts memory that cannot move, and has blocks evicted in the background to make up for it.
    pub fn pin(self: &Arc<Self>, bytes: usize) -> Reservation {
        let pinned = self.store.pin(bytes);
        if self.store.is_crowded() {
            let this = Arc::clone(self);
            self.mover.spawn(move || this.store.relieve(&Background));
        }
        pinned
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

    /// Whether any job has been submitted and has yet to end.
    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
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
    ) -> Result<Vec<(u32, u64)>, BlockError> {
        let shelf = self.store.find(Stored::Shuffle(shuffle));
        shelf.map_or(Ok(Vec::new()), |shelf| shelf.bucket_records(output_key(partition, task)))
    }

    /// Deletes a map partition's output without telling the scheduler, as a fault would.
    pub fn lose_output(&self, shuffle: ShuffleId, partition: u32) {
        if let Some(shelf) = self.store.find(Stored::Shuffle(shuffle)) {
            shelf.remove(|block| block.partition == partition);
        }
    }

    /// Removes, in the background, the scratch folders that killed processes have left.
    pub fn sweep_scratch(self: &Arc<Self>) {
        let this = Arc::clone(self);
        self.own_chores.spawn(move || this.store.sweep_scratch());
    }

    /// Deletes stored data in the background. Tasks that start from now on do not find it.
    pub(crate) fn release(&self, stored: Stored) {
        if let Some(shelf) = self.store.release(stored) {
            let lane = self.freeing.of(&shelf.pool());
            let slots = self.slots;
            lane.clone().spawn(move || free(shelf, &lane, slots));
        }
    }

    /// Deletes what these attempts wrote, in the background.
    pub(crate) fn discard_outputs(&self, shuffle: ShuffleId, tasks: Vec<TaskId>) {
        if let Some(shelf) = self.store.find(Stored::Shuffle(shuffle)) {
            self.chores(&shelf.pool()).spawn(move || {
                let tasks: HashSet<_> = tasks.into_iter().collect();
                shelf.remove(|block| tasks.contains(&TaskId(block.version)));
            });
        }
    }

    /// Ends its threads, waiting for them until `deadline`, and removes its blocks and files.
    pub fn shut_down(&self, deadline: Instant) {
        self.handlers.shut_down(deadline);
        self.helpers.shut_down(deadline);
        LazyRuntime::stop(&self.runtime, deadline);
        self.store.close();
    }
}
