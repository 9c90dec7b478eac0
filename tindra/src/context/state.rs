//! An engine's hold on its state folder.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tindra_store::vault::Vault;

use super::runs::{Keeper, Runs};
use crate::status::DurableStatus;

/// What runs on a state folder for as long as its engine does: the queue.
pub(crate) trait StateService: Any + Send + Sync {
    /// Waits until `deadline` for its jobs, which have been told to stop, and takes no more.
    fn stop(&self, deadline: Instant);

    /// Lets go of the folder.
    fn close(&self);

    /// How the folder and the queue stand. It never waits for the disk.
    fn status(&self) -> DurableStatus;
}

pub(crate) struct State {
    pub(crate) vault: Arc<dyn Vault>,
    pub(crate) runs: Arc<Runs>,
    /// If the engine's whole life is one run.
    pub(crate) keeper: Option<Arc<Keeper>>,
    /// `None` once the engine has shut down.
    service: Mutex<Option<Arc<dyn StateService>>>,
}

#[cfg(feature = "durable")]
impl State {
    pub(crate) fn new(vault: Arc<dyn Vault>, is_one_run: bool) -> Arc<Self> {
        let (runs, keeper) = (Runs::new(Arc::clone(&vault)), is_one_run.then(Arc::default));
        Arc::new(Self { vault, runs, keeper, service: Mutex::default() })
    }

    pub(crate) fn set_service(&self, service: Arc<dyn StateService>) {
        *self.service.lock() = Some(service);
    }
}

impl State {
    pub(crate) fn service(&self) -> Option<Arc<dyn StateService>> {
        self.service.lock().clone()
    }

    /// The last step of a shutdown, so that little time is left in which a finished run could be killed.
    pub(crate) fn close(&self) {
        if let Some(Err(failure)) = self.keeper.as_ref().map(|it| it.finish(&*self.vault)) {
            tracing::warn!(failure.message, "the next run will be taken for this one, resumed");
        }
        let service = self.service.lock().take();
        service.inspect(|service| service.close());
    }
}
