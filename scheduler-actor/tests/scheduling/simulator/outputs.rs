//! Which map outputs the DAG scheduler should know of, so that it neither loses nor repeats work.
//!
//! Indeterminate shuffles are left out: they are judged by whether any result mixes their versions.

use std::collections::BTreeMap;

use tindra_lineage::{Determinism, ShuffleId, StageId, TaskId, WorkerId};
use tindra_scheduler_actor::Notice;
use tindra_scheduler_actor::backend::{Command, StageAttempt, TaskOutcome};
use tindra_scheduler_actor::tasks::EndedRun;

use super::stages::StageChecks;
use crate::rig::Effect;

#[derive(Default)]
pub struct OutputChecks(BTreeMap<ShuffleId, Vec<Option<Output>>>);

#[derive(Clone, Copy)]
struct Output {
    task: TaskId,
    worker: WorkerId,
    stage: StageId,
}

impl OutputChecks {
    pub fn check(&mut self, effect: &Effect, stages: &StageChecks) {
        match effect {
            Effect::Notice(Notice::JobStarted(_, listed)) => {
                for stage in listed.iter() {
                    if let Some(shuffle) = stage.shape.writes
                        && stage.shape.end.determinism() != Determinism::Indeterminate
                    {
                        self.0.entry(shuffle).or_insert_with(|| vec![None; stage.tasks]);
                    }
                }
            }
            Effect::Notice(Notice::StageSubmitted(attempt, tasks)) => {
                self.on_submitted(attempt, *tasks)
            }
            Effect::Notice(Notice::RunEnded(run)) => self.on_ended(run),
            Effect::WorkerRemoved(worker) => {
                for slot in self.0.values_mut().flatten() {
                    slot.take_if(|output| output.worker == *worker);
                }
            }
            Effect::ShuffleLost(shuffle) => {
                _ = self.0.entry(*shuffle).and_modify(|all| all.fill(None))
            }
            Effect::Backend(Command::DiscardOutputs(shuffle, tasks)) => {
                for output in self.forget(*shuffle, |task| tasks.contains(&task)) {
                    assert!(!stages.is_running(output.stage), "useful output is thrown away");
                }
            }
            _ => {}
        }
    }

    fn on_submitted(&self, attempt: &StageAttempt, tasks: usize) {
        if let Some(known) = attempt.writes.and_then(|shuffle| self.0.get(&shuffle)) {
            let missing = known.iter().filter(|output| output.is_none()).count();
            assert_eq!(tasks, missing, "stage {} does not run just what is missing", attempt.stage);
        }
        for table in attempt.inputs.iter() {
            if let Some(known) = self.0.get(&table.shuffle) {
                let given =
                    table.outputs.iter().map(|output| output.map(|it| (it.task, it.worker)));
                let known = known.iter().map(|output| output.map(|it| (it.task, it.worker)));
                assert!(given.eq(known), "stage {} is given the wrong outputs", attempt.stage);
            }
        }
    }

    fn on_ended(&mut self, run: &EndedRun) {
        let (worker, attempt) = (run.launch.worker, &run.launch.attempt);
        for (assignment, report) in run.tasks() {
            let written = attempt.writes.and_then(|shuffle| self.0.get_mut(&shuffle));
            match (&report.outcome, written) {
                (TaskOutcome::Succeeded, Some(known)) => {
                    let output = Output { task: assignment.task, worker, stage: attempt.stage };
                    known[assignment.index as usize].get_or_insert(output);
                }
                (TaskOutcome::FetchFailed(fetch), _) => {
                    self.forget(fetch.shuffle, |task| fetch.lost.iter().any(|lost| lost.1 == task));
                }
                _ => {}
            }
        }
    }

    fn forget(&mut self, shuffle: ShuffleId, is_gone: impl Fn(TaskId) -> bool) -> Vec<Output> {
        let slots = self.0.get_mut(&shuffle).into_iter().flatten();
        slots.filter_map(|slot| slot.take_if(|output| is_gone(output.task))).collect()
    }
}
