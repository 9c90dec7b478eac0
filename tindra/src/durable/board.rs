//! Where the dispatcher posts how the unfinished jobs stand, so that the status need not wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tindra_state::{JobRow, StoredJob, Usage};

use crate::JobId;
use crate::status::{DurableStatus, EnqueuedJob, EnqueuedState, Hold};

const JOBS_LISTED: usize = 1000;
const TRIAL: &str = "a job that was running when the process died is having a turn by itself";

pub(super) struct Board {
    max_running_jobs: usize,
    posts: Mutex<Posts>,
}

#[derive(Default)]
struct Posts {
    running: BTreeMap<JobRow, EnqueuedJob>,
    blocked: BTreeMap<JobRow, EnqueuedJob>,
    queued: BTreeMap<JobRow, EnqueuedJob>,
    has_trial: bool,
}

/// How one job stands.
pub(super) enum Post {
    /// With why the engine refused it, if it has.
    Queued(Option<Arc<str>>),
    Running(JobId),
    Blocked(Arc<str>),
}

impl Posts {
    fn remove(&mut self, row: JobRow) {
        for jobs in [&mut self.running, &mut self.blocked, &mut self.queued] {
            jobs.remove(&row);
        }
    }
}

impl Board {
    pub(super) fn new(max_running_jobs: usize) -> Arc<Self> {
        Arc::new(Self { max_running_jobs, posts: Mutex::default() })
    }

    pub(super) fn post(&self, job: &StoredJob, post: Post) {
        let mut posts = self.posts.lock();
        posts.remove(job.row);
        let (jobs, state, action_id, reason) = match post {
            Post::Queued(refusal) => (&mut posts.queued, EnqueuedState::Queued, None, refusal),
            Post::Running(id) => (&mut posts.running, EnqueuedState::Running, Some(id), None),
            Post::Blocked(why) => (&mut posts.blocked, EnqueuedState::Blocked, None, Some(why)),
        };
        let asked = &job.asked;
        let [key, plan, pool] = [&asked.key, &asked.plan, &asked.pool].map(|it| it.as_str().into());
        let (hold, deaths) = (None, job.deaths.all);
        jobs.insert(
            job.row,
            EnqueuedJob { key, plan, pool, state, action_id, hold, reason, deaths },
        );
    }

    pub(super) fn remove(&self, row: JobRow) {
        self.posts.lock().remove(row);
    }

    pub(super) fn set_trial(&self, has_trial: bool) {
        self.posts.lock().has_trial = has_trial;
    }

    pub(super) fn status(&self, usage: Usage) -> DurableStatus {
        let Posts { running, blocked, queued, has_trial } = &*self.posts.lock();
        let limit = self.max_running_jobs;
        let explain = |job: &EnqueuedJob| match &job.reason {
            None if *has_trial => EnqueuedJob { reason: Some(TRIAL.into()), ..job.clone() },
            None if running.len() >= limit => {
                EnqueuedJob { hold: Some(Hold::DurableJobs { limit }), ..job.clone() }
            }
            _ => job.clone(),
        };
        let jobs = running.values().chain(blocked.values()).cloned();
        DurableStatus {
            size_limit: usage.limit,
            block_bytes: usage.blocks,
            job_bytes: usage.jobs,
            evicted_bytes: usage.evicted,
            max_running_jobs: limit,
            queued_jobs: queued.len(),
            running_jobs: running.len(),
            blocked_jobs: blocked.len(),
            jobs: jobs.chain(queued.values().map(explain)).take(JOBS_LISTED).collect(),
        }
    }
}
