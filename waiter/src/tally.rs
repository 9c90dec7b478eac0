//! The waiter's decisions, as a pure state machine.

use std::mem;

use tindra_lineage::{Failure, TaskId};

/// The attempt whose result counts for one of a job's partitions, or for a share of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Winner {
    /// The partition's position in the job's request.
    pub index: u32,
    /// Which of the partition's shares, from 0. They all win together.
    pub share: u32,
    /// The attempt.
    pub task: TaskId,
}

/// When a job's result handler is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    /// There is none: the winners go to the caller.
    Never,
    /// Once, with every winner.
    AtEnd,
    /// As winners come in, after which they cannot be taken back.
    Eagerly,
}

/// What to do next.
#[derive(Debug)]
pub enum Step {
    /// Call the result handler with these, and report to [`Tally::on_handled`].
    Call(Vec<Winner>),
    /// The job has ended, with the winners that no handler was given. Comes once.
    Settle(Result<Vec<Winner>, Failure>),
}

/// Counts a job's results, orders its handler's calls and settles it exactly once.
#[derive(Debug)]
pub struct Tally {
    tasks: usize,
    calls: Calls,
    unhandled: Vec<Winner>,
    /// How many partitions have winners.
    won: usize,
    handed_over: usize,
    state: State,
}

#[derive(Debug, PartialEq, Eq)]
enum State {
    Collecting,
    Calling,
    Settled,
}

impl Tally {
    /// Waits for the winners of `tasks` partitions. With none, the first [`on_committed`](Self::on_committed) ends it.
    pub fn new(tasks: usize, calls: Calls) -> Self {
        let state = State::Collecting;
        Self { tasks, calls, unhandled: Vec::new(), won: 0, handed_over: 0, state }
    }

    /// Takes winners. The scheduler names those of an index once, until it revokes them.
    pub fn on_committed(&mut self, mut winners: Vec<Winner>) -> Option<Step> {
        self.won += winners.iter().filter(|winner| winner.share == 0).count();
        self.unhandled.append(&mut winners);
        self.next_step()
    }

    /// Forgets the winners so far, which were computed from input that has been replaced.
    pub fn on_revoked(&mut self) {
        debug_assert_eq!(self.handed_over, 0, "results that the user has seen cannot be revoked");
        self.unhandled.clear();
        self.won = 0;
    }

    /// Ends the job, unless it has ended already.
    pub fn on_failed(&mut self, failure: Failure) -> Option<Step> {
        if mem::replace(&mut self.state, State::Settled) == State::Settled {
            tracing::debug!(message = failure.message, "a job that has ended failed again");
            return None;
        }
        Some(Step::Settle(Err(failure)))
    }

    /// Whether a call of the handler is under way.
    pub(crate) fn is_calling(&self) -> bool {
        self.state == State::Calling
    }

    /// The handler has returned.
    pub fn on_handled(&mut self) -> Option<Step> {
        if self.state != State::Calling {
            return None;
        }
        self.state = State::Collecting;
        match self.handed_over == self.tasks {
            true => self.settle(),
            false => self.next_step(),
        }
    }

    fn next_step(&mut self) -> Option<Step> {
        if self.state != State::Collecting {
            return None;
        }
        let all_in = self.won == self.tasks;
        match self.calls {
            Calls::Eagerly if !self.unhandled.is_empty() => self.call(),
            Calls::AtEnd if all_in => self.call(),
            _ if all_in => self.settle(),
            _ => None,
        }
    }

    fn call(&mut self) -> Option<Step> {
        self.state = State::Calling;
        self.handed_over = self.won;
        Some(Step::Call(mem::take(&mut self.unhandled)))
    }

    fn settle(&mut self) -> Option<Step> {
        self.state = State::Settled;
        Some(Step::Settle(Ok(mem::take(&mut self.unhandled))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tindra_lineage::FailureKind;

    fn winner(index: u32) -> Vec<Winner> {
        vec![Winner { index, share: 0, task: TaskId(index.into()) }]
    }

    #[test]
    fn handler_calls_do_not_overlap_and_success_waits_for_the_last() {
        let mut tally = Tally::new(2, Calls::Eagerly);
        assert!(matches!(tally.on_committed(winner(1)), Some(Step::Call(w)) if w == winner(1)));
        assert!(tally.on_committed(winner(0)).is_none());
        assert!(matches!(tally.on_handled(), Some(Step::Call(w)) if w == winner(0)));
        assert!(matches!(tally.on_handled(), Some(Step::Settle(Ok(_)))));
    }

    #[test]
    fn the_first_failure_is_the_outcome() {
        let mut tally = Tally::new(1, Calls::Never);
        let mut fail = |message| tally.on_failed(Failure::new(FailureKind::TaskFailed, message));
        assert!(
            matches!(fail("first"), Some(Step::Settle(Err(failure))) if failure.message == "first")
        );
        assert!(fail("second").is_none() && fail("third").is_none());
        assert!(tally.on_committed(winner(0)).is_none());
    }

    #[test]
    fn revoked_winners_are_not_counted() {
        let mut tally = Tally::new(2, Calls::AtEnd);
        assert!(tally.on_committed(winner(0)).is_none());
        tally.on_revoked();
        assert!(tally.on_committed(winner(1)).is_none());
        assert!(matches!(tally.on_committed(winner(0)), Some(Step::Call(w)) if w.len() == 2));
    }
}
