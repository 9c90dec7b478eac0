//! Limits on calls to a service, which all the tasks of a process share.

mod gate;
mod pace;
mod queue;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::gate::Gate;
pub use self::gate::Permit;
use self::queue::Asker;
use crate::{Calls, Runtime, Task};

/// What a limit allows, over all processes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    /// Tells it from other limits, in every process.
    pub name: Arc<str>,
    /// Calls in flight. At least 1.
    pub concurrency: usize,
    /// Calls begun in a second. Above 0.
    pub per_second: Option<f64>,
}

impl Quota {
    /// What starts the name of a limit that the user has named, so that it is no other's.
    pub const NAMED: &str = "named ";

    /// What the user knows it by.
    pub fn display_name(&self) -> &str {
        self.name.strip_prefix(Self::NAMED).unwrap_or("unnamed")
    }
}

/// The limits that are in use.
#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<Arc<str>, Arc<Gate>>>);

impl Gates {
    /// Those that a task has joined, or that have a call in flight.
    pub(crate) fn in_use(&self) -> Vec<Calls> {
        let gates = self.0.lock();
        gates.values().filter(|gate| Arc::strong_count(gate) > 1).map(|gate| gate.calls()).collect()
    }
}

/// One task's way through a limit.
pub struct Caller {
    gate: Arc<Gate>,
    asker: Asker,
}

impl Task {
    /// Joins the limit with the name of `quota`, which takes its numbers from now on.
    pub fn caller(&self, quota: &Quota, runtime: &Runtime) -> Caller {
        let mut gates = self.executor().gates.0.lock();
        if !gates.contains_key(&quota.name) {
            gates.retain(|_, gate| Arc::strong_count(gate) > 1 || gate.remembers_calls());
        }
        let new = || Gate::new(quota, &runtime.threads, self.executor().uplink().cloned());
        let gate = Arc::clone(gates.entry(Arc::clone(&quota.name)).or_insert_with(new));
        drop(gates);
        gate.set_quota(quota);
        let (stage, weight) = (self.stage(), self.job().limits.weight.unwrap_or(1));
        gate.count_caller(stage.job, 1);
        Caller { gate, asker: Asker { pool: Arc::clone(&stage.pool), weight, job: stage.job } }
    }
}

impl Caller {
    /// Waits for its turn.
    pub async fn admit(&self) -> Permit {
        self.gate.ask(&self.asker).await.expect("a gate answers all who wait")
    }

    /// Takes out of the queue those calls that were dropped while they waited.
    pub fn withdraw(&self) {
        self.gate.withdraw(&self.asker);
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.gate.count_caller(self.asker.job, -1);
    }
}
