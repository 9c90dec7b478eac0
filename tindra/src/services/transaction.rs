//! The driver's part in writing to a sink: it begins, and then commits or aborts, once.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{self, Either};
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use tindra_executor::{Lane, Runtime, Task, catch_panic};
use tindra_lineage::{CodeId, Failure, FailureKind};
use tindra_scheduler_actor::STUCK_AFTER;
use tindra_store::{Digest, codec};

use super::failure::with_causes;
use super::{Attempt, Token};
use crate::action::block_on;
use crate::context::{Control, Core, unique_digest};
use crate::dataset::ActionSite;
use crate::graph::DriverValue;
use crate::job::{Begun, JobKind, Runner};
use crate::reuse::Effect;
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

/// Tells one call of `begin` from another with the same token, whose staged records have been removed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Epoch(Digest);

/// How far a durable call's output has come.
#[derive(Serialize, Deserialize)]
enum Note {
    Begun {
        epoch: Epoch,
    },
    /// With what the tasks have prepared, so that any later build can repeat the commit.
    Committing {
        parts: Bytes,
        records: u64,
    },
    Committed {
        records: u64,
    },
}

/// What tasks need in order to stage their records.
#[derive(Clone, Serialize, Deserialize)]
struct Opening {
    token: Token,
    epoch: Epoch,
    /// Added to a task's id, which a later process would use again.
    first_attempt: u64,
}

/// How a job's tasks come by its token, and how the driver knows that they have stopped.
struct Attempts {
    /// `None` if the output is there already, and they run only for their accumulators.
    opening: Arc<DriverValue<Option<Opening>>>,
    /// Each attempt in this process holds a read lock.
    under_way: RwLock<()>,
    is_over: AtomicBool,
}

impl Attempts {
    fn new(core: &Arc<Core>) -> Arc<Self> {
        let (under_way, is_over) = Default::default();
        Arc::new(Self { opening: DriverValue::new(core), under_way, is_over })
    }

    fn opening(&self, task: &Task) -> Option<&Opening> {
        self.opening.get(task)?.as_ref()
    }

    /// Starts one, which lasts as long as the guard. `None` if the task has been failed instead.
    fn start(&self, task: &Task) -> Option<RwLockReadGuard<'_, ()>> {
        let under_way = self.under_way.read_recursive();
        if self.is_over.load(SeqCst) {
            task.fail(Failure::new(FailureKind::Cancelled, "its job's output has been settled"));
            return None;
        }
        Some(under_way)
    }

    /// Lets no more start, and waits a while for those under way.
    fn end(&self, code: CodeId) {
        self.is_over.store(true, SeqCst);
        let (deadline, driver) =
            (Instant::now() + STUCK_AFTER, self.opening.core().backend.driver());
        drop(self.under_way.try_write_until(deadline));
        while driver.is_some_and(|driver| driver.is_running(code)) && Instant::now() < deadline {
            thread::sleep(LOOK_AGAIN);
        }
    }
}

/// Aborts when it is dropped, unless it has committed or its call is suspended.
struct Transaction<S: Target> {
    sink: Arc<S>,
    token: Token,
    effect: Option<Effect>,
    attempts: Arc<Attempts>,
    code: CodeId,
    /// Held so that an abort can still use it after the engine has shut down.
    runtime: Option<Arc<Runtime>>,
    chores: Lane,
    has_committed: AtomicBool,
}

impl<S: Target> Transaction<S> {
    /// Begins, or takes up what an earlier process began. Gives the records if those are committed.
    fn open(&self, action: &Control) -> Result<Option<u64>, Box<Failure>> {
        let resumed = self.effect.as_ref().filter(|effect| effect.is_resumed());
        // Until it is known how the output stands, a failure must neither abort it nor end the run.
        let in_doubt = |_: &_| resumed.into_iter().for_each(Effect::suspend);
        let epoch = match resumed.map_or(Ok(None), Effect::note).inspect_err(in_doubt)? {
            Some(Note::Begun { epoch }) => epoch,
            Some(Note::Committed { records }) => return Ok(Some(records)),
            Some(Note::Committing { parts, records }) => {
                let parts = codec::decode_described(&parts);
                if parts.is_ok_and(|parts| self.publish(parts, records).is_ok()) {
                    return Ok(Some(records));
                }
                // The token makes it harmless to stage and commit all of it again.
                self.abort().and_then(|()| self.begin(action)).inspect_err(in_doubt)?
            }
            None if resumed.is_some() => self.abort().and_then(|()| self.begin(action))?,
            None => self.begin(action)?,
        };
        let random = u128::from_le_bytes(unique_digest().0) as u32;
        let first_attempt = resumed.map_or(0, |_| u64::from(random) * 1_000_000_000);
        self.attempts.opening.set(Some(Opening {
            token: self.token.clone(),
            epoch,
            first_attempt,
        }));
        Ok(None)
    }

    fn begin(&self, action: &Control) -> Result<Epoch, Box<Failure>> {
        let (begin, cancelled) = (pin!(self.sink.begin(&self.token)), pin!(action.cancelled()));
        match block_on(future::select(begin, cancelled)) {
            Either::Left((begun, _)) => begun.map_err(|error| self.explain("begin", error))?,
            Either::Right((failure, _)) => return Err(failure),
        }
        let epoch = Epoch(unique_digest());
        self.note(|| Ok(Note::Begun { epoch })).map(|()| epoch)
    }

    fn commit(&self, parts: Vec<(Epoch, Part<S::Prepared>)>) -> Result<u64, Box<Failure>> {
        let parts = parts
            .into_iter()
            .map(|(_, part)| part.expect("a task without a part does not succeed"));
        let (parts, counts): (Vec<_>, Vec<_>) = parts.unzip();
        let records = counts.into_iter().sum();
        // An attempt that has lost must not stage anything once the commit has cleared up.
        self.attempts.end(self.code);
        self.note(|| {
            Ok(Note::Committing { parts: codec::encode_described(&parts)?.into(), records })
        })?;
        self.publish(parts, records).map(|()| records)
    }

    fn publish(&self, parts: Vec<S::Prepared>, records: u64) -> Result<(), Box<Failure>> {
        block_on(self.sink.commit(&self.token, parts))
            .map_err(|error| self.explain("commit", error))?;
        self.has_committed.store(true, SeqCst);
        self.note(|| Ok(Note::Committed { records }))
    }

    fn abort(&self) -> Result<(), Box<Failure>> {
        block_on(self.sink.abort(&self.token)).map_err(|error| self.explain("abort", error))
    }

    fn note(&self, note: impl FnOnce() -> Result<Note, Box<Failure>>) -> Result<(), Box<Failure>> {
        self.effect.as_ref().map_or(Ok(()), |effect| effect.set_note(&note()?))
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
        if *self.has_committed.get_mut() || self.effect.as_ref().is_some_and(Effect::is_suspended) {
            return;
        }
        self.attempts.end(self.code);
        // The note goes first, or a kill could leave it telling of records that are gone.
        let cleared = self.effect.as_ref().map_or(Ok(()), Effect::clear_note);
        if let Err(failure) = cleared.and_then(|()| self.call(Self::abort)) {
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
    stage: impl Fn(&S, &mut dyn Iterator<Item = T>, &Task, ActionSite, &Attempt) -> Part<S::Prepared>
    + Send
    + Sync
    + 'static,
) -> Action<u64> {
    let (sink, attempts) = (Arc::new(sink), Attempts::new(&dataset.meta.core));
    let (site, checker) = (ActionSite::of_caller(action), Arc::clone(&attempts));
    let kind = JobKind::with_effects(action).checked_by(move |task, (epoch, _): &(Epoch, _)| {
        checker.opening(task).is_none_or(|opening| opening.epoch == *epoch)
    });
    let job = dataset.job(kind, {
        let (sink, attempts) = (Arc::clone(&sink), Arc::clone(&attempts));
        move |pipe, task, partition| {
            let Some(_under_way) = attempts.start(task) else { return (Epoch::default(), None) };
            let records = &mut pipe.open(task, partition) as &mut dyn Iterator<Item = T>;
            let Some(Opening { token, epoch, first_attempt }) = attempts.opening(task).cloned()
            else {
                records.for_each(drop);
                return (Epoch::default(), None);
            };
            let attempt = Attempt { token, partition, number: first_attempt + task.id().0 };
            (epoch, stage(&sink, records, task, site, &attempt))
        }
    });
    Action::new(&dataset.meta, action, async move |runner: Runner| {
        let runtime = S::IS_ASYNC.then(|| runner.core().executor.runtime()).transpose()?;
        let (action, chores, code) = (Arc::clone(runner.control()), runner.chores(), job.id);
        let begin = move |effect: Option<Effect>| {
            action.check()?;
            let (token, has_committed) = (Token::of(effect.as_ref()), false.into());
            let transaction =
                Transaction { sink, token, effect, attempts, code, runtime, chores, has_committed };
            let Some(records) = transaction.call(|this| this.open(&action))? else {
                return Ok(Begun::Staging(transaction));
            };
            transaction.has_committed.store(true, SeqCst);
            transaction.attempts.opening.set(None);
            Ok(Begun::Committed(records))
        };
        let commit =
            |transaction: &Transaction<S>, parts| transaction.call(|this| this.commit(parts));
        runner.run_staged("the sink", begin, &job, commit).await
    })
}
