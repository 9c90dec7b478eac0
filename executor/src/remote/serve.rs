//! A worker's main loop.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tindra_lineage::{DatasetId, Failure, WorkerId};
use tindra_scheduler_actor::backend::{Backend, Launch, StageAttempt};
use tindra_store::codec;
use tracing::Span;

use super::driver::BATCH_TIME;
use super::pulse::Pulse;
use super::wire::{AttemptId, ToWorker, Welcome};
use super::{EndpointId, Uplink};
use crate::transport::Port;
use crate::{Executor, JobScope, Worker};

/// A worker's copy of the driver's lineage.
pub trait Replica: Send + Sync {
    /// Where it registers its code.
    fn executor(&self) -> &Arc<Executor>;

    /// Makes sure that a plan call has been repeated here, and with it those that it builds on.
    fn replay(&self, call: EndpointId) -> Result<(), Box<Failure>>;

    /// Drops what it holds of an endpoint.
    fn forget(&self, endpoint: EndpointId);
}

/// Runs the driver's tasks until the driver is gone.
pub fn serve(port: Arc<dyn Port>, make_replica: impl FnOnce(&Welcome) -> Arc<dyn Replica>) {
    let mut messages = std::iter::from_fn(|| codec::decode_message(&port.receive()?).ok());
    let Some(ToWorker::Welcome(welcome)) = messages.next() else {
        return;
    };
    let replica = make_replica(&welcome);
    let executor = Arc::clone(replica.executor());
    let uplink =
        Arc::clone(executor.uplink.get_or_init(|| Arc::new(Uplink::new(Arc::clone(&port)))));
    let worker = Worker::new(Arc::clone(&executor), BATCH_TIME, uplink.clone());
    let pulse = match worker.start().and_then(|()| Pulse::start(executor.clone(), uplink.clone())) {
        Ok(pulse) => pulse,
        Err(error) => {
            return tracing::error!(%error, "a worker could not start a thread, and leaves the cluster");
        }
    };
    let mut server = Server { replica, executor, uplink, worker, pulse, attempts: HashMap::new() };
    messages.for_each(|message| server.on_message(message));
    server.uplink.close();
    let deadline = Instant::now() + Duration::from_millis(500);
    server.worker.shut_down(deadline);
    server.executor.shut_down(deadline);
}

struct Server {
    replica: Arc<dyn Replica>,
    executor: Arc<Executor>,
    uplink: Arc<Uplink>,
    worker: Worker,
    pulse: Pulse,
    attempts: HashMap<AttemptId, (Arc<StageAttempt>, Option<EndpointId>)>,
}

impl Server {
    fn on_message(&mut self, message: ToWorker) {
        match message {
            ToWorker::Welcome(_) => {}
            ToWorker::Attempt { attempt, plan, limits, stores } => {
                for (writer, store) in stores {
                    self.uplink.stores.insert(writer, store);
                }
                if self.executor.job(attempt.job).is_none() {
                    let account = self.executor.store().job_account(&attempt.pool, limits);
                    self.executor
                        .add_job(attempt.job, JobScope::new(account, limits, None, Span::none()));
                }
                self.attempts.insert((attempt.stage, attempt.number), (attempt, plan));
            }
            ToWorker::Launch(run, attempt, tasks) => {
                let (attempt, plan) = self.attempts[&attempt].clone();
                let replica = Arc::clone(&self.replica);
                // Only the driver knows this worker's id, and only it needs to.
                let launch = Launch::new(run, WorkerId(0), attempt, tasks);
                self.pulse.watch(&launch);
                self.worker
                    .launch(launch, move || plan.map_or(Ok(()), |call| replica.replay(call)));
            }
            ToWorker::Retire(attempts, jobs) => {
                attempts.iter().for_each(|attempt| drop(self.attempts.remove(attempt)));
                jobs.into_iter().for_each(|job| self.executor.remove_job(job));
            }
            ToWorker::Removed(writer) => drop(self.uplink.stores.remove(&writer)),
            ToWorker::Command(command) => self.worker.send(command),
            ToWorker::Reply(number, reply) => self.uplink.on_reply(number, reply),
            ToWorker::Switch(dataset, on) => drop(self.uplink.switches.insert(dataset, on)),
            ToWorker::Forget(endpoint) => {
                self.uplink.switches.remove(&DatasetId(endpoint.0));
                let replica = Arc::clone(&self.replica);
                self.executor.own_chores().spawn(move || replica.forget(endpoint));
            }
        }
    }
}
