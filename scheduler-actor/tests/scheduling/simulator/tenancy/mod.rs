//! A server with many tenants, some of them as bad as can be, on one machine whose messages take no time.
//!
//! Its tasks run for ever, wait for ever or ignore every signal, and its OS may run out of threads.

mod guarantee;
mod tenants;
mod threads;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{JobId, RunId, ShuffleId, Stored, WorkerId};
use tindra_scheduler_actor::backend::WorkerSpec;
use tindra_scheduler_actor::{Activity, Demote, Leftover, Notice, Settings, Time, dag, tasks};
use tindra_waiter::Calls;

use self::guarantee::Guarantee;
pub use self::guarantee::Sight;
use self::tenants::{Conduct, Request};
use self::threads::Threads;
use super::agenda::Agenda;
use super::story;
use crate::rig::{Effect, Rig};

/// Long after the last job's timeout.
const THAW: Duration = Duration::from_secs(30);

#[derive(Debug)]
enum Happening {
    Submit(JobId),
    /// A run that has not been paused meanwhile has done its work.
    RunIsDue(RunId),
    /// Whatever was stuck returns, so that nothing need be left.
    Thaw,
}

#[derive(Debug)]
struct Merge;

impl Demote for Merge {
    fn demote(&self) {}
}

pub struct Server {
    agenda: Agenda<Happening>,
    rig: Rig,
    /// By job.
    requests: Vec<Request>,
    threads: Threads,
    /// The jobs whose merges have not returned.
    merges: Vec<JobId>,
    shuffles: Vec<ShuffleId>,
    guarantee: Guarantee,
    tells_story: bool,
}

impl Server {
    pub fn new(seed: u64, tells_story: bool) -> Self {
        let mut agenda = Agenda::new(seed);
        let slots = agenda.pick(&[1, 2, 2, 4, 8]);
        let worker = WorkerSpec {
            id: WorkerId(0),
            host: "a".into(),
            slots,
            spare_threads: agenda.pick(&[0, 3 * slots + 10]),
            batch_time: Duration::from_millis(4),
        };
        let os_limit = agenda.chance(20).then(|| agenda.pick(&[1, 5, 40]));
        let settings = Settings { slot_keeping: Duration::from_millis(2), ..Settings::default() };
        let requests = tenants::generate(&mut agenda, slots);
        for (id, request) in (0..).zip(&requests) {
            agenda.at(request.at, Happening::Submit(JobId(id)));
        }
        agenda.at(Time(0) + THAW, Happening::Thaw);
        if tells_story {
            println!("seed {seed}\n{worker:?}\nthe OS gives {os_limit:?} threads");
            requests.iter().enumerate().for_each(|(id, job)| println!("job {id}: {job:?}"));
        }
        let (guarantee, mut rig) = (Guarantee::new(&worker, &settings), Rig::new(&settings));
        rig.to_tasks.push_back(tasks::Event::WorkerAdded(worker));
        let (threads, (merges, shuffles)) = (Threads::new(os_limit), Default::default());
        Self { agenda, rig, requests, threads, merges, shuffles, guarantee, tells_story }
    }

    /// Runs until nothing more can happen, and returns the hard cases that it came to.
    pub fn run(mut self) -> BTreeSet<Sight> {
        loop {
            while self.rig.turn_dag() || self.rig.turn_tasks() || self.rig.turn_waiters() {
                while let Some(effect) = self.rig.effects.pop_front() {
                    self.on_effect(effect);
                }
            }
            self.guarantee.check_at_rest(self.rig.now);
            let next = self.agenda.next_time().into_iter().chain(self.rig.next_wake()).min();
            let Some(next) = next else {
                self.rig.assert_nothing_is_left();
                return self.guarantee.sights;
            };
            self.rig.advance_to(next);
            self.agenda.now = self.rig.now;
            if let Some(happening) = self.agenda.pop_due() {
                self.on_happening(happening);
            }
        }
    }

    fn on_happening(&mut self, happening: Happening) {
        match happening {
            Happening::Submit(job) => {
                let request = &self.requests[job.0 as usize];
                self.guarantee.on_submitted(job, request);
                self.rig.submit(request.spec(job), Calls::Never);
            }
            Happening::RunIsDue(run) => self.threads.on_due(self.rig.now, run),
            Happening::Thaw => {
                self.guarantee.assert_every_job_has_ended();
                self.threads.thaw();
                let release = |shuffle| dag::Event::Released(Stored::Shuffle(shuffle));
                self.rig.to_dag.extend(self.shuffles.drain(..).map(release));
                for job in self.merges.drain(..) {
                    self.guarantee.on_merge_returned(job);
                    self.rig.to_tasks.push_back(tasks::Event::HelperReturned(job.0));
                }
            }
        }
        self.rig.to_tasks.extend(self.threads.take_news());
    }

    fn on_effect(&mut self, effect: Effect) {
        if self.tells_story {
            story::tell_effect(self.rig.now, &effect);
        }
        self.guarantee.check(self.rig.now, &effect);
        match effect {
            Effect::Backend(command) => {
                self.threads.obey(&mut self.agenda, command, &self.requests);
                self.guarantee.is_out_of_threads |= self.threads.has_refused;
                self.rig.to_tasks.extend(self.threads.take_news());
            }
            Effect::Notice(Notice::JobStarted(_, stages)) => {
                self.shuffles.extend(stages.iter().filter_map(|stage| stage.shape.writes));
            }
            Effect::Settled(job, Ok(_))
                if self.requests[job.0 as usize].conduct == Conduct::LeavesMerge =>
            {
                self.leave_merge(job);
            }
            _ => {}
        }
    }

    fn leave_merge(&mut self, job: JobId) {
        let (request, since) = (&self.requests[job.0 as usize], self.rig.now);
        let (pool, activity) =
            (Arc::clone(&request.pool.name), Activity::Helper("the merge", Arc::new(Merge)));
        let merge = Leftover { job, label: request.spec(job).label, pool, activity, since };
        self.guarantee.on_merge_left(since, job);
        self.merges.push(job);
        self.rig.to_tasks.push_back(tasks::Event::HelperLeftOver(job.0, Arc::new(merge)));
    }
}
