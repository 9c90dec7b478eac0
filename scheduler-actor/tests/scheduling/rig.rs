//! The real state machines, wired as the actors wire them, but with mailboxes that the caller turns.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tindra_lineage::{Failure, JobId, ShuffleId, StageId, WorkerId};
use tindra_scheduler_actor::backend::{self, Inputs, StageAttempt, WorkerLoss};
use tindra_scheduler_actor::dag::{self, DagScheduler, JobSpec, Progress};
use tindra_scheduler_actor::tasks::{self, EndedRun, News, Order, Preference, TaskScheduler};
use tindra_scheduler_actor::{LeftoverChange, Notice, Settings, Time};
use tindra_waiter::{Calls, Step, Tally, Verdict, Winner};

/// What can be seen from outside the machines, in the order in which it happens.
#[derive(Debug)]
pub enum Effect {
    Backend(backend::Command),
    Notice(Notice),
    Progress(JobId, Progress),
    /// The DAG scheduler gave up on a job.
    Failed(JobId),
    /// The DAG scheduler is told that a worker has gone with its output.
    WorkerRemoved(WorkerId),
    /// The DAG scheduler is told that a whole shuffle has gone.
    ShuffleLost(ShuffleId),
    /// The result handler is called, and [`Rig::on_handled`] is due.
    Call(JobId, Vec<Winner>),
    Settled(JobId, Result<Vec<Winner>, Failure>),
    /// The task scheduler is given tasks, by index, with their preferences.
    Queued(Arc<StageAttempt>, Vec<(u32, u32)>, Vec<Preference>),
    /// The task scheduler is told that another attempt has finished these indexes.
    MarkedDone(StageId, Vec<u32>),
    /// The task scheduler is told to stop a stage, or has found that it is over.
    Closed(StageId),
    /// The task scheduler has taken a worker's loss.
    Lost(WorkerId, WorkerLoss),
    /// The task scheduler has taken a run's end.
    Ended(Arc<EndedRun>),
    Stuck(LeftoverChange),
}

enum ToWaiter {
    Verdict(Verdict<Inputs>),
    Handled(Result<(), Failure>),
}

pub struct Rig {
    pub now: Time,
    pub effects: VecDeque<Effect>,
    pub to_dag: VecDeque<dag::Event>,
    pub to_tasks: VecDeque<tasks::Event>,
    to_waiters: VecDeque<(JobId, ToWaiter)>,
    dag: DagScheduler,
    tasks: TaskScheduler,
    waiters: HashMap<JobId, Tally>,
}

impl Rig {
    pub fn new(settings: &Settings) -> Self {
        Self {
            now: Time(0),
            effects: VecDeque::new(),
            to_dag: VecDeque::new(),
            to_tasks: VecDeque::new(),
            to_waiters: VecDeque::new(),
            dag: DagScheduler::new(settings.clone()),
            tasks: TaskScheduler::new(settings.clone()),
            waiters: HashMap::new(),
        }
    }

    pub fn submit(&mut self, spec: JobSpec, calls: Calls) {
        self.waiters.insert(spec.id, Tally::new(spec.goal.results(), calls));
        self.to_dag.push_back(dag::Event::JobSubmitted(spec));
    }

    pub fn on_handled(&mut self, job: JobId, result: Result<(), Failure>) {
        self.to_waiters.push_back((job, ToWaiter::Handled(result)));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.dag.next_wake().into_iter().chain(self.tasks.next_wake()).min()
    }

    /// Moves the clock on, and wakes the machines whose time has come.
    pub fn advance_to(&mut self, time: Time) {
        self.now = self.now.max(time);
        if self.dag.next_wake().is_some_and(|due| due <= self.now) {
            self.to_dag.push_back(dag::Event::Woke);
        }
        if self.tasks.next_wake().is_some_and(|due| due <= self.now) {
            self.to_tasks.push_back(tasks::Event::Woke);
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.to_dag.is_empty() && self.to_tasks.is_empty() && self.to_waiters.is_empty()
    }

    pub fn assert_nothing_is_left(&self) {
        assert!(self.waiters.is_empty(), "jobs never settled: {:?}", self.waiters);
        assert!(self.dag.is_empty(), "records are left: {:#?}", self.dag);
        assert!(self.tasks.is_empty(), "records are left: {:#?}", self.tasks);
        assert_eq!(self.next_wake(), None, "an idle scheduler has a timer");
    }

    /// Delivers the DAG scheduler's next event, and says whether there was one.
    pub fn turn_dag(&mut self) -> bool {
        let Some(event) = self.to_dag.pop_front() else {
            return false;
        };
        match event {
            dag::Event::Tasks(News::WorkerLost(worker, WorkerLoss::Removed)) => {
                self.effects.push_back(Effect::WorkerRemoved(worker));
            }
            dag::Event::ShuffleLost(shuffle) => {
                self.effects.push_back(Effect::ShuffleLost(shuffle))
            }
            _ => {}
        }
        for command in self.dag.handle(self.now, event) {
            let effect = match command {
                dag::Command::Tasks(order) => {
                    self.to_tasks.push_back(tasks::Event::Ordered(order));
                    None
                }
                dag::Command::Waiter(job, verdict) => {
                    let failed = matches!(verdict, Verdict::Fail(_));
                    self.to_waiters.push_back((job, ToWaiter::Verdict(verdict)));
                    failed.then_some(Effect::Failed(job))
                }
                dag::Command::Backend(command) => Some(Effect::Backend(command)),
                dag::Command::Progress(job, progress) => Some(Effect::Progress(job, progress)),
                dag::Command::Notify(notice) => Some(Effect::Notice(notice)),
            };
            self.effects.extend(effect);
        }
        true
    }

    pub fn turn_tasks(&mut self) -> bool {
        let Some(event) = self.to_tasks.pop_front() else {
            return false;
        };
        if let tasks::Event::Ordered(order) = &event {
            self.effects.extend(match order {
                Order::Submit(set) => Some(Effect::Queued(
                    set.attempt.clone(),
                    set.tasks.clone(),
                    set.preferences.clone(),
                )),
                Order::MarkDone(stage, indexes) => {
                    Some(Effect::MarkedDone(*stage, indexes.clone()))
                }
                Order::CancelStage(stage) => Some(Effect::Closed(*stage)),
                Order::ForgetJob(_) => None,
            });
        }
        for command in self.tasks.handle(self.now, event) {
            let effect = match command {
                tasks::Command::Backend(command) => Some(Effect::Backend(command)),
                tasks::Command::Notify(notice) => Some(Effect::Notice(notice)),
                tasks::Command::Stuck(change) => Some(Effect::Stuck(change)),
                tasks::Command::Dag(news) => {
                    let effect = match &news {
                        News::TasksEnded(run) => Some(Effect::Ended(Arc::clone(run))),
                        News::StageCompleted(attempt) | News::StageAborted(attempt, _) => {
                            Some(Effect::Closed(attempt.stage))
                        }
                        News::WorkerLost(worker, loss) => Some(Effect::Lost(*worker, *loss)),
                        _ => None,
                    };
                    self.to_dag.push_back(dag::Event::Tasks(news));
                    effect
                }
            };
            self.effects.extend(effect);
        }
        true
    }

    pub fn turn_waiters(&mut self) -> bool {
        let Some((job, message)) = self.to_waiters.pop_front() else {
            return false;
        };
        // A waiter's actor stops when it has settled.
        let Some(tally) = self.waiters.get_mut(&job) else {
            return true;
        };
        let step = match message {
            ToWaiter::Verdict(Verdict::Commit(winners, _)) => tally.on_committed(winners),
            ToWaiter::Verdict(Verdict::Fail(failure)) => tally.on_failed(failure),
            ToWaiter::Verdict(Verdict::Revoke) => {
                tally.on_revoked();
                None
            }
            ToWaiter::Handled(Ok(())) => tally.on_handled(),
            ToWaiter::Handled(Err(failure)) => {
                self.to_dag.push_back(dag::Event::JobCancelled(job, failure.clone()));
                tally.on_failed(failure)
            }
        };
        match step {
            Some(Step::Call(winners)) => self.effects.push_back(Effect::Call(job, winners)),
            Some(Step::Settle(outcome)) => {
                self.waiters.remove(&job);
                self.to_dag.push_back(dag::Event::JobSettled(job));
                self.effects.push_back(Effect::Settled(job, outcome));
            }
            None => {}
        }
        true
    }
}
