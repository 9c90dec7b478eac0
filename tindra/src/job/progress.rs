//! How far an action has come.

use parking_lot::Mutex;
use tokio::sync::Notify;

/// How far an action has come. The total rises when it starts another job or redoes lost work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(super) done: u64,
    pub(super) total: u64,
}

impl Progress {
    /// How many tasks have succeeded.
    pub fn tasks_done(&self) -> u64 {
        self.done
    }

    /// How many are known to be needed. 0 while the action is queued.
    pub fn tasks_total(&self) -> u64 {
        self.total
    }
}

/// An action's latest progress, which one reader can wait for. A `watch` channel is six times the
/// size, and every queued job has one of these.
#[derive(Default)]
pub(crate) struct ProgressCell {
    latest: Mutex<Progress>,
    changed: Notify,
}

impl ProgressCell {
    pub(crate) fn get(&self) -> Progress {
        *self.latest.lock()
    }

    pub(super) fn set(&self, progress: Progress) {
        *self.latest.lock() = progress;
        self.changed.notify_one();
    }

    /// Waits until it has been set since this last returned.
    pub(crate) async fn next(&self) -> Progress {
        self.changed.notified().await;
        self.get()
    }
}
