//! Second copies of tasks that run far longer than the rest of their set.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{RunId, WorkerId};

use super::workers::Site;
use super::{SetId, TaskScheduler};
use crate::backend::Launch;
use crate::{Map, Time};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// No run is a straggler before it has had this long.
const MIN_RUN_TIME: Duration = Duration::from_millis(100);
/// A straggler has taken this many times the median.
const SLOWNESS: u32 = 3;
/// How many waiting copies one offer looks at.
const MAX_LOOKED_AT: usize = 64;

/// What one task set knows of its stragglers.
#[derive(Debug, Default)]
pub(super) struct Stragglers {
    /// The times of the tasks that have succeeded, until there are enough for `median`.
    nanos: Vec<u64>,
    median: Option<Duration>,
    next_check: Option<Time>,
    /// The positions of the tasks whose copies wait for a slot.
    waiting: VecDeque<u32>,
    /// Where each task has straggled or failed.
    tried: Map<u32, Vec<(WorkerId, Arc<str>)>>,
    /// The runs that race for each copied task.
    rivals: Map<u32, Vec<RunId>>,
}

impl Stragglers {
    /// Counts a success, in a set of `tasks` of which `done` are finished.
    pub(super) fn on_success(&mut self, now: Time, nanos: u64, done: usize, tasks: usize) {
        if self.median.is_some() {
            return;
        }
        self.nanos.push(nanos);
        if done >= tasks * 9 / 10 {
            let mut all = std::mem::take(&mut self.nanos);
            let middle = all.len() / 2;
            self.median = Some(Duration::from_nanos(*all.select_nth_unstable(middle).1));
            self.next_check = Some(now + CHECK_INTERVAL);
        }
    }

    pub(super) fn next_check(&self) -> Option<Time> {
        self.next_check
    }

    pub(super) fn avoid(&mut self, position: u32, site: Site<'_>) {
        self.tried.entry(position).or_default().push((site.worker, Arc::clone(site.host)));
    }

    pub(super) fn add_rival(&mut self, position: u32, run: RunId) {
        self.rivals.entry(position).or_default().push(run);
    }

    pub(super) fn take_rivals(&mut self, position: u32) -> Vec<RunId> {
        self.rivals.remove(&position).unwrap_or_default()
    }

    /// Drops the first copies that are not `wanted` any more, and says whether one is left.
    pub(super) fn has_copy(&mut self, wanted: impl Fn(u32) -> bool) -> bool {
        while self.waiting.front().is_some_and(|position| !wanted(*position)) {
            self.waiting.pop_front();
        }
        !self.waiting.is_empty()
    }

    /// The place in the queue of a copy that `fits` and has not been tried at `site`.
    pub(super) fn find_copy(&self, site: Site<'_>, fits: impl Fn(u32) -> bool) -> Option<usize> {
        let is_here = |(worker, host): &(WorkerId, Arc<str>)| {
            *worker == site.worker || (site.host_is_avoidable && host == site.host)
        };
        let mut copies = self.waiting.iter().take(MAX_LOOKED_AT);
        copies.position(|position| fits(*position) && !self.tried[position].iter().any(is_here))
    }

    pub(super) fn take_copy(&mut self, place: usize) -> u32 {
        self.waiting.remove(place).expect("the copy was just found")
    }
}

impl TaskScheduler {
    /// Queues one copy of each task of the set's runs that have taken too long.
    pub(super) fn copy_stragglers(&mut self, id: SetId) {
        let Some(set) = self.sets.get_mut(&id) else {
            return;
        };
        let is_due = set.stragglers.next_check.is_some_and(|due| due <= self.now);
        let Some(median) = set.stragglers.median.filter(|_| is_due) else {
            return;
        };
        set.stragglers.next_check = Some(self.now + CHECK_INTERVAL);
        // A copy would make every call again.
        if set.waiting.are_usual {
            return;
        }
        for run_id in set.runs.clone() {
            let run = &self.runs[&run_id];
            let expected = median.saturating_mul(run.launch.tasks.len() as u32);
            let limit = expected.saturating_mul(SLOWNESS).max(MIN_RUN_TIME);
            if run.killed || run.slot_time(self.now) <= limit {
                continue;
            }
            for assignment in &run.launch.tasks {
                if let Some(position) = set.allow_copy(assignment.index) {
                    set.stragglers.avoid(position, self.workers.site(run.launch.worker));
                    set.stragglers.add_rival(position, run_id);
                    set.stragglers.waiting.push_back(position);
                }
            }
        }
    }

    /// Stops those of a winner's rivals that have nothing left to win.
    pub(super) fn kill_losers(&mut self, id: SetId, rivals: Vec<RunId>) {
        for rival in rivals {
            let set = &self.sets[&id];
            let has_lost =
                |launch: &Launch| launch.tasks.iter().rev().all(|t| set.is_done(t.index));
            if self.runs.get(&rival).is_some_and(|run| has_lost(&run.launch)) {
                self.kill(rival);
            }
        }
    }
}
