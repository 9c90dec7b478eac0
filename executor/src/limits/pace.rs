//! Spaces calls evenly, so that no second has more than its number.

use std::time::{Duration, Instant};

/// How many seconds' worth of calls may be made up for at once, since timers are late.
const SLACK: f64 = 0.01;

/// A bucket of credit, which holds little more than one call.
pub(super) struct Pace {
    /// Credit a second. `None` sets no limit.
    rate: Option<f64>,
    credit: f64,
    as_of: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant, credit: f64) -> Self {
        Self { rate: None, credit, as_of: now }
    }

    pub(super) fn set_rate(&mut self, now: Instant, per_second: Option<f64>) {
        self.accrue(now);
        // A second's calls and what is made up for must fit in the limit together.
        self.rate = per_second.map(|calls| calls / (1.0 + SLACK));
    }

    /// How long until a call may begin.
    pub(super) fn wait(&mut self, now: Instant) -> Duration {
        self.accrue(now);
        match self.rate {
            Some(rate) if self.credit < 1.0 => {
                let wait = Duration::try_from_secs_f64((1.0 - self.credit) / rate);
                wait.unwrap_or(Duration::MAX).max(Duration::from_nanos(1))
            }
            _ => Duration::ZERO,
        }
    }

    pub(super) fn spend(&mut self) {
        if self.rate.is_some() {
            self.credit -= 1.0;
        }
    }

    fn accrue(&mut self, now: Instant) {
        let elapsed = now - std::mem::replace(&mut self.as_of, now);
        if let Some(rate) = self.rate {
            self.credit = (self.credit + rate * elapsed.as_secs_f64()).min(1.0 + rate * SLACK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_has_more_than_its_number_and_late_timers_cost_little() {
        for per_second in [1, 7, 500, 20_000] {
            let (start, mut calls) = (Instant::now(), Vec::new());
            let (mut pace, mut now) = (Pace::new(start, 1.0), start + Duration::from_secs(60));
            pace.set_rate(start, Some(per_second as f64));
            while calls.len() <= 10 * per_second {
                match pace.wait(now) {
                    Duration::ZERO => {
                        pace.spend();
                        calls.push(now);
                    }
                    wait => now += wait + Duration::from_millis(calls.len() as u64 % 5),
                }
            }
            let span = |calls: &[Instant]| (calls[calls.len() - 1] - calls[0]).as_secs_f64();
            assert!(calls.windows(per_second + 1).all(|calls| span(calls) > 0.9999));
            assert!(span(&calls) < 10.2, "{per_second} a second took {}", span(&calls));
        }
    }
}
