//! The actions that are live: how many are let in, and the place that each holds.
//!
//! This is kept by action and not by job, so that an action of several jobs is neither refused
//! halfway nor missed by a cancellation that falls between two of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tindra_lineage::{Failure, FailureKind, JobId};

use super::{Control, Core, PoolOptions};

/// A full engine still admits up to this part of its limit, for pools that have less than their share.
const OVERFLOW_PART: usize = 8;
/// Each job that a pool has takes this many overflow places out of its reach, so that it leaves most.
const OVERFLOW_PER_JOB: usize = 8;

pub(crate) struct Admission {
    limit: usize,
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    live: BTreeMap<JobId, Arc<Control>>,
    by_pool: HashMap<Arc<str>, usize>,
    closed: bool,
}

/// An action's place, which it gives up on drop.
pub(crate) struct AdmissionTicket {
    pub(crate) core: Arc<Core>,
    pub(crate) control: Arc<Control>,
}

impl Admission {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default(), emptied: Condvar::new() }
    }

    pub(crate) fn live(&self) -> Vec<Arc<Control>> {
        self.state.lock().live.values().cloned().collect()
    }

    /// The action that has this job. Nearly always it is the first, whose id is the action's.
    pub(crate) fn find(&self, job: JobId) -> Option<Arc<Control>> {
        let first = self.state.lock().live.get(&job).cloned();
        first.or_else(|| self.live().into_iter().find(|action| action.has_job(job)))
    }

    /// Whether a pool with so many live actions may have another. A queued job is never turned
    /// out, so what one pool has taken beyond its share is made up to the others.
    fn has_place(&self, state: &State, in_pool: usize) -> bool {
        let Some(overflow) = state.live.len().checked_sub(self.limit) else {
            return true;
        };
        let share = self.limit / (state.by_pool.len() + usize::from(in_pool == 0));
        in_pool + 1 < share
            && overflow + in_pool * OVERFLOW_PER_JOB < self.limit.div_ceil(OVERFLOW_PART)
    }

    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
    }

    #[cfg(feature = "durable")]
    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(crate) fn wait_until_empty(&self, patience: Duration) {
        self.emptied.wait_while_for(
            &mut self.state.lock(),
            |state| !state.live.is_empty(),
            patience,
        );
    }
}

impl AdmissionTicket {
    pub(crate) fn request(
        core: &Arc<Core>,
        pool: &Arc<str>,
        options: &PoolOptions,
        tags: Vec<Arc<str>>,
    ) -> Result<Self, Box<Failure>> {
        let full = |what: &str, limit| {
            let message = format!(
                "{what} already has {limit} jobs running or queued, which is its limit; try again later"
            );
            Err(Box::new(Failure::new(FailureKind::Overloaded, message)))
        };
        let pool_limit = options.max_running_jobs.saturating_add(options.max_queued_jobs);
        let refusal = core.monitor.refusal(pool);
        let mut state = core.admission.state.lock();
        if let Some(failure) = state.closed.then(Failure::shut_down).or(refusal) {
            return Err(Box::new(failure));
        }
        let in_pool = state.by_pool.get(pool).copied().unwrap_or(0);
        if !core.admission.has_place(&state, in_pool) {
            return full("the engine", core.admission.limit);
        }
        if in_pool >= pool_limit {
            return full(&format!("the pool {pool:?}"), pool_limit);
        }
        state.by_pool.insert(Arc::clone(pool), in_pool + 1);
        let control = Control::new(core.next_job(), pool, tags);
        state.live.insert(control.id, Arc::clone(&control));
        Ok(Self { core: Arc::clone(core), control })
    }

    /// A ticket for an action within this one, which is a scope. It needs no place of its own.
    pub(crate) fn for_member(&self, tags: Vec<Arc<str>>) -> Result<Self, Box<Failure>> {
        let control = self.control.add_member(&self.core, tags)?;
        Ok(Self { core: Arc::clone(&self.core), control })
    }
}

impl Drop for AdmissionTicket {
    fn drop(&mut self) {
        if self.control.leave_scope() {
            return;
        }
        let mut state = self.core.admission.state.lock();
        state.live.remove(&self.control.id);
        let in_pool =
            state.by_pool.get_mut(&self.control.pool).expect("a ticket counts in its pool");
        *in_pool -= 1;
        if *in_pool == 0 {
            state.by_pool.remove(&self.control.pool);
        }
        if state.live.is_empty() {
            self.core.admission.emptied.notify_all();
        }
    }
}
