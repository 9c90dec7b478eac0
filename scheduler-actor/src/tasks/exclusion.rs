//! Passing over workers on which tasks fail: for one task, for a stage attempt, or for every job.
//!
//! An exclusion that would leave a task nowhere to run is lifted, since the limit on attempts ends
//! a hopeless task anyway.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::WorkerId;

use super::workers::Site;
use crate::{Map, Time};

/// This many failed tasks exclude a worker; this many tries or excluded workers exclude a host.
const STRIKES: usize = 2;
/// How long an exclusion from every job lasts, and how long a failure counts towards one.
const BAN: Duration = Duration::from_secs(3600);

/// Excluded workers, and through them hosts.
#[derive(Debug, Default)]
struct Excluded {
    workers: BTreeSet<WorkerId>,
    per_host: Map<Arc<str>, usize>,
}

impl Excluded {
    fn insert(&mut self, site: Site<'_>) -> bool {
        let new = self.workers.insert(site.worker);
        *self.per_host.entry(Arc::clone(site.host)).or_default() += usize::from(new);
        new
    }

    fn bars(&self, site: Site<'_>) -> bool {
        let host_is_bad = || self.per_host.get(site.host).is_some_and(|count| *count >= STRIKES);
        !self.workers.is_empty()
            && (self.workers.contains(&site.worker) || (site.host_is_avoidable && host_is_bad()))
    }
}

/// Where the tasks of one stage attempt have failed.
#[derive(Debug, Default)]
pub(super) struct Failures {
    /// For each unfinished task, by position.
    for_task: BTreeMap<u32, Excluded>,
    tasks_on: BTreeMap<WorkerId, BTreeSet<u32>>,
    for_all: Excluded,
}

impl Failures {
    pub(super) fn record(&mut self, position: u32, site: Site<'_>) {
        self.for_task.entry(position).or_default().insert(site);
        let tasks = self.tasks_on.entry(site.worker).or_default();
        tasks.insert(position);
        if tasks.len() >= STRIKES {
            self.for_all.insert(site);
        }
    }

    pub(super) fn forget_task(&mut self, position: u32) {
        self.for_task.remove(&position);
    }

    pub(super) fn bars_all(&self, site: Site<'_>) -> bool {
        self.for_all.bars(site)
    }

    pub(super) fn bars_task(&self, position: u32, site: Site<'_>) -> bool {
        self.for_task.get(&position).is_some_and(|excluded| excluded.bars(site))
    }

    /// Lifts the exclusions that bar all of `sites`.
    pub(super) fn leave_room<'a>(&mut self, sites: impl Iterator<Item = Site<'a>> + Clone) {
        if sites.clone().all(|site| self.for_all.bars(site)) {
            self.for_all = Excluded::default();
        }
        let sites = sites.filter(|site| !self.for_all.bars(*site));
        self.for_task.retain(|_, excluded| !sites.clone().all(|site| excluded.bars(site)));
    }

    /// How many different tasks have failed on each worker.
    pub(super) fn counts(&self) -> impl Iterator<Item = (WorkerId, usize)> {
        self.tasks_on.iter().map(|(worker, tasks)| (*worker, tasks.len()))
    }
}

/// The workers that get no task from any job.
#[derive(Debug, Default)]
pub(super) struct Bans {
    /// When each worker's last lone failure stops counting.
    warned_until: Map<WorkerId, Time>,
    banned: Excluded,
    /// Soonest first.
    endings: VecDeque<Ban>,
}

#[derive(Debug)]
struct Ban {
    until: Time,
    worker: WorkerId,
    host: Arc<str>,
}

impl Bans {
    /// Counts tasks that failed on a worker, in a stage attempt that then succeeded.
    pub(super) fn blame(&mut self, now: Time, site: Site<'_>, tasks: usize) {
        let warned = self.warned_until.remove(&site.worker).is_some_and(|until| now < until);
        if tasks + usize::from(warned) < STRIKES {
            self.warned_until.insert(site.worker, now + BAN);
        } else if self.banned.insert(site) {
            tracing::warn!(worker = %site.worker, "tasks keep failing on a worker, so it is excluded");
            let ban = Ban { until: now + BAN, worker: site.worker, host: Arc::clone(site.host) };
            self.endings.push_back(ban);
        }
    }

    pub(super) fn bars(&self, site: Site<'_>) -> bool {
        self.banned.bars(site)
    }

    pub(super) fn count(&self) -> usize {
        self.endings.len()
    }

    pub(super) fn forget_worker(&mut self, worker: WorkerId) {
        self.warned_until.remove(&worker);
    }

    pub(super) fn next_ending(&self) -> Option<Time> {
        self.endings.front().map(|ban| ban.until)
    }

    /// Ends the oldest ban.
    pub(super) fn end_next(&mut self) {
        if let Some(Ban { worker, host, .. }) = self.endings.pop_front() {
            self.banned.workers.remove(&worker);
            self.banned.per_host.entry(host).and_modify(|count| *count -= 1);
            self.banned.per_host.retain(|_, count| *count > 0);
        }
    }

    /// Ends bans, oldest first, until one of `sites` is not barred.
    pub(super) fn leave_room<'a>(&mut self, sites: impl Iterator<Item = Site<'a>> + Clone) {
        while !self.endings.is_empty() && sites.clone().all(|site| self.bars(site)) {
            self.end_next();
        }
    }
}
