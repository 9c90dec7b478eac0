//! The handle of a submitted action.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};

use async_task::{Runnable, Task};
use futures_util::FutureExt;
use tindra_lineage::Failure;

use super::JobWatcher;
use super::watcher::Watched;
use crate::job::Runner;
use crate::{Error, JobId, Progress};

/// A running action. Await it, or [`wait`](Self::wait) for it. It always resolves.
///
/// Dropping it cancels the action, unless it is [detached](Self::detach).
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let handle = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two()).count().submit()?;
/// let watcher = handle.watch();
/// drop(handle);
/// assert_eq!(watcher.wait().unwrap_err().kind(), tindra::ErrorKind::Cancelled);
/// # Ok::<(), tindra::Error>(())
/// ```
#[must_use = "dropping a handle cancels its job; call `detach` to let it run"]
pub struct JobHandle<R> {
    /// `None` once detached.
    task: Option<Task<Result<R, Error>>>,
    pub(super) watcher: JobWatcher,
}

/// Polls `future` here until it first waits, and from then on on the engine's threads.
pub(super) fn drive<R: Send + 'static>(
    action: &Watched,
    future: impl Future<Output = R> + Send + 'static,
) -> Task<R> {
    let chores = action.core.executor.chores(&action.control.pool);
    let (runnable, task) = async_task::spawn(future, move |runnable: Runnable| {
        chores.spawn(|| {
            runnable.run();
        });
    });
    runnable.run();
    task
}

impl<R: Send + 'static> JobHandle<R> {
    pub(super) fn spawn<F>(runner: Runner, run: impl FnOnce(Runner) -> F) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let (watcher, announce) = JobWatcher::new(Watched::of(&runner));
        // The user's destructors run within the action, and the handle must resolve even if one panics.
        let announced = AssertUnwindSafe(run(runner)).catch_unwind().map(move |outcome| {
            let outcome = outcome.unwrap_or_else(|_| Err(Error::in_destructor()));
            announce(outcome.as_ref().map(drop).map_err(Error::clone));
            outcome
        });
        Self { task: Some(drive(watcher.action(), announced)), watcher }
    }

    /// Calls `then` with its outcome, and with why it was cancelled if it was, on one of the engine's threads.
    #[cfg(feature = "durable")]
    pub(crate) fn then(
        self,
        then: impl FnOnce(Result<R, Error>, Option<Box<Failure>>) + Send + 'static,
    ) {
        let action = self.watcher.action().clone();
        let control = std::sync::Arc::clone(&action.control);
        drive(&action, self.map(move |outcome| then(outcome, control.check().err()))).detach();
    }

    /// Gives the action to a watcher that also keeps its result, for all its clones to read.
    /// Dropping the last of them cancels the action.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let job = engine.range(0..4, 2).sum().submit()?.share();
    /// assert_eq!(job.clone().wait()?, 6);
    /// assert!(matches!(job.result(), Some(Ok(6))));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn share(self) -> JobWatcher<R>
    where
        R: Sync,
    {
        let (watcher, announce) = JobWatcher::new(self.watcher.action().clone());
        drive(watcher.action(), self.map(announce)).detach();
        watcher.owning()
    }
}

impl<R> JobHandle<R> {
    /// The id of the action's first job, which stands for all of it in
    /// [`Engine::cancel_job`](crate::Engine::cancel_job).
    pub fn id(&self) -> JobId {
        self.watcher.id()
    }

    /// Whether the outcome is ready.
    pub fn is_finished(&self) -> bool {
        self.task.as_ref().is_none_or(Task::is_finished)
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.watcher.progress()
    }

    /// Returns a watcher of its state and progress, which can be cloned and does not keep it running.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let handle = engine.range(0..10, 2).sum().submit()?;
    /// let watcher = handle.watch();
    /// handle.wait()?;
    /// assert_eq!(watcher.state(), tindra::status::JobState::Succeeded);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn watch(&self) -> JobWatcher {
        self.watcher.clone()
    }

    /// Cancels it, unless it has ended or begun to commit its output, and returns at once. Running
    /// tasks stop at their next record; the handle resolves without waiting for them.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let handle = endless.count().submit()?;
    /// handle.cancel();
    /// assert_eq!(handle.wait().unwrap_err().kind(), tindra::ErrorKind::Cancelled);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel(&self) {
        self.watcher.cancel();
    }

    /// Blocks this thread until the action ends, and returns its outcome. In async code, `.await` the handle instead.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let handle = engine.range(0..10, 2).sum().submit()?;
    /// assert_eq!(handle.wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Result<R, Error> {
        super::block_on(self)
    }

    /// Gives up the handle without cancelling the action, which runs on. Its result is dropped.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let handle = engine.range(0..10, 2).sum().submit()?;
    /// let watcher = handle.watch();
    /// handle.detach();
    /// assert!(watcher.wait().is_ok());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn detach(mut self) {
        if let Some(task) = self.task.take() {
            task.detach();
        }
    }
}

impl<R> Future for JobHandle<R> {
    type Output = Result<R, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.task.as_mut().expect("detaching consumes the handle").poll_unpin(context)
    }
}

impl<R> Drop for JobHandle<R> {
    fn drop(&mut self) {
        if !self.is_finished() {
            self.watcher.action().cancel(Failure::dropped());
            // Left to run to its end, since async-task aborts if dropping a future panics.
            self.task.take().into_iter().for_each(Task::detach);
        }
    }
}

impl<R> fmt::Debug for JobHandle<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle")
            .field("id", &self.id())
            .field("progress", &self.progress())
            .finish_non_exhaustive()
    }
}
