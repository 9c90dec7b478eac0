//! The worker: a thread for each run, as long as the OS has one.

use std::collections::BTreeMap;
use std::time::Duration;

use tindra_lineage::RunId;
use tindra_scheduler_actor::backend::{
    Command, Launch, Load, RunNews, Signal, TaskOutcome, TaskReport,
};
use tindra_scheduler_actor::{Time, tasks};

use super::Happening;
use super::tenants::{Conduct, Request};
use crate::simulator::agenda::Agenda;

pub struct Threads {
    os_limit: Option<usize>,
    pub has_refused: bool,
    runs: BTreeMap<RunId, Run>,
    news: Vec<tasks::Event>,
}

struct Run {
    conduct: Conduct,
    tasks: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Working { due: Time },
    Parked { left: Duration },
    Endless,
}

impl Threads {
    pub fn new(os_limit: Option<usize>) -> Self {
        Self { os_limit, has_refused: false, runs: BTreeMap::new(), news: Vec::new() }
    }

    pub fn take_news(&mut self) -> impl Iterator<Item = tasks::Event> {
        self.news.drain(..)
    }

    pub fn obey(&mut self, agenda: &mut Agenda<Happening>, command: Command, jobs: &[Request]) {
        match command {
            Command::Launch(launch) => {
                self.launch(agenda, &launch, jobs[launch.attempt.job.0 as usize].conduct);
            }
            Command::Signal(_, run, signal) => self.on_signal(agenda, run, signal),
            _ => {}
        }
    }

    fn launch(&mut self, agenda: &mut Agenda<Happening>, launch: &Launch, conduct: Conduct) {
        if self.os_limit == Some(self.runs.len()) {
            self.has_refused = true;
            return self.news.push(tasks::Event::Run(launch.run, RunNews::NoThread));
        }
        let tasks = launch.tasks.len();
        let state = match conduct.task_time() {
            Some(time) => work(agenda, launch.run, time * tasks as u32),
            None => State::Endless,
        };
        let news = match conduct {
            Conduct::Waits => Some(RunNews::Blocked),
            Conduct::Calls => Some(RunNews::Waiting(Load::of(1, 16))),
            _ => None,
        };
        self.news.extend(news.map(|news| tasks::Event::Run(launch.run, news)));
        self.runs.insert(launch.run, Run { conduct, tasks, state });
    }

    fn on_signal(&mut self, agenda: &mut Agenda<Happening>, id: RunId, signal: Signal) {
        let Some(run) = self.runs.get_mut(&id).filter(|run| run.conduct != Conduct::Deaf) else {
            return;
        };
        match (signal, run.state) {
            (Signal::Kill, _) => self.end(id, TaskOutcome::Killed),
            (Signal::Pause, State::Working { due }) => {
                run.state = State::Parked { left: due - agenda.now };
            }
            (Signal::Resume, State::Parked { left }) => run.state = work(agenda, id, left),
            _ => {}
        }
    }

    pub fn on_due(&mut self, now: Time, id: RunId) {
        if self.runs.get(&id).is_some_and(|run| run.state == State::Working { due: now }) {
            self.end(id, TaskOutcome::Succeeded);
        }
    }

    pub fn thaw(&mut self) {
        while let Some(id) = self.runs.keys().next() {
            self.end(*id, TaskOutcome::Killed);
        }
    }

    fn end(&mut self, id: RunId, outcome: TaskOutcome) {
        let run = self.runs.remove(&id).unwrap();
        let nanos = run.conduct.task_time().unwrap_or_default().as_nanos() as u64;
        let begun = if matches!(outcome, TaskOutcome::Succeeded) { run.tasks } else { 1 };
        let report = TaskReport { outcome, nanos, ..TaskReport::default() };
        self.news.push(tasks::Event::Run(id, RunNews::Ended(vec![report; begun])));
    }
}

fn work(agenda: &mut Agenda<Happening>, run: RunId, time: Duration) -> State {
    let due = agenda.now + time;
    agenda.at(due, Happening::RunIsDue(run));
    State::Working { due }
}
