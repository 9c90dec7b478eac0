//! Runs what the waiter asks for with a job's results, away from the scheduler's thread.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tindra_executor::{ThreadPool, catch_panic};
use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::JobLabel;
use tindra_waiter::{ResultHandler, Winner};

use super::errand::Errand;
use crate::context::AdmissionTicket;

type Call = Mutex<dyn FnMut(Vec<Winner>) -> Result<(), Box<Failure>> + Send>;

/// What a handler does with the results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Makes one value of them.
    Merge,
    /// Publishes the job's output.
    Commit,
    /// Hands them to the user, who may block.
    Callback,
}

impl Role {
    fn describe(self) -> &'static str {
        match self {
            Self::Merge => "the merge",
            Self::Commit => "the commit",
            Self::Callback => "the result handler",
        }
    }
}

/// The waiter's end of a handler. The action owns the closure, so the scheduler's thread never
/// drops it.
pub(super) struct Handler {
    call: Weak<Call>,
    role: Role,
    errand: Arc<Errand>,
    threads: ThreadPool,
}

impl Handler {
    /// Returns the closure, which the action must keep alive, and the waiter's end.
    pub(super) fn start(
        ticket: &AdmissionTicket,
        label: JobLabel,
        role: Role,
        call: impl FnMut(Vec<Winner>) -> Result<(), Box<Failure>> + Send + 'static,
    ) -> (Arc<Call>, Arc<dyn ResultHandler>) {
        let call: Arc<Call> = Arc::new(Mutex::new(call));
        let errand = Errand::new(role.describe(), ticket, label);
        let threads = ticket.core.executor.handlers().clone();
        let handler = Self { call: Arc::downgrade(&call), role, errand, threads };
        (call, Arc::new(handler))
    }
}

impl ResultHandler for Handler {
    fn call(&self, winners: Vec<Winner>, done: Box<dyn FnOnce(Result<(), Failure>) + Send>) {
        let (call, errand) = (Weak::clone(&self.call), Arc::clone(&self.errand));
        self.threads.spawn(move || {
            let call = || (call.upgrade().ok_or_else(Failure::dropped)?.lock())(winners);
            let called = errand.run(|| catch_panic(FailureKind::HandlerFailed, call));
            done(called.flatten().map_err(|failure| *failure));
        });
    }

    fn on_given_up(&self) {
        self.errand.give_up();
    }

    fn commits(&self) -> bool {
        self.role == Role::Commit
    }
}
