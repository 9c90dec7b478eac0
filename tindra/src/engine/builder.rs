//! An engine's settings.

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tindra_executor::DEFAULT_STACK_SIZE;
use tindra_scheduler_actor::Settings;

use super::Engine;
use crate::Error;
use crate::context::{PoolOptions, PoolRule, Providers, State, WorkerProgram};
use crate::error::invalid;

const MIN_MEMORY: usize = 1 << 20;
const MIN_STACK_SIZE: usize = 2 << 20;
const MAX_STACK_SIZE: usize = 1 << 30;
const MAX_THREADS: usize = 4096;

/// Describes an [`Engine`].
///
/// ```
/// use tindra::{Engine, PoolOptions};
///
/// let engine = Engine::builder()
///     .threads(4)
///     .memory_limit(512 << 20)
///     .pools(|name| PoolOptions::new().weight(if name == "paying" { 3 } else { 1 }))
///     .build()?;
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct EngineBuilder {
    pub(super) threads: Option<usize>,
    pub(super) memory_limit: Option<usize>,
    pub(super) stack_size: usize,
    pub(super) scratch_dir: Option<PathBuf>,
    pub(super) encode_everything: bool,
    pub(super) max_attempts: Option<u32>,
    pub(super) max_queued_jobs: usize,
    pub(super) history: Option<usize>,
    pub(super) settings: Settings,
    pub(super) pools: Option<Arc<PoolRule>>,
    pub(super) cluster: Option<(ClusterKind, Arc<dyn WorkerProgram>)>,
    #[cfg(feature = "ray")]
    pub(super) ray_options: tindra_ray::Options,
    pub(super) runtime: Option<tokio::runtime::Handle>,
    pub(crate) providers: Providers,
    pub(crate) plans: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) state_dir: Option<Arc<dyn StateOpener>>,
    /// Once that is open.
    pub(super) state: Option<Arc<State>>,
}

/// Starts what runs on a state folder, once there is an engine.
pub(crate) type StartService = Box<dyn FnOnce(&Engine) -> Result<(), Error>>;

/// Opens a state folder.
pub(crate) trait StateOpener: Send + Sync {
    fn open(&self) -> Result<(Arc<State>, StartService), Error>;
}

#[derive(Clone, Debug)]
pub(crate) enum ClusterKind {
    InProcess(usize),
    #[cfg(feature = "ray")]
    Ray(String),
}

impl Default for EngineBuilder {
    fn default() -> Self {
        Self {
            threads: None,
            memory_limit: None,
            stack_size: DEFAULT_STACK_SIZE,
            scratch_dir: None,
            encode_everything: false,
            max_attempts: None,
            max_queued_jobs: 100_000,
            history: Some(1000),
            settings: Settings::default(),
            pools: Some(Arc::new(|_| PoolOptions::default())),
            cluster: None,
            #[cfg(feature = "ray")]
            ray_options: tindra_ray::Options::default(),
            runtime: None,
            providers: Providers::new(),
            plans: None,
            state_dir: None,
            state: None,
        }
    }
}

impl EngineBuilder {
    /// How many tasks run at once, from 1 to 4,096. The default is the number of cores.
    ///
    /// Tasks that have lent their slots keep their threads, so there may be up to
    /// `(max_running_jobs + 4) * threads + 10`. On a cluster this only sets [`Engine::parallelism`].
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The memory budget in bytes, at least 1 MiB; on a cluster, that of each process. The default
    /// is half of what the container or machine has. On Ray, it is half of what a node offers beside
    /// its object store, divided among the engine's processes there.
    ///
    /// Jobs then keep the process within 1.5 times the budget and 32 MiB. The manual's page on
    /// memory lists what lies outside that, such as results once you have them.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The size in bytes of the stack of each thread that runs your code, from 2 MiB to 1 GiB. The
    /// default is 8 MiB. A cluster's workers take it too.
    ///
    /// Code that overflows its stack aborts the process, so raise this for deep recursion. Only the
    /// part that is used takes memory, and that is outside the budget. A chain of thousands of boxed
    /// operators may leave your code an eighth of it, and at least 1 MiB.
    ///
    /// ```
    /// fn depth(n: u64) -> u64 {
    ///     let frame = std::hint::black_box([0_u8; 1000]);
    ///     if n == 0 { 0 } else { depth(n - 1) + 1 + u64::from(frame[0]) }
    /// }
    ///
    /// let engine = tindra::Engine::builder().stack_size(256 << 20).build()?;
    /// assert_eq!(engine.range(0..2, 2).map(|_| depth(20_000)).sum().wait()?, 40_000);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: bytes, ..self }
    }

    /// The folder in which a private one is made for spilled data, and on Ray for shuffle output. The
    /// default is the system's temporary folder, which should not be in memory.
    pub fn scratch_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch_dir: Some(folder.into()), ..self }
    }

    /// For tests: whether to encode and decode every record that the engine holds, as if nothing
    /// fitted in memory. Off by default.
    ///
    /// A type that cannot come back then fails with [`Codec`](crate::ErrorKind::Codec) however small
    /// the job, and a `#[serde(skip)]` field is always reset. A broadcast of such a type, which has
    /// no job to fail, logs a warning.
    ///
    /// ```
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Visit(#[serde(skip)] u64, bool);
    ///
    /// let engine = tindra::Engine::builder().encode_everything(true).build()?;
    /// let visits = engine.range(0..10, 2).map(|_| Visit(1, true)).cache();
    /// assert_eq!(visits.map(|visit| visit.0).sum().wait()?, 0);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn encode_everything(self, on: bool) -> Self {
        Self { encode_everything: on, ..self }
    }

    /// How often one task may fail before its jobs do. The default is 1, or 4 on a cluster.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// How often in a row a stage may find its input lost before its jobs fail. The default is 4.
    pub fn max_stage_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_stage_attempts = attempts;
        self
    }

    /// How many jobs run at once; more are queued. The default is 256.
    ///
    /// Of the places beyond 64, a third are kept for pools that have no running job, and a third
    /// for those with fewer than four.
    pub fn max_running_jobs(mut self, jobs: usize) -> Self {
        self.settings.max_running_jobs = jobs;
        self
    }

    /// How many more are admitted; past that, submission fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded). The default is 100,000, at about 4 KB each.
    ///
    /// A pool that has less than an equal part of a full queue may still add a few, up to an eighth more in all.
    pub fn max_queued_jobs(self, jobs: usize) -> Self {
        Self { max_queued_jobs: jobs, ..self }
    }

    /// Says how each [pool](crate::Action::pool) is set up, by its name.
    ///
    /// A pool is made on first use and forgotten when idle. `options` is called at each submission;
    /// a new weight, share or order takes effect once the pool has been idle.
    pub fn pools(self, options: impl Fn(&str) -> PoolOptions + Send + Sync + 'static) -> Self {
        Self { pools: Some(Arc::new(options)), ..self }
    }

    /// Runs jobs oldest first, in place of [`pools`](Self::pools): the pool that a job names is ignored.
    pub fn fifo(self) -> Self {
        Self { pools: None, ..self }
    }

    /// Whether a running task lends its slot to a job with a better claim. On by default; without
    /// it, a small job waits for a big one's tasks.
    pub fn lending(mut self, on: bool) -> Self {
        self.settings.lending = on;
        self
    }

    /// The tokio runtime for the sockets and timers of [async code](crate::services) in this process.
    /// By default the engine starts its own on first use.
    ///
    /// It needs its I/O and time drivers, and must keep running for as long as the engine does. So
    /// it should be a multi-threaded one, and not that of an actix worker.
    pub fn runtime(self, runtime: tokio::runtime::Handle) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// How many ended jobs [`status`](crate::status) keeps, and as many actions. The default is 1,000.
    ///
    /// Failures stay longer than the rest. Live jobs and the totals are tracked even with 0.
    pub fn history(self, jobs: usize) -> Self {
        Self { history: Some(jobs), ..self }
    }

    /// For the benchmark of what the status costs. Not part of the stable API.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn __without_status(self) -> Self {
        Self { history: None, ..self }
    }

    /// On a cluster, how long a task waits for the worker that has its data, and then as long again
    /// for that worker's host. The default is 3 seconds.
    pub fn locality_wait(mut self, wait: Duration) -> Self {
        self.settings.locality_wait = wait;
        self
    }

    /// On a cluster that has lost all its workers, how long jobs wait for a new one before they
    /// fail. The default is 2 minutes.
    pub fn worker_wait(mut self, wait: Duration) -> Self {
        self.settings.worker_wait = wait;
        self
    }

    /// On a cluster, whether a straggling task gets a second copy on another host. Off by default.
    pub fn speculation(mut self, on: bool) -> Self {
        self.settings.speculation = on;
        self
    }

    /// On a cluster, whether a worker on which tasks keep failing is passed over. Off by default.
    pub fn exclusion(mut self, on: bool) -> Self {
        self.settings.exclusion = on;
        self
    }

    pub(crate) fn on_cluster(self, kind: ClusterKind, program: Arc<dyn WorkerProgram>) -> Self {
        Self { cluster: Some((kind, program)), ..self }
    }

    /// Starts the engine.
    pub fn build(self) -> Result<Engine, Error> {
        let no_workers = matches!(self.cluster, Some((ClusterKind::InProcess(0), _)));
        let no_attempts = self.max_attempts == Some(0) || self.settings.max_stage_attempts == 0;
        let faults = [
            (
                self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)),
                "the thread count must be from 1 to 4096",
            ),
            (
                self.memory_limit.is_some_and(|limit| limit < MIN_MEMORY),
                "the memory limit must be at least 1 MiB",
            ),
            (
                self.scratch_dir.as_ref().is_some_and(|folder| !folder.is_dir()),
                "the scratch folder does not exist",
            ),
            (self.settings.max_running_jobs == 0, "the limit on running jobs must be at least 1"),
            (no_attempts, "the limits on attempts must be at least 1"),
            (
                !(MIN_STACK_SIZE..=MAX_STACK_SIZE).contains(&self.stack_size),
                "the stack size must be from 2 MiB to 1 GiB",
            ),
            #[cfg(feature = "ray")]
            (
                self.ray_options.reserved_cpus.is_some_and(|it| !(1..=MAX_THREADS).contains(&it)),
                "the CPUs reserved for a worker must be from 1 to 4096",
            ),
            #[cfg(feature = "ray")]
            (
                self.ray_options.max_workers.is_some_and(|it| !(1..=10_000).contains(&it)),
                "the limit on workers must be from 1 to 10,000",
            ),
            (no_workers, "a cluster needs at least one worker"),
        ];
        match faults.iter().find(|(found, _)| *found) {
            Some((_, message)) => Err(invalid(*message).into()),
            None => self.open_and_start(),
        }
    }

    fn open_and_start(self) -> Result<Engine, Error> {
        let Some(opener) = self.state_dir.clone() else { return self.start() };
        let (state, start_service) = opener.open()?;
        let engine = Self { state: Some(state), ..self }.start()?;
        start_service(&engine).map(|()| engine)
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder")
            .field("threads", &self.threads)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}
