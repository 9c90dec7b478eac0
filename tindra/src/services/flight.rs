//! One task's calls, from when it hands in their records until it takes their answers.
//!
//! They are polled away from the task's thread. A task may be parked or busy for long, and its calls
//! would meanwhile time out, and keep their places in the limit from everyone else.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tindra_executor::{Caller, Permit, catch_panic};
use tindra_lineage::{Failure, FailureKind, Node};
use tindra_store::{Digest, tighten};
use tokio::sync::Notify;
use tokio::time::{Sleep, sleep};

use super::Calls;
use super::failure::CallError;
use crate::reuse::AnswerLog;
use crate::{BoxError, Data};

/// About what a call takes beside the user's future: its timer, and its place in two queues.
const CALL_OVERHEAD: usize = 512;
/// How long an answer of a durable job may wait to be stored with others.
const UNSTORED: Duration = Duration::from_millis(200);

/// What all the tasks of one async operator share.
pub(super) struct CallSite<F, S> {
    pub(super) node: Arc<Node>,
    pub(super) calls: Calls,
    call: F,
    settle: S,
    /// About the largest of its recent answers.
    answer_bytes: Arc<AtomicUsize>,
}

impl<F, S> CallSite<F, S> {
    pub(super) fn new(node: &Arc<Node>, calls: Calls, call: F, settle: S) -> Self {
        Self { node: Arc::clone(node), calls, call, settle, answer_bytes: Arc::default() }
    }
}

pub(super) struct Flight<T, U> {
    ledger: Mutex<Ledger<T, U>>,
    call_bytes: usize,
    answer_bytes: Arc<AtomicUsize>,
    /// Where a durable job keeps its answers.
    log: Option<Arc<AnswerLog>>,
    pub(super) wake_task: Waker,
    pub(super) wake_calls: AtomicWaker,
    /// For calls that wait for memory.
    pub(super) room_changed: Notify,
    pub(super) ended: Condvar,
}

pub(super) struct Ledger<T, U> {
    is_ordered: bool,
    inputs: VecDeque<Request<T>>,
    /// In order, there are gaps where calls are still out.
    answers: VecDeque<Option<Answer<U>>>,
    /// How many answers the task has taken, and how many more it could.
    taken: u64,
    pub(super) ready: usize,
    /// The records that have no answer yet, and how many of those have had their first turn.
    pub(super) unanswered: usize,
    begun: usize,
    /// What the records and answers hold, and how much they may.
    pub(super) bytes: usize,
    pub(super) allowance: usize,
    /// Whether a call waits for the task to take some answers.
    pub(super) is_cramped: bool,
    /// The task is woken once no more than this many are unanswered.
    pub(super) wake_at: usize,
    pub(super) phase: Phase,
}

pub(super) enum Phase {
    Calling,
    /// The task wants no more.
    Closing,
    /// Every future has been dropped.
    Ended(Option<Mishap>),
}

pub(super) enum Mishap {
    Failed(CallError),
    /// A call panicked, or an answer could not be stored.
    Broken(Box<Failure>),
}

struct Request<T> {
    position: u64,
    record: T,
    /// Only in a durable job.
    digest: Digest,
    bytes: usize,
}

struct Answer<U> {
    record: U,
    bytes: usize,
}

impl<U: Data> Answer<U> {
    fn new(mut record: U) -> Self {
        Self { bytes: size_of::<Option<Self>>() + tighten(&mut record).heap, record }
    }
}

impl<T: Data, U: Data> Ledger<T, U> {
    /// The answers that are ready, and their bytes, which stay counted.
    pub(super) fn take_ready(&mut self) -> (Vec<U>, usize) {
        let (count, mut bytes) = (std::mem::take(&mut self.ready), 0);
        self.taken += count as u64;
        let answers = self.answers.drain(..count).flatten().inspect(|answer| bytes += answer.bytes);
        (answers.map(|answer| answer.record).collect(), bytes)
    }

    fn put(&mut self, position: u64, answer: Answer<U>) {
        let place = if self.is_ordered { (position - self.taken) as usize } else { self.ready };
        if place >= self.answers.len() {
            self.answers.resize_with(place + 1, || None);
        }
        self.bytes += answer.bytes;
        self.answers[place] = Some(answer);
        self.ready += self.answers.range(self.ready..).take_while(|it| it.is_some()).count();
    }

    /// Whether a call may begin, with answers of about this size. The one that all wait for always may.
    fn has_room(&self, position: u64, answer_bytes: usize) -> bool {
        let is_awaited = match self.is_ordered {
            true => position == self.taken,
            false => self.begun == 0 && self.ready == 0,
        };
        is_awaited || self.bytes + (self.begun + 1) * answer_bytes <= self.allowance
    }
}

impl<T: Data, U: Data> Flight<T, U> {
    pub(super) fn new<C, F: Fn(T) -> C, S>(
        site: &CallSite<F, S>,
        wake_task: Waker,
        log: Option<Arc<AnswerLog>>,
    ) -> Arc<Self> {
        let ledger = Ledger {
            is_ordered: site.calls.is_ordered,
            inputs: VecDeque::new(),
            answers: VecDeque::new(),
            taken: 0,
            ready: 0,
            unanswered: 0,
            begun: 0,
            bytes: 0,
            allowance: 0,
            is_cramped: false,
            wake_at: 0,
            phase: Phase::Calling,
        };
        Arc::new(Self {
            ledger: Mutex::new(ledger),
            call_bytes: size_of::<C>() + CALL_OVERHEAD,
            answer_bytes: Arc::clone(&site.answer_bytes),
            log,
            wake_task,
            wake_calls: AtomicWaker::new(),
            room_changed: Notify::new(),
            ended: Condvar::new(),
        })
    }

    /// Hands in a record to call for.
    pub(super) fn push(
        &self,
        position: u64,
        mut record: T,
        digest: Digest,
    ) -> MutexGuard<'_, Ledger<T, U>> {
        // Each attempt has a copy.
        let bytes = self.call_bytes + 2 * (size_of::<Request<T>>() + tighten(&mut record).heap);
        let mut ledger = self.lock();
        ledger.inputs.push_back(Request { position, record, digest, bytes });
        (ledger.unanswered, ledger.bytes) = (ledger.unanswered + 1, ledger.bytes + bytes);
        ledger
    }

    /// Hands in the answer for a record that needs no call.
    pub(super) fn push_answered(&self, position: u64, record: U) -> MutexGuard<'_, Ledger<T, U>> {
        let answer = Answer::new(record);
        let mut ledger = self.lock();
        ledger.put(position, answer);
        ledger
    }

    /// The bytes that an answer is expected to take.
    pub(super) fn answer_bytes(&self) -> usize {
        self.answer_bytes.load(Relaxed)
    }

    /// Makes the calls until the task closes the flight or one of them fails. It never panics.
    pub(super) async fn run<A, C, F, S>(self: Arc<Self>, site: Arc<CallSite<F, S>>, caller: Caller)
    where
        F: Fn(T) -> C,
        C: Future<Output = Result<A, BoxError>>,
        S: Fn(T, Result<A, CallError>) -> Result<U, CallError>,
    {
        // Whether it returns or unwinds, it has dropped its calls by the end of that poll.
        let mut calls = pin!(self.call_all(&site, &caller));
        let mishap = poll_fn(|context| {
            match catch_panic(FailureKind::TaskFailed, || calls.as_mut().poll(context)) {
                Ok(polled) => polled,
                Err(panic) => Poll::Ready(Some(Mishap::Broken(panic))),
            }
        });
        let mishap = mishap.await;
        if self.lock().unanswered > 0 {
            caller.withdraw();
        }
        self.lock().phase = Phase::Ended(mishap);
        self.ended.notify_one();
        self.wake_task.wake_by_ref();
    }

    async fn call_all<A, C, F, S>(&self, site: &CallSite<F, S>, caller: &Caller) -> Option<Mishap>
    where
        F: Fn(T) -> C,
        C: Future<Output = Result<A, BoxError>>,
        S: Fn(T, Result<A, CallError>) -> Result<U, CallError>,
    {
        // As many wait as can be in flight, or calls that end together would lose their pool's places.
        let (mut calls, most) = (FuturesUnordered::new(), 2 * site.calls.limit.quota.concurrency);
        let answer = async |Request { position, record, digest, bytes }: Request<T>| {
            let permit = self.first_turn(position, caller).await;
            let outcome = site.calls.make(caller, permit, || (site.call)(record.clone())).await;
            let answer = (site.settle)(record, outcome).map_err(Mishap::Failed)?;
            self.log
                .as_ref()
                .map_or(Ok(()), |log| log.add(digest, &answer))
                .map_err(Mishap::Broken)?;
            self.on_answer(position, bytes, answer);
            Ok(())
        };
        let mut flush_at = None;
        poll_fn(|context| {
            self.wake_calls.register(context.waker());
            loop {
                let mut ledger = self.lock();
                if !matches!(ledger.phase, Phase::Calling) {
                    return Poll::Ready(None);
                }
                let count = ledger.inputs.len().min(most - calls.len());
                calls.extend(ledger.inputs.drain(..count).map(&answer));
                drop(ledger);
                match calls.poll_next_unpin(context) {
                    Poll::Ready(Some(Ok(()))) => {}
                    Poll::Ready(Some(Err(mishap))) => return Poll::Ready(Some(mishap)),
                    Poll::Ready(None) | Poll::Pending => {
                        return self.flush_when_due(&mut flush_at, context).map(Some);
                    }
                }
            }
        })
        .await
    }

    /// Stores the answers that have waited long enough. It is ready only if that fails.
    fn flush_when_due(
        &self,
        timer: &mut Option<Pin<Box<Sleep>>>,
        context: &mut Context<'_>,
    ) -> Poll<Mishap> {
        let Some(log) = self.log.as_ref().filter(|log| !log.is_flushed()) else {
            return Poll::Pending;
        };
        ready!(timer.get_or_insert_with(|| Box::pin(sleep(UNSTORED))).as_mut().poll(context));
        *timer = None;
        log.flush().err().map_or(Poll::Pending, |failure| Poll::Ready(Mishap::Broken(failure)))
    }

    /// Waits until there is both a place in the limit and memory for the answer.
    async fn first_turn(&self, position: u64, caller: &Caller) -> Permit {
        let mut permit = None;
        loop {
            let room_changed = self.room_changed.notified();
            let has_room = {
                let mut ledger = self.lock();
                let has_room = ledger.has_room(position, self.answer_bytes());
                // Answers may have come while it waited for its place, so it has looked again.
                if let Some(permit) = permit.take().filter(|_| has_room) {
                    ledger.begun += 1;
                    return permit;
                }
                if !has_room && !std::mem::replace(&mut ledger.is_cramped, true) {
                    self.wake_task.wake_by_ref();
                }
                has_room
            };
            match has_room {
                true => permit = Some(caller.admit().await),
                false => room_changed.await,
            }
        }
    }

    fn on_answer(&self, position: u64, input_bytes: usize, record: U) {
        let (answer, expected) = (Answer::new(record), self.answer_bytes());
        self.answer_bytes.store(answer.bytes.max(expected - expected / 16), Relaxed);
        let mut ledger = self.lock();
        ledger.put(position, answer);
        (ledger.unanswered, ledger.begun) = (ledger.unanswered - 1, ledger.begun - 1);
        ledger.bytes -= input_bytes;
        let is_news =
            ledger.unanswered <= ledger.wake_at || (ledger.is_cramped && ledger.ready > 0);
        drop(ledger);
        if is_news {
            self.wake_task.wake_by_ref();
        }
    }
}

impl<T, U> Flight<T, U> {
    pub(super) fn lock(&self) -> MutexGuard<'_, Ledger<T, U>> {
        self.ledger.lock()
    }
}
