//! Which queued job starts next.
//!
//! Pools take turns. But first each job that may have taken the process down runs by itself for a while,
//! so that the next death shows whose fault it is.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use tindra_state::{JobRow, StoredJob};

/// After one death in which it stored nothing, a job may only have been unlucky.
const SUSPICIOUS_DEATHS: u32 = 2;
/// How long a suspect may keep the others waiting. It doubles with each further death.
const FIRST_TRIAL: Duration = Duration::from_secs(30);
/// A pool with no running job may start one until there are so many times the limit.
const OVERFLOW: usize = 4;

pub(super) struct Turns {
    limit: usize,
    pools: BTreeMap<String, Pool>,
    suspects: VecDeque<StoredJob>,
    running: usize,
    /// The suspect that runs by itself, and until when.
    trial: Option<(JobRow, Instant)>,
}

#[derive(Default)]
struct Pool {
    waiting: BTreeMap<JobRow, StoredJob>,
    running: usize,
    /// Set if the engine has refused its last job.
    deferred_until: Option<Instant>,
}

impl Turns {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, pools: BTreeMap::new(), suspects: VecDeque::new(), running: 0, trial: None }
    }

    pub(super) fn add(&mut self, job: StoredJob) {
        match job.deaths.all >= SUSPICIOUS_DEATHS {
            true => self.suspects.push_back(job),
            false => drop(self.pool(&job).waiting.insert(job.row, job.clone())),
        }
    }

    /// Takes back a job that the engine has refused. Other pools go on meanwhile.
    pub(super) fn defer(&mut self, job: StoredJob, until: Instant) {
        let pool = self.pool(&job);
        pool.deferred_until = Some(until);
        pool.waiting.insert(job.row, job);
    }

    /// Takes out a job that has not started.
    pub(super) fn withdraw(&mut self, job: &StoredJob) {
        self.suspects.retain(|suspect| suspect.row != job.row);
        self.pool(job).waiting.remove(&job.row);
        self.forget_if_idle(job);
    }

    /// The job to start now, if any. It counts as running until it has [stopped](Self::on_stopped).
    pub(super) fn next(&mut self, now: Instant) -> Option<StoredJob> {
        self.trial.take_if(|(_, end)| *end <= now);
        if self.trial.is_some() {
            return None;
        }
        let job = match self.suspects.pop_front() {
            Some(suspect) => {
                let doublings = (suspect.deaths.all - SUSPICIOUS_DEATHS).min(16);
                self.trial = Some((suspect.row, now + FIRST_TRIAL * (1 << doublings)));
                suspect
            }
            None => self.next_in_turn(now)?,
        };
        self.running += 1;
        self.pool(&job).running += 1;
        Some(job)
    }

    fn next_in_turn(&mut self, now: Instant) -> Option<StoredJob> {
        if self.running >= self.limit.saturating_mul(OVERFLOW) {
            return None;
        }
        let waiting = self.pools.values_mut().filter(|pool| {
            !pool.waiting.is_empty() && pool.deferred_until.is_none_or(|time| time <= now)
        });
        let pool =
            waiting.min_by_key(|pool| (pool.running, pool.waiting.keys().next().copied()))?;
        let has_room = self.running < self.limit || pool.running == 0;
        Some(has_room.then(|| pool.waiting.pop_first())??.1)
    }

    pub(super) fn on_progressed(&mut self, job: JobRow) {
        self.trial.take_if(|(suspect, _)| *suspect == job);
    }

    pub(super) fn on_stopped(&mut self, job: &StoredJob) {
        self.on_progressed(job.row);
        self.running -= 1;
        self.pool(job).running -= 1;
        self.forget_if_idle(job);
    }

    pub(super) fn has_running(&self) -> bool {
        self.running > 0
    }

    /// When a job might start with no other news.
    pub(super) fn alarms(&self) -> impl Iterator<Item = Instant> {
        let deferred = self.pools.values().filter_map(|pool| pool.deferred_until);
        deferred.chain(self.trial.map(|(_, end)| end))
    }

    fn pool(&mut self, job: &StoredJob) -> &mut Pool {
        self.pools.entry(job.asked.pool.clone()).or_default()
    }

    fn forget_if_idle(&mut self, job: &StoredJob) {
        if matches!(self.pool(job), Pool { waiting, running: 0, .. } if waiting.is_empty()) {
            self.pools.remove(&job.asked.pool);
        }
    }
}
