//! Takes notices from the schedulers at almost no cost to them, and folds them later.
//!
//! A notice is only appended to the inbox. The inbox is folded into the store and the event queues
//! by whoever reads either, or by a chore when it has grown or a reader is waiting. The scheduler's
//! thread takes the inbox's lock alone, so no reader can hold it up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use parking_lot::{Mutex, RwLock};
use tindra_executor::Lane;
use tindra_lineage::{DatasetId, Failure, Stored};
use tindra_scheduler_actor::{Clock, LeftoverChange, Leftovers, Notice, Observer, Settings, Time};

use super::actions::{ActionDetails, Spec};
use super::event::Happening;
use super::info::{self, TaskOutcome};
use super::job_status::JobDetails;
use super::present::Present;
use super::processes::Processes;
use super::queue::{Events, Queue};
use super::snapshot::Status;
use super::store::Store;
use super::stuck::StuckThread;
use crate::{Error, JobId};

/// The inbox is folded in the background once it holds about this many tasks, datasets and notices.
const FOLD_AT: usize = 4096;
/// How long shutdown waits for listeners to take what is queued.
const CLOSE_WAIT: Duration = Duration::from_secs(5);

/// What a monitor must know of its engine.
#[derive(Default)]
pub(crate) struct Setup {
    /// How many ended jobs it keeps. With `None`, it tracks no jobs at all.
    pub(crate) history: Option<usize>,
    pub(crate) settings: Settings,
    pub(crate) max_queued_jobs: usize,
}

pub(crate) struct Monitor {
    this: Weak<Self>,
    /// Whether the store hears of jobs. It always hears of workers.
    is_on: bool,
    max_queued_jobs: usize,
    clock: Clock,
    epoch: Epoch,
    chores: Lane,
    /// Whether anything wants the notices about jobs.
    wanted: AtomicBool,
    inbox: Mutex<Inbox>,
    ledger: Mutex<Ledger>,
    consumers: Mutex<Vec<Consumer>>,
    /// Kept whatever the history is, since admission needs it.
    stuck: RwLock<Leftovers>,
}

/// The wall-clock time of the engine's time zero.
#[derive(Clone, Copy)]
pub(super) struct Epoch(SystemTime);

impl Epoch {
    pub(super) fn at(self, time: Time) -> SystemTime {
        self.0 + Duration::from_nanos(time.0)
    }
}

pub(super) struct TimedNotice {
    pub(super) at: Time,
    pub(super) notice: Notice,
    /// A starting job's cached datasets, sorted. Noted at once, since `uncache` may come first.
    pub(super) cached: Vec<DatasetId>,
}

enum Letter {
    Notice(TimedNotice),
    ActionAdmitted(Time, Spec),
    ActionEnded(Time, JobId, Option<Error>),
}

#[derive(Default)]
struct Inbox {
    letters: Vec<Letter>,
    weight: usize,
    /// Whether a reader is waiting for the next event.
    awaited: bool,
    fold_pending: bool,
}

struct Ledger {
    store: Store,
    queues: Vec<Weak<Queue>>,
    closed: bool,
}

/// A thread that reads a queue.
struct Consumer {
    thread: JoinHandle<()>,
    /// Disconnects when the thread is done.
    done: Receiver<()>,
}

impl Monitor {
    pub(crate) fn new(clock: Clock, setup: Setup, chores: Lane) -> Arc<Self> {
        let epoch = Epoch(SystemTime::now() - (clock.now() - Time(0)));
        let Setup { history, settings, max_queued_jobs } = setup;
        let ledger = Ledger {
            store: Store::new(history.unwrap_or(0), settings, epoch),
            queues: Vec::new(),
            closed: false,
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            is_on: history.is_some(),
            max_queued_jobs,
            clock,
            epoch,
            chores,
            wanted: AtomicBool::new(history.is_some()),
            inbox: Mutex::default(),
            ledger: Mutex::new(ledger),
            consumers: Mutex::default(),
            stuck: RwLock::default(),
        })
    }

    /// Ends every stream after what it has queued, and waits a bounded time for listeners and logs.
    pub(crate) fn close(&self) {
        let queues = self.with_ledger(|ledger| {
            ledger.closed = true;
            mem::take(&mut ledger.queues)
        });
        queues.iter().filter_map(Weak::upgrade).for_each(|queue| queue.close());
        let deadline = Instant::now() + CLOSE_WAIT;
        let consumers = mem::take(&mut *self.consumers.lock());
        for Consumer { thread, done } in consumers {
            // A listener may itself be what shuts the engine down.
            if thread.thread().id() == thread::current().id() {
                continue;
            }
            match done.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => {
                    tracing::warn!("an event listener is still busy; shutting down without it");
                }
                _ => drop(thread.join()),
            }
        }
    }

    /// Takes an action or scope that is within no other, described as a job with its id.
    pub(crate) fn on_action_admitted(&self, spec: tindra_scheduler_actor::JobInfo) {
        if self.is_on {
            self.post(1, Letter::ActionAdmitted(self.clock.now(), Arc::new(spec)));
        }
    }

    /// Only the first call for an action counts.
    pub(crate) fn on_action_ended(&self, id: tindra_lineage::JobId, failure: Option<&Failure>) {
        if self.is_on {
            self.post(
                1,
                Letter::ActionEnded(self.clock.now(), id.into(), failure.map(info::error)),
            );
        }
    }

    pub(crate) fn status(&self, processes: &Processes, blocks: &tindra_store::Store) -> Status {
        let mut status = self.with_ledger(|Ledger { store, .. }| {
            let status =
                Present::new(store, processes, self.clock.now()).status(self.max_queued_jobs);
            store.shown = status.totals.metrics;
            status
        });
        let stuck: Vec<_> = self.stuck.read().threads().cloned().collect();
        let now = self.clock.now();
        status.stuck_threads = stuck.iter().map(|thread| StuckThread::new(thread, now)).collect();
        status.stuck_threads.sort_by_key(|thread| thread.job);
        // Blocks move after tasks have reported them. Of a cluster's, the reports are all that is known.
        for cache in &mut status.caches {
            if let Some(shelf) = blocks.find(Stored::Cache(DatasetId(cache.dataset.id.0))) {
                let sizes = shelf.sizes();
                (cache.memory_bytes, cache.disk_bytes) =
                    (sizes.in_memory as u64, sizes.on_disk as u64);
            }
        }
        status
    }

    /// Why a job of this pool must be refused, if there are too many stuck threads.
    pub(crate) fn refusal(&self, pool: &str) -> Option<Failure> {
        self.stuck.read().refusal(pool)
    }

    pub(crate) fn job_details(&self, job: JobId, processes: &Processes) -> Option<JobDetails> {
        let (job, hold, now) = self.read(|store, now| {
            let present = Present::new(store, processes, now);
            let job = present.job(job)?;
            let hold = present.hold(&job);
            Some((job, hold, now))
        })?;
        Some(job.into_details(now, self.epoch, hold))
    }

    pub(crate) fn action_details(&self, id: JobId, processes: &Processes) -> Option<ActionDetails> {
        self.read(|store, now| Present::new(store, processes, now).action(id))
    }

    /// Reads the store, with every notice so far in it.
    pub(super) fn read<R>(&self, read: impl FnOnce(&Store, Time) -> R) -> R {
        self.with_ledger(|ledger| read(&ledger.store, self.clock.now()))
    }

    pub(super) fn fold(&self) {
        self.with_ledger(|_| ());
    }

    /// Opens a stream of the events from now on.
    pub(crate) fn subscribe(&self, capacity: usize) -> Events {
        let queue = Arc::new(Queue::new(capacity));
        self.with_ledger(|ledger| match ledger.closed {
            true => queue.close(),
            false => {
                ledger.queues.push(Arc::downgrade(&queue));
                self.wanted.store(true, Ordering::Relaxed);
            }
        });
        Events::new(queue, self.this.clone())
    }

    /// Starts a thread that [`Self::close`] waits for.
    pub(super) fn spawn_consumer(
        &self,
        name: &str,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let (alive, done) = mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _alive = alive;
            body();
        })?;
        let mut consumers = self.consumers.lock();
        consumers.retain(|consumer| !consumer.thread.is_finished());
        consumers.push(Consumer { thread, done });
        Ok(())
    }

    /// Has the next notice folded at once, which wakes every waiting reader.
    pub(super) fn await_notice(&self) {
        self.update_inbox(|inbox| inbox.awaited = true);
    }

    fn post(&self, weight: usize, letter: Letter) {
        self.update_inbox(|inbox| {
            inbox.weight += weight;
            inbox.letters.push(letter);
        });
    }

    fn update_inbox(&self, change: impl FnOnce(&mut Inbox)) {
        let mut inbox = self.inbox.lock();
        change(&mut inbox);
        let due = inbox.weight >= FOLD_AT || (inbox.awaited && inbox.weight > 0);
        if due && !mem::replace(&mut inbox.fold_pending, true) {
            drop(inbox);
            let this = self.this.clone();
            self.chores.spawn(move || this.upgrade().iter().for_each(|monitor| monitor.fold()));
        }
    }

    fn take_letters(&self) -> Vec<Letter> {
        let mut inbox = self.inbox.lock();
        inbox.fold_pending = false;
        inbox.awaited &= inbox.letters.is_empty();
        inbox.weight = 0;
        mem::take(&mut inbox.letters)
    }

    fn with_ledger<R>(&self, then: impl FnOnce(&mut Ledger) -> R) -> R {
        // Taken under the ledger's lock, so that two folds cannot swap their batches.
        let mut ledger = self.ledger.lock();
        let letters = self.take_letters();
        ledger.queues.retain(|queue| queue.upgrade().is_some_and(|queue| queue.is_open()));
        let queues: Vec<_> = ledger.queues.iter().filter_map(Weak::upgrade).collect();
        self.wanted.store(self.is_on || !queues.is_empty(), Ordering::Relaxed);
        let store = &mut ledger.store;
        for letter in &letters {
            match letter {
                Letter::Notice(entry) => {
                    let happening = Happening::of(entry, self.epoch);
                    for queue in &queues {
                        store.totals.events_dropped +=
                            queue.offer(entry.at, &happening, self.epoch);
                    }
                    if self.is_on || is_about_workers(&entry.notice) {
                        store.apply(entry, happening);
                    }
                }
                Letter::ActionAdmitted(at, spec) => store.on_action_admitted(*at, Arc::clone(spec)),
                Letter::ActionEnded(at, id, error) => {
                    store.on_action_ended(*at, *id, error.clone())
                }
            }
        }
        let result = then(&mut ledger);
        drop(ledger);
        if !letters.is_empty() {
            queues.iter().for_each(|queue| queue.wake());
        }
        result
    }
}

impl Observer for Monitor {
    fn notice(&self, at: Time, notice: Notice) {
        if !is_about_workers(&notice) && !self.wanted.load(Ordering::Relaxed) {
            return;
        }
        let mut cached = Vec::new();
        if let Notice::JobStarted(_, stages) = &notice {
            let nodes = stages.iter().flat_map(|stage| &stage.shape.members);
            cached.extend(nodes.filter(|node| node.is_cached()).map(|node| node.id()));
            cached.sort_unstable();
        }
        self.post(weigh(&notice), Letter::Notice(TimedNotice { at, notice, cached }));
    }

    fn on_stuck_changed(&self, change: LeftoverChange) {
        self.stuck.write().apply(change);
    }
}

fn is_about_workers(notice: &Notice) -> bool {
    matches!(notice, Notice::WorkerAdded(_) | Notice::WorkerLost(..))
}

/// Roughly how much a notice keeps alive. One that may hold a user's error is let go at once.
fn weigh(notice: &Notice) -> usize {
    let held = match notice {
        Notice::JobStarted(_, stages) => stages.iter().map(|stage| stage.shape.members.len()).sum(),
        Notice::StageSubmitted(attempt, _) => {
            attempt.inputs.iter().map(|input| input.outputs.len()).sum()
        }
        Notice::RunEnded(run) => {
            let failed = |report| TaskOutcome::of(report) == TaskOutcome::Failed;
            if run.reports.iter().any(failed) { FOLD_AT } else { run.launch.tasks.len() }
        }
        // Its open runs are to be read before they have done much more.
        Notice::JobEnded(_, Some(_)) => FOLD_AT,
        _ => 0,
    };
    1 + held
}
