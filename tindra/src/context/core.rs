//! What datasets and actions share of their engine. Holding it keeps no thread running.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_executor::{Executor, TaskCode};
use tindra_lineage::{CodeId, JobId};
use tindra_scheduler_actor::{Clock, Event, Notice, Observer, dag};

use super::admission::Admission;
use super::backend::Backend;
use super::{PoolOptions, State, scope};
use crate::EngineId;
use crate::status::Monitor;

pub(crate) type PoolRule = dyn Fn(&str) -> PoolOptions + Send + Sync;

/// Makes an engine's empty place for a resource.
pub(crate) type Provider = dyn Fn() -> Arc<dyn Any + Send + Sync> + Send + Sync;
pub(crate) type Providers = HashMap<String, Arc<Provider>>;

pub(crate) struct Core {
    pub(crate) id: EngineId,
    pub(crate) executor: Arc<Executor>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) clock: Clock,
    pub(crate) backend: Backend,
    pub(crate) admission: Admission,
    pub(crate) parallelism: usize,
    pub(crate) max_attempts: u32,
    /// `None` puts every job in one FIFO pool.
    pub(crate) pools: Option<Arc<PoolRule>>,
    pub(crate) resources: HashMap<String, Arc<dyn Any + Send + Sync>>,
    /// The user's `Plans`, if the engine was given any.
    pub(crate) plans: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) state: Option<Arc<State>>,
    pub(crate) next_id: AtomicU64,
    pub(crate) next_job: AtomicU64,
}

impl Core {
    /// An id for a dataset, shuffle, code or endpoint. A plan gets the same ids on every worker.
    pub(crate) fn next_id(&self) -> u64 {
        scope::agreed(|| self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn next_job(&self) -> JobId {
        JobId(self.next_job.fetch_add(1, Ordering::Relaxed))
    }

    /// Tells the DAG scheduler something. Once it has stopped, there is nothing left to act on.
    pub(crate) fn post(&self, event: dag::Event) {
        if let Some(scheduler) = self.backend.scheduler() {
            let _ = scheduler.post(Event::Machine(event));
        }
    }

    pub(crate) fn notify(&self, notice: Notice) {
        self.monitor.notice(self.clock.now(), notice);
    }

    /// Lets tasks find `code`, on every worker if a plan is building it.
    pub(crate) fn register_code(
        self: &Arc<Self>,
        id: CodeId,
        code: Weak<dyn TaskCode>,
    ) -> Registration {
        self.executor.add_code(id, code);
        if let Some(driver) = self.backend.driver() {
            driver.set_plan(id, scope::current_call());
        }
        Registration { core: Arc::clone(self), entry: Registered::Code(id) }
    }

    /// Lets a cluster's workers reach `endpoint`.
    pub(crate) fn register_endpoint(
        self: &Arc<Self>,
        id: EndpointId,
        endpoint: Weak<dyn Endpoint>,
    ) -> Registration {
        if let Some(driver) = self.backend.driver() {
            driver.add_endpoint(id, endpoint);
        }
        Registration { core: Arc::clone(self), entry: Registered::Endpoint(id) }
    }
}

/// Takes an entry out of its registry when its owner goes.
pub(crate) struct Registration {
    pub(crate) core: Arc<Core>,
    entry: Registered,
}

enum Registered {
    Code(CodeId),
    Endpoint(EndpointId),
}

impl Drop for Registration {
    fn drop(&mut self) {
        let driver = self.core.backend.driver();
        match self.entry {
            Registered::Code(id) => {
                self.core.executor.remove_code(id);
                driver.inspect(|driver| driver.set_plan(id, None));
            }
            Registered::Endpoint(id) => {
                driver.into_iter().for_each(|driver| driver.remove_endpoint(id))
            }
        }
    }
}
