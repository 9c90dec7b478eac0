//! Drives the machines by hand, delivering all mail after every step.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, JobId, Node, RunId, WorkerId};
use tindra_scheduler_actor::backend::{
    CachedBlock, Command, FetchFailure, Launch, RunNews, Signal, TaskOutcome, TaskReport,
    WorkerLoss, WorkerSpec,
};
use tindra_scheduler_actor::dag::{self, Goal, JobSpec};
use tindra_scheduler_actor::{ListedStage, Notice, Settings, Time, tasks};
use tindra_waiter::{Calls, Winner};

use crate::rig::{Effect, Rig};

pub struct Story {
    pub rig: Rig,
    pub runs: BTreeMap<RunId, Run>,
    pub notices: Vec<Notice>,
    /// All but launches and signals.
    pub commands: Vec<Command>,
    pub outcomes: BTreeMap<u64, Result<Vec<Winner>, Failure>>,
    /// The indexes given to each call of a result handler.
    pub calls: Vec<Vec<u32>>,
    launches: Vec<Arc<Launch>>,
    stage_log: Vec<String>,
    workers: u64,
}

#[derive(Clone)]
pub struct Run {
    pub launch: Arc<Launch>,
    /// The last that it was sent.
    pub signal: Signal,
    began: Time,
}

fn name(launch: &Launch) -> String {
    format!("{}.{}/{}", launch.attempt.stage, launch.attempt.number, launch.tasks[0].index)
}

fn full_name(launch: &Launch) -> String {
    format!("{}@{}", name(launch), launch.worker)
}

fn join(words: impl Iterator<Item = String>) -> String {
    words.collect::<Vec<_>>().join(" ")
}

impl Story {
    /// With a worker for each host and number of slots, and no lending.
    pub fn on(workers: &[(&str, usize)]) -> Self {
        Self::with(Settings { lending: false, ..Settings::default() }, workers)
    }

    pub fn with(settings: Settings, workers: &[(&str, usize)]) -> Self {
        let (runs, notices, commands, outcomes, calls, launches, stage_log) = Default::default();
        let rig = Rig::new(&settings);
        let mut story =
            Self { rig, runs, notices, commands, outcomes, calls, launches, stage_log, workers: 0 };
        workers.iter().for_each(|(host, slots)| story.add_worker(host, *slots));
        story
    }

    fn deliver(&mut self) {
        while self.rig.turn_dag() || self.rig.turn_tasks() || self.rig.turn_waiters() {}
        for effect in mem::take(&mut self.rig.effects) {
            match effect {
                Effect::Backend(Command::Launch(launch)) => {
                    self.launches.push(Arc::clone(&launch));
                    self.runs.insert(
                        launch.run,
                        Run { launch, signal: Signal::Resume, began: self.rig.now },
                    );
                }
                Effect::Backend(Command::Signal(_, _, Signal::Demote)) => {}
                Effect::Backend(Command::Signal(_, run, signal)) => {
                    self.runs.entry(run).and_modify(|run| run.signal = signal);
                }
                Effect::Backend(command) => self.commands.push(command),
                Effect::Notice(notice) => {
                    self.stage_log.extend(match &notice {
                        Notice::StageSubmitted(it, _) => {
                            Some(format!("+{}.{}", it.stage, it.number))
                        }
                        Notice::StageEnded(it, None) => {
                            Some(format!("={}.{}", it.stage, it.number))
                        }
                        Notice::StageEnded(it, Some(_)) => {
                            Some(format!("!{}.{}", it.stage, it.number))
                        }
                        _ => None,
                    });
                    self.notices.push(notice);
                }
                Effect::Call(_, winners) => {
                    self.calls.push(winners.iter().map(|it| it.index).collect())
                }
                Effect::Settled(job, outcome) => {
                    assert!(self.outcomes.insert(job.0, outcome).is_none())
                }
                _ => {}
            }
        }
    }

    pub fn tell_dag(&mut self, event: dag::Event) {
        self.rig.to_dag.push_back(event);
        self.deliver();
    }

    pub fn tell_tasks(&mut self, event: tasks::Event) {
        self.rig.to_tasks.push_back(event);
        self.deliver();
    }

    /// A worker that runs one task at a time in each slot, and has no spare thread.
    pub fn add_worker(&mut self, host: &str, slots: usize) {
        self.add_worker_with(host, slots, 0, Duration::ZERO);
    }

    pub fn add_worker_with(
        &mut self,
        host: &str,
        slots: usize,
        spare_threads: usize,
        batch_time: Duration,
    ) {
        let spec = WorkerSpec {
            id: WorkerId(self.workers),
            host: host.into(),
            slots,
            spare_threads,
            batch_time,
        };
        self.workers += 1;
        self.tell_tasks(tasks::Event::WorkerAdded(spec));
    }

    pub fn lose_worker(&mut self, worker: u64, loss: WorkerLoss) {
        self.runs.retain(|_, run| run.launch.worker.0 != worker);
        self.tell_tasks(tasks::Event::WorkerLost(
            WorkerId(worker),
            loss,
            "it was unplugged".into(),
        ));
    }

    pub fn submit(&mut self, spec: JobSpec) {
        self.rig.submit(spec, Calls::Never);
        self.deliver();
    }

    /// Submits a job whose handler sees each result as it comes.
    pub fn submit_with_handler(&mut self, mut spec: JobSpec) {
        if let Goal::Results { irrevocable, .. } = &mut spec.goal {
            *irrevocable = true;
        }
        self.rig.submit(spec, Calls::Eagerly);
        self.deliver();
    }

    pub fn handler_returns(&mut self, job: u64, result: Result<(), Failure>) {
        self.rig.on_handled(JobId(job), result);
        self.deliver();
    }

    pub fn cancel(&mut self, job: u64) {
        let failure = Failure::new(FailureKind::Cancelled, "no longer wanted");
        self.tell_dag(dag::Event::JobCancelled(JobId(job), failure));
    }

    /// Lets time pass, ringing each timer when it is due.
    pub fn wait_millis(&mut self, millis: u64) {
        let end = self.rig.now + Duration::from_millis(millis);
        while self.rig.now < end {
            self.advance_to(self.rig.next_wake().map_or(end, |wake| wake.min(end)));
        }
    }

    pub fn advance_to(&mut self, time: Time) {
        self.rig.advance_to(time);
        self.deliver();
    }

    /// The oldest live run of this name.
    pub fn run(&self, task: &str) -> Run {
        let found = self
            .runs
            .values()
            .find(|run| [name(&run.launch), full_name(&run.launch)].contains(&task.into()));
        found.unwrap_or_else(|| panic!("{task} is not among {}", self.running())).clone()
    }

    pub fn report(&mut self, run: &Run, report: TaskReport) {
        let nanos = (self.rig.now - run.began).as_nanos() as u64;
        self.runs.remove(&run.launch.run);
        let reports = vec![TaskReport { nanos, ..report }; run.launch.tasks.len()];
        self.tell_tasks(tasks::Event::Run(run.launch.run, RunNews::Ended(reports)));
    }

    pub fn end(&mut self, task: &str, outcome: TaskOutcome) {
        self.report(&self.run(task), TaskReport { outcome, ..TaskReport::default() });
    }

    /// Takes several names, in order.
    pub fn succeed(&mut self, tasks: &str) {
        tasks.split(' ').for_each(|task| self.end(task, TaskOutcome::Succeeded));
    }

    pub fn succeed_caching(&mut self, task: &str, node: &Node) {
        let run = self.run(task);
        let partition = run.launch.tasks[0].partition;
        let block = CachedBlock { dataset: node.id(), partition, bytes: 1, on_disk: false };
        let mut report = TaskReport::default();
        report.notes_mut().cached.push(block);
        self.report(&run, report);
    }

    pub fn fail(&mut self, tasks: &str) {
        tasks.split(' ').for_each(|task| self.fail_with(task, FailureKind::TaskFailed));
    }

    pub fn fail_with(&mut self, task: &str, kind: FailureKind) {
        self.end(task, TaskOutcome::Failed(Box::new(Failure::new(kind, "boom"))));
    }

    /// The task cannot fetch a map partition of the first shuffle that it reads.
    pub fn miss(&mut self, task: &str, map: u32) {
        let table = Arc::clone(&self.run(task).launch.attempt.inputs[0]);
        let lost =
            table.outputs[map as usize].map(|output| (map, output.task)).into_iter().collect();
        let failure = FetchFailure { shuffle: table.shuffle, lost, reason: "no such block".into() };
        self.end(task, TaskOutcome::FetchFailed(Box::new(failure)));
    }

    pub fn may_commit(&mut self, task: &str) -> bool {
        let launch = self.run(task).launch;
        self.commands.clear();
        self.tell_tasks(tasks::Event::Run(
            launch.run,
            RunNews::CommitRequested(launch.tasks[0].task),
        ));
        let [Command::AnswerCommit(_, _, granted)] = self.commands[..] else {
            panic!("the answer was {:?}", self.commands);
        };
        granted
    }

    /// Lets the first attempts at stages `0..stages` succeed, and clears the logs.
    pub fn finish_stages(&mut self, stages: usize) {
        while let Some(run) =
            self.runs.values().find(|run| run.launch.attempt.stage.0 < stages as u64)
        {
            self.report(&run.clone(), TaskReport::default());
        }
        self.launches.clear();
        self.stage_log.clear();
    }

    /// Lets every task succeed, oldest first, until none is left.
    pub fn finish(&mut self) {
        while let Some(run) = self.runs.values().next() {
            self.report(&run.clone(), TaskReport::default());
        }
    }

    /// What has been launched since this was last asked.
    pub fn launched(&mut self) -> String {
        join(self.launches.drain(..).map(|launch| name(&launch)))
    }

    /// The same, with workers.
    pub fn placed(&mut self) -> String {
        join(self.launches.drain(..).map(|launch| full_name(&launch)))
    }

    pub fn running(&self) -> String {
        join(self.runs.values().map(|run| full_name(&run.launch)))
    }

    /// The runs that have been told to stop and have not yet.
    pub fn killed(&self) -> String {
        join(
            self.runs
                .values()
                .filter(|run| run.signal == Signal::Kill)
                .map(|run| full_name(&run.launch)),
        )
    }

    /// The stage attempts submitted (`+`), completed (`=`) and failed (`!`) since this was last asked.
    pub fn stage_log(&mut self) -> String {
        join(self.stage_log.drain(..))
    }

    pub fn stages_of(&self, job: u64) -> &[ListedStage] {
        let listed = self.notices.iter().find_map(|notice| match notice {
            Notice::JobStarted(id, stages) if id.0 == job => Some(stages),
            _ => None,
        });
        listed.expect("the job has started")
    }

    pub fn has_succeeded(&self, job: u64) -> bool {
        self.outcomes.get(&job).is_some_and(Result::is_ok)
    }

    pub fn failure(&self, job: u64) -> &Failure {
        self.outcomes
            .get(&job)
            .expect("the job has ended")
            .as_ref()
            .expect_err("the job has failed")
    }
}
