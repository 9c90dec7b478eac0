//! Which core a run should wake on, when slots change hands on a machine that the engine fills.
//!
//! A thread that is woken while its predecessor still runs finds no idle core. The OS may then queue
//! it behind another task for milliseconds, while the core that was meant for it idles.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::os_thread::{self, Core};
use crate::signal::RunSignal;

/// The runs that have slots, each with its core.
pub(crate) struct Cores {
    /// Empty if there are more cores than slots, where the OS finds an idle one by itself.
    all: Vec<Core>,
    seats: Mutex<Vec<Seat>>,
}

struct Seat {
    run: Arc<RunSignal>,
    core: Core,
}

impl Cores {
    pub(crate) fn new(slots: usize) -> Self {
        let cores = os_thread::cores();
        let all = if cores.len() <= slots { cores } else { Vec::new() };
        Self { all, seats: Mutex::default() }
    }

    /// Seats a run that is about to be woken, where fewest others are running.
    pub(crate) fn choose_for(&self, run: &Arc<RunSignal>) -> Option<Core> {
        let (own, mut seats) = (os_thread::current_core(), self.seats.lock());
        seats.retain(|seat| !Arc::ptr_eq(&seat.run, run));
        let mut taken: Vec<_> =
            seats.iter().filter(|seat| seat.run.has_slot()).map(|seat| seat.core).collect();
        taken.sort_unstable();
        let running_on = |core: Core| {
            taken.partition_point(|other| *other <= core)
                - taken.partition_point(|other| *other < core)
        };
        // This thread's own comes last, since it has more to do.
        let core = *self.all.iter().min_by_key(|core| (running_on(**core), Some(**core) == own))?;
        seats.push(Seat { run: Arc::clone(run), core });
        Some(core)
    }

    /// Notes that `run` is on this thread's core.
    pub(crate) fn sit(&self, run: &Arc<RunSignal>) {
        if let Some(core) = os_thread::current_core().filter(|_| !self.all.is_empty()) {
            let mut seats = self.seats.lock();
            seats.retain(|seat| !Arc::ptr_eq(&seat.run, run));
            seats.push(Seat { run: Arc::clone(run), core });
        }
    }

    pub(crate) fn leave(&self, run: &Arc<RunSignal>) {
        self.seats.lock().retain(|seat| !Arc::ptr_eq(&seat.run, run));
    }

    /// If there is a task on every core, asks each to let the other threads there go first.
    pub(crate) fn make_way(&self) {
        let seats = self.seats.lock();
        if seats.len() >= self.all.len() {
            seats.iter().for_each(|seat| seat.run.ask_to_make_way());
        }
    }
}
