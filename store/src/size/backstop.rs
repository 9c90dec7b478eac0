//! Finds the spare capacity of hash tables, which serde does not show and a clone keeps.
//!
//! If the process grows by much more than the budget has been told while such records are written,
//! the rest is laid at their tables. A wrong guess only makes them spill sooner. Linux only.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Account;

const TABLES_PER_LOOK: usize = 128;
const LEAST_SURPRISE: usize = 4 << 20;

/// What each table in some writers' records is taken to hold beyond its entries.
#[derive(Default)]
pub(crate) struct Surcharge(AtomicUsize);

/// One writer's watch on the process.
#[derive(Default)]
pub(crate) struct Backstop {
    /// The least resident memory beyond what the budget knew of, and the tables written since.
    least: Option<isize>,
    tables: usize,
    until_look: usize,
}

impl Backstop {
    /// Takes a record with so many tables, and returns what to add to its size.
    pub(crate) fn charge(&mut self, tables: usize, shared: &Surcharge, engine: &Account) -> usize {
        self.tables += tables;
        self.until_look += tables;
        if self.until_look >= TABLES_PER_LOOK {
            self.until_look = 0;
            self.look(shared, engine);
        }
        tables * shared.0.load(Relaxed)
    }

    fn look(&mut self, shared: &Surcharge, engine: &Account) {
        let Some(resident) = resident_bytes() else { return };
        let unexplained = resident as isize - engine.total() as isize;
        let surprise = self.least.and_then(|least| usize::try_from(unexplained - least).ok());
        match surprise {
            Some(surprise) if surprise < LEAST_SURPRISE.max(engine.limit() / 16) => return,
            Some(surprise) => drop(shared.0.fetch_add(surprise / self.tables, Relaxed)),
            None => {}
        }
        (self.least, self.tables) = (Some(unexplained), 0);
    }
}

fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
