//! What tasks have done: their records, bytes and time.

use std::time::Duration;

use tindra_scheduler_actor::backend::{TaskReport, Work};

use super::record::records;

records! {
    /// What a task did, or the sum for several.
    #[derive(Copy, Default)]
    pub struct Metrics {
        /// Records read from sources, caches and shuffles. Those that a task puts in a cache count once.
        records_read: u64,
        /// Bytes read from files.
        input_bytes: u64,
        /// Bytes read from shuffles.
        shuffle_bytes_read: u64,
        /// Records written to a shuffle.
        shuffle_records_written: u64,
        /// Bytes written to a shuffle.
        shuffle_bytes_written: u64,
        /// Bytes written to scratch files.
        spilled_bytes: u64,
        /// Time spent running, in a slot.
        running: Duration,
        /// Time spent parked, with no slot: having lent it, or waiting for a service or for another
        /// task's cached partition.
        parked: Duration,
        /// The part of the parked time that was spent waiting for services.
        calling: Duration,
    }
}

impl Metrics {
    pub(super) fn of(reports: &[TaskReport]) -> Self {
        let mut sum = Work::default();
        reports.iter().for_each(|it| sum.add(&Work { nanos: it.nanos, metrics: it.metrics }));
        Self::of_work(sum)
    }

    pub(super) fn of_work(Work { nanos, metrics }: Work) -> Self {
        Self {
            records_read: metrics.records_read,
            input_bytes: metrics.input_bytes,
            shuffle_bytes_read: metrics.shuffle_bytes_read,
            shuffle_records_written: metrics.shuffle_records_written,
            shuffle_bytes_written: metrics.shuffle_bytes_written,
            spilled_bytes: metrics.spilled_bytes,
            running: Duration::from_nanos(nanos.saturating_sub(metrics.parked_nanos)),
            parked: Duration::from_nanos(metrics.parked_nanos),
            calling: Duration::from_nanos(metrics.service_nanos),
        }
    }

    /// Joins each figure with the other's. Times go as nanoseconds.
    fn zip(&self, other: &Self, join: impl Fn(u128, u128) -> u128) -> Self {
        let count = |of: fn(&Self) -> u64| join(of(self).into(), of(other).into()) as u64;
        let time = |of: fn(&Self) -> Duration| {
            Duration::from_nanos_u128(join(of(self).as_nanos(), of(other).as_nanos()))
        };
        Self {
            records_read: count(Self::records_read),
            input_bytes: count(Self::input_bytes),
            shuffle_bytes_read: count(Self::shuffle_bytes_read),
            shuffle_records_written: count(Self::shuffle_records_written),
            shuffle_bytes_written: count(Self::shuffle_bytes_written),
            spilled_bytes: count(Self::spilled_bytes),
            running: time(Self::running),
            parked: time(Self::parked),
            calling: time(Self::calling),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.records_read += other.records_read;
        self.input_bytes += other.input_bytes;
        self.shuffle_bytes_read += other.shuffle_bytes_read;
        self.shuffle_records_written += other.shuffle_records_written;
        self.shuffle_bytes_written += other.shuffle_bytes_written;
        self.spilled_bytes += other.spilled_bytes;
        self.running += other.running;
        self.parked += other.parked;
        self.calling += other.calling;
    }

    /// The greater of each figure.
    pub(super) fn at_least(&self, other: &Self) -> Self {
        self.zip(other, u128::max)
    }

    /// A report that may have only the time in all, with the rest as it was `seen` on the way.
    pub(super) fn completed_by(&self, seen: &Self) -> Self {
        let counts = self.at_least(&seen.within(Duration::ZERO));
        if !self.parked.is_zero() {
            return counts;
        }
        let Self { parked, calling, .. } = seen.within(self.running);
        Self { running: self.running - parked, parked, calling, ..counts }
    }

    /// The records and bytes that it has beyond those of `earlier`.
    pub(super) fn moved_since(&self, earlier: &Self) -> Self {
        self.zip(earlier, u128::saturating_sub).within(Duration::ZERO)
    }

    /// The mean of the `tasks` tasks that are left of this sum once `excluded` is taken out.
    pub(super) fn mean_without(&self, excluded: &Self, tasks: u64) -> Option<Self> {
        (tasks > 0).then(|| self.zip(excluded, |sum, one| sum.saturating_sub(one) / tasks as u128))
    }

    /// The same, with no more than `limit` of time in all.
    pub(super) fn within(&self, limit: Duration) -> Self {
        let parked = self.parked.min(limit);
        let (running, calling) = (self.running.min(limit - parked), self.calling.min(parked));
        Self { running, parked, calling, ..*self }
    }
}
