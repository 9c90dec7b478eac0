//! What must hold for stages, as the DAG scheduler sees them: they run only when and as needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tindra_lineage::{FailureKind, JobId, ShuffleId, StageId, StageShape, TaskId};
use tindra_scheduler_actor::Notice;
use tindra_scheduler_actor::backend::{Command, Inputs, StageAttempt, Stored, TaskOutcome};

use super::jobs::JobChecks;
use super::scenario::Scenario;
use crate::rig::Effect;

#[derive(Default)]
pub struct StageChecks {
    stages: BTreeMap<StageId, Stage>,
    discarded: BTreeSet<(ShuffleId, TaskId)>,
    /// The stages that each job had no need of when it started.
    needless: BTreeSet<(JobId, StageId)>,
    /// The latest generation of each shuffle that a stage has been given.
    generations: BTreeMap<ShuffleId, u64>,
    /// What the latest attempt to write each shuffle read.
    written_from: BTreeMap<ShuffleId, Inputs>,
    has_lost: bool,
}

struct Stage {
    shape: Arc<StageShape>,
    running: Option<Arc<StageAttempt>>,
    attempts: u32,
    failed_attempts: u32,
    /// Whether a job has come to it since its last attempt ended.
    has_new_job: bool,
    /// How often each index has failed in each attempt, which ran for the job given.
    failures: BTreeMap<(u32, u32, JobId), u32>,
}

impl StageChecks {
    pub fn on_loss(&mut self) {
        self.has_lost = true;
    }

    /// Whether the job may have been waiting for the stage.
    pub fn was_needed(&self, job: JobId, stage: StageId) -> bool {
        self.has_lost || !self.needless.contains(&(job, stage))
    }

    pub fn has_spent_its_attempts(&self, stage: StageId, scenario: &Scenario) -> bool {
        let mut failures = self.stages[&stage].failures.iter();
        failures.any(|((_, _, job), count)| *count >= scenario.jobs[job.0 as usize].max_attempts)
    }

    pub fn is_running(&self, stage: StageId) -> bool {
        self.stages[&stage].running.is_some()
    }

    pub fn failed_attempts(&self, stage: StageId) -> u32 {
        self.stages[&stage].failed_attempts
    }

    pub fn check(&mut self, effect: &Effect) {
        match effect {
            Effect::Notice(Notice::JobStarted(job, listed)) => {
                for listed in listed.iter() {
                    assert!(listed.parents.iter().all(|parent| *parent < listed.id));
                    self.needless.extend(listed.skipped.then_some((*job, listed.id)));
                    let stage = self.stages.entry(listed.id).or_insert_with(|| Stage {
                        shape: Arc::clone(&listed.shape),
                        running: None,
                        attempts: 0,
                        failed_attempts: 0,
                        has_new_job: true,
                        failures: BTreeMap::new(),
                    });
                    stage.has_new_job = true;
                }
            }
            Effect::Notice(Notice::StageSubmitted(attempt, _)) => self.on_submitted(attempt),
            Effect::Notice(Notice::StageEnded(attempt, failure)) => {
                let stage = self.stages.get_mut(&attempt.stage).unwrap();
                let running = stage.running.take().expect("an attempt ends once");
                assert_eq!(running.number, attempt.number);
                stage.has_new_job = false;
                match failure.as_ref().map(|failure| failure.kind) {
                    None => stage.failed_attempts = 0,
                    Some(kind) => {
                        stage.failed_attempts += u32::from(kind == FailureKind::RecoveryFailed)
                    }
                }
                // A result stage that is running waits for nothing.
                let culprit = failure.as_ref().and_then(|it| it.stage).unwrap_or(attempt.stage);
                assert!(attempt.writes.is_some() || culprit == attempt.stage, "a failure spread");
            }
            Effect::Notice(Notice::RunEnded(run)) => {
                let attempt = &run.launch.attempt;
                let stage = self.stages.get_mut(&attempt.stage).unwrap();
                for (task, report) in run.tasks() {
                    match &report.outcome {
                        TaskOutcome::Failed(_) => {
                            *stage
                                .failures
                                .entry((attempt.number, task.index, attempt.job))
                                .or_default() += 1;
                        }
                        // A cached block on another worker is as good as lost.
                        TaskOutcome::FetchFailed(_) => self.has_lost = true,
                        _ => {}
                    }
                }
            }
            Effect::Backend(Command::DiscardOutputs(shuffle, tasks)) => {
                self.discarded.extend(tasks.iter().map(|task| (*shuffle, *task)));
            }
            Effect::Backend(Command::Release(Stored::Shuffle(shuffle))) => {
                let mut writers =
                    self.stages.iter().filter(|(_, it)| it.shape.writes == Some(*shuffle));
                // A job that succeeds lets go of its stages before its waiter has heard.
                assert!(
                    writers.all(|(_, stage)| stage.running.is_none()),
                    "a shuffle went while in use"
                );
            }
            Effect::Backend(Command::Release(Stored::Cache(_))) => self.has_lost = true,
            _ => {}
        }
    }

    fn on_submitted(&mut self, attempt: &Arc<StageAttempt>) {
        self.check_generations(attempt);
        let id = attempt.stage;
        let writes_the_same =
            |stage: &Stage| attempt.writes.is_some() && stage.shape.writes == attempt.writes;
        let rival =
            self.stages.values().any(|stage| stage.running.is_some() && writes_the_same(stage));
        assert!(!rival, "two attempts write one shuffle");
        let stage = self.stages.get_mut(&id).unwrap();
        assert!(stage.running.replace(Arc::clone(attempt)).is_none(), "stage {id} runs twice");
        assert_eq!(attempt.number, stage.attempts);
        stage.attempts += 1;
        let has_cache =
            |node: &Arc<tindra_lineage::Node>| node.is_cached() || node.partitions() == 0;
        let may_have_gaps = self.has_lost || stage.shape.members.iter().any(has_cache);
        for table in attempt.inputs.iter() {
            for output in &table.outputs {
                match output {
                    Some(output) => {
                        assert!(!self.discarded.contains(&(table.shuffle, output.task)))
                    }
                    None => assert!(may_have_gaps, "stage {id} began before its parent ended"),
                }
            }
        }
        assert!(
            self.has_lost || stage.has_new_job,
            "stage {id} was stopped although a job needed it"
        );
    }

    fn check_generations(&mut self, attempt: &StageAttempt) {
        self.generations
            .extend(attempt.inputs.iter().map(|table| (table.shuffle, table.generation)));
        for table in attempt.inputs.iter().filter(|table| table.outputs.iter().any(Option::is_some))
        {
            let mut sources = self.written_from[&table.shuffle].iter();
            let is_current =
                sources.all(|source| source.generation == self.generations[&source.shuffle]);
            assert!(
                is_current,
                "shuffle {} outlives the records that it was made from",
                table.shuffle
            );
        }
        self.written_from
            .extend(attempt.writes.map(|shuffle| (shuffle, Arc::clone(&attempt.inputs))));
    }

    /// What must hold when no mailbox has mail.
    pub fn check_at_rest(&self, jobs: &JobChecks) {
        for (id, _) in self.stages.iter().filter(|(_, stage)| stage.running.is_some()) {
            assert!(
                jobs.having(*id).any(|job| self.was_needed(job, *id)),
                "nobody needs stage {id}"
            );
        }
    }
}
