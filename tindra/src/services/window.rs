//! The task's end of an async operator: it reads ahead, waits without its slot, and takes the answers.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use tindra_executor::{Bell, Task};
use tindra_lineage::{Failure, Node};
use tindra_scheduler_actor::backend::Load;
use tindra_store::{Digest, Purpose, Reservation};
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::failure::{CallError, fail_task};
use super::flight::{CallSite, Flight, Ledger, Mishap, Phase};
use crate::reuse::{KnownAnswers, value_digest};
use crate::{BoxError, Data};

/// However small the limit, this many records may queue for it, so that the task seldom needs a slot.
const LEAST_QUEUE: usize = 256;
/// When nothing else calls for the task, answers are left to pile up for as long as it has run so far,
/// within these bounds. Each return to a slot may interrupt another job.
const SHORTEST_LINGER: Duration = Duration::from_millis(50);
const LONGEST_LINGER: Duration = Duration::from_secs(1);
/// About what a waiting task holds besides its records: a stack, and the buffers of what follows.
const TASK_BYTES: usize = 128 << 10;

/// Gives a partition's answers, a batch at a time. Dropping it drops the calls.
pub(super) struct Window<I: Iterator, U> {
    task: Task,
    node: Arc<Node>,
    /// `None` once it has ended.
    input: Option<I>,
    opened: Instant,
    records_read: u64,
    flight: Arc<Flight<I::Item, U>>,
    /// In a durable job, the answers from before.
    known: Option<KnownAnswers>,
    bell: Arc<Bell>,
    concurrency: usize,
    /// How many records wait beyond those in flight. It starts at none, so that `take` calls little
    /// more than it needs.
    queue: usize,
    memory: Reservation,
    /// What the budget was last asked for, and whether it has refused anything since.
    bytes_asked: usize,
    is_out_of_memory: bool,
    /// The bytes of the batch that was given last.
    given_bytes: usize,
}

impl<T: Data, U: Data, I: Iterator<Item = T>> Window<I, U> {
    pub(super) fn open<A, C, F, S>(
        task: &Task,
        site: &Arc<CallSite<F, S>>,
        input: I,
        known: Option<KnownAnswers>,
    ) -> Result<Self, Box<Failure>>
    where
        A: Send + 'static,
        F: Fn(T) -> C + Send + Sync + 'static,
        C: Future<Output = Result<A, BoxError>> + Send + 'static,
        S: Fn(T, Result<A, CallError>) -> Result<U, CallError> + Send + Sync + 'static,
    {
        let (runtime, bell, quota) =
            (task.executor().runtime()?, task.bell(), &site.calls.limit.quota);
        let log = known.as_ref().map(|known| Arc::clone(known.log()));
        let flight = Flight::new(site, Waker::from(Arc::clone(&bell)), log);
        let calls = Arc::clone(&flight).run(Arc::clone(site), task.caller(quota, &runtime));
        runtime.spawn_calls(&task.stage().pool, calls.in_current_span().with_current_subscriber());
        Ok(Self {
            task: task.clone(),
            node: Arc::clone(&site.node),
            input: Some(input),
            opened: Instant::now(),
            records_read: 0,
            flight,
            known,
            bell,
            concurrency: quota.concurrency,
            queue: 0,
            memory: task.account().reserve(Purpose::Working),
            bytes_asked: 0,
            is_out_of_memory: false,
            given_bytes: 0,
        })
    }

    /// What the calls will hold once they all have their answers.
    fn expected_bytes(&self, ledger: &Ledger<T, U>) -> usize {
        ledger.bytes + ledger.unanswered * self.flight.answer_bytes()
    }

    /// Asks the budget anew for what the calls will hold, or as much of it as it gives.
    fn renew_allowance(&mut self, ledger: &mut Ledger<T, U>) {
        self.memory.resize(0);
        self.bytes_asked = self.expected_bytes(ledger);
        let mut granted = self.bytes_asked;
        while !self.memory.covers(granted) {
            granted /= 2;
        }
        self.is_out_of_memory = granted < self.bytes_asked;
        (ledger.allowance, ledger.is_cramped) = (granted.max(self.memory.bytes()), false);
        self.memory.resize(ledger.allowance.max(ledger.bytes));
        self.flight.room_changed.notify_waiters();
    }

    /// Hands in records while there is room for them, and one at least if there is nothing else to wait for.
    fn read_ahead(&mut self) {
        let flight = Arc::clone(&self.flight);
        let mut ledger = flight.lock();
        // Counted now, or calls that keep up with the input would have it read for ever.
        let wanted = (self.concurrency + self.queue).saturating_sub(ledger.unanswered);
        let end = self.records_read + wanted as u64;
        while self.records_read < end
            && (!self.is_out_of_memory || ledger.unanswered + ledger.ready == 0)
            && matches!(ledger.phase, Phase::Calling)
        {
            drop(ledger);
            let record = self.input.as_mut().and_then(Iterator::next);
            let Some(record) = record.filter(|_| !self.task.is_stopped()) else {
                self.input = None;
                return;
            };
            let digest =
                self.known.as_ref().map_or_else(Digest::default, |_| value_digest(&record));
            ledger = match self.known.as_mut().and_then(|known| known.take(digest)) {
                Some(answer) => flight.push_answered(self.records_read, answer),
                None => flight.push(self.records_read, record, digest),
            };
            self.records_read += 1;
            let expected = self.expected_bytes(&ledger);
            self.is_out_of_memory |= !self.memory.covers(expected);
            if !self.is_out_of_memory {
                ledger.allowance = expected.max(self.memory.bytes());
            }
            flight.wake_calls.wake();
        }
    }

    /// How much this task asks of the service, and of the memory that its stage's tasks may share.
    fn load(&self, ledger: &Ledger<T, U>) -> Load {
        if self.input.is_some() {
            return Load::FULL;
        }
        let memory = self.expected_bytes(ledger) + TASK_BYTES;
        Load::of(ledger.unanswered, 2 * self.concurrency)
            .max(Load::of(memory, self.task.account().limit() / 4))
    }

    fn end_of_linger(&self, now: Instant) -> Instant {
        now + (now - self.opened).clamp(SHORTEST_LINGER, LONGEST_LINGER)
    }

    /// Waits without the slot, until the calls need more records or memory, or answers have lingered.
    fn wait(&mut self) {
        let (task, flight) = (self.task.clone(), Arc::clone(&self.flight));
        let mut ledger = flight.lock();
        let is_refilled = self.input.is_some() && !self.is_out_of_memory;
        let low = match self.input {
            Some(_) if is_refilled => self.concurrency + self.queue / 2 - 1,
            Some(_) => ledger.unanswered / 2,
            None => 0,
        };
        let (mut absence, mut due) = (None, self.end_of_linger(Instant::now()));
        loop {
            let (now, is_low) = (Instant::now(), ledger.unanswered <= low);
            if matches!(ledger.phase, Phase::Ended(_))
                || self.task.is_stopped()
                || (is_low && is_refilled)
                || (ledger.ready > 0 && (is_low || ledger.is_cramped || due <= now))
            {
                // The slot is waited for last.
                return drop(ledger);
            }
            if ledger.is_cramped && self.expected_bytes(&ledger) > self.bytes_asked {
                self.renew_allowance(&mut ledger);
            }
            if due <= now {
                due = self.end_of_linger(now);
            }
            // The scheduler should hear soon when only a few slow calls are left.
            ledger.wake_at = low.max(ledger.unanswered / 4);
            let load = self.load(&ledger);
            drop(ledger);
            let absence = absence.get_or_insert_with(|| task.leave_slot(load));
            absence.set_load(load);
            absence.sleep(&self.bell, Some(due - now));
            ledger = flight.lock();
        }
    }

    fn fail(&self, mishap: Mishap) {
        match mishap {
            Mishap::Broken(failure) => {
                self.task.fail(Failure { operator: Some(self.node.to_string()), ..*failure })
            }
            Mishap::Failed(CallError { error, attempts }) => {
                let times = (attempts > 1).then(|| format!(" (the call failed {attempts} times)"));
                fail_task(&self.task, &self.node, error, &times.unwrap_or_default());
            }
        }
    }
}

impl<T: Data, U: Data, I: Iterator<Item = T>> Iterator for Window<I, U> {
    type Item = Vec<U>;

    fn next(&mut self) -> Option<Vec<U>> {
        let flight = Arc::clone(&self.flight);
        while !self.task.should_stop() {
            let mut ledger = flight.lock();
            if let Phase::Ended(mishap) = &mut ledger.phase {
                let mishap = mishap.take();
                drop(ledger);
                self.fail(mishap?);
                break;
            }
            ledger.bytes -= mem::take(&mut self.given_bytes);
            let answers;
            (answers, self.given_bytes) = ledger.take_ready();
            self.renew_allowance(&mut ledger);
            drop(ledger);
            self.read_ahead();
            if !answers.is_empty() {
                self.queue =
                    (2 * self.queue + self.concurrency).min(self.concurrency.max(LEAST_QUEUE));
                return Some(answers);
            }
            let ledger = flight.lock();
            if self.input.is_none() && ledger.unanswered + ledger.ready == 0 {
                break;
            }
            drop(ledger);
            self.wait();
        }
        None
    }
}

impl<I: Iterator, U> Drop for Window<I, U> {
    fn drop(&mut self) {
        let mut ledger = self.flight.lock();
        if matches!(ledger.phase, Phase::Calling) {
            ledger.phase = Phase::Closing;
        }
        self.flight.wake_calls.wake();
        // A future that blocks then keeps its task from ending, and is seen as a stuck thread.
        self.flight.ended.wait_while(&mut ledger, |ledger| {
            ledger.unanswered > 0 && !matches!(ledger.phase, Phase::Ended(_))
        });
        drop(ledger);
        if let Some(Err(failure)) = self.known.as_ref().map(|known| known.log().flush()) {
            self.task.fail(failure);
        }
    }
}
