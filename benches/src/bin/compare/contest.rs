//! Times Tindra and its peers in turn, and checks that they agree.

use std::fmt::Debug;
use std::iter;
use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::ThreadPoolBuilder;
use tindra_benches::process;
use tindra_benches::timing::quantile;

use crate::child;
use crate::row::Row;

/// The name of our side.
pub const OURS: &str = "tindra";

struct Side<'a, R> {
    name: &'static str,
    run: Box<dyn FnMut() -> Result<R> + 'a>,
}

/// Several ways to compute one result, ours first.
pub struct Contest<'a, R> {
    sides: Vec<Side<'a, R>>,
}

impl<'a, R: PartialEq + Debug + Send> Contest<'a, R> {
    pub fn new(ours: impl FnMut() -> Result<R> + 'a) -> Self {
        Self { sides: Vec::new() }.against(OURS, ours)
    }

    pub fn against(mut self, name: &'static str, run: impl FnMut() -> Result<R> + 'a) -> Self {
        self.sides.push(Side { name, run: Box::new(run) });
        self
    }

    /// Adds a peer that runs inside a rayon pool of its own. Sides that shared threads would share
    /// the allocator's arenas, and inherit each other's free lists.
    pub fn against_rayon(
        self,
        name: &'static str,
        run: impl Fn() -> Result<R> + Sync + 'a,
    ) -> Self {
        let pool = ThreadPoolBuilder::new().build().expect("a thread for each core can be started");
        self.against(name, move || pool.install(&run))
    }

    /// Runs the sides in turn, once to warm up and then `rounds` times. Returns a row of medians for
    /// each peer.
    pub fn run(mut self, rounds: usize) -> Result<Vec<Row>> {
        if let Some(side) = self.sides.iter_mut().find(|side| child::runs_only(side.name)) {
            process::reset_peak_memory();
            (side.run)()?;
            return Ok(Vec::new());
        }
        let mut times = vec![Vec::new(); self.sides.len()];
        for round in 0..=rounds {
            let mut results = Vec::new();
            for (Side { name, run }, times) in iter::zip(&mut self.sides, &mut times) {
                process::settle();
                let start = Instant::now();
                let result = run()?;
                times.extend((round > 0).then(|| start.elapsed()));
                let ours = results.first().unwrap_or(&result);
                ensure!(result == *ours, "the results differ: ours {ours:?}, {name}'s {result:?}");
                results.push(result);
            }
        }
        let medians: Vec<_> = times.into_iter().map(|times| quantile(times, 0.5)).collect();
        let row = |(side, median): (&Side<R>, &_)| Row {
            runs_alone: true,
            ..Row::new(side.name, medians[0], *median)
        };
        Ok(iter::zip(&self.sides, &medians).skip(1).map(row).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_that_disagrees_in_any_round_fails_the_contest() {
        let mut answers = [7, 7, 8].into_iter();
        let contest = Contest::new(|| Ok(7)).against("right", || Ok(7));
        let error = contest.against("wrong", || Ok(answers.next().unwrap())).run(2).unwrap_err();
        assert_eq!(error.to_string(), "the results differ: ours 7, wrong's 8");
    }

    #[test]
    fn a_rayon_peer_starts_inside_its_pool() {
        let is_inside = || Ok(rayon::current_thread_index().is_some());
        let rows = Contest::new(|| Ok(true)).against_rayon("rayon", is_inside).run(1).unwrap();
        assert_eq!(rows.iter().map(|row| &row.peer).collect::<Vec<_>>(), ["rayon"]);
    }
}
