//! What must hold for runs, as the task scheduler sees them: what is launched, where and when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tindra_lineage::{RunId, StageId, WorkerId};
use tindra_scheduler_actor::backend::{
    Command, Launch, Signal, StageAttempt, TaskOutcome, WorkerLoss, WorkerSpec,
};
use tindra_scheduler_actor::tasks::{EndedRun, Preference};
use tindra_scheduler_actor::{Notice, Settings, Time};

use super::jobs::JobChecks;
use super::scenario::Scenario;
use crate::rig::Effect;

pub struct PlacementChecks {
    settings: Settings,
    /// By job.
    max_attempts: Vec<u32>,
    /// Each live worker, and how many had joined before it.
    workers: BTreeMap<WorkerId, (Arc<WorkerSpec>, usize)>,
    joined: BTreeSet<WorkerId>,
    hosts_with_failures: BTreeSet<Arc<str>>,
    /// Only the attempt of each stage that may launch tasks.
    open: BTreeMap<StageId, Set>,
    /// Each with the last signal that it was sent.
    runs: BTreeMap<RunId, (Arc<Launch>, Signal)>,
    next_task: u64,
    /// When tasks, runs or workers last came or went.
    last_change: Time,
}

struct Set {
    attempt: Arc<StageAttempt>,
    queued_at: Time,
    workers_joined: usize,
    tasks: BTreeMap<u32, Task>,
}

struct Task {
    preference: Preference,
    /// With where its output is, if this attempt made it.
    done: Option<Option<WorkerId>>,
    running_on: Vec<WorkerId>,
    failures: u32,
    /// Since it last succeeded.
    failed_on: Vec<WorkerId>,
}

impl PlacementChecks {
    pub fn new(scenario: &Scenario) -> Self {
        let (workers, joined, hosts_with_failures, open, runs) = Default::default();
        Self {
            settings: scenario.settings.clone(),
            max_attempts: scenario.jobs.iter().map(|job| job.max_attempts).collect(),
            workers,
            joined,
            hosts_with_failures,
            open,
            runs,
            next_task: 0,
            last_change: Time(0),
        }
    }

    pub fn check(&mut self, now: Time, effect: &Effect) {
        if !matches!(effect, Effect::Backend(Command::Signal(..))) {
            self.last_change = now;
        }
        match effect {
            Effect::Notice(Notice::WorkerAdded(spec)) => {
                self.workers.insert(spec.id, (Arc::clone(spec), self.joined.len()));
                assert!(self.joined.insert(spec.id), "worker {} came back", spec.id);
            }
            Effect::Notice(Notice::WorkerLost(worker, ..)) => {
                self.workers.remove(worker);
                assert_eq!(self.runs_on(*worker).count(), 0, "runs outlive their worker");
            }
            Effect::Lost(worker, WorkerLoss::Removed) => {
                let maps = self.open.values_mut().filter(|set| set.attempt.writes.is_some());
                for task in maps.flat_map(|set| set.tasks.values_mut()) {
                    task.done.take_if(|holder| *holder == Some(*worker));
                }
            }
            Effect::Queued(attempt, tasks, preferences) => {
                let task = |(nth, (index, _)): (usize, &(u32, u32))| {
                    let preference = preferences.get(nth).cloned().unwrap_or(Preference::Anywhere);
                    (
                        *index,
                        Task {
                            preference,
                            done: None,
                            running_on: Vec::new(),
                            failures: 0,
                            failed_on: Vec::new(),
                        },
                    )
                };
                let (attempt, tasks) =
                    (Arc::clone(attempt), tasks.iter().enumerate().map(task).collect());
                let set = Set { attempt, queued_at: now, workers_joined: self.joined.len(), tasks };
                assert!(
                    self.open.insert(set.attempt.stage, set).is_none(),
                    "two attempts are open"
                );
            }
            Effect::MarkedDone(stage, indexes) => {
                let tasks = self.open.get_mut(stage).into_iter().flat_map(|set| &mut set.tasks);
                tasks
                    .filter(|(index, _)| indexes.contains(index))
                    .for_each(|(_, task)| task.done = Some(None));
            }
            Effect::Closed(stage) => _ = self.open.remove(stage),
            Effect::Backend(Command::Launch(launch)) => self.on_launch(now, launch),
            Effect::Backend(Command::Signal(_, run, Signal::Demote)) => {
                assert_eq!(self.runs[run].1, Signal::Kill, "a run that is needed is demoted");
            }
            Effect::Backend(Command::Signal(worker, run, signal)) => {
                let before = std::mem::replace(&mut self.runs.get_mut(run).unwrap().1, *signal);
                assert!(
                    before != *signal && before != Signal::Kill,
                    "{signal:?} follows {before:?}"
                );
                self.check_load(*worker);
            }
            Effect::Ended(run) => self.on_ended(run),
            _ => {}
        }
    }

    fn runs_on(&self, worker: WorkerId) -> impl Iterator<Item = Signal> {
        self.runs
            .values()
            .filter(move |(launch, _)| launch.worker == worker)
            .map(|(_, signal)| *signal)
    }

    fn check_load(&self, worker: WorkerId) {
        let (spec, _) = self.workers.get(&worker).expect("only live workers are used");
        let active = self.runs_on(worker).filter(|signal| *signal == Signal::Resume).count();
        assert!(active <= spec.slots, "worker {worker} has too many slots in use");
    }

    fn on_launch(&mut self, now: Time, launch: &Arc<Launch>) {
        assert!(self.runs.insert(launch.run, (Arc::clone(launch), Signal::Resume)).is_none());
        self.check_load(launch.worker);
        let set = self.open.get_mut(&launch.attempt.stage).expect("a closed set launches nothing");
        assert_eq!(set.attempt.number, launch.attempt.number);
        let host = &self.workers[&launch.worker].0.host;
        let veterans = self.workers.values().filter(|(_, nth)| *nth < set.workers_joined);
        let veterans = veterans.map(|(spec, _)| spec);
        assert!(!launch.tasks.is_empty());
        for assignment in &launch.tasks {
            assert_eq!(assignment.task.0, self.next_task, "task ids are consecutive");
            self.next_task += 1;
            let task = set.tasks.get_mut(&assignment.index).unwrap();
            assert!(task.done.is_none(), "a finished task runs again");
            assert!(
                task.failures < self.max_attempts[launch.attempt.job.0 as usize],
                "one attempt too many"
            );
            assert!(task.running_on.is_empty() || self.settings.speculation, "a task runs twice");
            assert!(assignment.attempt == 0 || launch.tasks.len() == 1, "a retry has company");
            if self.settings.exclusion && task.failed_on.contains(&launch.worker) {
                let is_sound =
                    |spec: &Arc<WorkerSpec>| !self.hosts_with_failures.contains(&spec.host);
                assert!(!veterans.clone().any(is_sound), "a task runs where it has failed");
            }
            if assignment.attempt == 0 && now < set.queued_at + self.settings.locality_wait {
                let is_preferred = |worker, host: &Arc<str>| match &task.preference {
                    Preference::Anywhere => true,
                    Preference::Worker(preferred) => worker == *preferred,
                    Preference::Hosts(hosts) => hosts.contains(host),
                };
                let could_wait = veterans.clone().any(|spec| is_preferred(spec.id, &spec.host));
                assert!(is_preferred(launch.worker, host) || !could_wait, "a task did not wait");
            }
            task.running_on.push(launch.worker);
        }
    }

    fn on_ended(&mut self, run: &EndedRun) {
        let Launch { worker, attempt, tasks, .. } = &*run.launch;
        let (_, signal) = self.runs.remove(&run.launch.run).expect("a run ends once");
        let Some(set) = self.open.get_mut(&attempt.stage) else {
            return;
        };
        if set.attempt.number != attempt.number {
            let won = run.tasks().filter(|(_, it)| matches!(it.outcome, TaskOutcome::Succeeded));
            for (assignment, _) in won {
                set.tasks
                    .entry(assignment.index)
                    .and_modify(|task| _ = task.done.get_or_insert(None));
            }
            return;
        }
        let mut is_closed = false;
        for (nth, assignment) in tasks.iter().enumerate() {
            let task = set.tasks.get_mut(&assignment.index).unwrap();
            task.running_on
                .swap_remove(task.running_on.iter().position(|it| it == worker).unwrap());
            match run.reports.get(nth).map(|report| &report.outcome) {
                Some(TaskOutcome::Succeeded) => {
                    assert_ne!(signal, Signal::Kill, "a killed run counts");
                    task.done.get_or_insert(Some(*worker));
                    task.failed_on.clear();
                }
                Some(TaskOutcome::Failed(_)) => {
                    self.hosts_with_failures.insert(Arc::clone(&self.workers[worker].0.host));
                    task.failures += u32::from(task.done.is_none());
                    task.failed_on.extend(task.done.is_none().then_some(*worker));
                }
                Some(TaskOutcome::FetchFailed(_)) => is_closed = true,
                _ => {}
            }
        }
        if is_closed {
            self.open.remove(&attempt.stage);
        }
    }

    /// What must hold when no mailbox has mail.
    pub fn check_at_rest(&self, now: Time, jobs: &JobChecks) {
        for (launch, _) in self.runs.values().filter(|(_, signal)| *signal != Signal::Kill) {
            let is_needed = jobs.having(launch.attempt.stage).next().is_some();
            assert!(is_needed, "run {} goes on after its jobs", launch.run);
            if let [only] = launch.tasks[..]
                && let Some(set) = self.open.get(&launch.attempt.stage)
                && set.attempt.number == launch.attempt.number
            {
                let is_beaten = matches!(set.tasks[&only.index].done, Some(Some(_)));
                assert!(!is_beaten, "run {} goes on after its copy has won", launch.run);
            }
        }
        let is_pending = |task: &&Task| task.done.is_none() && task.running_on.is_empty();
        let pending = self.open.values().flat_map(|set| set.tasks.values()).filter(is_pending);
        let is_easy = |task: &Task| {
            let waits = match task.preference {
                Preference::Anywhere => 0,
                Preference::Hosts(_) => 1,
                Preference::Worker(_) => 2,
            };
            self.last_change + (self.settings.locality_wait * waits).max(self.settings.slot_keeping)
                <= now
        };
        let may_be_barred = self.settings.exclusion && !self.hosts_with_failures.is_empty();
        if !may_be_barred && pending.into_iter().any(is_easy) {
            for (worker, (spec, _)) in &self.workers {
                assert!(
                    self.runs_on(*worker).count() >= spec.slots,
                    "worker {worker} idles beside work"
                );
            }
        }
    }
}
