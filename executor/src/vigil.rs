//! Keeps a thread that is out of work awake for a moment, since waking it costs more than a tiny task.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tindra_scheduler_actor::{CROWDED_OUT, VIGIL_REST};

/// Longer than it takes a caller to hear of one job's end and submit the next.
const VIGIL: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct Vigil {
    last_crowded_out: Mutex<Option<Instant>>,
}

impl Vigil {
    /// Returns once `has_work` holds, or the moment has passed.
    pub(crate) fn keep_until(&self, has_work: impl Fn() -> bool) {
        let start = Instant::now();
        if self.last_crowded_out.lock().is_some_and(|last| start - last < VIGIL_REST) {
            return;
        }
        while !has_work() && start.elapsed() < VIGIL {
            thread::yield_now();
        }
        if start.elapsed() >= CROWDED_OUT {
            *self.last_crowded_out.lock() = Some(Instant::now());
        }
    }
}
