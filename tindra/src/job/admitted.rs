//! An action that has been let in: by the engine, or by the scope that it was started in.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use tindra_executor::ThreadPool;
use tindra_lineage::Failure;
use tindra_scheduler_actor::{JobInfo, JobLabel, Pool, Time};
use tindra_store::{Account, Limits};
use tracing::{Dispatch, Span};

use super::progress::Forecast;
use super::{Options, Tracker};
use crate::Error;
use crate::context::{AdmissionTicket, Core, PoolOptions};
use crate::error::invalid;
use crate::reuse::DurableAction;

static DEFAULT_POOL: LazyLock<Arc<str>> = LazyLock::new(|| "default".into());

thread_local! {
    /// The scope whose body this thread is polling.
    static SCOPE: RefCell<Option<Arc<Admitted>>> = const { RefCell::new(None) };
}

pub(super) struct Admitted {
    pub(super) ticket: AdmissionTicket,
    pub(super) options: Options,
    pub(super) terms: Terms,
    /// Where it was submitted from, so that a request's trace shows its jobs.
    pub(super) trace: (Dispatch, Span),
    /// `None` if nobody can ask how far it has come.
    pub(super) tracker: Option<Arc<Tracker>>,
    pub(super) forecast: Mutex<Forecast>,
    /// Once it has had a job on durable lineage.
    pub(super) durable: OnceLock<Arc<DurableAction>>,
    /// Keeps a plan's call known to the workers.
    _origin: Option<Box<dyn Send + Sync>>,
    /// Keeps the scope's place for as long as this runs.
    scope: Option<Arc<Admitted>>,
    has_ended: AtomicBool,
}

impl Drop for Admitted {
    fn drop(&mut self) {
        if !*self.has_ended.get_mut() {
            let control = &self.ticket.control;
            let cut_short = || control.check().map_or_else(|it| *it, |()| Failure::dropped());
            self.announce_end((!control.is_lingering()).then(cut_short).as_ref());
        }
    }
}

/// What an action's jobs may have, and by when they must end.
pub(super) struct Terms {
    pub(super) pool: Arc<Pool>,
    pub(super) limits: Limits,
    pub(super) account: Arc<Account>,
    pub(super) deadline: Option<Time>,
}

impl Admitted {
    pub(super) fn new(
        core: &Arc<Core>,
        origin: Option<Box<dyn Send + Sync>>,
        mut options: Options,
        is_watched: bool,
    ) -> Result<Self, Error> {
        let scope = SCOPE.with_borrow(Clone::clone);
        let scope = scope.filter(|scope| Arc::ptr_eq(&scope.ticket.core, core));
        let deadline = options.timeout.map(|timeout| core.clock.now() + timeout);
        let (ticket, terms) = match &scope {
            Some(scope) => scope.admit_member(&mut options, deadline)?,
            None => admit_alone(core, &mut options, deadline)?,
        };
        let scope_tracker = scope.as_ref().and_then(|scope| scope.tracker.clone());
        let this = Self {
            ticket,
            options,
            terms,
            trace: (tracing::dispatcher::get_default(Dispatch::clone), Span::current()),
            tracker: (is_watched || scope_tracker.is_some())
                .then(|| Tracker::within(scope_tracker)),
            forecast: Mutex::default(),
            durable: OnceLock::new(),
            _origin: origin,
            scope,
            has_ended: AtomicBool::new(false),
        };
        if this.scope.is_none() {
            core.monitor.on_action_admitted(this.describe());
        }
        Ok(this)
    }

    /// Describes it as if it were one job.
    pub(super) fn describe(&self) -> JobInfo {
        let (control, Options { action, location, name, .. }) =
            (&self.ticket.control, &self.options);
        JobInfo {
            id: control.id,
            action: control.outermost(),
            label: JobLabel { action, location, name: name.clone() },
            pool: Arc::clone(&self.terms.pool),
            tags: control.tags.clone(),
            prepares: None,
            memory_limit: self.terms.limits.job,
            queued_bytes: 0,
        }
    }

    /// Takes what its caller is about to be given.
    pub(super) fn on_outcome(self: &Arc<Self>, error: Option<&Error>) {
        // Whatever else holds it goes on: a stream, or a scope's detached actions.
        if error.is_none() && Arc::strong_count(self) > 1 {
            return self.ticket.control.linger();
        }
        self.announce_end(error.map(Error::failure));
    }

    fn announce_end(&self, failure: Option<&Failure>) {
        self.has_ended.store(true, Ordering::Relaxed);
        if self.scope.is_none() {
            self.ticket.core.monitor.on_action_ended(self.ticket.control.id, failure);
        }
    }

    /// Has the actions that `poll` starts join this one. It must not panic.
    pub(super) fn enclose<R>(self: &Arc<Self>, poll: impl FnOnce() -> R) -> R {
        let outer = SCOPE.replace(Some(Arc::clone(self)));
        let output = poll();
        SCOPE.set(outer);
        output
    }

    fn admit_member(
        &self,
        options: &mut Options,
        deadline: Option<Time>,
    ) -> Result<(AdmissionTicket, Terms), Error> {
        let (ticket, own) = (self.ticket.for_member(mem::take(&mut options.tags))?, &self.terms);
        options.name = self.options.name.clone().or(options.name.take());
        options.max_attempts = options.max_attempts.or(self.options.max_attempts);
        // The scope's budget is for all its actions together.
        let limits = Limits { job: own.limits.job.or(options.memory_limit), ..own.limits };
        let account = match own.limits.job {
            Some(_) => Arc::clone(&own.account),
            None => ticket.core.executor.store().job_account(&own.pool.name, limits),
        };
        let deadline = own.deadline.into_iter().chain(deadline).min();
        Ok((ticket, Terms { pool: Arc::clone(&own.pool), limits, account, deadline }))
    }
}

fn admit_alone(
    core: &Arc<Core>,
    options: &mut Options,
    deadline: Option<Time>,
) -> Result<(AdmissionTicket, Terms), Error> {
    if ThreadPool::owns_this_thread() {
        let message = "a job cannot be started from inside a task, a call or a result handler, where waiting for it \
                       could hang the engine; use a join, or run it first and broadcast its result";
        return Err(invalid(message).into());
    }
    let (name, settings) = match &core.pools {
        Some(rule) => {
            let name = options.pool.take().unwrap_or_else(|| Arc::clone(&DEFAULT_POOL));
            let settings = rule(&name);
            (name, settings)
        }
        None => (Arc::clone(&DEFAULT_POOL), PoolOptions::new().fifo().max_running_jobs(usize::MAX)),
    };
    let limits = Limits {
        pool: settings.memory_limit,
        job: options.memory_limit,
        weight: Some(settings.weight),
    };
    let ticket = AdmissionTicket::request(core, &name, &settings, mem::take(&mut options.tags))?;
    let account = core.executor.store().job_account(&name, limits);
    Ok((ticket, Terms { pool: Arc::new(settings.named(name)), limits, account, deadline }))
}
