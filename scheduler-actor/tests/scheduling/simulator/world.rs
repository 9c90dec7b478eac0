//! One seed's run: turns the mailboxes and the agenda in a random order, and checks every effect.

use std::collections::VecDeque;
use std::sync::Arc;

use tindra_lineage::{Failure, FailureKind};
use tindra_scheduler_actor::backend::{Command, Stored, WorkerLoss};
use tindra_scheduler_actor::{Notice, Time, dag, tasks};

use super::agenda::{Agenda, Happening, Report};
use super::cluster::{Cluster, Code};
use super::jobs::JobChecks;
use super::outputs::OutputChecks;
use super::placement::PlacementChecks;
use super::scenario::Scenario;
use super::stages::StageChecks;
use super::story;
use crate::rig::{Effect, Rig};

const MAX_STEPS: u64 = 500_000;

pub struct World {
    scenario: Scenario,
    agenda: Agenda,
    rig: Rig,
    cluster: Cluster,
    to_cluster: VecDeque<Command>,
    jobs: JobChecks,
    stages: StageChecks,
    outputs: OutputChecks,
    placement: PlacementChecks,
    datasets_dropped: bool,
    tells_story: bool,
}

impl World {
    pub fn new(seed: u64, tells_story: bool) -> Self {
        let mut agenda = Agenda::new(seed);
        let scenario = Scenario::generate(&mut agenda);
        if tells_story {
            story::set_scene(seed, &scenario);
        }
        Self {
            rig: Rig::new(&scenario.settings),
            cluster: Cluster::new(scenario.weather),
            to_cluster: VecDeque::new(),
            jobs: JobChecks::new(&scenario),
            stages: StageChecks::default(),
            outputs: OutputChecks::default(),
            placement: PlacementChecks::new(&scenario),
            datasets_dropped: false,
            scenario,
            agenda,
            tells_story,
        }
    }

    /// Runs until nothing more can happen, and returns how many steps and how long that took.
    pub fn run(mut self) -> (u64, Time) {
        let mut steps = 0;
        while self.step() {
            while let Some(effect) = self.rig.effects.pop_front() {
                self.on_effect(effect);
            }
            if self.rig.is_quiet() {
                self.jobs.check_at_rest(self.rig.now, &self.scenario);
                self.stages.check_at_rest(&self.jobs);
                self.placement.check_at_rest(self.rig.now, &self.jobs);
            }
            steps += 1;
            assert!(steps < MAX_STEPS, "the jobs go on for ever");
        }
        self.rig.assert_nothing_is_left();
        self.cluster.assert_nothing_is_left();
        (steps, self.rig.now)
    }

    fn step(&mut self) -> bool {
        let lags = self.agenda.chance(self.scenario.weather.lag_chance);
        (!lags && self.turn_a_mailbox()) || self.pass_time() || self.turn_a_mailbox()
    }

    fn turn_a_mailbox(&mut self) -> bool {
        let first = self.agenda.rng.usize(..4);
        (first..first + 4).any(|mailbox| match mailbox % 4 {
            0 => self.rig.turn_dag(),
            1 => self.rig.turn_tasks(),
            2 => self.rig.turn_waiters(),
            _ => {
                let command = self.to_cluster.pop_front();
                command.map(|command| self.cluster.obey(&mut self.agenda, command)).is_some()
            }
        })
    }

    fn pass_time(&mut self) -> bool {
        // Otherwise mail could wait for ever behind a timer that keeps ringing.
        let is_idle = self.rig.is_quiet() && self.to_cluster.is_empty();
        let wake = self.rig.next_wake().filter(|_| is_idle);
        let Some(next) = self.agenda.next_time().into_iter().chain(wake).min() else {
            return false;
        };
        self.rig.advance_to(next);
        self.agenda.now = self.rig.now;
        if let Some(happening) = self.agenda.pop_due() {
            if self.tells_story {
                story::tell_happening(self.rig.now, &happening);
            }
            self.on_happening(happening);
        }
        true
    }

    fn on_happening(&mut self, happening: Happening) {
        let Self { agenda, cluster, rig, scenario, .. } = self;
        let cancelled = |why| Failure::new(FailureKind::Cancelled, why);
        match happening {
            Happening::Submit(job) => {
                let plan = &scenario.jobs[job.0 as usize];
                self.jobs.on_submitted(job);
                rig.submit(plan.spec(job), plan.calls);
            }
            Happening::Cancel(job) => {
                self.jobs.on_cancelled(job);
                rig.to_dag.push_back(dag::Event::JobCancelled(job, cancelled(job.to_string())));
            }
            Happening::CancelSomeStage => {
                if let Some(stage) = agenda.rng.choice(cluster.code.keys()) {
                    let failure = Failure { stage: Some(*stage), ..cancelled("by stage".into()) };
                    rig.to_dag.push_back(dag::Event::StageCancelled(*stage, failure));
                }
            }
            Happening::HandlerReturns(job) => {
                self.jobs.on_handler_returned(job);
                let failure = Failure::new(FailureKind::HandlerFailed, job.to_string());
                let fails = scenario.jobs[job.0 as usize].handler_fails;
                rig.on_handled(job, if fails { Err(failure) } else { Ok(()) });
            }
            Happening::ToggleSomeCache => {
                if let Some(node) =
                    agenda.rng.choice(&scenario.cached).filter(|_| !self.datasets_dropped)
                {
                    self.stages.on_loss();
                    node.set_cached(!node.is_cached());
                    let released = dag::Event::Released(Stored::Cache(node.id()));
                    rig.to_dag.extend((!node.is_cached()).then_some(released));
                }
            }
            Happening::DropDatasets => {
                self.datasets_dropped = true;
                rig.to_dag.extend(scenario.stored.iter().copied().map(dag::Event::Released));
            }
            Happening::Stop => {
                self.jobs.on_stopped();
                rig.to_dag.push_back(dag::Event::Stopping(Failure::shut_down()));
            }
            Happening::WorkerJoins => cluster.add_worker(agenda),
            Happening::RunWakes(run) => cluster.on_run_woke(agenda, run),
            Happening::Arrives(report) => rig.to_tasks.push_back(match report {
                Report::Added(spec) => tasks::Event::WorkerAdded(spec),
                Report::Lost(worker, loss) => tasks::Event::WorkerLost(worker, loss, "fate".into()),
                Report::Run(run, news) => tasks::Event::Run(run, news),
            }),
            loss => self.on_loss(loss),
        }
    }

    fn on_loss(&mut self, loss: Happening) {
        let Self { agenda, cluster, .. } = self;
        self.stages.on_loss();
        let some_output = agenda.rng.choice(cluster.store.outputs.keys()).copied();
        match (loss, some_output) {
            (Happening::SomeWorkerGoes(loss), _) => {
                if let Some(&worker) = agenda.rng.choice(&cluster.workers) {
                    agenda.within(0, Happening::WorkerGoes(worker, loss));
                }
            }
            (Happening::WorkerGoes(worker, loss), _) => {
                cluster.lose_worker(agenda, worker, loss);
                if loss == WorkerLoss::Crashed && agenda.chance(30) {
                    agenda.within(30, Happening::WorkerGoes(worker, WorkerLoss::Removed));
                }
                if cluster.workers.is_empty() || agenda.chance(50) {
                    agenda.within(20, Happening::WorkerJoins);
                }
            }
            (Happening::OutputVanishes(shuffle, task), _)
            | (Happening::SomeOutputVanishes, Some((shuffle, task))) => {
                cluster.store.outputs.remove(&(shuffle, task));
            }
            (Happening::SomeShuffleVanishes, Some((gone, _))) => {
                cluster.store.outputs.retain(|(shuffle, _), _| *shuffle != gone);
                self.rig.to_dag.push_back(dag::Event::ShuffleLost(gone));
            }
            _ => {
                if let Some(block) = agenda.rng.choice(cluster.store.cache.keys()).copied() {
                    cluster.store.cache.remove(&block);
                }
            }
        }
    }

    fn on_effect(&mut self, effect: Effect) {
        if self.tells_story {
            story::tell_effect(self.rig.now, &effect);
        }
        self.placement.check(self.rig.now, &effect);
        self.stages.check(&effect);
        self.outputs.check(&effect, &self.stages);
        self.jobs.check(self.rig.now, &effect, &self.scenario, &self.cluster, &self.stages);
        match effect {
            Effect::Backend(command) => self.to_cluster.push_back(command),
            Effect::Call(job, _) => _ = self.agenda.within(5, Happening::HandlerReturns(job)),
            Effect::Notice(Notice::JobStarted(job, stages)) => {
                for stage in stages.iter() {
                    let commits = match stage.shape.writes {
                        Some(_) => self.scenario.weather.maps_commit,
                        None => self.scenario.jobs[job.0 as usize].commits,
                    };
                    self.cluster
                        .code
                        .insert(stage.id, Code { end: Arc::clone(&stage.shape.end), commits });
                }
            }
            _ => {}
        }
    }
}
