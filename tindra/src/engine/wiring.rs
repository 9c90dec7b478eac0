//! Starts an engine's parts and connects them.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};
use tindra_eventloop::StartError;
use tindra_executor::remote::{Driver, InProcessCluster, Welcome};
use tindra_executor::transport::Cluster;
use tindra_executor::{Executor, Worker};
use tindra_lineage::{FailureKind, WorkerId};
use tindra_scheduler_actor::backend::{self, Report, WorkerSpec};
use tindra_scheduler_actor::{Clock, Inbox, Scheduler, Settings};
use tindra_store::StoreConfig;

use super::{ClusterKind, Engine, EngineBuilder, Owner};
use crate::Error;
use crate::context::{Admission, Backend, Core, Providers, Reporter, WorkerProgram, Workers};
use crate::status::Monitor;

/// Long enough that the round trip to the scheduler costs about 1%.
const BATCH_TIME: Duration = Duration::from_millis(4);

/// Long enough for a small job's other tasks to catch up. On a cluster, messages take longer than that.
const SLOT_KEEPING: Duration = Duration::from_millis(2);

/// Half of what the container, or else the machine, has.
static DEFAULT_MEMORY: LazyLock<usize> = LazyLock::new(|| {
    let total = total_memory().unwrap_or(1 << 30);
    usize::try_from(total / 2).unwrap_or(usize::MAX / 2).max(16 << 20)
});

fn total_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let (this, nothing) =
        (ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing().without_tasks());
    system.refresh_processes_specifics(this, false, nothing);
    // This process's own cgroup, since a service's limit is not at the root.
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}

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

/// What a driver and a cluster's worker both have.
struct Parts {
    executor: Arc<Executor>,
    monitor: Arc<Monitor>,
    clock: Clock,
}

impl Parts {
    fn new(
        slots: usize,
        memory_limit: Option<usize>,
        scratch_root: Option<PathBuf>,
        encodes_everything: bool,
        history: usize,
    ) -> Self {
        let memory_limit = memory_limit.unwrap_or_else(|| *DEFAULT_MEMORY);
        let executor = Executor::new(StoreConfig {
            slots,
            memory_limit,
            scratch_root: scratch_root.unwrap_or_else(env::temp_dir),
            encodes_everything,
        });
        let clock = Clock::start();
        Self {
            monitor: Monitor::new(clock, history, executor.own_chores().clone()),
            executor,
            clock,
        }
    }
}

impl EngineBuilder {
    pub(super) fn start(self) -> Result<Engine, Error> {
        let slots =
            self.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
        let parts = Parts::new(
            slots,
            self.memory_limit,
            self.scratch_dir.clone(),
            self.encode_everything,
            self.history,
        );
        let executor = Arc::clone(&parts.executor);
        self.runtime.iter().for_each(|runtime| executor.use_runtime(runtime.clone()));
        // Its threads would otherwise outlive an engine that failed to start.
        self.start_with(parts).inspect_err(|_| executor.shut_down(Instant::now()))
    }

    fn start_with(self, parts: Parts) -> Result<Engine, Error> {
        let (executor, slots) = (Arc::clone(&parts.executor), parts.executor.slots());
        executor.start().map_err(no_thread)?;
        sweep_scratch_once(&executor);
        let (scheduler, reporter, (workers, parallelism)) = match &self.cluster {
            None => {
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
            Some((kind, program)) => {
                let connect = |reporter: Arc<Reporter>| {
                    Driver::new(executor, reporter.inbox.clone(), reporter)
                };
                let (scheduler, reporter, driver) = self.start_scheduler(&parts, connect)?;
                (scheduler, reporter, self.join_cluster(kind, program, driver)?)
            }
        };
        let backend = Backend::Scheduled { scheduler: scheduler.poster(), reporter, workers };
        Ok(self.assemble(parts, backend, parallelism, Some(scheduler)))
    }

    fn start_scheduler<B: backend::Backend + 'static>(
        &self,
        parts: &Parts,
        connect: impl FnOnce(Arc<Reporter>) -> Arc<B>,
    ) -> Result<(Scheduler, Arc<Reporter>, Arc<B>), Error> {
        let mut reporter = None;
        let connect = |inbox: Inbox| connect(Arc::clone(reporter.insert(Reporter::new(inbox))));
        let slot_keeping = if self.cluster.is_none() { SLOT_KEEPING } else { Duration::ZERO };
        let started = Scheduler::start(
            Settings { slot_keeping, has_pools: self.pools.is_some(), ..self.settings.clone() },
            parts.clock,
            parts.monitor.clone(),
            connect,
        );
        let (scheduler, backend) = started.map_err(|error| match error {
            StartError::Thread(error) => no_thread(error),
            error => Error::io(error),
        })?;
        Ok((scheduler, reporter.expect("the scheduler connects before it starts"), backend))
    }

    fn join_cluster(
        &self,
        kind: &ClusterKind,
        program: &Arc<dyn WorkerProgram>,
        driver: Arc<Driver>,
    ) -> Result<(Workers, usize), Error> {
        let unreachable =
            |error: &dyn fmt::Display| Error::new(FailureKind::Cluster, error.to_string());
        let (cluster, in_process): (Arc<dyn Cluster>, _) = match kind {
            ClusterKind::InProcess(workers) => {
                let program = Arc::clone(program);
                let started = InProcessCluster::start(
                    *workers,
                    move |port| program.serve(port),
                    driver.listener(),
                );
                let cluster = started.map_err(|error| unreachable(&error))?;
                (cluster.clone(), Some(cluster))
            }
            #[cfg(feature = "ray")]
            ClusterKind::Ray(address) => (
                Arc::new(
                    tindra_ray::connect(address, driver.listener())
                        .map_err(|error| unreachable(&error))?,
                ),
                None,
            ),
        };
        let parallelism = self.threads.unwrap_or(driver.early_slots().max(1));
        let (memory_limit, scratch_root) = (self.memory_limit, self.scratch_dir.clone());
        driver.attach(
            cluster,
            Welcome {
                slots: 0,
                memory_limit,
                scratch_root,
                encodes_everything: self.encode_everything,
                parallelism,
            },
        );
        Ok((Workers::Cluster { driver, in_process }, parallelism))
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
        let parts = Parts::new(
            welcome.slots,
            welcome.memory_limit,
            welcome.scratch_root.clone(),
            welcome.encodes_everything,
            0,
        );
        sweep_scratch_once(&parts.executor);
        let builder = EngineBuilder { providers, ..EngineBuilder::default() };
        builder.assemble(parts, Backend::Replica, welcome.parallelism, None)
    }
}
