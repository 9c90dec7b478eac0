//! How a live action is cancelled, and with a scope the actions within it.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use tindra_lineage::{Failure, JobId};
use tindra_scheduler_actor::dag;
use tokio::sync::Notify;

use super::Core;

/// A live action, as those who may cancel it see it.
pub(crate) struct Control {
    /// The id of its first job.
    pub(crate) id: JobId,
    pub(crate) pool: Arc<str>,
    pub(crate) tags: Vec<Arc<str>>,
    state: Mutex<Stand>,
    changed: Notify,
    scope: Option<Arc<Control>>,
    /// If it is a scope, the live actions within it. Locked after `state`.
    members: Mutex<BTreeMap<JobId, Arc<Control>>>,
    /// How many outputs it and those have in each phase.
    outputs: [AtomicUsize; 2],
    /// Whether its caller has had a result, and it goes on.
    is_lingering: AtomicBool,
}

enum Stand {
    /// With its latest job, if it has had one.
    Going(Option<JobId>),
    Cancelled(Box<Failure>),
}

/// What a scope that is cancelled may have to wait for.
#[derive(Clone, Copy)]
pub(crate) enum OutputPhase {
    /// From before it is staged until it is committed or taken away.
    Unsettled,
    Committing,
}

/// Counts an output in the scopes round its action, until this is dropped.
pub(crate) struct OutputGuard(Option<Arc<Control>>, OutputPhase);

impl Control {
    pub(super) fn new(id: JobId, pool: &Arc<str>, tags: Vec<Arc<str>>) -> Arc<Self> {
        Self::within(None, id, pool, tags)
    }

    fn within(
        scope: Option<Arc<Self>>,
        id: JobId,
        pool: &Arc<str>,
        tags: Vec<Arc<str>>,
    ) -> Arc<Self> {
        let (changed, members, outputs, is_lingering) = Default::default();
        let (pool, state) = (Arc::clone(pool), Mutex::new(Stand::Going(None)));
        Arc::new(Self { id, pool, tags, state, changed, scope, members, outputs, is_lingering })
    }

    /// Calls `submit` with an id for the action's next job, unless the action has been cancelled.
    /// A cancellation that races with this is posted after the job is.
    pub(crate) fn with_next_job<R>(
        &self,
        core: &Core,
        submit: impl FnOnce(JobId) -> R,
    ) -> Result<R, Box<Failure>> {
        match &mut *self.state.lock() {
            Stand::Cancelled(failure) => Err(failure.clone()),
            Stand::Going(latest) => {
                let id = if latest.is_some() { core.next_job() } else { self.id };
                Ok(submit(*latest.insert(id)))
            }
        }
    }

    pub(super) fn add_member(
        self: &Arc<Self>,
        core: &Core,
        mut tags: Vec<Arc<str>>,
    ) -> Result<Arc<Self>, Box<Failure>> {
        tags.retain(|tag| !self.tags.contains(tag));
        tags.extend(self.tags.iter().cloned());
        self.with_next_job(core, |id| {
            let member = Self::within(Some(Arc::clone(self)), id, &self.pool, tags);
            self.members.lock().insert(id, Arc::clone(&member));
            member
        })
    }

    /// Says whether it was in one.
    pub(super) fn leave_scope(&self) -> bool {
        self.scope.as_ref().inspect(|scope| drop(scope.members.lock().remove(&self.id))).is_some()
    }

    fn members(&self) -> Vec<Arc<Self>> {
        self.members.lock().values().cloned().collect()
    }

    fn with_scopes(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |action| action.scope.as_deref())
    }

    /// The id of the outermost scope round it, or else its own.
    pub(crate) fn outermost(&self) -> JobId {
        self.with_scopes().last().unwrap_or(self).id
    }

    pub(crate) fn linger(&self) {
        self.is_lingering.store(true, SeqCst);
    }

    pub(crate) fn is_lingering(&self) -> bool {
        self.is_lingering.load(SeqCst)
    }

    pub(crate) fn has_job(&self, job: JobId) -> bool {
        let is_latest = matches!(*self.state.lock(), Stand::Going(Some(latest)) if latest == job);
        self.id == job || is_latest || self.members().iter().any(|member| member.has_job(job))
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| **own == *tag)
            || self.members().iter().any(|member| member.has_tag(tag))
    }

    pub(crate) fn enter(self: &Arc<Self>, phase: OutputPhase) -> OutputGuard {
        self.with_scopes()
            .for_each(|action| _ = action.outputs[phase as usize].fetch_add(1, SeqCst));
        OutputGuard(Some(Arc::clone(self)), phase)
    }

    pub(crate) fn has_output(&self, phase: OutputPhase) -> bool {
        self.outputs[phase as usize].load(SeqCst) > 0
    }

    /// Fails if the action has been cancelled.
    pub(crate) fn check(&self) -> Result<(), Box<Failure>> {
        match &*self.state.lock() {
            Stand::Cancelled(failure) => Err(failure.clone()),
            Stand::Going(_) => Ok(()),
        }
    }

    /// Resolves, to why, once the action is cancelled.
    pub(crate) async fn cancelled(&self) -> Box<Failure> {
        self.cancelled_and(|| true).await
    }

    /// The same, but not before every output within it is committed or taken away.
    pub(crate) async fn given_up(&self) -> Box<Failure> {
        self.cancelled_and(|| !self.has_output(OutputPhase::Unsettled)).await
    }

    async fn cancelled_and(&self, holds: impl Fn() -> bool) -> Box<Failure> {
        loop {
            let changed = self.changed.notified();
            match self.check() {
                Err(failure) if holds() => return failure,
                _ => changed.await,
            }
        }
    }

    /// Fails the action's job, and any that it would go on to.
    pub(crate) fn cancel(&self, core: &Core, failure: Failure) {
        let mut state = self.state.lock();
        if let Stand::Going(latest) = *state {
            latest.inspect(|job| core.post(dag::Event::JobCancelled(*job, failure.clone())));
            *state = Stand::Cancelled(Box::new(Failure { job: Some(self.id), ..failure.clone() }));
        }
        drop(state);
        // Nobody may be polling it, to hear of this.
        if self.is_lingering() && self.scope.is_none() {
            core.monitor.on_action_ended(self.id, Some(&failure));
        }
        // Newest first, so that no queued job starts in the place of one that was just cancelled.
        self.members().iter().rev().for_each(|member| member.cancel(core, failure.clone()));
        self.changed.notify_waiters();
    }
}

impl OutputGuard {
    /// Leaves the output counted. It was committed after a cancellation, and the body of a scope
    /// must be left to hear of that, which may take several polls.
    pub(crate) fn until_heard(mut self) {
        self.0 = None;
    }
}

impl Drop for OutputGuard {
    fn drop(&mut self) {
        for action in self.0.iter().flat_map(|action| action.with_scopes()) {
            action.outputs[self.1 as usize].fetch_sub(1, SeqCst);
            action.changed.notify_waiters();
        }
    }
}
