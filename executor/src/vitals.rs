//! How one process stands, for the status. A cluster's worker sends this to its driver.

use serde::{Deserialize, Serialize};
use tindra_lineage::JobId;
use tindra_store::MemoryUse;

use crate::{Executor, Quota};

/// What a process knows and the schedulers do not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// Its budget, and the use of that.
    pub memory: MemoryUse,
    /// The limits on calls that its tasks are using.
    pub calls: Vec<Calls>,
}

/// The use of one limit in one process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    /// The limit.
    pub quota: Quota,
    /// Calls that have begun and not ended.
    pub in_flight: usize,
    /// Calls that wait for their turn.
    pub waiting: usize,
    /// The jobs whose tasks are using it.
    pub jobs: Vec<JobId>,
}

impl Executor {
    /// How this process stands now.
    pub fn vitals(&self) -> Vitals {
        Vitals { memory: self.store().memory_use(), calls: self.gates.in_use() }
    }
}
