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

/// The settings of an [`Engine`]. Nothing is checked or started until [`build`](Self::build).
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
    /// A task that is [paused](Self::lending) keeps its thread, so the process may have up to
    /// `(max_running_jobs + 4) * threads + 10` threads for tasks. On a cluster this only sets [`Engine::parallelism`].
    ///
    /// ```
    /// let engine = tindra::Engine::builder().threads(3).build()?;
    /// assert_eq!(engine.parallelism(), 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The memory budget in bytes, at least 1 MiB; on a cluster, that of each process. The default
    /// is half of what the container or machine has. On Ray, it is half of what a node offers beside
    /// its object store, divided among the engine's processes there.
    ///
    /// Jobs then keep the process within 1.5 times the budget and 32 MiB. The manual's page on
    /// memory lists what lies outside that, such as results once you have them.
    ///
    /// ```
    /// let engine = tindra::Engine::builder().memory_limit(512 << 20).build()?; // the process stays within 800 MiB
    /// assert_eq!(engine.status().memory().limit(), 512 << 20);
    /// # Ok::<(), tindra::Error>(())
    /// ```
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

    /// Where data that does not fit in memory is written, and on Ray shuffled data too. The engine makes a private folder
    /// inside this one, which must exist.
    ///
    /// The default is the system's temporary folder. Choose another if that is in memory, as a `tmpfs` is.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// std::fs::create_dir_all("scratch")?;
    /// let engine = tindra::Engine::builder().scratch_dir("scratch").build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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

    /// How many times a task that fails is tried in all before its jobs fail. The default is 1, or 4 on a cluster.
    ///
    /// ```
    /// // A task that panics or returns an error is tried twice more.
    /// let builder = tindra::Engine::builder().max_attempts(3);
    /// ```
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// How many times in a row a stage may find that its shuffled input is lost, as when a worker has died. The input is
    /// computed again each time, until at this count the stage's jobs fail with
    /// [`RecoveryFailed`](crate::ErrorKind::RecoveryFailed). The default is 4.
    ///
    /// ```
    /// // For a cluster whose machines are often taken away.
    /// let builder = tindra::Engine::builder().max_stage_attempts(10);
    /// ```
    pub fn max_stage_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_stage_attempts = attempts;
        self
    }

    /// How many jobs run at once; more are queued. The default is 256.
    ///
    /// So that a few pools cannot take every place, some of those beyond 64 are held back: a third of them for pools
    /// that have no running job, and a third for those with fewer than four. Of 256, that is 64 each.
    ///
    /// ```
    /// let engine = tindra::Engine::builder().max_running_jobs(1).build()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let (_first, second) = (endless.count().submit()?, endless.count().submit()?);
    /// assert_eq!(second.watch().state(), tindra::status::JobState::Queued);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_running_jobs(mut self, jobs: usize) -> Self {
        self.settings.max_running_jobs = jobs;
        self
    }

    /// How many jobs may be queued, beyond those that [run](Self::max_running_jobs). One more fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded). The default is 100,000, at about 4 KB each.
    ///
    /// So that one pool cannot shut out the rest, a pool that has less than an equal part of a full queue may still add
    /// a few jobs, up to an eighth more in all.
    ///
    /// ```
    /// let engine = tindra::Engine::builder().max_running_jobs(1).max_queued_jobs(0).build()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let _running = endless.count().submit()?;
    /// assert_eq!(endless.count().submit().unwrap_err().kind(), tindra::ErrorKind::Overloaded);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_queued_jobs(self, jobs: usize) -> Self {
        Self { max_queued_jobs: jobs, ..self }
    }

    /// Says how each [pool](crate::Action::pool) is set up, by its name.
    ///
    /// A pool is made on first use and forgotten when idle. `options` is called at each submission;
    /// a new weight, share or order takes effect once the pool has been idle.
    ///
    /// ```
    /// use tindra::{Engine, PoolOptions};
    ///
    /// let engine = Engine::builder().pools(|name| PoolOptions::new().weight(if name == "paying" { 3 } else { 1 })).build()?;
    /// engine.range(0..10, 2).count().pool("paying").wait()?;
    /// assert_eq!(engine.status().actions()[0].pool_settings().weight(), 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn pools(self, options: impl Fn(&str) -> PoolOptions + Send + Sync + 'static) -> Self {
        Self { pools: Some(Arc::new(options)), ..self }
    }

    /// Gives the oldest job all the slots that it can use, and later jobs the rest. This takes the place of
    /// [`pools`](Self::pools): the pool that a job names is ignored.
    ///
    /// ```
    /// let engine = tindra::Engine::builder().fifo().build()?;
    /// engine.range(0..10, 2).count().pool("acme").wait()?;
    /// assert_eq!(engine.status().jobs()[0].info().pool(), "default");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn fifo(self) -> Self {
        Self { pools: None, ..self }
    }

    /// Whether running tasks pause to let other jobs in. On by default.
    ///
    /// If a job has had less than its share of the CPU, a task of a job that has had more pauses at its next record and
    /// lends it the slot. Without this, a small job waits until one of a big job's tasks ends.
    ///
    /// ```
    /// // A task keeps its slot until it ends, however long other jobs have waited.
    /// let builder = tindra::Engine::builder().lending(false);
    /// ```
    pub fn lending(mut self, on: bool) -> Self {
        self.settings.lending = on;
        self
    }

    /// The tokio runtime for the sockets and timers of [async code](crate::services) in this process.
    /// By default the engine starts its own on first use.
    ///
    /// It needs its I/O and time drivers, and must keep running for as long as the engine does. So
    /// it should be a multi-threaded one, and not that of an actix worker.
    ///
    /// ```
    /// let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    /// let engine = tindra::Engine::builder().runtime(runtime.handle().clone()).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runtime(self, runtime: tokio::runtime::Handle) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// How many ended jobs [`status`](crate::status) keeps, and as many actions. The default is 1,000.
    ///
    /// Failures stay longer than the rest. Live jobs and the totals are tracked even with 0.
    ///
    /// ```
    /// let engine = tindra::Engine::builder().history(1).build()?;
    /// engine.range(0..10, 2).count().wait()?;
    /// engine.range(0..10, 2).count().wait()?;
    /// let status = engine.status();
    /// assert_eq!((status.jobs().len(), status.totals().jobs_succeeded()), (1, 2));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn history(self, jobs: usize) -> Self {
        Self { history: Some(jobs), ..self }
    }

    /// For the benchmark of what the status costs. Not part of the stable API.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn __without_status(self) -> Self {
        Self { history: None, ..self }
    }

    /// On a cluster, how long a task waits for a slot on the worker that has its data, and then as long again for one
    /// on the same machine. After that it runs anywhere. The default is 3 seconds.
    ///
    /// ```
    /// # use std::time::Duration;
    /// // Take any free slot at once.
    /// let builder = tindra::Engine::builder().locality_wait(Duration::ZERO);
    /// ```
    pub fn locality_wait(mut self, wait: Duration) -> Self {
        self.settings.locality_wait = wait;
        self
    }

    /// On a cluster that has lost all its workers, how long jobs wait for a new one before they
    /// fail. The default is 2 minutes.
    ///
    /// ```
    /// # use std::time::Duration;
    /// // Leave an autoscaler ten minutes to start a machine.
    /// let builder = tindra::Engine::builder().worker_wait(Duration::from_secs(600));
    /// ```
    pub fn worker_wait(mut self, wait: Duration) -> Self {
        self.settings.worker_wait = wait;
        self
    }

    /// On a cluster, whether a task that is far slower than the rest of its stage gets a second copy on another machine.
    /// The copy that finishes first counts, and the other is stopped. Off by default.
    ///
    /// ```
    /// // One slow machine need not hold up a job, but a task's side effects may happen twice.
    /// let builder = tindra::Engine::builder().speculation(true);
    /// ```
    pub fn speculation(mut self, on: bool) -> Self {
        self.settings.speculation = on;
        self
    }

    /// On a cluster, whether a worker on which tasks keep failing gets no more of them for a while. Off by default.
    ///
    /// ```
    /// // A task that has failed is tried again on another worker.
    /// let builder = tindra::Engine::builder().exclusion(true);
    /// ```
    pub fn exclusion(mut self, on: bool) -> Self {
        self.settings.exclusion = on;
        self
    }

    pub(crate) fn on_cluster(self, kind: ClusterKind, program: Arc<dyn WorkerProgram>) -> Self {
        Self { cluster: Some((kind, program)), ..self }
    }

    /// Starts the engine. It blocks while it connects to a cluster or waits for a state folder, if it has either.
    ///
    /// | It fails with | If |
    /// | --- | --- |
    /// | [`Invalid`](crate::ErrorKind::Invalid) | A setting is out of range, or the scratch folder does not exist |
    /// | [`Io`](crate::ErrorKind::Io) | A thread cannot be started, or the [state folder](Self::state_dir) cannot be opened |
    /// | [`Cluster`](crate::ErrorKind::Cluster) | The cluster cannot be reached |
    ///
    /// ```
    /// use tindra::{Engine, ErrorKind};
    ///
    /// assert!(Engine::builder().threads(1).build().is_ok());
    /// assert_eq!(Engine::builder().threads(0).build().unwrap_err().kind(), ErrorKind::Invalid);
    /// ```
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
