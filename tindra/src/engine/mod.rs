//! The engine: its public handle, how it is built, and how it ends.

mod builder;
mod machine;
mod observing;
mod originals;
#[cfg(feature = "ray")]
mod ray;
mod shutdown;
mod wiring;

use std::fmt;
use std::sync::Arc;

use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::dag;

pub use self::builder::EngineBuilder;
pub(crate) use self::builder::{ClusterKind, StartService, StateOpener};
use self::shutdown::Owner;
pub use self::shutdown::Shutdown;
use crate::context::{Control, Core, Keeper};
use crate::reuse::call;
use crate::{Action, BoxError, Error, JobId, StageId};

/// Makes datasets and runs their jobs, on threads of its own. Cheap to clone; share one.
///
/// Dropping the last clone fails the jobs that are left and removes its threads and files. In
/// async code that happens in the background; [`shutdown`](Self::shutdown) waits for it.
/// Datasets and handles do not keep an engine running.
#[derive(Clone)]
pub struct Engine(Arc<Owner>);

impl Engine {
    /// Starts an engine with a thread for each core, and half of the memory as its budget.
    ///
    /// It fails only if the OS refuses a thread.
    ///
    /// ```
    /// let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10, 2).count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Returns a builder, for an engine with other settings than those of [`new`](Self::new).
    ///
    /// ```
    /// let engine = tindra::Engine::builder().threads(2).memory_limit(256 << 20).build()?;
    /// assert_eq!(engine.parallelism(), 2);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// How many tasks run at once: the thread count, or the slots that the cluster had at the start.
    /// A small multiple of it is a good partition count.
    pub fn parallelism(&self) -> usize {
        call::looks_at(self.core().parallelism)
    }

    /// Makes one action of all those that `body` awaits or submits, so that work of several steps can be named, timed
    /// out, watched and cancelled as one. Like any action, it is lazy.
    ///
    /// The actions inside take its name, pool, tags and deadline, share its `memory_limit`, and are cancelled with
    /// it. Once the scope has been accepted, none of them is refused for a full queue, or during a shutdown's grace. Its
    /// progress is theirs together. It is not a transaction: what one has written stays if a later one fails.
    ///
    /// `body` runs on the engine's threads, where tokio works, and is dropped when the scope is
    /// cancelled. To run actions side by side, join them or `submit` them: one that is spawned on tokio
    /// is no part of the scope, and the engine's own runtime refuses it. An action's error is passed on
    /// as it is; any other is the source of a [`HandlerFailed`](crate::ErrorKind::HandlerFailed).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2);
    /// let above_mean = engine.scope(async move {
    ///     let mean = numbers.sum().await? / numbers.count().await?;
    ///     Ok(numbers.filter(move |n| *n > mean).count().await?)
    /// });
    /// assert_eq!(above_mean.name("above the mean").pool("acme").wait()?, 5);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scope<R: Send + 'static>(
        &self,
        body: impl Future<Output = Result<R, BoxError>> + Send + 'static,
    ) -> Action<R> {
        Action::scope(self.core(), body)
    }

    /// Cancels the action that a job belongs to. Returns at once, and says whether it was queued or running.
    ///
    /// Stages that another job needs go on.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let handle = endless.count().submit()?;
    /// assert!(engine.cancel_job(handle.id()));
    /// assert_eq!(handle.wait().unwrap_err().kind(), tindra::ErrorKind::Cancelled);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel_job(&self, job: JobId) -> bool {
        let job = tindra_lineage::JobId(job.0);
        let failure = Failure::new(FailureKind::Cancelled, "cancelled by its id");
        self.core().admission.find(job).map(|action| action.cancel(self.core(), failure)).is_some()
    }

    /// Cancels every action with this [`tag`](crate::Action::tag). Returns at once, with how many there were.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let (tagged, other) = (endless.count().tag("user 7").submit()?, endless.count().submit()?);
    /// assert_eq!(engine.cancel_tag("user 7"), 1);
    /// assert!(tagged.wait().is_err() && !other.is_finished());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel_tag(&self, tag: &str) -> usize {
        self.cancel_where(|action| action.has_tag(tag), &format!("cancelled by its tag {tag:?}"))
    }

    /// Cancels every action. Returns at once, with how many there were. Later ones run as usual.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let _handles = [endless.count().submit()?, endless.count().submit()?];
    /// assert_eq!(engine.cancel_all(), 2);
    /// assert_eq!(engine.range(0..10, 2).count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel_all(&self) -> usize {
        self.cancel_where(|_| true, "cancelled with all other jobs")
    }

    /// Cancels every job that is waiting for this stage, and returns at once. [Events](Self::events) and
    /// [`job_details`](Self::job_details) have the ids of stages.
    ///
    /// ```
    /// # use futures_util::StreamExt;
    /// # use tindra::{ErrorKind, status::EventKind};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), tindra::Error> {
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let mut events = engine.events();
    /// let handle = endless.count().submit()?;
    /// while let Some(event) = events.next().await {
    ///     if let EventKind::StageSubmitted { stage, .. } = event.kind() {
    ///         engine.cancel_stage(*stage);
    ///         break;
    ///     }
    /// }
    /// assert_eq!(handle.await.unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok(())
    /// # }
    /// ```
    pub fn cancel_stage(&self, stage: StageId) {
        let failure =
            Failure::new(FailureKind::Cancelled, format!("cancelled with its stage {stage}"));
        self.core().post(dag::Event::StageCancelled(tindra_lineage::StageId(stage.0), failure));
    }

    fn cancel_where(&self, wanted: impl Fn(&Control) -> bool, reason: &str) -> usize {
        let failure = Failure::new(FailureKind::Cancelled, reason);
        let doomed: Vec<_> =
            self.core().admission.live().into_iter().filter(|action| wanted(action)).collect();
        // Newest first, so that no queued job starts in the place of one that was just cancelled.
        doomed.iter().rev().for_each(|action| action.cancel(self.core(), failure.clone()));
        doomed.len()
    }

    /// What keeps the runs of its durable calls unfinished, if anything does.
    pub(crate) fn keeper(&self) -> Option<&Arc<Keeper>> {
        self.0.keeper.as_ref().or_else(|| self.core().state.as_ref()?.keeper.as_ref())
    }

    /// Whether this is the handle that a queued job was given.
    pub(crate) fn is_of_queued_job(&self) -> bool {
        self.0.keeper.is_some()
    }

    /// A handle for a queued job. It does not keep the engine running.
    #[cfg(feature = "durable")]
    pub(crate) fn of_queued_job(core: &Arc<Core>, keeper: &Arc<Keeper>) -> Self {
        let mut owner = Owner::new(Arc::clone(core), None);
        owner.keeper = Some(Arc::clone(keeper));
        Self(Arc::new(owner))
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("parallelism", &self.parallelism()).finish_non_exhaustive()
    }
}
