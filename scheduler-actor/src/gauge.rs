//! What a run has done so far, for whoever watches. The schedulers never read it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// What a task moved, and how it spent its time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TaskMetrics {
    /// Records from sources, caches and shuffles.
    pub records_read: u64,
    /// Bytes from files.
    pub input_bytes: u64,
    /// Bytes from shuffles.
    pub shuffle_bytes_read: u64,
    /// Records written to a shuffle.
    pub shuffle_records_written: u64,
    /// Bytes written to a shuffle.
    pub shuffle_bytes_written: u64,
    /// Bytes written to scratch files.
    pub spilled_bytes: u64,
    /// Nanoseconds without a slot, having lent it or waiting for a block or a service.
    pub parked_nanos: u64,
    /// The part of those in which it waited for a service.
    pub service_nanos: u64,
}

/// What one task has done, or several.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// Nanoseconds in all, parked ones included.
    pub nanos: u64,
    /// The rest.
    pub metrics: TaskMetrics,
}

/// How a task spends its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It has not begun, or has ended.
    #[default]
    Idle,
    /// It has a slot.
    Running,
    /// It has lent its slot, or waits for a block.
    Parked,
    /// It waits for a service.
    Calling,
}

/// A [`Gauge`] at one moment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GaugeReading {
    /// The place in the run of the task that it has come to.
    pub position: usize,
    /// What that task is doing.
    pub phase: Phase,
    /// What that task has done.
    pub current: Work,
    /// What those before it did.
    pub earlier: Work,
}

/// A sum that one thread adds to, and any may read.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it, and returns the sum. With one writer, that needs no locked instruction.
    #[inline]
    pub fn add(&self, amount: u64) -> u64 {
        let sum = self.0.load(Relaxed) + amount;
        self.0.store(sum, Relaxed);
        sum
    }
}

/// What the current task has moved. The fields are those of [`TaskMetrics`].
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "they are described there")]
pub struct Counters {
    pub records_read: Counter,
    pub input_bytes: Counter,
    pub shuffle_bytes_read: Counter,
    pub shuffle_records_written: Counter,
    pub shuffle_bytes_written: Counter,
    pub spilled_bytes: Counter,
}

impl Counters {
    /// Each counter, beside its place in `metrics`.
    fn beside<'a>(&'a self, metrics: &'a mut TaskMetrics) -> [(&'a AtomicU64, &'a mut u64); 6] {
        [
            (&self.records_read.0, &mut metrics.records_read),
            (&self.input_bytes.0, &mut metrics.input_bytes),
            (&self.shuffle_bytes_read.0, &mut metrics.shuffle_bytes_read),
            (&self.shuffle_records_written.0, &mut metrics.shuffle_records_written),
            (&self.shuffle_bytes_written.0, &mut metrics.shuffle_bytes_written),
            (&self.spilled_bytes.0, &mut metrics.spilled_bytes),
        ]
    }

    fn copy_to(&self, metrics: &mut TaskMetrics) {
        self.beside(metrics).into_iter().for_each(|(counter, sum)| *sum = counter.load(Relaxed));
    }

    fn set(&self, mut metrics: TaskMetrics) {
        let pairs = self.beside(&mut metrics).into_iter();
        pairs.for_each(|(counter, sum)| counter.store(*sum, Relaxed));
    }
}

/// A run's work so far. Its own thread writes it or, on a cluster's driver, its worker's messages.
#[derive(Debug, Default)]
pub struct Gauge {
    /// What its current task has moved.
    pub counters: Counters,
    watch: Mutex<Stopwatch>,
}

/// A reading that has the times up to `since`.
#[derive(Clone, Copy, Debug, Default)]
struct Stopwatch {
    reading: GaugeReading,
    since: Option<Instant>,
}

impl Stopwatch {
    fn advance(&mut self, now: Instant) {
        let since = self.since.replace(now).unwrap_or(now);
        let (nanos, work) = ((now - since).as_nanos() as u64, &mut self.reading.current);
        let is = |phases: &[Phase]| u64::from(phases.contains(&self.reading.phase));
        work.nanos += nanos * is(&[Phase::Running, Phase::Parked, Phase::Calling]);
        work.metrics.parked_nanos += nanos * is(&[Phase::Parked, Phase::Calling]);
        work.metrics.service_nanos += nanos * is(&[Phase::Calling]);
    }
}

impl Gauge {
    fn watch(&self) -> MutexGuard<'_, Stopwatch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the time from now on as `phase`, and returns the phase that ends.
    pub fn turn_to(&self, phase: Phase) -> Phase {
        let mut watch = self.watch();
        watch.advance(Instant::now());
        std::mem::replace(&mut watch.reading.phase, phase)
    }

    /// Ends the current task at `now`, and returns what it did. If `has_next`, the next one begins.
    pub fn end_task(&self, now: Instant, has_next: bool) -> Work {
        let mut watch = self.watch();
        watch.advance(now);
        let reading = &mut watch.reading;
        self.counters.copy_to(&mut reading.current.metrics);
        if !has_next {
            reading.phase = Phase::Idle;
            return reading.current;
        }
        let work = std::mem::take(&mut reading.current);
        reading.position += 1;
        reading.earlier.add(&work);
        self.counters.set(TaskMetrics::default());
        work
    }

    /// How things stand now.
    pub fn read(&self) -> GaugeReading {
        let watch = self.watch();
        let mut copy = *watch;
        copy.advance(Instant::now());
        self.counters.copy_to(&mut copy.reading.current.metrics);
        copy.reading
    }

    /// Goes on from what the same run's gauge showed in another process.
    pub fn follow(&self, reading: GaugeReading) {
        let mut watch = self.watch();
        *watch = Stopwatch { reading, since: Some(Instant::now()) };
        self.counters.set(reading.current.metrics);
    }
}

impl Work {
    /// Adds another's.
    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.nanos += other.nanos;
        let (own, other) = (&mut self.metrics, &other.metrics);
        own.records_read += other.records_read;
        own.input_bytes += other.input_bytes;
        own.shuffle_bytes_read += other.shuffle_bytes_read;
        own.shuffle_records_written += other.shuffle_records_written;
        own.shuffle_bytes_written += other.shuffle_bytes_written;
        own.spilled_bytes += other.spilled_bytes;
        own.parked_nanos += other.parked_nanos;
        own.service_nanos += other.service_nanos;
    }
}
