//! A lock that is lost by whoever holds it too long, so that a stuck thread holds nobody up for good.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tindra_scheduler_actor::STUCK_AFTER;

#[derive(Default)]
pub(crate) struct Turns {
    /// When the present turn runs out, which also tells it from every other.
    expiry: Mutex<Option<Instant>>,
    ended: Condvar,
}

/// Ends when it is dropped, or after two seconds.
pub struct Turn<'a> {
    turns: &'a Turns,
    expiry: Instant,
}

impl Turns {
    pub(crate) fn take(&self) -> Turn<'_> {
        let mut present = self.expiry.lock();
        while let Some(expiry) = present.filter(|expiry| Instant::now() < *expiry) {
            self.ended.wait_until(&mut present, expiry);
        }
        Turn { turns: self, expiry: *present.insert(Instant::now() + STUCK_AFTER) }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.turns.expiry.lock().take_if(|expiry| *expiry == self.expiry).is_some() {
            self.turns.ended.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_that_has_run_out_neither_blocks_nor_ends_the_next() {
        let turns = Turns::default();
        let stuck = turns.take();
        let next = turns.take();
        assert!(next.expiry >= stuck.expiry + STUCK_AFTER);
        drop(stuck);
        assert_eq!(*turns.expiry.lock(), Some(next.expiry));
        drop(next);
        assert_eq!(*turns.expiry.lock(), None);
    }
}
