//! Counts of durations, in fixed buckets.

use std::time::Duration;

const BOUNDS_MILLIS: [u64; 19] = [
    1, 5, 10, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 300_000,
    600_000, 1_800_000, 3_600_000, 14_400_000,
];

/// Durations counted by their length, in buckets from a millisecond to four hours.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The last is for those past every bound.
    counts: [u64; BOUNDS_MILLIS.len() + 1],
    sum: Duration,
}

impl Histogram {
    /// Each bucket's upper bound, rising, with how many durations were no longer than it. So the counts are cumulative,
    /// as Prometheus has them. The bounds may change.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..10, 2).count().wait()?;
    /// let (_four_hours, jobs) = engine.status().totals().job_times().buckets().last().unwrap();
    /// assert_eq!(jobs, 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + use<> {
        BOUNDS_MILLIS.into_iter().zip(self.counts).scan(0, |so_far, (bound, count)| {
            *so_far += count;
            Some((Duration::from_millis(bound), *so_far))
        })
    }

    /// How many durations there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    pub(super) fn add(&mut self, time: Duration) {
        self.counts[BOUNDS_MILLIS.partition_point(|it| Duration::from_millis(*it) < time)] += 1;
        self.sum += time;
    }
}
