//! How an engine ends: on request, or with its last handle.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tindra_executor::ThreadPool;
use tindra_lineage::Failure;
use tindra_scheduler_actor::Scheduler;
use tokio::sync::oneshot;

use super::Engine;
use crate::JobId;
use crate::context::{Core, Keeper};

/// How long tasks get to notice that they were killed. One that is stuck is then left behind.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the clones of an [`Engine`] own together.
pub(super) struct Owner {
    pub(super) core: Arc<Core>,
    /// `Some` for the handle of a queued job.
    pub(super) keeper: Option<Arc<Keeper>>,
    /// Locked while the engine is torn down, so that a second caller waits for the first.
    scheduler: Arc<Mutex<Option<Scheduler>>>,
}

impl Owner {
    pub(super) fn new(core: Arc<Core>, scheduler: Option<Scheduler>) -> Self {
        Self { core, keeper: None, scheduler: Arc::new(Mutex::new(scheduler)) }
    }

    /// Refuses new jobs at once, and returns the rest of the work, which blocks.
    fn close(&self, grace: Duration) -> impl FnOnce() -> Vec<JobId> + Send + use<> {
        let (core, scheduler) = (Arc::clone(&self.core), Arc::clone(&self.scheduler));
        core.admission.close();
        core.state.iter().flat_map(|state| &state.keeper).for_each(|keeper| keeper.on_shutdown());
        move || {
            core.admission.wait_until_empty(grace);
            let abandoned = core.admission.live();
            abandoned.iter().rev().for_each(|action| action.cancel(&core, Failure::shut_down()));
            let mut scheduler = scheduler.lock();
            if let Some(running) = scheduler.take() {
                drop(running);
                core.backend.shut_down(Instant::now() + PATIENCE);
                core.monitor.close();
                let queue = core.state.as_ref().and_then(|state| state.service());
                queue.inspect(|queue| queue.stop(Instant::now() + PATIENCE));
                core.executor.shut_down(Instant::now() + PATIENCE);
                core.state.as_ref().inspect(|state| state.close());
            }
            abandoned.iter().map(|action| action.id.into()).collect()
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A shutdown that is under way keeps its grace.
        if Arc::strong_count(&self.scheduler) > 1 || self.scheduler.lock().is_none() {
            return;
        }
        let tear_down = self.close(Duration::ZERO);
        // An async worker must not block, and one of our own threads cannot wait for itself.
        let is_ours = ThreadPool::owns_this_thread()
            || thread::current().name().is_some_and(|name| name.starts_with("tindra-"));
        if is_ours || tokio::runtime::Handle::try_current().is_ok() {
            in_background(|| drop(tear_down()));
        } else {
            tear_down();
        }
    }
}

/// If the OS refuses a thread, this one does the work after all.
fn in_background(work: impl FnOnce() + Send + 'static) {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || work.lock().take().map_or((), |work| work());
    if thread::Builder::new().name("tindra-shutdown".into()).spawn(run.clone()).is_err() {
        run();
    }
}

impl Engine {
    /// Refuses new jobs from now, gives the live ones `grace` to finish, and fails the rest with
    /// [`ShutDown`](crate::ErrorKind::ShutDown). It then removes the engine's threads and files.
    ///
    /// A [durable](crate::durable) job that is failed so is only suspended, and goes on after a restart.
    ///
    /// This goes on whether or not the result is awaited.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # use std::time::Duration;
    /// let endless = engine.range(0..u64::MAX, 1).filter(|n| std::hint::black_box(*n) == 7).count().submit()?;
    /// assert_eq!(engine.shutdown(Duration::from_millis(10)).wait(), [endless.id()]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn shutdown(&self, grace: Duration) -> Shutdown {
        let (sender, abandoned) = oneshot::channel();
        let tear_down = self.0.close(grace);
        in_background(|| drop(sender.send(tear_down())));
        Shutdown(abandoned)
    }
}

/// A shutdown under way. Resolves, once the engine is gone, to the ids of the abandoned actions.
#[derive(Debug)]
pub struct Shutdown(oneshot::Receiver<Vec<JobId>>);

impl Shutdown {
    /// Blocks until the engine is gone, and returns the ids of the actions that did not end in time. In async code,
    /// await this instead.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # use std::time::Duration;
    /// assert!(engine.shutdown(Duration::from_secs(30)).wait().is_empty()); // at once, since nothing runs
    /// assert_eq!(engine.range(0..10, 2).count().wait().unwrap_err().kind(), tindra::ErrorKind::ShutDown);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Vec<JobId> {
        crate::action::block_on(self)
    }
}

impl Future for Shutdown {
    type Output = Vec<JobId>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<JobId>> {
        Pin::new(&mut self.0).poll(context).map(Result::unwrap_or_default)
    }
}
