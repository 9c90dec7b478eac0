//! What will happen, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tindra_lineage::{JobId, RunId, ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::Time;
use tindra_scheduler_actor::backend::{RunNews, WorkerLoss, WorkerSpec};

#[derive(Clone, Debug)]
pub enum Happening {
    Submit(JobId),
    Cancel(JobId),
    CancelSomeStage,
    HandlerReturns(JobId),
    /// A cached dataset is unpersisted, or persisted again.
    ToggleSomeCache,
    /// The user lets go of every dataset.
    DropDatasets,
    Stop,
    WorkerJoins,
    SomeWorkerGoes(WorkerLoss),
    WorkerGoes(WorkerId, WorkerLoss),
    OutputVanishes(ShuffleId, TaskId),
    SomeOutputVanishes,
    SomeShuffleVanishes,
    SomeBlockIsEvicted,
    /// A run has worked for as long as it meant to.
    RunWakes(RunId),
    Arrives(Report),
}

#[derive(Clone, Debug)]
pub enum Report {
    Added(WorkerSpec),
    Lost(WorkerId, WorkerLoss),
    Run(RunId, RunNews),
}

pub struct Agenda<H = Happening> {
    pub rng: Rng,
    pub now: Time,
    /// Numbered, so that those at one instant keep their order.
    items: BTreeMap<(Time, u64), H>,
    added: u64,
}

impl<H> Agenda<H> {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), now: Time(0), items: BTreeMap::new(), added: 0 }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_micros(self.rng.u64(..=millis * 1000))
    }

    pub fn at(&mut self, time: Time, happening: H) {
        self.added += 1;
        self.items.insert((time, self.added), happening);
    }

    /// Plans something for a random time in the next `millis`, and returns that time.
    pub fn within(&mut self, millis: u64, happening: H) -> Time {
        let time = self.now + self.up_to(millis);
        self.at(time, happening);
        time
    }

    pub fn next_time(&self) -> Option<Time> {
        self.items.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn pop_due(&mut self) -> Option<H> {
        Some(self.items.first_entry().filter(|item| item.key().0 <= self.now)?.remove())
    }
}
