//! Picks the one attempt that counts for each partition, and the one that may commit.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use tindra_lineage::{StageId, TaskId};
use tindra_waiter::{Verdict, Winner};

use super::sharing::FinishedShare;
use super::stage::{CommitRight, Role, State};
use super::{Command, DagScheduler};
use crate::Notice;
use crate::backend::{
    self, Assignment, Launch, MapOutput, PartitionRecords, Stored, TaskMetrics, TaskOutcome,
};
use crate::tasks::{EndedRun, Order};

/// A stage shared by more jobs than this tells them its progress less often than every task.
const JOBS_TOLD_PER_TASK: usize = 8;

impl DagScheduler {
    pub(super) fn on_tasks_ended(&mut self, run: &Arc<EndedRun>) {
        self.out.push(Command::Notify(Notice::RunEnded(Arc::clone(run))));
        let launch = &run.launch;
        self.record_cached_blocks(run);
        let (winners, losers) = self.pick_winners(run);
        if let Some(shuffle) = launch.attempt.writes {
            self.discard(shuffle, losers);
        }
        if !winners.is_empty() {
            self.on_winners(launch, winners);
        }
        for report in &run.reports {
            if let TaskOutcome::FetchFailed(failure) = &report.outcome {
                self.on_fetch_failed(&launch.attempt, failure);
            }
        }
    }

    fn record_cached_blocks(&mut self, run: &EndedRun) {
        let blocks = run.reports.iter().flat_map(|report| report.cached());
        let unwanted = blocks.filter(|block| !self.caches.add(block, run.launch.worker));
        // These were written after their dataset was released.
        let datasets: BTreeSet<_> = unwanted.map(|block| block.dataset).collect();
        datasets.into_iter().for_each(|dataset| self.on_released(Stored::Cache(dataset)));
    }

    /// Sorts the tasks that succeeded into those that count for their partitions, and the rest.
    fn pick_winners(&mut self, run: &EndedRun) -> (Vec<Winner>, Vec<TaskId>) {
        let launch = &run.launch;
        let succeeded =
            run.tasks().filter(|(_, report)| matches!(report.outcome, TaskOutcome::Succeeded));
        let Some(stage) = self.stages.get_mut(&launch.attempt.stage) else {
            return (Vec::new(), succeeded.map(|(assignment, _)| assignment.task).collect());
        };
        let mut shuffle = launch.attempt.writes.map(|shuffle| self.outputs.get_mut(shuffle));
        // Once an indeterminate shuffle has been read, a gap is filled only by starting over.
        let is_sealed = stage.is_indeterminate() && shuffle.as_ref().is_some_and(|s| s.was_read());
        let counts = launch.attempt.number >= stage.first_valid_attempt && !is_sealed;
        // Shares fit together only if they were cut from the same input, so within one attempt.
        let shares_count = counts && stage.is_running(&launch.attempt);
        let (mut winners, mut losers) = (Vec::with_capacity(run.reports.len()), Vec::new());
        let mut count = |index: u32, outputs: &[MapOutput], largest: &[PartitionRecords]| {
            let won = match (&mut stage.role, &mut shuffle) {
                (_, Some(shuffle)) if counts => shuffle.register(index, outputs, largest),
                (Role::Result(results), _) if counts => {
                    let first = !mem::replace(&mut results.done[index as usize], true);
                    results.missing -= usize::from(first);
                    first
                }
                _ => false,
            };
            let shares = (0..).zip(outputs).filter(|_| won);
            winners.extend(shares.map(|(share, output)| Winner {
                index,
                share,
                task: output.task,
            }));
            won
        };
        for (&Assignment { task, index, .. }, report) in succeeded {
            let TaskMetrics {
                shuffle_bytes_written: bytes, shuffle_records_written: records, ..
            } = report.metrics;
            let stamp = report.notes.as_ref().map_or(0, |notes| notes.stamp);
            let output = MapOutput { task, worker: launch.worker, bytes, records, stamp };
            let is_kept = match launch.attempt.shared_position(index) {
                None => count(index, &[output], report.largest()),
                Some(position) => {
                    let share = FinishedShare { output, largest: report.largest().into() };
                    let shared = &launch.attempt.shared[position];
                    let is_new = shares_count && stage.shares.add(index, share);
                    if let Some(whole) = stage.shares.whole(shared).filter(|_| is_new) {
                        count(shared.index, &whole.outputs, &whole.largest);
                    }
                    is_new
                }
            };
            losers.extend((!is_kept).then_some(task));
        }
        if !stage.commits.is_empty() {
            stage.settle_commits(&launch.tasks, &winners);
        }
        (winners, losers)
    }

    fn on_winners(&mut self, launch: &Launch, winners: Vec<Winner>) {
        let id = launch.attempt.stage;
        self.count_progress(id, winners.iter().filter(|winner| winner.share == 0).count() as u64);
        let stage = &self.stages[&id];
        if let State::Running(attempt) = &stage.state
            && attempt.number != launch.attempt.number
        {
            let indexes = winners.iter().map(|winner| winner.index).collect();
            self.out.push(Command::Tasks(Order::MarkDone(id, indexes)));
        }
        let Role::Result(results) = &stage.role else {
            return;
        };
        let job = stage.oldest_job();
        let is_last = results.missing == 0;
        // First, so that the caller is woken before the tasks that get the job's slots.
        self.out.push(Command::Waiter(
            job,
            Verdict::Commit(winners, Arc::clone(&launch.attempt.inputs)),
        ));
        if is_last {
            self.stop_tasks(id);
            self.end_attempt(id, None);
            self.release_finished_job(job);
        }
    }

    fn count_progress(&mut self, id: StageId, tasks: u64) {
        let stage = self.stage_mut(id);
        stage.unreported += tasks;
        if stage.unreported >= (stage.jobs.len() / JOBS_TOLD_PER_TASK) as u64 {
            self.report_progress(id);
        }
    }

    pub(super) fn report_progress(&mut self, id: StageId) {
        let tasks = mem::take(&mut self.stage_mut(id).unreported);
        if tasks == 0 {
            return;
        }
        let stage = &self.stages[&id];
        let finished = matches!(&stage.role, Role::Result(results) if results.missing == 0);
        for job in &stage.jobs {
            let progress =
                &mut self.jobs.get_mut(job).expect("a job is forgotten after its stages").progress;
            progress.done += tasks;
            progress.total =
                if finished { progress.done } else { progress.total.max(progress.done) };
            self.out.push(Command::Progress(*job, *progress));
        }
    }

    /// The first task to ask gets the right, and keeps it unless it fails.
    pub(super) fn on_commit_requested(&mut self, launch: &Launch, assignment: Assignment) {
        let granted = self.grant_commit(launch, assignment);
        self.out.push(Command::Backend(backend::Command::AnswerCommit(
            launch.worker,
            launch.run,
            granted,
        )));
    }

    fn grant_commit(
        &mut self,
        launch: &Launch,
        Assignment { task, index, .. }: Assignment,
    ) -> bool {
        let Some(stage) = self.stages.get_mut(&launch.attempt.stage) else {
            return false;
        };
        // A map partition whose output was lost must run again, so its right is free again.
        let done = match &stage.role {
            Role::ShuffleMap(shuffle) => self.outputs.get(*shuffle).output(index).is_some(),
            Role::Result(results) => results.done[index as usize],
            Role::Gate => true,
        };
        let taken = matches!(stage.commits.get(&index), Some(CommitRight::Claimed(_)));
        let granted = !done
            && !taken
            && !stage.is_idle()
            && launch.attempt.number >= stage.first_valid_attempt;
        if granted {
            stage.commits.insert(index, CommitRight::Claimed(task));
        }
        granted
    }
}
