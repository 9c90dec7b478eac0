//! The tasks of one stage attempt: which are pending, and what a failure costs.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, Node, RunId, TaskId, WorkerId};

use super::TaskSetSpec;
use super::exclusion::Failures;
use super::locality::{Lane, Lanes};
use super::speculation::Stragglers;
use super::waiting::WaitingRuns;
use super::workers::{Site, Workers};
use crate::backend::{Assignment, Launch, StageAttempt, TaskOutcome, TaskReport};
use crate::{JobLabel, Settings, Time};

/// The most tasks in one run, which bounds the size of a report.
const MAX_BATCH: usize = 8192;

#[derive(Debug)]
pub(super) struct TaskSet {
    pub(super) attempt: Arc<StageAttempt>,
    pub(super) dataset: Arc<Node>,
    pub(super) label: JobLabel,
    pub(super) runs: BTreeSet<RunId>,
    pub(super) lanes: Lanes,
    pub(super) failures: Failures,
    pub(super) stragglers: Stragglers,
    pub(super) waiting: WaitingRuns,
    /// The time under which the scheduler has it filed to be woken.
    pub(super) alarm: Option<Time>,
    max_attempts: u32,
    /// By rising index.
    tasks: Vec<Task>,
    pending: usize,
    unfinished: usize,
    /// Whether it still launches tasks. A closed set stays until its runs have ended.
    open: bool,
    pace: Pace,
}

#[derive(Debug)]
struct Task {
    index: u32,
    partition: u32,
    attempts: u32,
    failures: u32,
    /// How many runs have it now.
    copies: u16,
    was_copied: bool,
    state: TaskState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TaskState {
    Pending,
    Running,
    /// With where its output is, unless another attempt at the stage made it.
    Done(Option<WorkerId>),
}

/// How many tasks the latest run got through, and in what time.
#[derive(Debug, Default)]
struct Pace {
    tasks: u64,
    nanos: u64,
}

/// What a set would launch.
#[derive(Clone, Debug)]
pub(super) enum Pick {
    Pending(Lane),
    /// The copy at this place in the stragglers' queue.
    Copy(usize),
}

/// What follows from the end of a run.
#[derive(Debug, Default)]
pub(super) struct Aftermath {
    /// The failure that aborts the stage.
    pub(super) abort: Option<Failure>,
    /// Runs that raced this one for a task that it has won.
    pub(super) rivals: Vec<RunId>,
    /// Whether a task is pending again.
    pub(super) requeued: bool,
}

impl Task {
    fn assign(&mut self, id: TaskId) -> Assignment {
        let Self { index, partition, attempts: attempt, .. } = *self;
        (self.state, self.attempts) = (TaskState::Running, attempt + 1);
        self.copies += 1;
        Assignment { task: id, index, partition, attempt }
    }
}

impl TaskSet {
    pub(super) fn new(spec: TaskSetSpec, locality_wait: Duration, workers: &Workers) -> Self {
        let task = |(index, partition)| Task {
            index,
            partition,
            attempts: 0,
            failures: 0,
            copies: 0,
            was_copied: false,
            state: TaskState::Pending,
        };
        let tasks: Vec<_> = spec.tasks.into_iter().map(task).collect();
        Self {
            attempt: spec.attempt,
            dataset: spec.dataset,
            label: spec.label,
            runs: BTreeSet::new(),
            lanes: Lanes::new(tasks.len() as u32, spec.preferences, locality_wait, workers),
            failures: Failures::default(),
            stragglers: Stragglers::default(),
            waiting: WaitingRuns::default(),
            alarm: None,
            max_attempts: spec.max_attempts,
            pending: tasks.len(),
            unfinished: tasks.len(),
            tasks,
            open: true,
            pace: Pace::default(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open
    }

    pub(super) fn close(&mut self) {
        self.open = false;
    }

    pub(super) fn is_complete(&self) -> bool {
        self.unfinished == 0
    }

    pub(super) fn is_done(&self, index: u32) -> bool {
        matches!(self.tasks[self.own_position(index)].state, TaskState::Done(_))
    }

    pub(super) fn wants_slot(&mut self) -> bool {
        let is_running = |position| self.tasks[position as usize].state == TaskState::Running;
        self.open && (self.pending > 0 || self.stragglers.has_copy(is_running))
    }

    /// When a wait for locality ends, or stragglers are next looked for.
    pub(super) fn next_wake(&self, now: Time) -> Option<Time> {
        let opening = self.lanes.next_opening(now).filter(|_| self.pending > 0);
        opening.into_iter().chain(self.stragglers.next_check()).min().filter(|_| self.open)
    }

    /// What it would launch at `site`. Copies come last.
    pub(super) fn pick(&mut self, now: Time, site: Site<'_>) -> Option<Pick> {
        let Self { tasks, failures, waiting, .. } = self;
        if failures.bars_all(site) || waiting.are_enough_on(site.worker) {
            return None;
        }
        let has_task = |lane: &mut _| next_in(lane, tasks, failures, site).is_some();
        if self.pending > 0
            && let Some(lane) = self.lanes.choose(now, site, has_task)
        {
            return Some(Pick::Pending(lane));
        }
        let fits = |position| {
            tasks[position as usize].state == TaskState::Running
                && !failures.bars_task(position, site)
        };
        self.stragglers.find_copy(site, fits).map(Pick::Copy)
    }

    /// Takes the tasks of one run, numbered from `first`.
    ///
    /// Runs start at one task and grow towards the worker's batch time. They shrink again near the
    /// end, so that all slots finish together. A task that has been tried before runs alone, so
    /// that a crash can be laid at its door. So does one that may wait, and hold up those behind it.
    pub(super) fn take_batch(
        &mut self,
        pick: &Pick,
        (run, first): (RunId, TaskId),
        worker: WorkerId,
        workers: &Workers,
    ) -> Vec<Assignment> {
        self.runs.insert(run);
        self.waiting.on_launched(&workers.get(worker).spec);
        let lane = match pick {
            Pick::Pending(lane) => self.lanes.get_mut(lane).expect("the lane was just picked"),
            Pick::Copy(place) => {
                let position = self.stragglers.take_copy(*place);
                self.stragglers.add_rival(position, run);
                return vec![self.tasks[position as usize].assign(first)];
            }
        };
        let batch_nanos = workers.get(worker).spec.batch_time.as_nanos() as u64;
        let in_time = batch_nanos.saturating_mul(self.pace.tasks) / self.pace.nanos.max(1);
        let most = if self.waiting.are_usual { 1 } else { self.pace.tasks * 16 };
        let trusted = in_time.min(most) as usize;
        let size = trusted.min(self.pending / (2 * workers.slots())).clamp(1, MAX_BATCH);
        let (site, mut batch) = (workers.site(worker), Vec::with_capacity(size));
        while batch.len() < size
            && let Some(place) = next_in(lane, &self.tasks, &self.failures, site)
        {
            let task = &mut self.tasks[lane[place] as usize];
            let is_retry = task.attempts > 0;
            if is_retry && !batch.is_empty() {
                break;
            }
            batch.push(task.assign(TaskId(first.0 + batch.len() as u64)));
            match place {
                0 => lane.pop_front(),
                _ => lane.remove(place),
            };
            if is_retry {
                break;
            }
        }
        self.pending -= batch.len();
        let position = self.own_position(batch[0].index);
        if self.tasks[position].was_copied {
            self.stragglers.add_rival(position as u32, run);
        }
        batch
    }

    /// Marks a running task as copied and returns its position, unless it has been copied before.
    pub(super) fn allow_copy(&mut self, index: u32) -> Option<u32> {
        let position = self.own_position(index);
        let task = &mut self.tasks[position];
        (task.state == TaskState::Running && !mem::replace(&mut task.was_copied, true))
            .then_some(position as u32)
    }

    /// Takes a run's reports.
    pub(super) fn on_run_ended(
        &mut self,
        now: Time,
        launch: &Launch,
        reports: &[TaskReport],
        settings: &Settings,
        workers: &Workers,
    ) -> Aftermath {
        self.runs.remove(&launch.run);
        self.waiting.on_ended(launch.worker);
        let nanos = reports.iter().map(TaskReport::running_nanos).fold(0, u64::saturating_add);
        self.pace = Pace { tasks: reports.len() as u64, nanos };
        let has_choice = workers.count() > 1;
        let (excludes, speculates) =
            (settings.exclusion && has_choice, settings.speculation && has_choice);
        let mut aftermath = Aftermath::default();
        // Backwards, because each goes to the front of its lanes.
        for (nth, assignment) in launch.tasks.iter().enumerate().rev() {
            let position = self.own_position(assignment.index);
            let task = &mut self.tasks[position];
            task.copies -= 1;
            match reports.get(nth).map(|report| (&report.outcome, report)) {
                None if task.was_copied => {}
                None => task.attempts -= 1,
                Some((TaskOutcome::Succeeded, report)) => {
                    if task.was_copied {
                        aftermath.rivals.extend(self.stragglers.take_rivals(position as u32));
                    }
                    if self.finish(position, Some(launch.worker)) && speculates {
                        let (all, done) = (self.tasks.len(), self.tasks.len() - self.unfinished);
                        self.stragglers.on_success(now, report.running_nanos(), done, all);
                    }
                    continue;
                }
                Some((TaskOutcome::Failed(failure), _)) if task.state == TaskState::Running => {
                    let site = workers.site(launch.worker);
                    if excludes {
                        self.failures.record(position as u32, site);
                        self.lanes.drop_preference(position as u32);
                    }
                    if speculates {
                        self.stragglers.avoid(position as u32, site);
                    }
                    aftermath.abort = self.count_failure(position, failure).or(aftermath.abort);
                }
                // The rest would read the same broken input. The DAG scheduler starts a new attempt.
                Some((TaskOutcome::FetchFailed(_), _)) => self.close(),
                Some(_) => {}
            }
            let task = &self.tasks[position];
            if task.state == TaskState::Running && task.copies == 0 {
                self.requeue(position, workers);
                aftermath.requeued = true;
            }
        }
        aftermath
    }

    /// Returns the failure of the stage, if the task may not be tried again.
    fn count_failure(&mut self, position: usize, failure: &Failure) -> Option<Failure> {
        let task = &mut self.tasks[position];
        task.failures += 1;
        if !self.open || (task.failures < self.max_attempts && failure.kind.is_worth_retrying()) {
            return None;
        }
        let mut failure = failure.clone();
        if task.failures > 1 {
            let (count, number) = (task.failures, self.attempt.number);
            failure.message +=
                &format!(" (the task failed {count} times in stage attempt {number})");
        }
        Some(Failure {
            stage: Some(self.attempt.stage),
            partition: Some(task.partition as usize),
            ..failure
        })
    }

    pub(super) fn mark_done(&mut self, index: u32) {
        if let Some(position) = self.position(index) {
            self.finish(position, None);
            // The other attempt's output is the one that counts, even if this one has its own.
            self.tasks[position].state = TaskState::Done(None);
        }
    }

    /// Takes the success of an earlier attempt's task, which the DAG scheduler will confirm.
    pub(super) fn expect_done(&mut self, index: u32) {
        if let Some(position) = self.position(index) {
            self.finish(position, None);
        }
    }

    /// Queues again the map tasks whose output was on a lost worker.
    pub(super) fn redo_outputs_on(&mut self, worker: WorkerId, workers: &Workers) {
        if self.open && self.attempt.writes.is_some() {
            for position in (0..self.tasks.len()).rev() {
                if self.tasks[position].state == TaskState::Done(Some(worker)) {
                    self.unfinished += 1;
                    self.requeue(position, workers);
                }
            }
        }
    }

    /// Says whether the task was unfinished.
    fn finish(&mut self, position: usize, worker: Option<WorkerId>) -> bool {
        let task = &mut self.tasks[position];
        if matches!(task.state, TaskState::Done(_)) {
            return false;
        }
        self.pending -= usize::from(task.state == TaskState::Pending);
        self.unfinished -= 1;
        task.state = TaskState::Done(worker);
        if task.failures > 0 {
            self.failures.forget_task(position as u32);
        }
        true
    }

    fn requeue(&mut self, position: usize, workers: &Workers) {
        self.tasks[position].state = TaskState::Pending;
        self.pending += 1;
        self.lanes.push_front(position as u32, workers);
    }

    fn own_position(&self, index: u32) -> usize {
        self.position(index).expect("a run has only its own set's tasks")
    }

    fn position(&self, index: u32) -> Option<usize> {
        // A first attempt has every index, so each is at its own position.
        match self.tasks.get(index as usize) {
            Some(task) if task.index == index => Some(index as usize),
            _ => self.tasks.binary_search_by_key(&index, |task| task.index).ok(),
        }
    }
}

/// The place in `lane` of the first pending task that may run at `site`.
fn next_in(
    lane: &mut VecDeque<u32>,
    tasks: &[Task],
    failures: &Failures,
    site: Site<'_>,
) -> Option<usize> {
    let mut place = 0;
    loop {
        let position = *lane.get(place)?;
        let task = &tasks[position as usize];
        if task.state != TaskState::Pending {
            lane.remove(place);
        } else if task.failures > 0 && failures.bars_task(position, site) {
            place += 1;
        } else {
            return Some(place);
        }
    }
}
