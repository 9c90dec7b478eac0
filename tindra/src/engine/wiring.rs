//! Starts an engine's parts and connects them.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use tindra_eventloop::StartError;
use tindra_executor::remote::{Driver, InProcessCluster, Welcome};
use tindra_executor::transport::{Cluster, MemoryShare};
use tindra_executor::{Executor, Worker};
use tindra_lineage::{FailureKind, WorkerId};
use tindra_scheduler_actor::backend::{self, Report, WorkerSpec};
use tindra_scheduler_actor::{Clock, Inbox, Scheduler, Settings};
use tindra_store::StoreConfig;

use super::machine::default_budget;
use super::originals::offer_originals;
use super::{ClusterKind, Engine, EngineBuilder, Owner};
use crate::context::{Admission, Backend, Core, Providers, Reporter, WorkerProgram, Workers};
use crate::status::{Monitor, Setup};
use crate::{EngineId, Error};

/// Long enough that the round trip to the scheduler costs about 1%.
const BATCH_TIME: Duration = Duration::from_millis(4);

/// Long enough for a small job's other tasks to catch up. On a cluster, messages take longer than that.
const SLOT_KEEPING: Duration = Duration::from_millis(2);

fn sweep_scratch_once(executor: &Arc<Executor>) {
    static FIRST_ENGINE: Once = Once::new();
    FIRST_ENGINE.call_once(|| executor.sweep_scratch());
}

fn no_thread(error: impl fmt::Display) -> Error {
    let message = format!(
        "cannot start a thread ({error}), and an engine needs at least four; raise the limit on \
         processes and threads, which is `ulimit -u`, a container's `pids.max` or systemd's `TasksMax`"
    );
    Error::new(FailureKind::Io, message)
}

fn unreachable(error: impl fmt::Display) -> Error {
    Error::new(FailureKind::Cluster, error.to_string())
}

/// Where an engine's tasks will run.
enum Site {
    Threads,
    InProcess(usize, Arc<dyn WorkerProgram>),
    #[cfg(feature = "ray")]
    Ray(Box<tindra_ray::Connection>),
}

/// What a driver and a cluster's worker both have.
struct Parts {
    executor: Arc<Executor>,
    monitor: Arc<Monitor>,
    clock: Clock,
}

impl Parts {
    fn new(setup: &Welcome, watching: Setup) -> Self {
        let config = StoreConfig {
            slots: setup.slots,
            memory_limit: setup.memory_limit.unwrap_or_else(|| default_budget(setup.memory_share)),
            scratch_root: setup.scratch_root.clone().unwrap_or_else(env::temp_dir),
            encodes_everything: setup.encodes_everything,
        };
        let executor = Executor::new(config, setup.stack_size);
        let clock = Clock::start();
        Self {
            monitor: Monitor::new(clock, watching, executor.own_chores().clone()),
            executor,
            clock,
        }
    }
}

impl EngineBuilder {
    pub(super) fn start(self) -> Result<Engine, Error> {
        // Ray comes first, since it decides how much memory is the driver's.
        let (site, memory_share) = match &self.cluster {
            None => (Site::Threads, MemoryShare::ALL),
            Some((ClusterKind::InProcess(workers), program)) => {
                (Site::InProcess(*workers, Arc::clone(program)), MemoryShare::ALL)
            }
            #[cfg(feature = "ray")]
            Some((ClusterKind::Ray(address), _)) => {
                let connection = self.connect_to_ray(address)?;
                let memory_share = connection.memory();
                (Site::Ray(Box::new(connection)), memory_share)
            }
        };
        let slots =
            self.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
        let Self { history, max_queued_jobs, .. } = self;
        let watching = Setup { history, settings: self.scheduling(), max_queued_jobs };
        let parts = Parts::new(&Welcome { memory_share, ..self.welcome(slots) }, watching);
        let executor = Arc::clone(&parts.executor);
        self.runtime.iter().for_each(|runtime| executor.use_runtime(runtime.clone()));
        // Its threads would otherwise outlive an engine that failed to start.
        self.start_with(parts, site).inspect_err(|_| executor.shut_down(Instant::now()))
    }

    /// How each process is set up, but for what its node decides.
    fn welcome(&self, parallelism: usize) -> Welcome {
        Welcome {
            slots: parallelism,
            memory_limit: self.memory_limit,
            memory_share: MemoryShare::ALL,
            stack_size: self.stack_size,
            scratch_root: self.scratch_dir.clone(),
            encodes_everything: self.encode_everything,
            parallelism,
        }
    }

    fn start_with(self, parts: Parts, site: Site) -> Result<Engine, Error> {
        let (executor, slots) = (Arc::clone(&parts.executor), parts.executor.slots());
        executor.start().map_err(no_thread)?;
        sweep_scratch_once(&executor);
        let (scheduler, reporter, (workers, parallelism)) = match site {
            Site::Threads => {
                let connect =
                    |reporter: Arc<Reporter>| Arc::new(Worker::new(executor, BATCH_TIME, reporter));
                let (scheduler, reporter, worker) = self.start_scheduler(&parts, connect)?;
                worker.start().map_err(no_thread)?;
                let spare_threads = Worker::spare_threads(slots);
                let spec = WorkerSpec {
                    id: WorkerId(0),
                    host: "localhost".into(),
                    slots,
                    spare_threads,
                    batch_time: BATCH_TIME,
                };
                reporter.inbox.report(Report::WorkerAdded(spec.clone()));
                (scheduler, reporter, (Workers::Threads { worker, spec: spec.into() }, slots))
            }
            Site::InProcess(workers, program) => {
                let (scheduler, reporter, driver) = self.start_driver(&parts)?;
                let serve = move |port| program.serve(port);
                let cluster = InProcessCluster::start(workers, serve, driver.listener());
                let cluster = cluster.map_err(unreachable)?;
                let parallelism = self.attach(&driver, cluster.clone(), 0);
                let workers = Workers::Cluster { driver, in_process: Some(cluster) };
                (scheduler, reporter, (workers, parallelism))
            }
            #[cfg(feature = "ray")]
            Site::Ray(connection) => {
                let (scheduler, reporter, driver) = self.start_driver(&parts)?;
                let cluster = connection.listen(driver.listener(), move || executor.has_jobs());
                let cluster = Arc::new(cluster.map_err(unreachable)?);
                let parallelism = self.attach(&driver, cluster, self.reserved_slots());
                (scheduler, reporter, (Workers::Cluster { driver, in_process: None }, parallelism))
            }
        };
        let backend = Backend::Scheduled { scheduler: scheduler.poster(), reporter, workers };
        Ok(self.assemble(parts, backend, parallelism, Some(scheduler)))
    }

    fn scheduling(&self) -> Settings {
        let slot_keeping = if self.cluster.is_none() { SLOT_KEEPING } else { Duration::ZERO };
        Settings { slot_keeping, has_pools: self.pools.is_some(), ..self.settings.clone() }
    }

    fn start_scheduler<B: backend::Backend + 'static>(
        &self,
        parts: &Parts,
        connect: impl FnOnce(Arc<Reporter>) -> Arc<B>,
    ) -> Result<(Scheduler, Arc<Reporter>, Arc<B>), Error> {
        let mut reporter = None;
        let connect = |inbox: Inbox| connect(Arc::clone(reporter.insert(Reporter::new(inbox))));
        let started =
            Scheduler::start(self.scheduling(), parts.clock, parts.monitor.clone(), connect);
        let (scheduler, backend) = started.map_err(|error| match error {
            StartError::Thread(error) => no_thread(error),
            error => Error::io(error),
        })?;
        Ok((scheduler, reporter.expect("the scheduler connects before it starts"), backend))
    }

    fn start_driver(
        &self,
        parts: &Parts,
    ) -> Result<(Scheduler, Arc<Reporter>, Arc<Driver>), Error> {
        self.start_scheduler(parts, |reporter| {
            Driver::new(Arc::clone(&parts.executor), reporter.inbox.clone(), reporter)
        })
    }

    /// Returns the engine's parallelism.
    fn attach(&self, driver: &Driver, cluster: Arc<dyn Cluster>, reserved_slots: usize) -> usize {
        let parallelism = self.threads.unwrap_or(driver.early_slots().max(reserved_slots).max(1));
        offer_originals(driver);
        driver.attach(cluster, self.welcome(parallelism));
        parallelism
    }

    fn assemble(
        self,
        parts: Parts,
        backend: Backend,
        parallelism: usize,
        scheduler: Option<Scheduler>,
    ) -> Engine {
        let Parts { executor, monitor, clock } = parts;
        let admission =
            Admission::new(self.settings.max_running_jobs.saturating_add(self.max_queued_jobs));
        let max_attempts = self.max_attempts.unwrap_or(if self.cluster.is_some() { 4 } else { 1 });
        let (next_id, next_job) = Default::default();
        let core = Core {
            id: EngineId::random(),
            executor,
            monitor,
            clock,
            backend,
            admission,
            parallelism,
            max_attempts,
            pools: self.pools,
            plans: self.plans,
            resources: self.providers.into_iter().map(|(name, slot)| (name, slot())).collect(),
            state: self.state,
            next_id,
            next_job,
        };
        Engine(Arc::new(Owner::new(Arc::new(core), scheduler)))
    }
}

impl Engine {
    /// An engine for a cluster's worker, which only builds lineage.
    pub(crate) fn replica(welcome: &Welcome, providers: Providers) -> Self {
        let parts = Parts::new(welcome, Setup::default());
        sweep_scratch_once(&parts.executor);
        let builder = EngineBuilder { providers, ..EngineBuilder::default() };
        builder.assemble(parts, Backend::Replica, welcome.parallelism, None)
    }
}
