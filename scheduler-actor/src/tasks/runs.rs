//! A run's life, from launch to report, and the slot that it holds meanwhile.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, RunId, TaskId, WorkerId};

use super::set::Pick;
use super::{Command, EndedRun, News, SetId, TaskScheduler, set_id};
use crate::backend::{self, Launch, Load, Signal, TaskOutcome, TaskReport, WorkerLoss};
use crate::{LeftoverId, Notice, Time};

#[derive(Debug)]
pub(super) struct Run {
    pub(super) launch: Arc<Launch>,
    pub(super) state: RunState,
    /// Whether it has been told to stop. Nothing that it reports then counts.
    pub(super) killed: bool,
    /// What it asked of a service when it last waited for one.
    pub(super) load: Option<Load>,
    launched_at: Time,
    /// The slot time that it has been charged.
    used: Duration,
    /// The latest of its tasks to ask for the right to commit.
    last_to_ask: Option<TaskId>,
}

impl Run {
    /// How long it has held a slot.
    pub(super) fn slot_time(&self, now: Time) -> Duration {
        match self.state {
            RunState::Active(since) => self.used + (now - since),
            RunState::Paused | RunState::Aside => self.used,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunState {
    /// It holds a slot, and has been charged for that up to this time.
    Active(Time),
    /// It has lent its slot, and wants one back.
    Paused,
    /// It has no slot and wants none: it waits for a block or a service, or is on its way out.
    Aside,
}

impl TaskScheduler {
    pub(super) fn launch(&mut self, id: SetId, pick: &Pick, worker: WorkerId) {
        let run = RunId(self.next_run);
        let set = self.sets.get_mut(&id).expect("only live sets are pending");
        let tasks = set.take_batch(pick, (run, TaskId(self.next_task)), worker, &self.workers);
        self.next_run += 1;
        self.next_task += tasks.len() as u64;
        self.workers.get_mut(worker).runs.insert(run);
        let launch = Launch::new(run, worker, Arc::clone(&set.attempt), tasks);
        self.pools.add_threads(launch.attempt.job, 1);
        self.runs.insert(
            run,
            Run {
                launch: Arc::clone(&launch),
                state: RunState::Aside,
                killed: false,
                load: None,
                launched_at: self.now,
                used: Duration::ZERO,
                last_to_ask: None,
            },
        );
        self.set_state(run, RunState::Active(self.now));
        // Waiting for locality is paying off, and costs no slot.
        if matches!(pick, Pick::Pending(lane) if lane.is_local()) && self.workers.all_are_busy() {
            self.set_mut(id).lanes.restart_wait();
        }
        self.review_set(id);
        self.out.push(Command::Notify(Notice::RunStarted(Arc::clone(&launch))));
        self.out.push(Command::Backend(backend::Command::Launch(launch)));
    }

    /// Moves a run to a state, and keeps the slot counts and queues in step.
    pub(super) fn set_state(&mut self, id: RunId, state: RunState) {
        self.charge(id);
        let run = self.runs.get_mut(&id).expect("only live runs change state");
        let (job, worker) = (run.launch.attempt.job, run.launch.worker);
        let before = mem::replace(&mut run.state, state);
        let holds = |state| isize::from(matches!(state, RunState::Active(_)));
        let gained = holds(state) - holds(before);
        self.workers.add_busy(worker, gained);
        // The job must not seem idle in between, or it would be treated as returning.
        if gained > 0 {
            self.active.insert(id);
            self.pools.add_slots(job, gained);
        }
        if state == RunState::Paused {
            self.pools.update(job, |work| _ = work.paused.insert(id));
        } else if before == RunState::Paused {
            self.pools.update(job, |work| _ = work.paused.remove(&id));
        }
        if gained < 0 {
            self.active.remove(&id);
            self.pools.add_slots(job, gained);
        }
    }

    /// Charges a run's job for the slot that it holds, up to now.
    pub(super) fn charge(&mut self, id: RunId) {
        if let Some(Run { launch, state: RunState::Active(since), used, .. }) =
            self.runs.get_mut(&id)
        {
            let time = self.now - mem::replace(since, self.now);
            *used += time;
            self.pools.charge(launch.attempt.job, time);
        }
    }

    pub(super) fn signal(&mut self, id: RunId, signal: Signal) {
        self.out.push(Command::Backend(backend::Command::Signal(
            self.runs[&id].launch.worker,
            id,
            signal,
        )));
    }

    /// Tells a run to stop. If it has a slot, that is free only when it has really returned.
    pub(super) fn kill(&mut self, id: RunId) {
        let run = self.runs.get_mut(&id).expect("a set lists only live runs");
        if mem::replace(&mut run.killed, true) {
            return;
        }
        let launch = Arc::clone(&run.launch);
        if run.state == RunState::Paused {
            self.set_state(id, RunState::Aside);
        }
        self.signal(id, Signal::Kill);
        self.set_load(id, None);
        self.pools.add_threads(launch.attempt.job, -1);
        self.workers.get_mut(launch.worker).killed += 1;
        self.workers.offer_again();
        self.leave_run_over(launch);
    }

    pub(super) fn on_run_ended(&mut self, id: RunId, mut reports: Vec<TaskReport>) {
        // A run can report twice, or after its worker was given up for lost.
        if !self.runs.contains_key(&id) {
            return;
        }
        self.set_state(id, RunState::Aside);
        self.set_load(id, None);
        let Run { launch, killed, launched_at, .. } = self.runs.remove(&id).expect("checked above");
        self.workers.get_mut(launch.worker).runs.remove(&id);
        reports.truncate(launch.tasks.len());
        if killed {
            self.workers.get_mut(launch.worker).killed -= 1;
            self.remove_leftover(LeftoverId::Run(id));
            self.disown(&launch, &mut reports);
        } else {
            self.pools.add_threads(launch.attempt.job, -1);
        }
        let (attempt, set_id) = (Arc::clone(&launch.attempt), set_id(&launch.attempt));
        let set = self.sets.get_mut(&set_id).expect("a task set outlives its runs");
        let aftermath =
            set.on_run_ended(self.now, &launch, &reports, &self.settings, &self.workers);
        let ended = Arc::new(EndedRun { launch, launched_at, reports });
        self.out.push(Command::Dag(News::TasksEnded(Arc::clone(&ended))));
        if let Some(failure) = aftermath.abort {
            self.cancel_stage(attempt.stage);
            return self.out.push(Command::Dag(News::StageAborted(attempt, failure)));
        }
        self.kill_losers(set_id, aftermath.rivals);
        self.leave_room(set_id);
        if self.review_set(set_id) && aftermath.requeued {
            self.workers.offer_again();
        }
        self.credit_later_attempt(&ended);
    }

    /// The slot just freed must not go to a task that a leftover of an earlier attempt has finished.
    fn credit_later_attempt(&mut self, run: &EndedRun) {
        let (stage, number) = set_id(&run.launch.attempt);
        let later = self.sets.range_mut((stage, number + 1)..=(stage, u32::MAX)).next_back();
        if let Some((&id, set)) = later {
            let won = run.tasks().filter(|(_, it)| matches!(it.outcome, TaskOutcome::Succeeded));
            won.for_each(|(assignment, _)| set.expect_done(assignment.index));
            self.review_set(id);
        }
    }

    /// Makes a killed run's tasks count as killed, however they ended.
    fn disown(&mut self, launch: &Launch, reports: &mut [TaskReport]) {
        let mut written = Vec::new();
        for (assignment, report) in launch.tasks.iter().zip(reports) {
            let outcome = mem::replace(&mut report.outcome, TaskOutcome::Killed);
            if matches!(outcome, TaskOutcome::Succeeded) {
                written.push(assignment.task);
            }
        }
        if let Some(shuffle) = launch.attempt.writes.filter(|_| !written.is_empty()) {
            self.out.push(Command::Backend(backend::Command::DiscardOutputs(shuffle, written)));
        }
    }

    /// Ends a run whose worker has gone.
    pub(super) fn abandon_run(&mut self, id: RunId, loss: WorkerLoss, reason: &str) {
        let launch = &self.runs[&id].launch;
        let tasks = launch.tasks.len();
        // What it wrote may outlive its worker, and nobody else knows of it.
        if let Some(shuffle) = launch.attempt.writes {
            let writers = launch.tasks.iter().map(|assignment| assignment.task).collect();
            self.out.push(Command::Backend(backend::Command::DiscardOutputs(shuffle, writers)));
        }
        // In a batch, nobody knows which task crashed the worker. Each will now run alone.
        let (outcome, begun) = match loss {
            WorkerLoss::Crashed if tasks == 1 => {
                let failure =
                    Failure::new(FailureKind::TaskFailed, format!("its worker crashed: {reason}"));
                (TaskOutcome::Failed(Box::new(failure)), 1)
            }
            WorkerLoss::Crashed => (TaskOutcome::Killed, tasks),
            WorkerLoss::Removed => (TaskOutcome::Killed, 1),
        };
        let nanos = (self.now - self.runs[&id].launched_at).as_nanos() as u64 / begun as u64;
        self.on_run_ended(id, vec![TaskReport { outcome, nanos, ..TaskReport::default() }; begun]);
    }

    pub(super) fn on_commit_requested(&mut self, id: RunId, task: TaskId) {
        // An unknown run has ended or lost its worker, so nobody waits for the answer. A second
        // answer to a repeated request would be taken for the answer to the run's next.
        let Some(run) = self.runs.get_mut(&id).filter(|run| run.last_to_ask < Some(task)) else {
            return;
        };
        run.last_to_ask = Some(task);
        let assignment = run.launch.tasks.binary_search_by_key(&task, |assignment| assignment.task);
        self.out.push(match assignment {
            Ok(position) if !run.killed => Command::Dag(News::CommitRequested(
                Arc::clone(&run.launch),
                run.launch.tasks[position],
            )),
            _ => Command::Backend(backend::Command::AnswerCommit(run.launch.worker, id, false)),
        });
    }
}
