//! The actions that are live: how many are let in, and how each is cancelled.
//!
//! This is kept by action and not by job, so that an action of several jobs is neither refused
//! halfway nor missed by a cancellation that falls between two of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tindra_lineage::{Failure, FailureKind, JobId};
use tindra_scheduler_actor::dag;

use super::{Core, PoolOptions};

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

/// A live action, as those who may cancel it see it.
pub(crate) struct Control {
    /// The id of its first job.
    pub(crate) id: JobId,
    pool: Arc<str>,
    pub(crate) tags: Vec<Arc<str>>,
    state: Mutex<Stand>,
}

enum Stand {
    /// With its latest job, if it has had one.
    Going(Option<JobId>),
    Cancelled(Box<Failure>),
}

/// An action's place, which it gives up on drop.
pub(crate) struct Ticket {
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

    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
    }

    pub(crate) fn wait_until_empty(&self, patience: Duration) {
        self.emptied.wait_while_for(
            &mut self.state.lock(),
            |state| !state.live.is_empty(),
            patience,
        );
    }
}

impl Ticket {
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
        let mut state = core.admission.state.lock();
        if state.closed {
            return Err(Box::new(Failure::shut_down()));
        }
        if state.live.len() >= core.admission.limit {
            return full("the engine", core.admission.limit);
        }
        let in_pool = state.by_pool.entry(Arc::clone(pool)).or_default();
        if *in_pool >= pool_limit {
            return full(&format!("the pool {pool:?}"), pool_limit);
        }
        *in_pool += 1;
        let control = Arc::new(Control {
            id: core.next_job(),
            pool: Arc::clone(pool),
            tags,
            state: Mutex::new(Stand::Going(None)),
        });
        state.live.insert(control.id, Arc::clone(&control));
        Ok(Self { core: Arc::clone(core), control })
    }

    /// Calls `submit` with an id for the action's next job, unless the action has been cancelled.
    /// A cancellation that races with this is posted after the job is.
    pub(crate) fn with_next_job<R>(
        &self,
        submit: impl FnOnce(JobId) -> R,
    ) -> Result<R, Box<Failure>> {
        match &mut *self.control.state.lock() {
            Stand::Cancelled(failure) => Err(failure.clone()),
            Stand::Going(latest) => {
                let id = if latest.is_some() { self.core.next_job() } else { self.control.id };
                Ok(submit(*latest.insert(id)))
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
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

impl Control {
    pub(crate) fn has_job(&self, job: JobId) -> bool {
        self.id == job || matches!(*self.state.lock(), Stand::Going(Some(latest)) if latest == job)
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| **own == *tag)
    }

    /// Fails if the action has been cancelled.
    pub(crate) fn check(&self) -> Result<(), Box<Failure>> {
        match &*self.state.lock() {
            Stand::Cancelled(failure) => Err(failure.clone()),
            Stand::Going(_) => Ok(()),
        }
    }

    /// Fails the action's job, and any that it would go on to.
    pub(crate) fn cancel(&self, core: &Core, failure: Failure) {
        let mut state = self.state.lock();
        if let Stand::Going(latest) = *state {
            latest.inspect(|job| core.post(dag::Event::JobCancelled(*job, failure.clone())));
            *state = Stand::Cancelled(Box::new(Failure { job: Some(self.id), ..failure }));
        }
    }
}
