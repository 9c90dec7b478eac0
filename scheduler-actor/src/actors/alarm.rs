//! One timer for an actor, however many deadlines its state machine has.

use std::time::Duration;

use actix_rt::task::JoinHandle;
use tokio::sync::oneshot;

use crate::Time;

#[derive(Default)]
pub(super) struct Alarm(Option<(Time, JoinHandle<()>)>);

impl Alarm {
    /// Makes sure that a ring comes by `due`. An earlier one is left set, since waking is harmless.
    pub(super) fn set<F: FnOnce() + 'static>(
        &mut self,
        now: Time,
        due: Option<Time>,
        ring: impl FnOnce() -> F,
    ) {
        let Some(due) = due else {
            return;
        };
        if self.0.as_ref().is_some_and(|(set_for, _)| now < *set_for && *set_for <= due) {
            return;
        }
        let ring = ring();
        let timer = actix_rt::spawn(async move {
            actix_rt::time::sleep(due - now).await;
            ring();
        });
        if let Some((_, replaced)) = self.0.replace((due, timer)) {
            replaced.abort();
        }
    }
}

/// Sends `reminder` after `wait`, unless nobody listens by then.
pub(super) fn remind(wait: Duration, mut reminder: oneshot::Sender<()>) {
    actix_rt::spawn(async move {
        if actix_rt::time::timeout(wait, reminder.closed()).await.is_err() {
            let _ = reminder.send(());
        }
    });
}
