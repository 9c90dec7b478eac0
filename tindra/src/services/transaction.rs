//! The driver's part in writing to a sink: it begins, and then commits or aborts, once.

use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::{self, Either};
use parking_lot::{RwLock, RwLockReadGuard};
use tindra_executor::{Lane, Runtime, Task, catch_panic};
use tindra_lineage::{CodeId, Failure, FailureKind};
use tindra_scheduler_actor::STUCK_AFTER;

use super::calls::with_causes;
use super::{Attempt, Token};
use crate::action::block_on;
use crate::context::{Control, Core};
use crate::dataset::ActionSite;
use crate::graph::DriverValue;
use crate::job::Runner;
use crate::{Action, BoxError, Data, Dataset, Pipe};

/// How often a cluster's driver looks whether the job's tasks have stopped.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// A sink of either kind, as the driver sees it.
pub(super) trait Target: Send + Sync + 'static {
    type Prepared: Data;
    const IS_ASYNC: bool;

    async fn begin(&self, token: &Token) -> Result<(), BoxError>;
    async fn commit(&self, token: &Token, parts: Vec<Self::Prepared>) -> Result<(), BoxError>;
    async fn abort(&self, token: &Token) -> Result<(), BoxError>;
}

/// What a task gives if it has prepared its partition: that, and how many records it has.
pub(super) type Part<P> = Option<(P, u64)>;

/// How a job's tasks come by its token, and how the driver knows that they have stopped.
struct Attempts {
    token: Arc<DriverValue<Token>>,
    /// Each attempt in this process holds a read lock.
    under_way: RwLock<()>,
    is_over: AtomicBool,
}

impl Attempts {
    fn new(core: &Arc<Core>) -> Arc<Self> {
        let (under_way, is_over) = Default::default();
        Arc::new(Self { token: DriverValue::new(core), under_way, is_over })
    }

    /// Starts one, which lasts as long as the guard. `None` if the task has been failed instead.
    fn start(&self, task: &Task, partition: usize) -> Option<(Attempt, RwLockReadGuard<'_, ()>)> {
        let under_way = self.under_way.read_recursive();
        if self.is_over.load(SeqCst) {
            task.fail(Failure::new(FailureKind::Cancelled, "its job's output has been settled"));
            return None;
        }
        let token = self.token.get(task)?.clone();
        Some((Attempt { token, partition, task: task.id().into() }, under_way))
    }

    /// Lets no more start, and waits a while for those under way.
    fn end(&self, code: CodeId) {
        self.is_over.store(true, SeqCst);
        let (deadline, driver) = (Instant::now() + STUCK_AFTER, self.token.core().backend.driver());
        drop(self.under_way.try_write_until(deadline));
        while driver.is_some_and(|driver| driver.is_running(code)) && Instant::now() < deadline {
            thread::sleep(LOOK_AGAIN);
        }
    }
}

/// Aborts when it is dropped, unless it has committed.
struct Transaction<S: Target> {
    sink: Arc<S>,
    token: Token,
    attempts: Arc<Attempts>,
    code: CodeId,
    /// Held so that an abort can still use it after the engine has shut down.
    runtime: Option<Arc<Runtime>>,
    chores: Lane,
    has_committed: AtomicBool,
}

impl<S: Target> Transaction<S> {
    fn begin(&self, action: &Control) -> Result<(), Box<Failure>> {
        let (begin, cancelled) = (pin!(self.sink.begin(&self.token)), pin!(action.cancelled()));
        match block_on(future::select(begin, cancelled)) {
            Either::Left((begun, _)) => begun.map_err(|error| self.explain("begin", error)),
            Either::Right((failure, _)) => Err(failure),
        }
    }

    fn commit(&self, parts: Vec<Part<S::Prepared>>) -> Result<u64, Box<Failure>> {
        let parts =
            parts.into_iter().map(|part| part.expect("a task without a part does not succeed"));
        let (parts, counts): (Vec<_>, Vec<_>) = parts.unzip();
        // An attempt that has lost must not stage anything once the commit has cleared up.
        self.attempts.end(self.code);
        block_on(self.sink.commit(&self.token, parts))
            .map_err(|error| self.explain("commit", error))?;
        self.has_committed.store(true, SeqCst);
        Ok(counts.into_iter().sum())
    }

    /// Calls the sink, in the runtime if it needs one.
    fn call<R>(
        &self,
        call: impl FnOnce(&Self) -> Result<R, Box<Failure>>,
    ) -> Result<R, Box<Failure>> {
        let _entered = self.runtime.as_ref().map(|runtime| runtime.enter());
        catch_panic(FailureKind::HandlerFailed, || call(self)).flatten()
    }

    fn explain(&self, step: &str, error: BoxError) -> Box<Failure> {
        let message = format!("the sink could not {step}: {}", with_causes(&error));
        Box::new(self.chores.failure(FailureKind::HandlerFailed, message, error))
    }
}

impl<S: Target> Drop for Transaction<S> {
    fn drop(&mut self) {
        if *self.has_committed.get_mut() {
            return;
        }
        self.attempts.end(self.code);
        let abort = |this: &Self| {
            block_on(this.sink.abort(&this.token)).map_err(|error| this.explain("abort", error))
        };
        if let Err(failure) = self.call(abort) {
            tracing::warn!(token = %self.token, failure.message, "staged records may be left behind");
        }
    }
}

/// The action that has `stage` write each partition of `dataset`, as one transaction of `sink`.
#[track_caller]
pub(super) fn transact<T: Send + 'static, P: Pipe<Item = T>, S: Target>(
    dataset: &Dataset<T, P>,
    action: &'static str,
    sink: S,
    stage: impl Fn(&S, &P, &Task, ActionSite, &Attempt) -> Part<S::Prepared> + Send + Sync + 'static,
) -> Action<u64> {
    let (sink, attempts) = (Arc::new(sink), Attempts::new(&dataset.meta.core));
    let site = ActionSite(action, Location::caller());
    let job = dataset.job(action, {
        let (sink, attempts) = (Arc::clone(&sink), Arc::clone(&attempts));
        move |pipe, task, partition| {
            let (attempt, _under_way) = attempts.start(task, partition)?;
            stage(&sink, pipe, task, site, &attempt)
        }
    });
    Action::new(&dataset.meta, action, async move |runner: Runner| {
        let runtime = S::IS_ASYNC.then(|| runner.core().executor.runtime()).transpose()?;
        let (action, chores, code) = (Arc::clone(runner.control()), runner.chores(), job.id);
        let begin = move || {
            action.check()?;
            let (token, has_committed) = (attempts.token.set(Token::new()).clone(), false.into());
            let transaction =
                Transaction { sink, token, attempts, code, runtime, chores, has_committed };
            transaction.call(|this| this.begin(&action)).map(|()| transaction)
        };
        let commit =
            |transaction: &Transaction<S>, parts| transaction.call(|this| this.commit(parts));
        runner.run_staged("the sink", begin, &job, commit).await
    })
}
