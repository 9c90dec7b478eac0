//! Work that an action has a thread do outside its tasks, such as a merge.
//!
//! If that thread is still at it when the action has given up, the scheduler is told, and counts it
//! against the action's pool until it returns.

use std::sync::Arc;

use parking_lot::Mutex;
use tindra_executor::Occupant;
use tindra_lineage::JobId;
use tindra_scheduler_actor::backend::Report;
use tindra_scheduler_actor::{Activity, Clock, Inbox, JobLabel, Leftover};

use crate::context::AdmissionTicket;

/// It holds nothing of the user's, so the scheduler's thread may drop it.
pub(super) struct Errand {
    what: &'static str,
    job: JobId,
    label: JobLabel,
    pool: Arc<str>,
    clock: Clock,
    scheduler: Inbox,
    state: Mutex<State>,
    occupant: Arc<Occupant>,
}

#[derive(Default)]
struct State {
    is_running: bool,
    is_given_up: bool,
}

impl Errand {
    /// `what` names the work in the status, as in `the merge`.
    pub(super) fn new(what: &'static str, ticket: &AdmissionTicket, label: JobLabel) -> Arc<Self> {
        let AdmissionTicket { core, control } = ticket;
        Arc::new(Self {
            what,
            job: control.id,
            label,
            pool: Arc::clone(&control.pool),
            clock: core.clock,
            scheduler: core.backend.inbox().expect("a worker's plans run no actions").clone(),
            state: Mutex::default(),
            occupant: Arc::default(),
        })
    }

    /// Does the work, which must not panic, on this thread. Calls do not overlap.
    pub(super) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        self.update(|state| state.is_running = true);
        let output = self.occupant.run(work);
        self.update(|state| state.is_running = false);
        output
    }

    pub(super) fn give_up(&self) {
        self.update(|state| state.is_given_up = true);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let is_left_over = |state: &State| state.is_running && state.is_given_up;
        let mut state = self.state.lock();
        let was_left_over = is_left_over(&state);
        change(&mut state);
        // No other errand has this address until this one's return has been reported.
        let id = std::ptr::from_ref(self).addr() as u64;
        match (was_left_over, is_left_over(&state)) {
            (false, true) => self.scheduler.report(Report::HelperLeftOver(id, self.leftover())),
            (true, false) => self.scheduler.report(Report::HelperReturned(id)),
            _ => {}
        }
    }

    fn leftover(&self) -> Arc<Leftover> {
        Arc::new(Leftover {
            job: self.job,
            label: self.label.clone(),
            pool: Arc::clone(&self.pool),
            activity: Activity::Helper(self.what, self.occupant.clone()),
            since: self.clock.now(),
        })
    }
}
