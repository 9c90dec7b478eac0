//! A task set's pending tasks, in lanes by where they would like to run.
//!
//! A task takes its best place at once. When its set has refused slots for one wait, it takes the
//! next best: its worker's host or, if it prefers hosts, anywhere. After two it runs anywhere.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::WorkerId;

use super::workers::{Site, Workers};
use crate::backend::WorkerSpec;
use crate::{Map, Time};

/// Where a task would like to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preference {
    /// It does not mind.
    Anywhere,
    /// On this worker, or else on its host.
    Worker(WorkerId),
    /// On one of these hosts.
    Hosts(Arc<[Arc<str>]>),
}

/// The tasks that have something in common. A task is in every lane that describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    PrefersWorker(WorkerId),
    PrefersHost(Arc<str>),
    PrefersWorkerOn(Arc<str>),
    PrefersSomeHost,
    PrefersNothing,
    All,
}

impl Lane {
    /// Whether a task taken from it runs where it most wanted to.
    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::PrefersWorker(_) | Self::PrefersHost(_))
    }
}

/// Lanes of positions in a task set, next first. One that is no longer pending is dropped when met.
#[derive(Debug)]
pub(super) struct Lanes {
    all: VecDeque<u32>,
    /// By position. Empty if no task has one, and then only `all` is used.
    preferences: Vec<Preference>,
    others: Map<Lane, VecDeque<u32>>,
    wait: Duration,
    refusing_since: Option<Time>,
}

impl Lanes {
    pub(super) fn new(
        tasks: u32,
        preferences: Vec<Preference>,
        wait: Duration,
        workers: &Workers,
    ) -> Self {
        let (all, others) = ((0..tasks).collect(), Map::default());
        let mut lanes = Self { all, preferences, others, wait, refusing_since: None };
        (0..lanes.preferences.len() as u32).rev().for_each(|task| lanes.file(task, workers));
        lanes
    }

    pub(super) fn push_front(&mut self, position: u32, workers: &Workers) {
        self.all.push_front(position);
        self.file(position, workers);
    }

    pub(super) fn drop_preference(&mut self, position: u32) {
        if let Some(preference) = self.preferences.get_mut(position as usize) {
            *preference = Preference::Anywhere;
        }
    }

    /// Puts a task in the lanes for its preference. Nobody waits for a place that is not there.
    fn file(&mut self, position: u32, workers: &Workers) {
        let mut push = |lane| self.others.entry(lane).or_default().push_front(position);
        match self.preferences.get(position as usize) {
            None => {}
            Some(Preference::Worker(id)) if workers.find(*id).is_some() => {
                push(Lane::PrefersWorker(*id));
                push(Lane::PrefersWorkerOn(Arc::clone(workers.site(*id).host)));
            }
            Some(Preference::Hosts(hosts)) if hosts.iter().any(|host| workers.has_host(host)) => {
                hosts.iter().for_each(|host| push(Lane::PrefersHost(Arc::clone(host))));
                push(Lane::PrefersSomeHost);
            }
            Some(_) => push(Lane::PrefersNothing),
        }
    }

    /// Moves on the tasks that waited for a worker that has gone, or for its host if that went too.
    pub(super) fn on_worker_lost(&mut self, lost: &WorkerSpec, workers: &Workers) {
        let mut moved = self.others.remove(&Lane::PrefersWorker(lost.id)).unwrap_or_default();
        for position in &moved {
            self.preferences[*position as usize] = Preference::Hosts([lost.host.clone()].into());
        }
        if !workers.has_host(&lost.host) {
            moved
                .extend(self.others.remove(&Lane::PrefersHost(lost.host.clone())).iter().flatten());
        }
        moved.into_iter().rev().for_each(|position| self.file(position, workers));
    }

    /// The best lane open to `site` that `has_task`. Having none starts the wait.
    pub(super) fn choose(
        &mut self,
        now: Time,
        site: Site<'_>,
        mut has_task: impl FnMut(&mut VecDeque<u32>) -> bool,
    ) -> Option<Lane> {
        if self.preferences.is_empty() {
            return has_task(&mut self.all).then_some(Lane::All);
        }
        let waits = self.waits(now);
        // Best first, each with the number of waits after which it opens.
        let lanes = [
            (0, Lane::PrefersWorker(site.worker)),
            (0, Lane::PrefersHost(Arc::clone(site.host))),
            (1, Lane::PrefersWorkerOn(Arc::clone(site.host))),
            (0, Lane::PrefersNothing),
            (1, Lane::PrefersSomeHost),
            (2, Lane::All),
        ];
        let mut open = lanes.into_iter().filter(|(after, _)| *after <= waits).map(|(_, lane)| lane);
        let chosen = open.find(|lane| self.get_mut(lane).is_some_and(&mut has_task));
        if chosen.is_none() {
            self.refusing_since.get_or_insert(now);
        }
        chosen
    }

    pub(super) fn get_mut(&mut self, lane: &Lane) -> Option<&mut VecDeque<u32>> {
        match lane {
            Lane::All => Some(&mut self.all),
            _ => self.others.get_mut(lane),
        }
    }

    pub(super) fn restart_wait(&mut self) {
        self.refusing_since = None;
    }

    /// When more lanes will open.
    pub(super) fn next_opening(&self, now: Time) -> Option<Time> {
        let since = self.refusing_since?;
        [since + self.wait, since + self.wait + self.wait].into_iter().find(|time| *time > now)
    }

    fn waits(&self, now: Time) -> usize {
        let since = self.refusing_since.unwrap_or(now);
        usize::from(since + self.wait <= now) + usize::from(since + self.wait + self.wait <= now)
    }
}
