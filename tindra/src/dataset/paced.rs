//! Counting through a range in a task that may be told to stop.

use std::ops::Range;
use std::time::{Duration, Instant};

use tindra_executor::Task;

/// Yields `numbers`, and checks whether to stop only between stretches of them, so that the loop
/// over a stretch can be vectorized. Stretches shrink when the operators downstream are slow.
pub(super) fn paced(task: &Task, numbers: Range<u64>) -> Paced {
    Paced { task: task.clone(), stretch: 0..0, rest: numbers, length: 1, last_check: None }
}

pub(super) struct Paced {
    task: Task,
    stretch: Range<u64>,
    rest: Range<u64>,
    length: u64,
    last_check: Option<Instant>,
}

impl Paced {
    fn next_stretch(&mut self) -> Option<Range<u64>> {
        const BRIEF: Duration = Duration::from_micros(20);
        let Self { task, rest, length, last_check, .. } = self;
        if rest.is_empty() || task.should_stop() {
            return None;
        }
        if rest.end - rest.start > 1 {
            let now = Instant::now();
            *length = match last_check.replace(now) {
                Some(last) if now - last < BRIEF => (4 * *length).min(4096),
                Some(last) if now - last < 8 * BRIEF => *length,
                _ => (*length / 16).max(1),
            };
        }
        let stretch = rest.start..rest.end.min(rest.start.saturating_add(*length));
        rest.start = stretch.end;
        task.counters().records_read.add(stretch.end - stretch.start);
        Some(stretch)
    }
}

impl Iterator for Paced {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.stretch.is_empty() {
            self.stretch = self.next_stretch()?;
        }
        self.stretch.next()
    }

    #[inline]
    fn fold<B, F: FnMut(B, u64) -> B>(mut self, mut total: B, mut step: F) -> B {
        let mut next = Some(self.stretch.clone());
        while let Some(stretch) = next {
            for number in stretch {
                total = step(total, number);
            }
            next = self.next_stretch();
        }
        total
    }
}
