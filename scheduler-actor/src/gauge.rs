//! What a run has done so far, for whoever watches. The schedulers never read it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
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

/// The figures of [`TaskMetrics`], as they grow.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "they are described there")]
pub struct Counters {
    pub records_read: Counter,
    pub input_bytes: Counter,
    pub shuffle_bytes_read: Counter,
    pub shuffle_records_written: Counter,
    pub shuffle_bytes_written: Counter,
    pub spilled_bytes: Counter,
    parked_nanos: Counter,
    service_nanos: Counter,
}

impl Counters {
    /// Calls `visit` with each counter and its place in `metrics`.
    #[inline]
    fn zip(&self, metrics: &mut TaskMetrics, visit: impl Fn(&Counter, &mut u64)) {
        visit(&self.records_read, &mut metrics.records_read);
        visit(&self.input_bytes, &mut metrics.input_bytes);
        visit(&self.shuffle_bytes_read, &mut metrics.shuffle_bytes_read);
        visit(&self.shuffle_records_written, &mut metrics.shuffle_records_written);
        visit(&self.shuffle_bytes_written, &mut metrics.shuffle_bytes_written);
        visit(&self.spilled_bytes, &mut metrics.spilled_bytes);
        visit(&self.parked_nanos, &mut metrics.parked_nanos);
        visit(&self.service_nanos, &mut metrics.service_nanos);
    }

    /// What they show now.
    #[inline]
    pub fn get(&self) -> TaskMetrics {
        let mut metrics = TaskMetrics::default();
        self.zip(&mut metrics, |counter, figure| *figure = counter.0.load(Relaxed));
        metrics
    }

    #[inline]
    fn set(&self, mut metrics: TaskMetrics) {
        self.zip(&mut metrics, |counter, figure| counter.0.store(*figure, Relaxed));
    }

    #[inline]
    fn add(&self, mut metrics: TaskMetrics) {
        self.zip(&mut metrics, |counter, figure| _ = counter.add(*figure));
    }
}

/// A run's work so far. Its own thread writes it or, on a cluster's driver, its worker's messages.
///
/// Going from one task to the next takes no lock. A reading just then may be out by that one short task.
#[derive(Debug, Default)]
pub struct Gauge {
    /// What its current task has done.
    pub counters: Counters,
    position: AtomicUsize,
    earlier: Counters,
    earlier_nanos: Counter,
    watch: Mutex<Stopwatch>,
}

#[derive(Debug, Default)]
struct Stopwatch {
    phase: Phase,
    since: Option<Instant>,
    /// The whole run's time, up to `since`.
    nanos: u64,
}

impl Stopwatch {
    /// The time that its phase has lasted.
    fn lap(&self, now: Instant) -> Work {
        let nanos = self.since.map_or(0, |since| (now - since).as_nanos() as u64);
        let (nanos, parked_nanos, service_nanos) = match self.phase {
            Phase::Idle => (0, 0, 0),
            Phase::Running => (nanos, 0, 0),
            Phase::Parked => (nanos, nanos, 0),
            Phase::Calling => (nanos, nanos, nanos),
        };
        Work { nanos, metrics: TaskMetrics { parked_nanos, service_nanos, ..Default::default() } }
    }
}

impl Gauge {
    fn watch(&self) -> MutexGuard<'_, Stopwatch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the time from now on as `phase`, and returns the phase that ends.
    pub fn turn_to(&self, phase: Phase) -> Phase {
        let (mut watch, now) = (self.watch(), Instant::now());
        let lap = watch.lap(now);
        self.counters.add(lap.metrics);
        (watch.nanos, watch.since) = (watch.nanos + lap.nanos, Some(now));
        std::mem::replace(&mut watch.phase, phase)
    }

    /// Goes on to the run's next task, from one that has done this.
    #[inline]
    pub fn next_task(&self, done: Work) {
        self.counters.set(TaskMetrics::default());
        self.earlier.add(done.metrics);
        self.earlier_nanos.add(done.nanos);
        self.position.store(self.position.load(Relaxed) + 1, Relaxed);
    }

    /// How things stand now.
    pub fn read(&self) -> GaugeReading {
        let watch = self.watch();
        let earlier =
            Work { nanos: self.earlier_nanos.0.load(Relaxed), metrics: self.earlier.get() };
        let mut current = watch.lap(Instant::now());
        current.add(&Work { nanos: watch.nanos, metrics: self.counters.get() });
        current.nanos = current.nanos.saturating_sub(earlier.nanos);
        GaugeReading { position: self.position.load(Relaxed), phase: watch.phase, current, earlier }
    }

    /// Goes on from what the same run's gauge showed in another process.
    pub fn follow(&self, GaugeReading { position, phase, current, earlier }: GaugeReading) {
        let mut watch = self.watch();
        *watch =
            Stopwatch { phase, since: Some(Instant::now()), nanos: earlier.nanos + current.nanos };
        self.counters.set(current.metrics);
        self.position.store(position, Relaxed);
        self.earlier.set(earlier.metrics);
        self.earlier_nanos.0.store(earlier.nanos, Relaxed);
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
