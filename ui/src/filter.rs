//! Which jobs and actions a query asks for. They must match each field that is given, in any of its values.

use tindra::status::{ActionStatus, JobInfo, JobState, JobStatus, Status};

use crate::query::Query;

pub(crate) const STATES: [JobState; 5] = [
    JobState::Running,
    JobState::Queued,
    JobState::Failed,
    JobState::Cancelled,
    JobState::Succeeded,
];

#[derive(Clone)]
pub(crate) struct Filter<'a> {
    pub(crate) states: Vec<JobState>,
    pub(crate) pools: Vec<&'a str>,
    pub(crate) tags: Vec<&'a str>,
    pub(crate) names: Vec<&'a str>,
    /// A state that was asked for and does not exist. It is left out.
    unknown_state: Option<&'a str>,
}

/// An action, with those of its jobs that are in the history.
pub(crate) struct Found<'s> {
    pub(crate) action: &'s ActionStatus,
    pub(crate) jobs: Vec<&'s JobStatus>,
}

impl Found<'_> {
    pub(crate) fn failed_jobs(&self) -> usize {
        self.jobs.iter().filter(|job| job.state() == JobState::Failed).count()
    }
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

impl<'a> Filter<'a> {
    pub(crate) fn of(query: &'a Query) -> Self {
        let state =
            |text: &str| STATES.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(text));
        Self {
            states: query.all("state").filter_map(state).collect(),
            pools: query.all("pool").collect(),
            tags: query.all("tag").collect(),
            names: query.all("name").collect(),
            unknown_state: query.all("state").find(|text| *text != "all" && state(text).is_none()),
        }
    }

    pub(crate) fn mistake(&self) -> Option<String> {
        let states = STATES.map(JobState::as_str).join(", ");
        Some(format!("there is no state {:?}; use one of {states}", self.unknown_state?))
    }

    /// As the pairs of a query.
    pub(crate) fn pairs(&self) -> Vec<(&'a str, &'a str)> {
        let states = self.states.iter().map(|state| ("state", state.as_str()));
        let texts = [("pool", &self.pools), ("tag", &self.tags), ("name", &self.names)];
        let texts = texts.into_iter().flat_map(|(key, all)| all.iter().map(move |it| (key, *it)));
        states.chain(texts).collect()
    }

    /// Whether it asks for more than a state.
    pub(crate) fn has_text(&self) -> bool {
        self.pools.len() + self.tags.len() + self.names.len() > 0
    }

    /// A scope that has outlived a failure is found among the failed too.
    pub(crate) fn allows(&self, found: &Found<'_>) -> bool {
        self.allows_state(found.action.overall())
            || (self.states.contains(&JobState::Failed) && found.failed_jobs() > 0)
    }

    fn allows_state(&self, job: &JobStatus) -> bool {
        allows(&self.states, |state| *state == job.state())
    }

    /// A name matches any part of the job's, or of its action if it has none, in either case.
    fn allows_text(&self, job: &JobInfo) -> bool {
        let title = job.name().unwrap_or(job.action());
        allows(&self.pools, |pool| *pool == job.pool())
            && allows(&self.tags, |tag| job.tags().iter().any(|own| own == tag))
            && allows(&self.names, |name| title.to_lowercase().contains(&name.to_lowercase()))
    }

    pub(crate) fn jobs<'s>(&self, status: &'s Status) -> impl Iterator<Item = &'s JobStatus> {
        status.jobs().iter().filter(|job| self.allows_state(job) && self.allows_text(job.info()))
    }

    /// A scope is also found by the names and tags of what ran in it.
    pub(crate) fn actions_in_any_state<'s>(&self, status: &'s Status) -> Vec<Found<'s>> {
        let all = status.jobs();
        let job = |id| Some(&all[all.binary_search_by_key(id, |job| job.info().id()).ok()?]);
        let with_jobs = |action: &'s ActionStatus| Found {
            action,
            jobs: action.job_ids().iter().filter_map(job).collect(),
        };
        let is_wanted = |found: &Found<'_>| {
            let mut parts = found.jobs.iter().copied().chain([found.action.overall()]);
            parts.any(|job| self.allows_text(job.info()))
        };
        status.actions().iter().map(with_jobs).filter(is_wanted).collect()
    }
}
