//! Interleaved timing.

use std::env;
use std::fmt::Debug;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tindra_benches::{process, quantile};

/// Names the one side that this process is to run.
const ALONE: &str = "COMPARE_ALONE";

/// One comparison. Arrays hold our side, then the peer's.
pub struct Row {
    /// Added to the workload's name, for its further rows.
    pub suffix: &'static str,
    pub peer: &'static str,
    pub times: [Duration; 2],
    /// Whether a process can run one side of it alone, to show that side's memory.
    pub runs_alone: bool,
}

impl Row {
    pub fn new(peer: &'static str, times: [Duration; 2]) -> Self {
        Self { suffix: "", peer, times, runs_alone: false }
    }

    pub fn ratio(&self) -> f64 {
        self.times[1].div_duration_f64(self.times[0])
    }
}

/// Runs the sides in turn, once to warm up and then `rounds` times, and compares their medians.
pub fn interleave<R: PartialEq + Debug>(
    peer: &'static str,
    rounds: usize,
    mut ours: impl FnMut() -> Result<R>,
    mut theirs: impl FnMut() -> Result<R>,
) -> Result<Vec<Row>> {
    if let Ok(side) = env::var(ALONE) {
        process::reset_peak_memory();
        if side == "0" { ours() } else { theirs() }?;
        println!(
            "{}",
            process::peak_memory().map_or("-".into(), |bytes| (bytes >> 20).to_string())
        );
        std::process::exit(0);
    }
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=rounds {
        let mut results = Vec::new();
        let sides: [&mut dyn FnMut() -> Result<R>; 2] = [&mut ours, &mut theirs];
        for (side, run) in sides.into_iter().enumerate() {
            process::settle();
            let start = Instant::now();
            results.push(run()?);
            times[side].extend((round > 0).then(|| start.elapsed()));
        }
        ensure!(
            results[0] == results[1],
            "the results differ: ours {:?}, {peer}'s {:?}",
            results[0],
            results[1]
        );
    }
    Ok(vec![Row { runs_alone: true, ..Row::new(peer, times.map(|times| quantile(times, 0.5))) }])
}

/// One side's peak resident MiB, from a process of its own, since the allocator keeps what others freed.
pub fn peak_memory(workload: &str, side: usize) -> Result<String> {
    let mut alone = Command::new(env::current_exe()?);
    let output = alone.args(["--json", workload]).env(ALONE, side.to_string()).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
