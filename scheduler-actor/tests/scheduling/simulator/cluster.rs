//! A backend that does whatever the seam allows: it dawdles, fails, repeats itself and loses things.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, Node, RunId, StageId, TaskId, WorkerId};
use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::{
    Assignment, Command, Launch, Load, RunNews, Signal, Stored, TaskOutcome, TaskReport,
    WorkerLoss, WorkerSpec,
};

use super::agenda::{Agenda, Happening, Report};
use super::data::{BlockId, Computation, Store, Value};
use super::scenario::{HOSTS, Weather};

/// What the tasks of a stage do.
pub struct Code {
    pub end: Arc<Node>,
    pub commits: bool,
}

pub struct Cluster {
    pub store: Store,
    pub code: BTreeMap<StageId, Code>,
    pub results: BTreeMap<TaskId, Value>,
    /// The last task that was allowed to commit each index.
    pub committed: BTreeMap<(StageId, u32), TaskId>,
    pub workers: BTreeSet<WorkerId>,
    weather: Weather,
    runs: BTreeMap<RunId, Run>,
    next_worker: u64,
}

struct Run {
    launch: Arc<Launch>,
    reports: Vec<TaskReport>,
    phase: Phase,
    /// The cached block that its task computes, or waits for.
    block: Option<BlockId>,
    task_began: Time,
    /// When its last report on blocking arrives.
    heard_by: Time,
    paused: bool,
    killed: bool,
}

enum Phase {
    Working,
    Parked,
    Blocked,
    Asking(Value, TaskReport),
    Committing(Value, TaskReport),
}

impl Run {
    fn task(&self) -> Assignment {
        self.launch.tasks[self.reports.len()]
    }
}

impl Cluster {
    pub fn new(weather: Weather) -> Self {
        let (store, code, results, committed, workers, runs) = Default::default();
        Self { store, code, results, committed, workers, weather, runs, next_worker: 0 }
    }

    pub fn assert_nothing_is_left(&self) {
        assert!(self.runs.is_empty(), "runs never ended: {:?}", self.runs.keys());
        let Store { outputs, cache } = &self.store;
        assert!(outputs.is_empty() && cache.is_empty(), "blocks are left: {:?}", self.store);
    }

    pub fn add_worker(&mut self, agenda: &mut Agenda) {
        let id = WorkerId(self.next_worker);
        self.next_worker += 1;
        self.workers.insert(id);
        let spec = WorkerSpec {
            id,
            host: HOSTS[id.0 as usize % self.weather.hosts].into(),
            slots: agenda.pick(&[1, 1, 2, 3]),
            spare_threads: agenda.pick(&[0, 1, 4]),
            batch_time: Duration::from_millis(agenda.pick(&[0, 100])),
        };
        self.report(agenda, Report::Added(spec));
    }

    pub fn lose_worker(&mut self, agenda: &mut Agenda, worker: WorkerId, loss: WorkerLoss) {
        self.workers.remove(&worker);
        self.runs.retain(|_, run| run.launch.worker != worker);
        self.store.cache.retain(|(holder, ..), _| *holder != worker);
        if loss == WorkerLoss::Removed {
            self.store.outputs.retain(|_, (holder, _)| *holder != worker);
        }
        self.report(agenda, Report::Lost(worker, loss));
    }

    fn report(&self, agenda: &mut Agenda, report: Report) {
        if agenda.chance(self.weather.repeat_chance) {
            agenda.within(5 * self.weather.report_millis, Happening::Arrives(report.clone()));
        }
        agenda.within(self.weather.report_millis, Happening::Arrives(report));
    }

    fn report_in_order(&mut self, agenda: &mut Agenda, id: RunId, news: RunNews) {
        let run = self.runs.get_mut(&id).unwrap();
        run.heard_by = run.heard_by.max(agenda.now + agenda.up_to(self.weather.report_millis));
        for _ in 0..=u32::from(agenda.chance(self.weather.repeat_chance)) {
            agenda.at(run.heard_by, Happening::Arrives(Report::Run(id, news.clone())));
        }
    }

    pub fn obey(&mut self, agenda: &mut Agenda, command: Command) {
        match command {
            Command::Launch(launch) if self.workers.contains(&launch.worker) => {
                let (id, now) = (launch.run, agenda.now);
                let run = Run {
                    launch,
                    reports: Vec::new(),
                    phase: Phase::Working,
                    block: None,
                    task_began: now,
                    heard_by: now,
                    paused: false,
                    killed: false,
                };
                self.runs.insert(id, run);
                self.begin_task(agenda, id);
            }
            Command::Launch(_) => {}
            Command::Signal(_, id, signal) => self.on_signal(agenda, id, signal),
            Command::AnswerCommit(_, id, granted) => self.on_answer(agenda, id, granted),
            Command::DiscardOutputs(shuffle, tasks) => {
                tasks.into_iter().for_each(|task| _ = self.store.outputs.remove(&(shuffle, task)));
            }
            Command::Release(Stored::Shuffle(gone)) => {
                self.store.outputs.retain(|(shuffle, _), _| *shuffle != gone);
            }
            Command::Release(Stored::Cache(gone)) => {
                self.store.cache.retain(|(_, dataset, _), _| *dataset != gone);
            }
        }
    }

    fn on_signal(&mut self, agenda: &mut Agenda, id: RunId, signal: Signal) {
        let Some(run) = self.runs.get_mut(&id) else {
            return;
        };
        run.paused = signal == Signal::Pause;
        run.killed |= signal == Signal::Kill;
        match run.phase {
            Phase::Parked if !run.paused => self.work(agenda, id),
            Phase::Blocked if run.killed => self.end_task(agenda, id, ended(TaskOutcome::Killed)),
            _ => {}
        }
    }

    fn on_answer(&mut self, agenda: &mut Agenda, id: RunId, granted: bool) {
        let Some(run) = self.runs.get_mut(&id) else {
            return;
        };
        let Phase::Asking(value, report) = std::mem::replace(&mut run.phase, Phase::Working) else {
            panic!("run {id} was answered without asking");
        };
        if !granted {
            return self.end_task(
                agenda,
                id,
                TaskReport { outcome: TaskOutcome::CommitDenied, ..report },
            );
        }
        run.phase = Phase::Committing(value, report);
        let (right, task) = ((run.launch.attempt.stage, run.task().index), run.task().task);
        let holds = |run: &&Run| {
            matches!(run.phase, Phase::Committing(..))
                && (run.launch.attempt.stage, run.task().index) == right
        };
        assert_eq!(self.runs.values().filter(holds).count(), 1, "two tasks may commit {right:?}");
        self.committed.insert(right, task);
        // Most often in the middle of a batch, where the scheduler knows least.
        let run = &self.runs[&id];
        let (worker, chance) = (run.launch.worker, if run.reports.is_empty() { 5 } else { 50 });
        if self.ambushes(agenda, chance) {
            let loss = agenda.pick(&[WorkerLoss::Removed, WorkerLoss::Crashed]);
            agenda.within(0, Happening::WorkerGoes(worker, loss));
        }
        // A slow commit gives a rival the time to ask too.
        let millis = if agenda.chance(15) { 1000 } else { self.weather.task_millis };
        agenda.within(millis, Happening::RunWakes(id));
    }

    fn ambushes(&mut self, agenda: &mut Agenda, chance: u32) -> bool {
        let strikes = self.weather.ambushes > 0 && agenda.chance(chance);
        self.weather.ambushes -= u32::from(strikes);
        strikes
    }

    fn begin_task(&mut self, agenda: &mut Agenda, id: RunId) {
        let inputs = Arc::clone(&self.runs[&id].launch.attempt.inputs);
        if let Some(table) = agenda.rng.choice(inputs.iter())
            && let Some(Some(output)) = agenda.rng.choice(&table.outputs)
            && self.ambushes(agenda, 20)
        {
            agenda.within(
                self.weather.task_millis,
                Happening::OutputVanishes(table.shuffle, output.task),
            );
        }
        let run = &self.runs[&id];
        let end = &self.code[&run.launch.attempt.stage].end;
        let block = first_cached(end, run.task().partition as usize)
            .map(|(node, partition)| (run.launch.worker, node.id(), partition));
        let is_taken = block.is_some() && self.runs.values().any(|other| other.block == block);
        let run = self.runs.get_mut(&id).unwrap();
        (run.block, run.task_began, run.phase) = (block, agenda.now, Phase::Blocked);
        // To the scheduler, a wait for a service differs only in how its thread is counted.
        let news = match id.0 % 4 {
            0 => RunNews::Blocked,
            load => RunNews::Waiting(Load::of(load as usize, 3)),
        };
        match is_taken {
            true => self.report_in_order(agenda, id, news),
            false => self.work(agenda, id),
        }
    }

    fn work(&mut self, agenda: &mut Agenda, id: RunId) {
        self.runs.get_mut(&id).unwrap().phase = Phase::Working;
        let straggles = agenda.chance(self.weather.straggle_chance);
        agenda.within(
            if straggles { 500 } else { self.weather.task_millis },
            Happening::RunWakes(id),
        );
    }

    pub fn on_run_woke(&mut self, agenda: &mut Agenda, id: RunId) {
        let Some(run) = self.runs.get_mut(&id) else {
            return;
        };
        let flake =
            || TaskOutcome::Failed(Box::new(Failure::new(FailureKind::TaskFailed, "flake")));
        let is_flaky = agenda.chance(self.weather.failure_chance);
        if let Phase::Committing(value, report) = std::mem::replace(&mut run.phase, Phase::Working)
        {
            return match is_flaky {
                true => self.end_task(agenda, id, TaskReport { outcome: flake(), ..report }),
                false => self.succeed(agenda, id, value, report),
            };
        }
        // A task need not reach a check before it ends.
        let checks = agenda.chance(75);
        if checks && run.killed {
            return self.end_task(agenda, id, ended(TaskOutcome::Killed));
        } else if checks && run.paused {
            return run.phase = Phase::Parked;
        }
        let (code, task) = (&self.code[&run.launch.attempt.stage], run.task());
        let mut report = TaskReport::default();
        let mut computation = Computation {
            store: &mut self.store,
            launch: &run.launch,
            salt: task.task.0,
            poison: self.weather.poison,
            cached: &mut report.notes_mut().cached,
        };
        match computation.compute(&code.end, task.partition as usize) {
            Err(outcome) => self.end_task(agenda, id, TaskReport { outcome, ..report }),
            Ok(_) if is_flaky => {
                self.end_task(agenda, id, TaskReport { outcome: flake(), ..report })
            }
            Ok(value) if code.commits => {
                run.phase = Phase::Asking(value, report);
                self.report(agenda, Report::Run(id, RunNews::CommitRequested(task.task)));
            }
            Ok(value) => self.succeed(agenda, id, value, report),
        }
    }

    fn succeed(&mut self, agenda: &mut Agenda, id: RunId, value: Value, mut report: TaskReport) {
        let run = &self.runs[&id];
        let task = run.task().task;
        match run.launch.attempt.writes {
            Some(shuffle) => {
                _ = self.store.outputs.insert((shuffle, task), (run.launch.worker, value))
            }
            None => _ = self.results.insert(task, value),
        }
        report.metrics.shuffle_bytes_written = agenda.pick(&[100, 8 << 20]);
        self.end_task(agenda, id, report);
    }

    fn end_task(&mut self, agenda: &mut Agenda, id: RunId, report: TaskReport) {
        let run = self.runs.get_mut(&id).unwrap();
        let succeeded = matches!(report.outcome, TaskOutcome::Succeeded);
        run.reports
            .push(TaskReport { nanos: (agenda.now - run.task_began).as_nanos() as u64, ..report });
        let freed = run.block.take().filter(|_| !matches!(run.phase, Phase::Blocked));
        let go_on_chance = if succeeded && !run.paused { 95 } else { 30 };
        let goes_on = run.reports.len() < run.launch.tasks.len()
            && !run.killed
            && agenda.chance(go_on_chance);
        let next = self.runs.iter().find(|(_, other)| freed.is_some() && other.block == freed);
        if let Some((&next, _)) = next {
            self.report_in_order(agenda, next, RunNews::Unblocked);
            self.work(agenda, next);
        }
        if goes_on {
            return self.begin_task(agenda, id);
        }
        let reports = self.runs.remove(&id).unwrap().reports;
        self.report(agenda, Report::Run(id, RunNews::Ended(reports)));
    }
}

fn ended(outcome: TaskOutcome) -> TaskReport {
    TaskReport { outcome, ..TaskReport::default() }
}

/// The first cached partition that computing this one meets.
fn first_cached(node: &Node, partition: usize) -> Option<(&Node, usize)> {
    if node.is_cached() {
        return Some((node, partition));
    }
    let (parent, mut partitions) = node.narrow_inputs(partition).next()?;
    first_cached(parent, partitions.next()?)
}
