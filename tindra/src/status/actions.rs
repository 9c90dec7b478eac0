//! Actions and scopes, each as one thing, however many jobs it takes.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use tindra_scheduler_actor::Time;

use super::history::History;
use super::info::JobInfo;
use super::job_status::{JobState, JobStatus};
use super::monitor::Epoch;
use super::pools::PoolSettings;
use super::record::records;
use super::snapshot::Totals;
use crate::{Error, JobId};

records! {
    /// An action with all its jobs, or a [scope](crate::Engine::scope) with those of all its actions.
    pub struct ActionStatus {
        /// The whole of it, as if it were one job.
        ///
        /// Its id is that of [`JobHandle::id`](crate::JobHandle::id). Its time includes what passed
        /// between its jobs, and its sums include the jobs that have left the history.
        overall: JobStatus => &JobStatus,
        /// How many jobs it has had.
        job_count: u64,
        /// Those of them that [`Status::jobs`](super::Status::jobs) has, oldest first.
        job_ids: Vec<JobId> => &[JobId],
        /// Its pool's share and limits, as it found them.
        pool_settings: PoolSettings,
    }

    /// An action or scope in full, from [`Engine::action_details`](crate::Engine::action_details).
    pub struct ActionDetails {
        /// The action in brief.
        status: ActionStatus => &ActionStatus,
        /// Its jobs that have not left the history, oldest first.
        jobs: Vec<JobStatus> => &[JobStatus],
    }
}

pub(super) type Spec = Arc<tindra_scheduler_actor::JobInfo>;

pub(super) struct Actions {
    records: HashMap<JobId, ActionRecord>,
    history: History,
    epoch: Epoch,
}

struct ActionRecord {
    spec: Spec,
    submitted: Time,
    ended: Option<Time>,
    error: Option<Error>,
    job_count: u64,
    /// With the sums of its jobs that have left the history.
    forgotten: Option<Box<JobStatus>>,
}

impl Actions {
    pub(super) fn new(history: usize, epoch: Epoch) -> Self {
        Self { records: HashMap::default(), history: History::new(history), epoch }
    }

    pub(super) fn on_admitted(&mut self, submitted: Time, spec: Spec) {
        let (id, (ended, error, job_count, forgotten)) = (spec.id.into(), Default::default());
        self.records
            .insert(id, ActionRecord { spec, submitted, ended, error, job_count, forgotten });
    }

    pub(super) fn on_job_submitted(&mut self, action: JobId) {
        self.records.entry(action).and_modify(|action| action.job_count += 1);
    }

    pub(super) fn on_job_forgotten(&mut self, job: JobStatus) {
        match self.records.get_mut(&job.info.action_id).map(|action| &mut action.forgotten) {
            Some(Some(sums)) => sums.absorb(&job),
            Some(none) => *none = Some(Box::new(JobStatus { error: None, ..job })),
            None => {}
        }
    }

    /// Returns its pool, unless it had ended already.
    pub(super) fn on_ended(
        &mut self,
        now: Time,
        id: JobId,
        error: Option<Error>,
        totals: &mut Totals,
    ) -> Option<Arc<str>> {
        let action = self.records.get_mut(&id).filter(|action| action.ended.is_none())?;
        let (state, pool) = (JobState::after(error.as_ref()), Arc::clone(&action.spec.pool.name));
        totals.count_action(state, now - action.submitted);
        let size = 2 * size_of::<JobStatus>() + error.as_ref().map_or(0, |it| it.message().len());
        (action.ended, action.error) = (Some(now), error);
        self.history.add(id, size, state == JobState::Failed);
        while let Some(oldest) = self.history.pop_excess() {
            self.records.remove(&oldest);
        }
        Some(pool)
    }

    pub(super) fn details(
        &self,
        now: Time,
        id: JobId,
        own_jobs: impl FnOnce() -> Vec<JobStatus>,
    ) -> Option<ActionDetails> {
        let (action, jobs) = (self.records.get(&id)?, own_jobs());
        Some(ActionDetails { status: action.status(now, self.epoch, &Vec::from_iter(&jobs)), jobs })
    }

    /// `jobs` are sorted by id, and so is the answer.
    pub(super) fn status(&self, now: Time, jobs: &[JobStatus]) -> Vec<ActionStatus> {
        let mut by_action = HashMap::<_, Vec<_>>::default();
        jobs.iter().for_each(|job| by_action.entry(job.info.action_id).or_default().push(job));
        let describe = |(id, action): (&JobId, &ActionRecord)| {
            action.status(now, self.epoch, by_action.get(id).map_or(&[], Vec::as_slice))
        };
        self.records.iter().sorted_unstable_by_key(|(id, _)| **id).map(describe).collect()
    }
}

impl ActionRecord {
    fn status(&self, now: Time, epoch: Epoch, jobs: &[&JobStatus]) -> ActionStatus {
        let live = || jobs.iter().filter(|job| !job.state.has_ended());
        let is_all =
            |holds: fn(&JobStatus) -> bool| live().next().is_some() && live().all(|it| holds(it));
        let state = match self.ended {
            Some(_) => JobState::after(self.error.as_ref()),
            None if is_all(|job| job.state == JobState::Queued) => JobState::Queued,
            None => JobState::Running,
        };
        let elapsed = self.ended.unwrap_or(now) - self.submitted;
        let info = JobInfo::new(&self.spec);
        let mut overall = JobStatus::new(info, state, epoch.at(self.submitted), elapsed);
        jobs.iter().copied().chain(self.forgotten.as_deref()).for_each(|job| overall.absorb(job));
        overall.queued = overall.queued.min(elapsed);
        overall.error = self.error.clone();
        if self.ended.is_none() && is_all(|job| job.hold.is_some()) {
            overall.hold = live().find_map(|job| job.hold.clone());
        }
        ActionStatus {
            overall,
            job_count: self.job_count,
            job_ids: jobs.iter().map(|job| job.info.id).collect(),
            pool_settings: PoolSettings::of(&self.spec.pool),
        }
    }
}
