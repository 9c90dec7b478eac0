//! One comparison, and its summary over several runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One comparison, from one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// Added to the workload's name, for its further rows.
    pub suffix: String,
    pub peer: String,
    pub ours: Duration,
    pub theirs: Duration,
    /// What was read, if that can differ from one machine to the next.
    pub input: Option<String>,
    /// Whether a process can run one side of it alone, to show that side's memory.
    pub runs_alone: bool,
}

impl Row {
    pub fn new(peer: &str, ours: Duration, theirs: Duration) -> Self {
        Self { peer: peer.into(), ours, theirs, ..Self::default() }
    }

    /// One of several measurements of a workload, which therefore has no one figure for memory.
    pub fn suffixed(self, suffix: &str) -> Self {
        Self { suffix: suffix.into(), runs_alone: false, ..self }
    }

    /// Makes the peer's time a limit: so many times what was measured.
    pub fn allowing(self, times: f64) -> Self {
        Self { theirs: self.theirs.mul_f64(times), runs_alone: false, ..self }
    }

    pub fn reading(self, input: &str) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    pub fn ratio(&self) -> f64 {
        self.theirs.div_duration_f64(self.ours)
    }
}

/// One comparison over several runs. No ratio mixes the times of different runs.
#[derive(Debug)]
pub struct Summary {
    /// The run with the median ratio; of two, the lower.
    pub median: Row,
    pub lowest: f64,
    pub highest: f64,
    pub runs: usize,
}

/// Sums up the runs of a workload, each of which has the same rows in the same order.
pub fn summarize(runs: &[Vec<Row>]) -> Vec<Summary> {
    let summary = |place: usize| {
        let mut rows: Vec<&Row> = runs.iter().map(|run| &run[place]).collect();
        rows.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let last = rows.len() - 1;
        Summary {
            median: rows[last / 2].clone(),
            lowest: rows[0].ratio(),
            highest: rows[last].ratio(),
            runs: rows.len(),
        }
    };
    (0..runs.first().map_or(0, Vec::len)).map(summary).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_keeps_the_times_of_the_median_run_and_the_range_of_all() {
        let row = |peer, ours, theirs| {
            Row::new(peer, Duration::from_secs(ours), Duration::from_secs(theirs))
        };
        let runs = [(1, 4), (4, 2), (8, 16)].map(|(ours, theirs)| {
            vec![row("first", ours, theirs), row("second", ours, 2 * theirs)]
        });
        let shown: Vec<_> = summarize(&runs)
            .into_iter()
            .map(|all| (all.median.peer, all.median.ours.as_secs(), all.lowest, all.highest))
            .collect();
        assert_eq!(shown, [("first".into(), 8, 0.5, 4.0), ("second".into(), 8, 1.0, 8.0)]);
    }
}
