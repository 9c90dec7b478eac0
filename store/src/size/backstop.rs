//! Finds what a serde walk cannot show: the spare capacity of hash tables, which a clone keeps, and
//! the size of elements that decoding does not reveal.
//!
//! If the process grows by much more than the budget has been told while such records are taken in,
//! the rest is laid at their blind spots. That is only a guess, so it may make records spill, and
//! must never fail a job. Linux only.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Size;
use crate::Account;

const SPOTS_PER_LOOK: usize = 128;
const LEAST_SURPRISE: usize = 4 << 20;

/// What each blind spot in the records of one job, cache or shuffle is taken to hide.
#[derive(Debug, Default)]
pub(crate) struct Surcharge(AtomicUsize);

/// One buffer's or table's watch on the process.
#[derive(Default)]
pub struct Backstop {
    each_spot: usize,
    /// The least resident memory beyond what the budget knew of, and the blind spots met since.
    least: Option<isize>,
    spots: usize,
    since_look: usize,
}

impl Backstop {
    /// Takes the size of a record that counts against `account`, and returns what to add to it.
    #[inline]
    pub fn charge(&mut self, size: Size, account: &Account) -> usize {
        if size.blind_spots == 0 {
            return 0;
        }
        self.spots += size.blind_spots;
        self.since_look += size.blind_spots;
        if self.since_look >= SPOTS_PER_LOOK {
            self.look(account.engine());
        }
        // Each table that had to learn it afresh would first add its own surprise to the process.
        self.confer(&account.surcharge);
        size.blind_spots * self.each_spot
    }

    /// Shares what it has learnt with others who take in the same records.
    pub(crate) fn confer(&mut self, shared: &Surcharge) {
        self.each_spot = self.each_spot.max(shared.0.load(Relaxed));
        if self.each_spot > shared.0.load(Relaxed) {
            shared.0.fetch_max(self.each_spot, Relaxed);
        }
    }

    #[cold]
    fn look(&mut self, engine: &Account) {
        self.since_look = 0;
        let Some(resident) = resident_bytes() else { return };
        let unexplained = resident as isize - (engine.total() + engine.spares().bytes()) as isize;
        let surprise = self.least.and_then(|least| usize::try_from(unexplained - least).ok());
        match surprise {
            Some(surprise) if surprise < LEAST_SURPRISE.max(engine.limit() / 16) => return,
            Some(surprise) => self.each_spot += surprise / self.spots,
            None => {}
        }
        (self.least, self.spots) = (Some(unexplained), 0);
    }
}

fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
