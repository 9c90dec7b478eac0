//! Runs what the waiter asks for with a job's results, away from the scheduler's thread.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tindra_executor::{ThreadPool, catch_panic};
use tindra_lineage::{Failure, FailureKind};
use tindra_waiter::{ResultHandler, Winner};

use crate::context::Core;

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

/// The waiter's end of a handler. The action owns the closure, so the scheduler's thread never
/// drops it.
pub(super) struct Handler {
    call: Weak<Call>,
    role: Role,
    threads: ThreadPool,
}

impl Handler {
    /// Returns the closure, which the action must keep alive, and the waiter's end.
    pub(super) fn start(
        core: &Core,
        role: Role,
        call: impl FnMut(Vec<Winner>) -> Result<(), Box<Failure>> + Send + 'static,
    ) -> (Arc<Call>, Arc<dyn ResultHandler>) {
        let call: Arc<Call> = Arc::new(Mutex::new(call));
        let threads = match role {
            Role::Merge | Role::Commit => core.executor.handlers(),
            Role::Callback => core.executor.callbacks(),
        };
        let handler = Self { call: Arc::downgrade(&call), role, threads: threads.clone() };
        (call, Arc::new(handler))
    }
}

impl ResultHandler for Handler {
    fn call(&self, winners: Vec<Winner>, done: Box<dyn FnOnce(Result<(), Failure>) + Send>) {
        let call = Weak::clone(&self.call);
        self.threads.spawn(move || {
            let called = catch_panic(FailureKind::HandlerFailed, || {
                (call.upgrade().ok_or_else(Failure::dropped)?.lock())(winners)
            });
            done(called.flatten().map_err(|failure| *failure));
        });
    }

    fn commits(&self) -> bool {
        self.role == Role::Commit
    }
}
