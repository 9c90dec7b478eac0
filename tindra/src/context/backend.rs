//! Where an engine's tasks run: on its own threads, or on a cluster.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use tindra_eventloop::Poster;
use tindra_executor::remote::{Attachment, Driver, InProcessCluster};
use tindra_executor::transport::Port;
use tindra_executor::{Executor, ReportSink, Worker, catch_panic};
use tindra_lineage::{Failure, FailureKind, ShuffleId, TaskId};
use tindra_scheduler_actor::backend::{
    Assignment, Launch, Report, RunNews, StageAttempt, TaskOutcome, WorkerSpec,
};
use tindra_scheduler_actor::{Event, Inbox};
use tindra_store::BlockError;

/// What a cluster's worker runs.
pub(crate) trait WorkerProgram: Send + Sync {
    /// Runs the driver's tasks until the driver is gone.
    fn serve(&self, port: Arc<dyn Port>);
}

pub(crate) enum Backend {
    Scheduled {
        scheduler: Poster<Event>,
        reporter: Arc<Reporter>,
        workers: Workers,
    },
    /// In a cluster's worker, which is told what to run.
    Replica,
}

#[cfg_attr(
    not(feature = "testing"),
    expect(dead_code, reason = "only injected faults replace a worker")
)]
pub(crate) enum Workers {
    Threads { worker: Arc<Worker>, spec: Mutex<WorkerSpec> },
    Cluster { driver: Arc<Driver>, in_process: Option<Arc<InProcessCluster>> },
}

impl Backend {
    pub(crate) fn scheduler(&self) -> Option<&Poster<Event>> {
        match self {
            Self::Scheduled { scheduler, .. } => Some(scheduler),
            Self::Replica => None,
        }
    }

    pub(crate) fn inbox(&self) -> Option<&Inbox> {
        match self {
            Self::Scheduled { reporter, .. } => Some(&reporter.inbox),
            Self::Replica => None,
        }
    }

    pub(crate) fn driver(&self) -> Option<&Driver> {
        match self {
            Self::Scheduled { workers: Workers::Cluster { driver, .. }, .. } => Some(driver),
            _ => None,
        }
    }

    /// The same on a cluster's driver and on its workers.
    pub(crate) fn is_cluster(&self) -> bool {
        !matches!(self, Self::Scheduled { workers: Workers::Threads { .. }, .. })
    }

    /// How many records a map task wrote to each bucket that has any.
    pub(crate) fn output_records(
        &self,
        executor: &Executor,
        shuffle: ShuffleId,
        partition: u32,
        task: TaskId,
    ) -> Result<Vec<(u32, u64)>, BlockError> {
        match self.driver() {
            Some(driver) => Ok(driver.output_records(shuffle, task)),
            None => executor.output_records(shuffle, partition, task),
        }
    }

    pub(crate) fn shut_down(&self, deadline: Instant) {
        match self {
            Self::Scheduled { workers: Workers::Threads { worker, .. }, .. } => {
                worker.shut_down(deadline)
            }
            Self::Scheduled { workers: Workers::Cluster { driver, .. }, .. } => driver.shut_down(),
            Self::Replica => {}
        }
    }
}

#[cfg(feature = "testing")]
impl Backend {
    pub(crate) fn set_fault_rule(&self, rule: Arc<FaultRule>) {
        if let Self::Scheduled { reporter, .. } = self {
            *reporter.fault_rule.write() = Some(rule);
        }
    }

    pub(crate) fn lose_output(&self, executor: &Executor, shuffle: ShuffleId, partition: u32) {
        match self.driver() {
            Some(driver) => driver.lose_output(shuffle, partition),
            None => executor.lose_output(shuffle, partition),
        }
    }

    pub(crate) fn lose_worker(&self, executor: &Executor) {
        use tindra_scheduler_actor::backend::WorkerLoss;
        match self {
            Self::Scheduled { reporter, workers: Workers::Threads { worker, spec }, .. } => {
                let mut spec = spec.lock();
                reporter.inbox.report(Report::WorkerLost(
                    spec.id,
                    WorkerLoss::Removed,
                    "a test removed it".into(),
                ));
                worker.kill_all();
                executor.store().clear();
                spec.id.0 += 1;
                reporter.inbox.report(Report::WorkerAdded(spec.clone()));
            }
            Self::Scheduled {
                workers: Workers::Cluster { in_process: Some(cluster), .. }, ..
            } => {
                cluster.replace_worker().expect("a test can start a thread");
            }
            _ => {}
        }
    }
}

type FaultRule = dyn Fn(&StageAttempt, Assignment) -> bool + Send + Sync;

/// Passes the news of runs to the scheduler, with any faults that a test has asked for.
pub(crate) struct Reporter {
    pub(crate) inbox: Inbox,
    fault_rule: RwLock<Option<Arc<FaultRule>>>,
}

impl Reporter {
    pub(crate) fn new(inbox: Inbox) -> Arc<Self> {
        Arc::new(Self { inbox, fault_rule: RwLock::default() })
    }
}

impl ReportSink for Reporter {
    fn review(&self, launch: &Launch, news: &mut RunNews) {
        let rule = self.fault_rule.read().clone();
        let (Some(rule), RunNews::Ended(reports)) = (rule, news) else {
            return;
        };
        let succeeded = launch
            .tasks
            .iter()
            .zip(reports)
            .filter(|(_, report)| matches!(report.outcome, TaskOutcome::Succeeded));
        for (assignment, report) in succeeded {
            let failure =
                match catch_panic(FailureKind::TaskFailed, || rule(&launch.attempt, *assignment)) {
                    Ok(false) => continue,
                    Ok(true) => {
                        Box::new(Failure::new(FailureKind::TaskFailed, "a test failed this task"))
                    }
                    Err(failure) => failure,
                };
            report.outcome = TaskOutcome::Failed(failure);
        }
    }

    fn report(&self, launch: &Launch, news: RunNews, _: Vec<(TaskId, Attachment)>) {
        self.inbox.report(Report::Run(launch.run, news));
    }
}
