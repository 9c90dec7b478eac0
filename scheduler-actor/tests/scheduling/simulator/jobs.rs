//! What must hold for jobs: each settles once, with the right answer or an error that it deserves.

use std::collections::BTreeMap;
use std::sync::Arc;

use tindra_lineage::{Determinism, Failure, FailureKind, JobId, StageId};
use tindra_scheduler_actor::dag::Progress;
use tindra_scheduler_actor::{ListedStage, Notice, Time};
use tindra_waiter::{Calls, Winner};

use super::cluster::Cluster;
use super::data::{Oracle, Value};
use super::scenario::{JobPlan, Scenario};
use super::stages::StageChecks;
use crate::rig::Effect;

pub struct JobChecks {
    jobs: BTreeMap<JobId, Job>,
    oracle: Oracle,
}

#[derive(Default)]
struct Job {
    phase: Phase,
    stages: Arc<[ListedStage]>,
    progress: Progress,
    /// The results that the user has been given.
    winners: Vec<Winner>,
    in_handler: bool,
    cancelled: bool,
    stopped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Queued,
    Running,
    Failing,
    Settled,
}

impl Job {
    fn has(&self, stage: StageId) -> bool {
        self.stages.iter().any(|listed| listed.id == stage)
    }
}

impl JobChecks {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            jobs: BTreeMap::new(),
            oracle: Oracle::new(scenario.nodes.iter().map(|node| &**node)),
        }
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("only submitted jobs are heard of")
    }

    pub fn on_submitted(&mut self, id: JobId) {
        self.jobs.insert(id, Job::default());
    }

    pub fn on_cancelled(&mut self, id: JobId) {
        self.job(id).cancelled = true;
    }

    pub fn on_stopped(&mut self) {
        self.jobs.values_mut().for_each(|job| job.stopped = true);
    }

    pub fn on_handler_returned(&mut self, id: JobId) {
        self.job(id).in_handler = false;
    }

    /// The running jobs that have a stage in their lineage.
    pub fn having(&self, stage: StageId) -> impl Iterator<Item = JobId> {
        let has = move |job: &Job| job.phase == Phase::Running && job.has(stage);
        self.jobs.iter().filter(move |(_, job)| has(job)).map(|(id, _)| *id)
    }

    /// How many jobs are running, in all and in the pool of `plan`.
    fn running(&self, scenario: &Scenario, plan: &JobPlan) -> (usize, usize) {
        let running = self.jobs.iter().filter(|(_, job)| job.phase == Phase::Running);
        let pools = running.map(|(id, _)| &scenario.jobs[id.0 as usize].pool);
        (pools.clone().count(), pools.filter(|pool| pool.name == plan.pool.name).count())
    }

    fn has_room(&self, scenario: &Scenario, plan: &JobPlan) -> bool {
        let (all, in_pool) = self.running(scenario, plan);
        all < scenario.settings.max_running_jobs && in_pool < plan.pool.max_running_jobs
    }

    pub fn check(
        &mut self,
        now: Time,
        effect: &Effect,
        scenario: &Scenario,
        cluster: &Cluster,
        stages: &StageChecks,
    ) {
        let plan = |id: &JobId| &scenario.jobs[id.0 as usize];
        match effect {
            Effect::Notice(Notice::JobStarted(id, listed)) => {
                assert!(self.has_room(scenario, plan(id)), "job {id} started past a limit");
                let job = self.job(*id);
                assert_eq!(job.phase, Phase::Queued);
                (job.phase, job.stages) = (Phase::Running, Arc::clone(listed));
            }
            Effect::Progress(id, progress) => {
                let before = std::mem::replace(&mut self.job(*id).progress, *progress);
                assert!(before.done <= progress.done && progress.done <= progress.total);
            }
            Effect::Failed(id) if self.job(*id).phase != Phase::Settled => {
                self.job(*id).phase = Phase::Failing;
            }
            Effect::Call(id, winners) => {
                let job = self.job(*id);
                assert!(!std::mem::replace(&mut job.in_handler, true), "handler calls overlap");
                job.winners.extend(winners);
                self.check_results(*id, plan(id), cluster);
            }
            Effect::Settled(id, outcome) => {
                let job = self.job(*id);
                assert_ne!(std::mem::replace(&mut job.phase, Phase::Settled), Phase::Settled);
                match outcome {
                    Ok(winners) => {
                        job.winners.extend(winners);
                        assert!(!job.in_handler, "job {id} succeeded before its handler returned");
                        assert_eq!(
                            job.winners.len(),
                            plan(id).partitions.as_ref().map_or(0, Vec::len)
                        );
                        self.check_results(*id, plan(id), cluster);
                    }
                    Err(failure) => assert!(
                        is_deserved(now, failure, *id, job, scenario, stages),
                        "job {id} did not deserve {failure:?}"
                    ),
                }
            }
            _ => {}
        }
    }

    fn check_results(&self, id: JobId, plan: &JobPlan, cluster: &Cluster) {
        let (job, mut all) = (&self.jobs[&id], Value::default());
        for (nth, Winner { index, task, .. }) in job.winners.iter().enumerate() {
            assert!(
                job.winners[..nth].iter().all(|other| other.index != *index),
                "a result came twice"
            );
            let partition = plan.partitions.as_ref().unwrap()[*index as usize];
            let value = &cluster.results[task];
            assert_eq!(value.shape, self.oracle.shape(&plan.last, partition), "a result is wrong");
            if plan.commits {
                let right = (job.stages.last().unwrap().id, *index);
                assert_eq!(cluster.committed[&right], *task, "a loser committed after the winner");
            }
            all.absorb(value);
        }
        assert_eq!(all.mixed, None, "job {id} mixes two versions of a shuffle");
    }

    /// What must hold when no mailbox has mail.
    pub fn check_at_rest(&self, now: Time, scenario: &Scenario) {
        for (id, job) in self.jobs.iter().filter(|(_, job)| job.phase != Phase::Settled) {
            let plan = &scenario.jobs[id.0 as usize];
            assert!(!job.cancelled && !job.stopped, "job {id} outlives its cancellation");
            assert!(plan.deadline.is_none_or(|deadline| now < deadline), "job {id} is overdue");
            assert!(
                job.phase == Phase::Running || !self.has_room(scenario, plan),
                "job {id} could start"
            );
        }
    }
}

fn is_deserved(
    now: Time,
    failure: &Failure,
    id: JobId,
    job: &Job,
    scenario: &Scenario,
    stages: &StageChecks,
) -> bool {
    let plan = &scenario.jobs[id.0 as usize];
    let is_own = failure.message == id.to_string();
    let stage = failure.stage.filter(|stage| job.has(*stage) && stages.was_needed(id, *stage));
    match (failure.kind, stage) {
        (FailureKind::Cancelled, _) => is_own || stage.is_some(),
        (FailureKind::HandlerFailed, _) => is_own,
        (FailureKind::TimedOut, _) => plan.deadline.is_some_and(|deadline| deadline <= now),
        (FailureKind::ShutDown, _) => job.stopped,
        (FailureKind::BadInput, Some(_)) => true,
        (FailureKind::TaskFailed, Some(stage)) => stages.has_spent_its_attempts(stage, scenario),
        (FailureKind::RecoveryFailed, _) if failure.message.contains("checkpoint") => {
            let is_random = plan.last.determinism() == Determinism::Indeterminate;
            let is_exposed =
                plan.commits || (plan.calls == Calls::Eagerly && !job.winners.is_empty());
            is_random && is_exposed && failure.stage.is_some_and(|stage| job.has(stage))
        }
        (FailureKind::RecoveryFailed, Some(stage)) => {
            let limit = scenario.settings.max_stage_attempts;
            // No scenario loses enough to reach the high limit.
            limit < 100 && stages.failed_attempts(stage) >= limit
        }
        _ => false,
    }
}
