//! Where the user's futures run.
//!
//! tokio drives their sockets and timers, and whatever they spawn. The futures themselves are polled
//! in a lane for each pool, so one that blocks holds up no other pool's.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::Leftovers;
use tokio::runtime::{self, EnterGuard, Handle};

use crate::lanes::Lanes;
use crate::{Lane, ThreadPool, catch_panic};

const MAX_TOKIO_THREADS: usize = 8;

/// An engine's tokio runtime. It outlives the engine for as long as this is held.
pub struct Runtime {
    handle: Handle,
    /// `None` if it is the user's.
    own: Option<runtime::Runtime>,
    pub(crate) threads: ThreadPool,
    calls: Arc<Lanes>,
    /// Apart from the calls, since a scope may block until they are done.
    scopes: Arc<Lanes>,
}

impl Runtime {
    fn start(slots: usize, stack_size: usize, handle: Option<Handle>) -> Result<Self, String> {
        let build = || {
            runtime::Builder::new_multi_thread()
                .worker_threads(slots.min(MAX_TOKIO_THREADS))
                .thread_name("tindra-tokio")
                .thread_stack_size(stack_size)
                .on_thread_start(ThreadPool::adopt_this_thread)
                .enable_all()
                .build()
        };
        let (handle, own) = match handle {
            Some(handle) => (handle, None),
            None => {
                // tokio panics if the OS refuses a thread.
                let built = catch_panic(FailureKind::Io, build).map_err(|panic| panic.message)?;
                let own = built.map_err(|error| error.to_string())?;
                (own.handle().clone(), Some(own))
            }
        };
        let threads = ThreadPool::new("tindra-async", 1, usize::MAX, stack_size);
        // A pool whose lane is all stuck is then refused, and does not wait for ever.
        let lanes = || Lanes::new(&threads, Leftovers::pool_fill(slots));
        let this = Self { handle, own, calls: lanes(), scopes: lanes(), threads };
        this.threads.start().map_err(|error| error.to_string())?;
        Ok(this)
    }

    /// Makes it this thread's current runtime.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }

    /// Runs a task's calls to their end. They must not panic.
    pub fn spawn_calls(&self, pool: &Arc<str>, calls: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.calls.of(pool), calls);
    }

    /// Runs the body of a scope to its end. It must not panic.
    pub fn spawn_scope(&self, pool: &Arc<str>, body: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.scopes.of(pool), body);
    }

    fn spawn(&self, lane: Lane, future: impl Future<Output = ()> + Send + 'static) {
        let handle = self.handle.clone();
        let (runnable, task) = async_task::spawn(future, move |runnable: async_task::Runnable| {
            let handle = handle.clone();
            lane.spawn(move || {
                let _entered = handle.enter();
                runnable.run();
            });
        });
        task.detach();
        runnable.schedule();
    }
}

impl Drop for Runtime {
    // It may be dropped anywhere, so it waits for nothing.
    fn drop(&mut self) {
        self.threads.shut_down(Instant::now());
        if let Some(own) = self.own.take() {
            own.shutdown_background();
        }
    }
}

/// A runtime that is started on first use.
pub(crate) enum LazyRuntime {
    /// With the user's runtime, if that is to be used.
    Unstarted(Option<Handle>),
    Started(Arc<Runtime>),
    Stopped,
}

impl LazyRuntime {
    pub(crate) fn get(
        &mut self,
        slots: usize,
        stack_size: usize,
    ) -> Result<Arc<Runtime>, Box<Failure>> {
        let started = match self {
            Self::Started(runtime) => return Ok(Arc::clone(runtime)),
            Self::Stopped => return Err(Failure::shut_down().into()),
            Self::Unstarted(handle) => Runtime::start(slots, stack_size, handle.clone()),
        };
        let runtime = Arc::new(started.map_err(|error| {
            let message = format!(
                "cannot start the runtime for async code ({error}); raise the limits on threads and open files"
            );
            Failure::new(FailureKind::Io, message)
        })?);
        *self = Self::Started(Arc::clone(&runtime));
        Ok(runtime)
    }

    /// Ends the threads, and waits for them until `deadline`, unless the runtime is still in use.
    pub(crate) fn stop(this: &Mutex<Self>, deadline: Instant) {
        let before = std::mem::replace(&mut *this.lock(), Self::Stopped);
        if let Self::Started(runtime) = before
            && let Some(mut runtime) = Arc::into_inner(runtime)
        {
            runtime.threads.shut_down(deadline);
            if let Some(own) = runtime.own.take() {
                own.shutdown_timeout(deadline.saturating_duration_since(Instant::now()));
            }
        }
    }
}
