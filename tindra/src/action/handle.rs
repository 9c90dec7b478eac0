//! The handle of a submitted action.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_task::{Runnable, Task};
use futures_util::FutureExt;
use tindra_lineage::{Failure, FailureKind};

use crate::context::{Control, Core};
use crate::job::ProgressCell;
use crate::{Error, JobId, Progress};

/// A running action. Await it, or [`wait`](Self::wait) for it. It always resolves.
///
/// Dropping it cancels the action, unless it is [detached](Self::detach).
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let handle = engine.range(0..u64::MAX, 2).filter(|n| std::hint::black_box(*n) == 7).count().submit()?;
/// handle.cancel();
/// assert_eq!(handle.wait().unwrap_err().kind(), tindra::ErrorKind::Cancelled);
/// # Ok::<(), tindra::Error>(())
/// ```
#[must_use = "dropping a handle cancels its job; call `detach` to let it run"]
pub struct JobHandle<R> {
    /// `None` once detached.
    task: Option<Task<Result<R, Error>>>,
    pub(super) core: Arc<Core>,
    pub(super) control: Arc<Control>,
    pub(super) progress: Arc<ProgressCell>,
}

/// Polls `future` here until it first waits, and from then on on the engine's threads.
pub(super) fn drive<R: Send + 'static>(
    core: &Core,
    action: &Control,
    future: impl Future<Output = R> + Send + 'static,
) -> Task<R> {
    let chores = core.executor.chores(&action.pool);
    let (runnable, task) = async_task::spawn(future, move |runnable: Runnable| {
        chores.spawn(|| {
            runnable.run();
        });
    });
    runnable.run();
    task
}

impl<R: Send + 'static> JobHandle<R> {
    pub(super) fn spawn(
        core: Arc<Core>,
        control: Arc<Control>,
        progress: Arc<ProgressCell>,
        action: impl Future<Output = Result<R, Error>> + Send + 'static,
    ) -> Self {
        // The user's destructors run within the action, and the handle must resolve even if one panics.
        let panicked = |_| {
            Err(Error::new(FailureKind::HandlerFailed, "a destructor panicked as the job ended"))
        };
        let action = AssertUnwindSafe(action)
            .catch_unwind()
            .map(move |outcome| outcome.unwrap_or_else(panicked));
        Self { task: Some(drive(&core, &control, action)), core, control, progress }
    }
}

impl<R> JobHandle<R> {
    /// The id of the action's first job, which stands for all of it in
    /// [`Engine::cancel_job`](crate::Engine::cancel_job).
    pub fn id(&self) -> JobId {
        self.control.id.into()
    }

    /// Whether the outcome is ready.
    pub fn is_finished(&self) -> bool {
        self.task.as_ref().is_none_or(Task::is_finished)
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.progress.get()
    }

    /// Cancels it, unless it has ended or begun to commit its output, and returns at once. Running
    /// tasks stop at their next record; the handle resolves without waiting for them.
    pub fn cancel(&self) {
        self.control
            .cancel(&self.core, Failure::new(FailureKind::Cancelled, "cancelled by its handle"));
    }

    /// Blocks this thread until it ends. In async code, `.await` it instead.
    pub fn wait(self) -> Result<R, Error> {
        super::block_on(self)
    }

    /// Lets it run on, with nobody to hear the outcome.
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
            self.control.cancel(&self.core, Failure::dropped());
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
