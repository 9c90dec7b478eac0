//! How a task waits for a service: on its own thread, with its slot given up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tindra_scheduler_actor::backend::{Load, Phase, RunNews};

use crate::Task;
use crate::signal::RunSignal;

/// Wakes a task that is [asleep](Absence::sleep).
pub struct Bell {
    has_rung: AtomicBool,
    signal: Arc<RunSignal>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.has_rung.swap(true, Ordering::AcqRel) {
            self.signal.wake();
        }
    }
}

/// A task's time without a slot. Dropping this waits until it has one again, or is killed.
pub struct Absence<'a> {
    task: &'a Task,
    load: Load,
    before: Phase,
}

impl Task {
    /// Makes a bell for this task.
    pub fn bell(&self) -> Arc<Bell> {
        Arc::new(Bell { has_rung: false.into(), signal: Arc::clone(self.signal()) })
    }

    /// Gives up the slot, to wait for a service.
    pub fn leave_slot(&self, load: Load) -> Absence<'_> {
        let load = load.max(self.least_load().get());
        self.tell(RunNews::Waiting(load));
        self.executor().cores.leave(self.signal());
        Absence { task: self, load, before: self.gauge().turn_to(Phase::Calling) }
    }

    /// Polls on this thread, without the slot from when it first waits. `None` if the task is
    /// stopped first. `poll` must not call [`should_stop`](Self::should_stop), which needs a slot.
    pub fn poll_until_ready<R>(
        &self,
        load: Load,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<R>,
    ) -> Option<R> {
        let bell = self.bell();
        let (waker, mut absence) = (Waker::from(Arc::clone(&bell)), None);
        while !self.is_stopped() {
            match poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Some(output),
                Poll::Pending => {
                    absence.get_or_insert_with(|| self.leave_slot(load)).sleep(&bell, None);
                }
            }
        }
        None
    }
}

impl Absence<'_> {
    /// Sleeps until `bell` has rung, the task is killed or `timeout` has passed.
    pub fn sleep(&self, bell: &Bell, timeout: Option<Duration>) {
        self.task.signal().sleep_until(|| bell.has_rung.swap(false, Ordering::AcqRel), timeout);
    }

    /// Tells the scheduler, if the load has changed.
    pub fn set_load(&mut self, load: Load) {
        let load = load.max(self.task.least_load().get());
        if std::mem::replace(&mut self.load, load) != load {
            self.task.tell(RunNews::Waiting(load));
        }
    }
}

impl Drop for Absence<'_> {
    fn drop(&mut self) {
        let task = self.task;
        task.gauge().turn_to(self.before);
        task.tell(RunNews::Unblocked);
        task.park(|| !task.signal().is_paused());
    }
}
