//! Keeps the schedulers' thread awake for a moment after an event, if a core is free for that.
//!
//! Waking a thread on an idle core costs more than all the rest of a tiny job.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use crate::{Clock, Time};

/// Longer than a tiny task and the wake-ups round it.
const VIGIL: Duration = Duration::from_micros(150);
/// A yield that lasts this long shows that the core was not free after all.
pub const CROWDED_OUT: Duration = Duration::from_millis(1);
/// On a crowded machine a sleeping thread is served sooner, so vigils then stop for this long.
pub const VIGIL_REST: Duration = Duration::from_millis(100);

pub(super) struct Vigil {
    clock: Clock,
    state: Rc<Cell<State>>,
}

#[derive(Clone, Copy)]
enum State {
    Awake { until: Time },
    Resting { until: Time },
}

impl Vigil {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, state: Rc::new(Cell::new(State::Resting { until: Time(0) })) }
    }

    pub(super) fn on_event(&self, now: Time, has_free_slot: bool) {
        let until = if has_free_slot { now + VIGIL } else { now };
        match self.state.get() {
            State::Awake { .. } => self.state.set(State::Awake { until }),
            State::Resting { until: rested } if has_free_slot && rested <= now => {
                self.state.set(State::Awake { until });
                actix_rt::spawn(stay_awake(self.clock, Rc::clone(&self.state)));
            }
            State::Resting { .. } => {}
        }
    }
}

async fn stay_awake(clock: Clock, state: Rc<Cell<State>>) {
    loop {
        let before = clock.now();
        if !matches!(state.get(), State::Awake { until } if before < until) {
            return state.set(State::Resting { until: before });
        }
        thread::yield_now();
        let after = clock.now();
        if after - before >= CROWDED_OUT {
            return state.set(State::Resting { until: after + VIGIL_REST });
        }
        actix_rt::task::yield_now().await;
    }
}
