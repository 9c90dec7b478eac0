//! Random faults, few enough that every job must still succeed.
//!
//! The seed fixes the draws, but not the order in which tasks end and meet them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use tindra::testing::{Faults, TaskInfo};
use tindra::{Engine, ShuffleId};

const FAILURES_PER_TASK: u32 = 2;
const LOSSES_PER_ACTION: u32 = 4;
/// What a task and a stage must be allowed. Silent losses left by earlier actions may all be met
/// by one stage, so there is room to spare.
pub const ATTEMPTS: u32 = 4 * (FAILURES_PER_TASK + LOSSES_PER_ACTION);

const FAILURE_CHANCE: f64 = 0.15;
const LOSS_CHANCE: f64 = 0.08;
const LOSS_CHANCE_BETWEEN_ACTIONS: f64 = 0.5;

/// The faults of one program.
pub struct Chaos {
    faults: Faults,
    state: Mutex<State>,
}

struct State {
    rng: Rng,
    can_lose_workers: bool,
    /// Map outputs that were written and not lost since, so that only real losses are counted.
    outputs: BTreeSet<(ShuffleId, usize)>,
    losses_left: u32,
    injected: u64,
}

enum Loss {
    /// Found out only by a task that reads it.
    Output(ShuffleId, usize),
    Shuffle(ShuffleId),
    Worker,
}

impl Chaos {
    /// Replaces any earlier program's faults.
    pub fn start(engine: &Engine, rng: Rng, can_lose_workers: bool) -> Arc<Self> {
        let state =
            State { rng, can_lose_workers, outputs: BTreeSet::new(), losses_left: 0, injected: 0 };
        let chaos = Arc::new(Self { faults: engine.faults(), state: Mutex::new(state) });
        let judge = Arc::clone(&chaos);
        chaos.faults.fail_tasks(move |task| judge.on_task_done(task));
        chaos
    }

    pub fn injected(&self) -> u64 {
        self.state().injected
    }

    pub fn before_action(&self) {
        self.state().losses_left = LOSSES_PER_ACTION;
        self.maybe_lose(LOSS_CHANCE_BETWEEN_ACTIONS, None);
    }

    /// Notes that the program itself has dropped a shuffle.
    pub fn forget(&self, shuffle: ShuffleId) {
        self.state().forget(shuffle);
    }

    /// Says whether the task is to fail.
    fn on_task_done(&self, task: &TaskInfo<'_>) -> bool {
        let fails = self.state().draw_failure(task);
        if !fails {
            self.maybe_lose(LOSS_CHANCE, task.writes());
        }
        fails
    }

    fn maybe_lose(&self, chance: f64, being_written: Option<ShuffleId>) {
        // Unlocked before injecting, since other tasks end meanwhile.
        let loss = self.state().draw_loss(chance, being_written);
        match loss {
            Some(Loss::Output(shuffle, partition)) => self.faults.lose_output(shuffle, partition),
            Some(Loss::Shuffle(shuffle)) => self.faults.drop_shuffle(shuffle),
            Some(Loss::Worker) => self.faults.lose_worker(),
            None => {}
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("drawing a fault does not panic")
    }
}

impl State {
    fn draw_failure(&mut self, task: &TaskInfo<'_>) -> bool {
        // The first is certain, so that no program with a task goes untried.
        let drawn = self.injected == 0 || self.rng.f64() < FAILURE_CHANCE;
        let fails = drawn && task.attempt() < FAILURES_PER_TASK;
        if fails {
            self.injected += 1;
        } else {
            self.outputs.extend(task.writes().map(|shuffle| (shuffle, task.partition())));
        }
        fails
    }

    /// Spares the shuffle being written, whose latest outputs are not reported yet.
    fn draw_loss(&mut self, chance: f64, being_written: Option<ShuffleId>) -> Option<Loss> {
        if self.losses_left == 0 || self.outputs.is_empty() || self.rng.f64() >= chance {
            return None;
        }
        let reported = self.outputs.iter().filter(|(shuffle, _)| Some(*shuffle) != being_written);
        let &(shuffle, partition) = self.rng.choice(reported.collect::<Vec<_>>())?;
        self.losses_left -= 1;
        self.injected += 1;
        Some(match self.rng.u8(..6) {
            0 if self.can_lose_workers => {
                self.outputs.clear();
                Loss::Worker
            }
            1 | 2 => {
                self.forget(shuffle);
                Loss::Shuffle(shuffle)
            }
            _ => {
                self.outputs.remove(&(shuffle, partition));
                Loss::Output(shuffle, partition)
            }
        })
    }

    fn forget(&mut self, shuffle: ShuffleId) {
        self.outputs.retain(|(written, _)| *written != shuffle);
    }
}
