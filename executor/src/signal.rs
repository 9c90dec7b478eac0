//! What a run is told while it runs. Tasks look at it once a record, so that is one relaxed load.

use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::{Condvar, Mutex};
use tindra_scheduler_actor::backend::Signal;

const KILLED: u8 = 1;
const PAUSED: u8 = 2;
/// Set by the task itself, so that the same load ends its iterators.
const FAILED: u8 = 4;

/// On a cache line of its own, since one thread reads it all the time.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RunSignal {
    flags: AtomicU8,
    commit_answer: Mutex<Option<bool>>,
    changed: Condvar,
}

impl RunSignal {
    pub(crate) fn apply(&self, signal: Signal) {
        match signal {
            Signal::Pause => self.flags.fetch_or(PAUSED, Ordering::Relaxed),
            Signal::Resume => self.flags.fetch_and(!PAUSED, Ordering::Relaxed),
            Signal::Kill => self.flags.fetch_or(KILLED, Ordering::Relaxed),
        };
        self.wake();
    }

    pub(crate) fn set_failed(&self) {
        self.flags.fetch_or(FAILED, Ordering::Relaxed);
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
        self.flags.load(Ordering::Relaxed) == PAUSED
    }

    /// Makes [`wait_until`](Self::wait_until) look at its condition again.
    pub(crate) fn wake(&self) {
        let _held = self.commit_answer.lock();
        self.changed.notify_all();
    }

    /// Blocks until `ready` holds or the run is killed.
    pub(crate) fn wait_until(&self, ready: impl Fn() -> bool) {
        self.changed.wait_while(&mut self.commit_answer.lock(), |_| !ready() && !self.is_killed());
    }

    pub(crate) fn answer_commit(&self, granted: bool) {
        *self.commit_answer.lock() = Some(granted);
        self.changed.notify_all();
    }

    pub(crate) fn await_commit_answer(&self) -> bool {
        let mut answer = self.commit_answer.lock();
        self.changed.wait_while(&mut answer, |answer| answer.is_none() && !self.is_killed());
        answer.take().unwrap_or(false)
    }
}
