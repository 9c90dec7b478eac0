//! Watching a submitted action from any number of places.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use futures_util::stream::{self, Stream, StreamExt};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use tindra_lineage::{Failure, FailureKind};

use crate::context::{Control, Core};
use crate::job::{Runner, Tracker};
use crate::status::JobState;
use crate::{Error, ErrorKind, JobId, Progress};

/// A view of a submitted action, to keep in a map and answer polls from. Cheap to clone.
///
/// [`JobHandle::watch`](crate::JobHandle::watch) gives one without the result, and
/// [`JobHandle::share`](crate::JobHandle::share) one with it. Await it for the outcome.
///
/// ```
/// use futures_util::StreamExt;
/// use tindra::status::JobState;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tindra::Error> {
/// # let engine = tindra::Engine::new()?;
/// let job = engine.range(0..100, 4).sum().submit()?.share();
/// let mut updates = job.updates();
/// while let Some(update) = updates.next().await {
///     println!("{:.0}%", 100.0 * update.progress().fraction());
/// }
/// assert_eq!((job.state(), job.await?), (JobState::Succeeded, 4950));
/// # Ok(())
/// # }
/// ```
pub struct JobWatcher<R = ()> {
    action: Watched,
    outcome: Arc<OnceLock<Result<R, Error>>>,
    owner: Option<Arc<Owner>>,
}

/// A submitted action, without its result.
#[derive(Clone)]
pub(super) struct Watched {
    pub(super) core: Arc<Core>,
    pub(super) control: Arc<Control>,
    pub(super) tracker: Arc<Tracker>,
}

/// Cancels the action when it is dropped.
struct Owner(Watched);

/// How an action stood at one moment.
///
/// It serializes as `state`, `tasks_done`, `tasks_total`, `fraction` and `error`, the last being the
/// [`ErrorKind`] or null. So it names no file, and can be sent to a client as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobUpdate {
    state: JobState,
    progress: Progress,
    error: Option<ErrorKind>,
}

impl Watched {
    pub(super) fn of(runner: &Runner) -> Self {
        let tracker = Arc::clone(runner.tracker().expect("a submitted action is tracked"));
        Self { core: Arc::clone(runner.core()), control: Arc::clone(runner.control()), tracker }
    }

    pub(super) fn cancel(&self, failure: Failure) {
        self.control.cancel(&self.core, failure);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // What it has returned, such as a stream, may still be running jobs.
        if !self.0.tracker.has_ended() {
            self.0.cancel(Failure::dropped());
        }
    }
}

impl<R> JobWatcher<R> {
    /// Returns a watcher, and what gives it and its clones the outcome.
    pub(super) fn new(action: Watched) -> (Self, impl FnOnce(Result<R, Error>)) {
        let (outcome, tracker) = (Arc::new(OnceLock::new()), Arc::clone(&action.tracker));
        let watcher = Self { action, outcome: Arc::clone(&outcome), owner: None };
        (watcher, move |ending| {
            outcome.get_or_init(|| ending);
            tracker.wake_watchers();
        })
    }

    pub(super) fn owning(self) -> Self {
        Self { owner: Some(Arc::new(Owner(self.action.clone()))), ..self }
    }

    pub(super) fn action(&self) -> &Watched {
        &self.action
    }

    /// The [`JobHandle::id`](crate::JobHandle::id) of the action.
    pub fn id(&self) -> JobId {
        self.action.control.id.into()
    }

    /// Whether it is queued, running or has ended, and how.
    pub fn state(&self) -> JobState {
        self.latest().state
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.action.tracker.progress()
    }

    /// Its state and progress together.
    pub fn latest(&self) -> JobUpdate {
        let ending = self.result().map(Result::err);
        let state = match ending {
            None if self.action.tracker.is_queued() => JobState::Queued,
            None => JobState::Running,
            Some(error) => JobState::after(error),
        };
        JobUpdate { state, progress: self.progress(), error: ending.flatten().map(Error::kind) }
    }

    /// Its outcome, once it has ended.
    pub fn result(&self) -> Option<Result<&R, &Error>> {
        self.outcome.get().map(Result::as_ref)
    }

    /// Cancels it, as [`JobHandle::cancel`](crate::JobHandle::cancel) does.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let job = endless.count().submit()?.share();
    /// job.cancel();
    /// assert_eq!(job.wait().unwrap_err().kind(), tindra::ErrorKind::Cancelled);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel(&self) {
        self.action.cancel(Failure::new(FailureKind::Cancelled, "cancelled by its handle"));
    }
}

impl<R: Send + Sync + 'static> JobWatcher<R> {
    /// Returns a stream of how it stands: now, and after each change, until it has ended. A slow reader misses the
    /// changes in between, but never the last.
    ///
    /// ```
    /// use futures_util::StreamExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), tindra::Error> {
    /// # let engine = tindra::Engine::new()?;
    /// let job = engine.range(0..100, 4).sum().submit()?.share();
    /// let updates: Vec<_> = job.updates().collect().await;
    /// assert_eq!(updates.last().unwrap().progress().tasks_done(), 4);
    /// # Ok(())
    /// # }
    /// ```
    pub fn updates(&self) -> impl Stream<Item = JobUpdate> + Send + Unpin + use<R> {
        let next = |(this, last): (Self, Option<JobUpdate>)| async move {
            if last.is_some_and(|last| last.state.has_ended()) {
                return None;
            }
            let changed = || Some(this.latest()).filter(|now| Some(*now) != last);
            let update = this.action.tracker.until(changed).await;
            Some((update, (this, Some(update))))
        };
        stream::unfold((self.clone(), None), next).fuse().boxed()
    }

    /// Blocks this thread until the action ends, and returns a clone of its outcome. In async code, `.await` the
    /// watcher instead.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let job = engine.range(0..10, 2).sum().submit()?.share();
    /// assert_eq!((job.clone().wait()?, job.wait()?), (45, 45));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Result<R, Error>
    where
        R: Clone,
    {
        super::block_on(self.into_future())
    }
}

impl<R: Clone + Send + Sync + 'static> IntoFuture for JobWatcher<R> {
    type Output = Result<R, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<R, Error>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            // All of it, or its part in keeping the action running would be left behind.
            let this = self;
            this.action.tracker.until(|| this.outcome.get().cloned()).await
        })
    }
}

impl<R> Clone for JobWatcher<R> {
    fn clone(&self) -> Self {
        let Self { action, outcome, owner } = self;
        Self { action: action.clone(), outcome: Arc::clone(outcome), owner: owner.clone() }
    }
}

impl<R> fmt::Debug for JobWatcher<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobWatcher")
            .field("id", &self.id())
            .field("latest", &self.latest())
            .finish_non_exhaustive()
    }
}

impl JobUpdate {
    /// Whether it was queued, running or had ended, and how.
    pub fn state(&self) -> JobState {
        self.state
    }

    /// How far it had come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Why it failed or was cancelled, if it did or was.
    pub fn error_kind(&self) -> Option<ErrorKind> {
        self.error
    }
}

impl Serialize for JobUpdate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("JobUpdate", 5)?;
        fields.serialize_field("state", self.state.as_str())?;
        fields.serialize_field("tasks_done", &self.progress.tasks_done())?;
        fields.serialize_field("tasks_total", &self.progress.tasks_total())?;
        fields.serialize_field("fraction", &self.progress.fraction())?;
        fields.serialize_field("error", &self.error)?;
        fields.end()
    }
}
