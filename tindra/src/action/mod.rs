//! Actions: from a lazy value, through one or more jobs, to a result.
//!
//! An action's body is an async block that runs jobs through its [`Runner`]. Whoever awaits or
//! waits for the action polls it; after `submit`, the engine's own threads do.

mod actor;
mod blocking;
mod handle;
mod stream;
mod watcher;

use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tindra_executor::catch_panic;
use tindra_lineage::{Failure, FailureKind};

pub use self::actor::{JobOutcome, JobProgress};
pub(crate) use self::blocking::block_on;
pub use self::handle::JobHandle;
pub use self::stream::RecordStream;
pub use self::watcher::{JobUpdate, JobWatcher};
use crate::context::{Core, scope};
use crate::error::invalid;
use crate::graph::{Explanation, Meta, Operator};
use crate::job::{Options, Runner};
use crate::{BoxError, Error};

type Body<R> = Box<dyn FnOnce(Runner) -> BoxFuture<'static, Result<R, Error>> + Send>;

/// Work that gives an `R`. Nothing runs until you `.await` it, [`wait`](Self::wait) for it or
/// [`submit`](Self::submit) it. Dropping the future cancels the work.
///
/// Most actions are one job. Some run others first, such as the sample for a sort.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// # use std::time::Duration;
/// let total = engine.range(0..100, 4).sum().name("totals").pool("tenant-7").timeout(Duration::from_secs(60));
/// assert_eq!(total.wait()?, 4950);
/// # Ok::<(), tindra::Error>(())
/// ```
#[must_use = "an action does nothing until it is awaited, waited for or submitted"]
pub struct Action<R> {
    pub(crate) meta: Meta,
    options: Options,
    work: Work,
    body: Body<R>,
}

/// What an action's body runs.
#[derive(Clone, Copy)]
enum Work {
    /// Jobs on its dataset, with at most so many results in all.
    Jobs(usize),
    /// Other actions.
    Scope,
}

impl<R: Send + 'static> Action<R> {
    /// Makes an action on the dataset of `meta`. Its preludes have run when `body` starts.
    ///
    /// Make the body's jobs beforehand: a cluster's workers build the action but never run it.
    ///
    /// A `body` that captures a closure must not be an `async` closure. The compiler would walk that
    /// closure's type, which doubles in size with each operator of the user's chain.
    #[track_caller]
    pub(crate) fn new<F>(
        meta: &Meta,
        action: &'static str,
        body: impl FnOnce(Runner) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let (name, pool, tags, timeout, max_attempts, memory_limit) = Default::default();
        let options = Options {
            action,
            location: Location::caller(),
            name,
            pool,
            tags,
            timeout,
            max_attempts,
            memory_limit,
        };
        Self {
            meta: Meta { origin: None, ..meta.clone() },
            options,
            work: Work::Jobs(meta.node.partitions()),
            body: Box::new(|runner| Box::pin(body(runner))),
        }
    }

    /// Makes an action of those that `body` runs.
    #[track_caller]
    pub(crate) fn scope(
        core: &Arc<Core>,
        body: impl Future<Output = Result<R, BoxError>> + Send + 'static,
    ) -> Self {
        let meta = Operator::new(core, "scope", 0).build();
        let run = async move |runner: Runner| runner.run_scope(body).await;
        Self { work: Work::Scope, ..Self::new(&meta, "scope", run) }
    }

    /// Says that it computes only so many of its dataset's partitions.
    pub(crate) fn of_partitions(self, count: usize) -> Self {
        Self { work: Work::Jobs(count), ..self }
    }

    /// Gives it the name of the action that it serves as.
    pub(crate) fn called(mut self, action: &'static str) -> Self {
        self.options.action = action;
        self
    }

    /// Gives it a source line of the user's, where the engine has made it.
    #[cfg(feature = "durable")]
    pub(crate) fn at(mut self, location: &'static Location<'static>) -> Self {
        self.options.location = location;
        self
    }

    /// Says that its job is one that a plan exported with the dataset of `meta`, if a plan did.
    pub(crate) fn exported_by(mut self, meta: &Meta) -> Self {
        self.meta.origin = meta.exporting_origin();
        self
    }

    /// Names its jobs, in events, errors and the UI.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..10, 2).sum().name("totals").wait()?;
    /// assert_eq!(engine.status().jobs()[0].info().name(), Some("totals"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn name(mut self, name: impl AsRef<str>) -> Self {
        self.options.name = Some(name.as_ref().into());
        self
    }

    /// Runs it in a pool: a named group of jobs, such as one tenant's. The default is the pool `default`.
    ///
    /// Pools share the CPU by [weight](crate::PoolOptions::weight), and the jobs in one pool share its part equally.
    /// If a pool has had no more than its share, its job starts within 10 ms, whatever other pools do. A pool
    /// that has too many [stuck threads](crate::status::StuckThread) is refused new jobs.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..10, 2).sum().pool("acme").wait()?;
    /// assert_eq!(engine.status().jobs()[0].info().pool(), "acme");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn pool(mut self, pool: impl AsRef<str>) -> Self {
        self.options.pool = Some(pool.as_ref().into());
        self
    }

    /// Adds a tag, by which [`Engine::cancel_tag`](crate::Engine::cancel_tag) can cancel it. It may have several.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..10, 2).sum().tag("user 7").tag("reports").wait()?;
    /// assert_eq!(engine.status().jobs()[0].info().tags(), ["user 7", "reports"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn tag(mut self, tag: impl AsRef<str>) -> Self {
        if self.options.tags.iter().all(|own| **own != *tag.as_ref()) {
            self.options.tags.push(tag.as_ref().into());
        }
        self
    }

    /// Fails it with [`TimedOut`](crate::ErrorKind::TimedOut) this long after it is submitted.
    /// Time in the queue counts. A writer that has begun its commit runs to its end.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # use std::time::Duration;
    /// let endless = engine.range(0..u64::MAX, 2).filter(|n| n.is_power_of_two());
    /// let error = endless.count().timeout(Duration::from_millis(10)).wait().unwrap_err();
    /// assert_eq!(error.kind(), tindra::ErrorKind::TimedOut);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// How many times a task that fails is tried in all before the job fails, in place of the
    /// [engine's setting](crate::EngineBuilder::max_attempts). 0 counts as 1.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.faults().fail_tasks(|task| task.attempt() == 0); // needs the feature `testing`
    /// assert!(engine.range(0..10, 2).sum().wait().is_err());
    /// assert_eq!(engine.range(0..10, 2).sum().max_attempts(2).wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.options.max_attempts = Some(attempts.max(1));
        self
    }

    /// Gives it a memory budget of its own, in bytes, within its pool's and the engine's.
    ///
    /// Past that, it spills to disk. If something that cannot spill does not fit, such as its result, it fails with
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let error = engine.range(0..1_000_000, 2).collect().memory_limit(1 << 20).wait().unwrap_err();
    /// assert_eq!(error.kind(), tindra::ErrorKind::OutOfMemory);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.options.memory_limit = Some(bytes);
        self
    }

    /// Changes its result, so that actions of all kinds can give one type.
    ///
    /// `f` runs on the thread that awaits the action, or on one of the engine's after
    /// [`submit`](Self::submit), so keep it brief. If it panics, the action fails.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..4, 2);
    /// let report = numbers.sum().map(|sum| format!("{sum} in all"));
    /// assert_eq!(report.wait()?, "6 in all");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn map<U: Send + 'static>(self, f: impl FnOnce(R) -> U + Send + 'static) -> Action<U> {
        let Self { meta, options, work, body } = self;
        let mapped = move |runner| async move {
            let result = body(runner).await?;
            Ok(catch_panic(FailureKind::HandlerFailed, || f(result))?)
        };
        Action { meta, options, work, body: Box::new(|runner| Box::pin(mapped(runner))) }
    }

    /// The same for a function of the engine's own, which needs no guard.
    pub(crate) fn convert<U: 'static>(self, f: fn(R) -> U) -> Action<U> {
        let Self { meta, options, work, body } = self;
        let body: Body<U> =
            Box::new(move |runner| Box::pin(async move { Ok(f(body(runner).await?)) }));
        Action { meta, options, work, body }
    }

    /// Describes its stages and their operators, without running anything.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let explanation = engine.range(0..10, 2).sum().explain();
    /// assert!(explanation.to_string().starts_with("stage 0: 2 tasks"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn explain(&self) -> Explanation {
        Explanation::of(&self.meta)
    }

    /// Runs it, and blocks this thread until it ends. In async code, `.await` it instead.
    ///
    /// It fails if a task does, if it is cancelled or times out, or if it is refused as by [`submit`](Self::submit).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10, 2).sum().wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Result<R, Error> {
        block_on(self.into_future())
    }

    /// Starts it, and returns a handle at once. Dropping the handle cancels it.
    ///
    /// Fails if it is refused: the engine is [`Overloaded`](crate::ErrorKind::Overloaded) or
    /// [`ShutDown`](crate::ErrorKind::ShutDown), or the job is [`Invalid`](crate::ErrorKind::Invalid), as is one
    /// that is started from inside a task. Any later failure comes through the handle.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2);
    /// let (sum, count) = (numbers.sum().submit()?, numbers.count().submit()?); // side by side
    /// assert_eq!((sum.wait()?, count.wait()?), (45, 10));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn submit(self) -> Result<JobHandle<R>, Error> {
        let runner = admit(&self.meta, self.options, self.work, true)?;
        Ok(JobHandle::spawn(runner, |runner| run(self.meta, runner, self.body)))
    }
}

fn admit(meta: &Meta, options: Options, work: Work, is_watched: bool) -> Result<Runner, Error> {
    meta.flaw.clone().map_or(Ok(()), Err)?;
    let Options { action, location, .. } = options;
    check_runnable(meta, work, || format!("{action} at {}:{}", location.file(), location.line()))?;
    let origin = meta.origin.clone().map(|origin| Box::new(origin) as _);
    let runner = Runner::admit(&meta.core, origin, options, is_watched)?;
    if let (Work::Jobs(results), Some(_)) = (work, runner.tracker()) {
        runner.forecast(&meta.preludes.inputs(), &meta.node, results);
    }
    Ok(runner)
}

/// Fails unless the workers can build what an action runs.
fn check_runnable(
    meta: &Meta,
    work: Work,
    action: impl FnOnce() -> String,
) -> Result<(), Box<Failure>> {
    if scope::is_active() {
        return Err(invalid("a plan must not run an action, since every worker repeats it; return the action instead").into());
    }
    if meta.core.backend.driver().is_some()
        && meta.origin.is_none()
        && matches!(work, Work::Jobs(_))
    {
        let message = "on a cluster, a job must be built inside a plan, or the workers cannot find its closures; \
                       build it in `plan!`, or in a function that `Engine::plan` calls. Outside a plan, a plan's \
                       dataset takes only the actions that need no closure, and a checkpoint cannot be streamed";
        return Err(Failure { operator: Some(action()), ..invalid(message) }.into());
    }
    Ok(())
}

#[expect(clippy::manual_async_fn, reason = "an `async fn` has room for its arguments twice")]
fn run<R>(meta: Meta, runner: Runner, body: Body<R>) -> impl Future<Output = Result<R, Error>> {
    async move {
        let (name, tracker) = (runner.name(), runner.tracker().cloned());
        let prepared = meta.preludes.resolve(&runner).await;
        let outcome = match prepared {
            Ok(()) => body(runner.clone()).await,
            Err(error) => Err(error),
        };
        let outcome = runner.finish(outcome).await;
        drop(runner);
        tracker.inspect(|tracker| tracker.end(outcome.is_ok()));
        // The whole of it lives until now, and not only the part that was used.
        drop(meta);
        outcome.map_err(|error| error.in_job_named(name))
    }
}

impl<R: Send + 'static> IntoFuture for Action<R> {
    type Output = Result<R, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<R, Error>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let runner = admit(&self.meta, self.options, self.work, false)?;
            run(self.meta, runner, self.body).await
        })
    }
}

impl<R> fmt::Debug for Action<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Action")
            .field("action", &self.options.action)
            .field("dataset", &self.meta.node)
            .finish_non_exhaustive()
    }
}
