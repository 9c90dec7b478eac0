//! Takes the CPU from a thread that is stuck in the user's code, as far as the OS allows.
//!
//! It may be spinning, and a few dozen of those would slow every other pool. Its priority cannot be
//! raised again, so it ends once it is out of work.

use std::sync::Arc;

use parking_lot::Mutex;
use tindra_scheduler_actor::Demote;

use crate::os_thread::{self, OsThread};

/// The thread that is doing some piece of work, if one is.
#[derive(Debug, Default)]
pub struct Occupant(Mutex<Option<Arc<OsThread>>>);

impl Occupant {
    /// Does the work, which must not panic, on this thread.
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        *self.0.lock() = Some(os_thread::current());
        let output = work();
        *self.0.lock() = None;
        output
    }
}

impl Demote for Occupant {
    fn demote(&self) {
        if let Some(thread) = &*self.0.lock() {
            thread.demote();
        }
    }
}
