//! Which queued job starts next.
//!
//! Pools take turns. But first each job that may have taken the process down runs by itself for a while,
//! so that the next death shows whose fault it is.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use tindra_state::{JobRow, StoredJob};

/// After one death in which it stored nothing, a job may only have been unlucky.
const SUSPICIOUS_DEATHS: u32 = 2;
/// How long a suspect may keep the others waiting. It doubles with each trial that it outlives.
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
            // One that has outlived a trial is the less likely to be at fault.
            true => {
                let trials = job.deaths.trials_outlived;
                let place = self.suspects.partition_point(|it| it.deaths.trials_outlived <= trials);
                self.suspects.insert(place, job);
            }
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

    /// The suspect whose time by itself is over, if there is one.
    pub(super) fn end_trial(&mut self, now: Instant) -> Option<JobRow> {
        self.trial.take_if(|(_, end)| *end <= now).map(|(suspect, _)| suspect)
    }

    /// The job to start now, if any. It counts as running until it has [stopped](Self::on_stopped).
    pub(super) fn next(&mut self, now: Instant) -> Option<StoredJob> {
        if self.trial.is_some() {
            return None;
        }
        let job = match self.suspects.pop_front() {
            Some(suspect) => {
                let doublings = suspect.deaths.trials_outlived.min(16);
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
        if !has_room {
            return None;
        }
        pool.waiting.pop_first().map(|(_, job)| job)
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

    pub(super) fn has_trial(&self) -> bool {
        self.trial.is_some()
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

#[cfg(test)]
mod tests {
    use tindra_state::{Settings, StateFolder};

    use super::*;

    #[test]
    fn a_suspect_that_has_outlived_its_trial_goes_after_one_that_has_not() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, keeping, patience) = (scratch.path().into(), FIRST_TRIAL, Duration::ZERO);
        let settings =
            Settings { path, size_limit: 1 << 20, keeping, patience, before_write: None };
        let folder = StateFolder::open(settings).unwrap();
        let records = folder.records();
        let rows = ["slow", "fatal"].map(|key| {
            let (owner, plan, argument_digest, pool, timeout) = Default::default();
            let asked = tindra_state::NewJob {
                key: key.into(),
                owner,
                plan,
                argument_digest,
                pool,
                timeout,
            };
            records.accept(asked, &records.stash(Vec::new()).unwrap()).unwrap().row
        });
        let restart_after_both_ran = || {
            rows.iter().for_each(|row| records.set_running(*row).unwrap());
            let mut turns = Turns::new(8);
            records.recover().unwrap().into_iter().for_each(|job| turns.add(job));
            turns
        };
        restart_after_both_ran();
        let (mut turns, now) = (restart_after_both_ran(), Instant::now());
        assert_eq!([(); 2].map(|()| turns.next(now).map(|job| job.row)), [Some(rows[0]), None]);
        records.set_trial_outlived(turns.end_trial(now + FIRST_TRIAL).unwrap()).unwrap();
        assert_eq!(restart_after_both_ran().next(now).unwrap().row, rows[1]);
    }
}
