//! How far an action has come. No figure of it ever falls.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tindra_lineage::{Node, ShuffleId, StageShape, cut_recent_stages};
use tokio::sync::Notify;

const MILLION: f64 = 1e6;

/// How far an action has come, counted in tasks. None of its figures ever falls.
///
/// The total is fixed when the action starts. It covers all the action's jobs, such as the one that samples the keys
/// for a sort. Only a [scope](crate::Engine::scope)'s total rises, with each action that it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
    millionths: u32,
}

impl Progress {
    /// How many tasks have succeeded, or have turned out not to be needed.
    pub fn tasks_done(&self) -> u64 {
        self.done
    }

    /// How many there are. 0 while the action is queued.
    pub fn tasks_total(&self) -> u64 {
        self.total
    }

    /// From 0 to 1, for a progress bar.
    ///
    /// A scope cannot know what is to come, so it allows for as many tasks again as it has seen, and
    /// reaches 1 only when it has succeeded.
    pub fn fraction(&self) -> f64 {
        f64::from(self.millionths) / MILLION
    }
}

/// An action's latest progress, which can be waited for. A `watch` channel is six times the size,
/// and every queued job has one of these.
#[derive(Default)]
pub(crate) struct Tracker {
    state: Mutex<State>,
    changed: Notify,
    /// That of the scope that the action is in.
    scope: Option<Arc<Tracker>>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    done: u64,
    total: u64,
    fraction: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Queued,
    Running,
    Ended,
}

impl Tracker {
    pub(super) fn within(scope: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { scope, ..Self::default() })
    }

    pub(crate) fn progress(&self) -> Progress {
        let State { done, total, fraction, .. } = *self.state.lock();
        Progress { done, total, millionths: (fraction * MILLION) as u32 }
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.state.lock().phase == Phase::Queued
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().phase == Phase::Ended
    }

    /// Takes how many tasks are left. The first such figure is the total.
    pub(crate) fn set_tasks_left(&self, left: u64) {
        self.update(|state| {
            if state.phase == Phase::Queued {
                (state.phase, state.total) = (Phase::Running, left);
            }
            state.done = state.done.max(state.total.saturating_sub(left));
            state.fraction = state.done as f64 / state.total.max(1) as f64;
        });
    }

    pub(crate) fn end(&self, has_succeeded: bool) {
        self.update(|state| {
            state.phase = Phase::Ended;
            if has_succeeded {
                (state.done, state.fraction) = (state.total, 1.0);
            }
        });
    }

    /// Waits until `look` finds something. It looks again after each change.
    pub(crate) async fn until<R>(&self, mut look: impl FnMut() -> Option<R>) -> R {
        loop {
            let changed = self.changed.notified();
            match look() {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }

    /// Has those who wait look again.
    pub(crate) fn wake_watchers(&self) {
        self.changed.notify_waiters();
    }

    fn add_from_member(&self, done: u64, total: u64) {
        self.update(|state| {
            state.total += total;
            let expected = (state.total - state.done) + state.total;
            state.fraction += (1.0 - state.fraction) * done as f64 / expected.max(1) as f64;
            state.done += done;
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        if state.phase == Phase::Ended {
            return;
        }
        let (done, total) = (state.done, state.total);
        change(&mut state);
        // Under the lock, so that the scope hears of a total before the tasks that are part of it.
        if let Some(scope) = &self.scope {
            scope.add_from_member(state.done - done, state.total - total);
        }
        drop(state);
        self.wake_watchers();
    }
}

/// The tasks of an action's jobs that have yet to be submitted.
#[derive(Default)]
pub(super) struct Forecast {
    maps: HashMap<ShuffleId, u64>,
    results: u64,
}

impl Forecast {
    /// For an action that first runs a job on each of `preludes`, and then has so many `results`
    /// of `last`. Shuffles that are written already count too, since only the scheduler knows them.
    pub(super) fn new(preludes: &[Arc<Node>], last: &Arc<Node>, results: usize) -> Self {
        // The scheduler itself counts those of the first job.
        let later = preludes.iter().chain([last]).skip(1).flat_map(cut_recent_stages);
        let maps = later.filter_map(|stage| Some((stage.writes?, stage.end.partitions() as u64)));
        let prepared: usize = preludes.iter().map(|node| node.partitions()).sum();
        Self { maps: maps.collect(), results: (prepared + results) as u64 }
    }

    /// Takes out a job that is being submitted, and returns how many tasks come after it.
    pub(super) fn beyond(&mut self, stages: &[Arc<StageShape>], results: usize) -> u64 {
        stages.iter().filter_map(|stage| stage.writes).for_each(|id| _ = self.maps.remove(&id));
        self.results = self.results.saturating_sub(results as u64);
        self.results + self.maps.values().sum::<u64>()
    }
}
