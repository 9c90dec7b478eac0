//! What a run is told while it runs. Tasks look at it once a record, so that is one relaxed load.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tindra_scheduler_actor::Demote;
use tindra_scheduler_actor::backend::Signal;

use crate::Occupant;
use crate::os_thread::{self, Core, OsThread};

const KILLED: u8 = 1;
const PAUSED: u8 = 2;
/// Set by the task itself, so that the same load ends its iterators.
const FAILED: u8 = 4;
/// Another thread may be waiting for its core.
const MAKE_WAY: u8 = 8;

/// On a cache line of its own, since one thread reads it all the time.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RunSignal {
    flags: AtomicU8,
    waiting: Mutex<Waiting>,
    changed: Condvar,
    pub(crate) occupant: Occupant,
}

#[derive(Default)]
struct Waiting {
    /// The run's thread, while it is parked.
    thread: Option<Arc<OsThread>>,
    commit_answer: Option<bool>,
}

impl RunSignal {
    pub(crate) fn apply(&self, signal: Signal) {
        match signal {
            Signal::Pause => self.flags.fetch_or(PAUSED, Ordering::Relaxed),
            Signal::Resume => self.flags.fetch_and(!PAUSED, Ordering::Relaxed),
            Signal::Kill => self.flags.fetch_or(KILLED, Ordering::Relaxed),
            Signal::Demote => return self.occupant.demote(),
        };
        if signal != Signal::Pause {
            self.wake();
        }
    }

    /// If the run is parked, has it wake on the core that `choose` gives.
    pub(crate) fn steer(&self, choose: impl FnOnce() -> Option<Core>) {
        if let Some(thread) = &self.waiting.lock().thread
            && let Some(core) = choose()
        {
            thread.pin(core);
        }
    }

    /// Whether it has neither lent its slot nor been told to stop.
    pub(crate) fn has_slot(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & (KILLED | PAUSED) == 0
    }

    pub(crate) fn set_failed(&self) {
        self.flags.fetch_or(FAILED, Ordering::Relaxed);
    }

    pub(crate) fn ask_to_make_way(&self) {
        self.flags.fetch_or(MAKE_WAY, Ordering::Relaxed);
    }

    /// Says whether it has been asked to make way since this was last called.
    pub(crate) fn take_request_to_make_way(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & MAKE_WAY != 0
            && self.flags.fetch_and(!MAKE_WAY, Ordering::Relaxed) & MAKE_WAY != 0
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.flags.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & KILLED != 0
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & (KILLED | FAILED) != 0
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & !MAKE_WAY == PAUSED
    }

    /// Makes [`wait_until`](Self::wait_until) look at its condition again.
    pub(crate) fn wake(&self) {
        // A waiter that has just found its condition false holds the lock until it sleeps.
        drop(self.waiting.lock());
        self.changed.notify_all();
    }

    /// Blocks until `ready` holds or the run is killed.
    pub(crate) fn wait_until(&self, ready: impl Fn() -> bool) {
        let (thread, mut waiting) = (os_thread::current(), self.waiting.lock());
        waiting.thread = Some(Arc::clone(&thread));
        self.changed.wait_while(&mut waiting, |_| !ready() && !self.is_killed());
        waiting.thread = None;
        drop(waiting);
        thread.unpin();
    }

    /// The same for a run that wants no core when it wakes, and for at most `timeout`.
    pub(crate) fn sleep_until(&self, ready: impl Fn() -> bool, timeout: Option<Duration>) {
        let sleeps_on = |_: &mut Waiting| !ready() && !self.is_killed();
        let mut waiting = self.waiting.lock();
        match timeout {
            Some(timeout) => _ = self.changed.wait_while_for(&mut waiting, sleeps_on, timeout),
            None => self.changed.wait_while(&mut waiting, sleeps_on),
        }
    }

    pub(crate) fn answer_commit(&self, granted: bool) {
        self.waiting.lock().commit_answer = Some(granted);
        self.changed.notify_all();
    }

    pub(crate) fn await_commit_answer(&self) -> bool {
        let mut waiting = self.waiting.lock();
        let is_unanswered = |waiting: &mut Waiting| waiting.commit_answer.is_none();
        self.changed
            .wait_while(&mut waiting, |waiting| is_unanswered(waiting) && !self.is_killed());
        waiting.commit_answer.take().unwrap_or(false)
    }
}
