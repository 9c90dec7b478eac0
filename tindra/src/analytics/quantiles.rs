//! Quantiles: exact ones from sorted values, and estimates from a sketch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sketches_ddsketch::{Config, DDSketch};

use super::Number;
use super::summary::Summary;

const RELATIVE_ERROR: f64 = 0.01;
/// Enough for all of `f64`, so that no bins are ever merged. Only those from the least value to the
/// greatest take memory.
const MOST_BINS: u32 = 1 << 17;
/// Most keys have few values, and would waste a whole sketch.
const MOST_LISTED: usize = 128;

/// The quantiles that are wanted, each from 0 to 1.
#[derive(Clone)]
pub(super) struct Ranks(Arc<[f64]>);

impl Ranks {
    pub(super) fn new(ranks: impl IntoIterator<Item = f64>) -> Self {
        Self(ranks.into_iter().collect())
    }

    pub(super) fn mistake(&self) -> Option<String> {
        let stray = self.0.iter().find(|rank| !(0.0..=1.0).contains(*rank))?;
        Some(format!("the quantile {stray} is not from 0 to 1; write the 99th percentile as 0.99"))
    }

    /// Takes `count` values, at least one, in order and each with how often it comes.
    pub(super) fn of_sorted(
        &self,
        count: u64,
        mut values: impl Iterator<Item = (Sortable, u64)>,
    ) -> Vec<f64> {
        let places = self.0.iter().map(|rank| place(*rank, count));
        let mut wanted: Vec<_> =
            places.flat_map(|at| [at.floor() as u64, at.ceil() as u64]).collect();
        wanted.sort_unstable();
        let (mut found, mut seen) = (Vec::with_capacity(wanted.len()), 0);
        while found.len() < wanted.len() {
            // NaN comes first. The values end early only in a task that is being stopped.
            let Some((value, times)) = values.next().filter(|(value, _)| *value != Sortable::NAN)
            else {
                return self.all_nan();
            };
            seen += times;
            found.resize(wanted.partition_point(|position| *position < seen), value.get());
        }
        self.between(count, |position| found[wanted.partition_point(|other| *other < position)])
    }

    pub(super) fn of_unsorted(&self, mut values: Vec<Sortable>) -> Option<Vec<f64>> {
        values.sort_unstable();
        let count = values.len() as u64;
        (count > 0).then(|| self.of_sorted(count, values.into_iter().map(|value| (value, 1))))
    }

    /// Each quantile lies on the line between the values at the two nearest positions.
    fn between(&self, count: u64, value_at: impl Fn(u64) -> f64) -> Vec<f64> {
        let quantile = |rank: &f64| {
            let at = place(*rank, count);
            let (below, above) = (value_at(at.floor() as u64), value_at(at.ceil() as u64));
            match above - below {
                _ if below == above => below,
                gap if gap.is_finite() => below + gap * at.fract(),
                _ => below * (1.0 - at.fract()) + above * at.fract(),
            }
        };
        self.0.iter().map(quantile).collect()
    }

    fn all_nan(&self) -> Vec<f64> {
        vec![f64::NAN; self.0.len()]
    }
}

fn place(rank: f64, count: u64) -> f64 {
    rank * count.saturating_sub(1) as f64
}

/// A number as an integer that sorts as it does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Sortable(u64);

impl Sortable {
    const NAN: Self = Self(0);
    const SIGN: u64 = 1 << 63;

    pub(super) fn new(number: impl Number) -> Self {
        match number.to_f64() {
            nan if nan.is_nan() => Self::NAN,
            negative if negative.is_sign_negative() => Self(!negative.to_bits()),
            positive => Self(positive.to_bits() | Self::SIGN),
        }
    }

    fn get(self) -> f64 {
        f64::from_bits(if self.0 & Self::SIGN == 0 { !self.0 } else { self.0 ^ Self::SIGN })
    }
}

/// Gives the same estimates whatever the order of the values, and so at any budget.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum QuantileSketch {
    Few(Vec<Sortable>),
    Many(Box<Bins>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bins {
    finite: DDSketch,
    minus_infinities: u64,
    infinities: u64,
    has_nan: bool,
}

impl QuantileSketch {
    /// `None` if there are no values.
    pub(super) fn quantiles(self, ranks: &Ranks) -> Option<Vec<f64>> {
        match self {
            Self::Few(values) => ranks.of_unsorted(values),
            Self::Many(bins) if bins.has_nan => Some(ranks.all_nan()),
            Self::Many(bins) => {
                let count = bins.minus_infinities + bins.finite.count() as u64 + bins.infinities;
                Some(ranks.between(count, |position| bins.value_at(position)))
            }
        }
    }

    fn add_number(&mut self, value: f64) {
        match self {
            Self::Many(bins) => bins.add(value),
            Self::Few(values) if values.len() < MOST_LISTED => values.push(Sortable::new(value)),
            Self::Few(values) => {
                let mut bins = Bins::new();
                values.iter().map(|it| it.get()).chain([value]).for_each(|value| bins.add(value));
                *self = Self::Many(Box::new(bins));
            }
        }
    }
}

impl Bins {
    fn new() -> Self {
        let finite = DDSketch::new(Config::new(RELATIVE_ERROR, MOST_BINS, f64::MIN_POSITIVE));
        Self { finite, minus_infinities: 0, infinities: 0, has_nan: false }
    }

    fn add(&mut self, value: f64) {
        match value {
            f64::NEG_INFINITY => self.minus_infinities += 1,
            f64::INFINITY => self.infinities += 1,
            _ if value.is_nan() => self.has_nan = true,
            _ => self.finite.add(value),
        }
    }

    fn merge(&mut self, other: &Self) {
        self.finite.merge(&other.finite).expect("all have one configuration");
        self.minus_infinities += other.minus_infinities;
        self.infinities += other.infinities;
        self.has_nan |= other.has_nan;
    }

    fn value_at(&self, position: u64) -> f64 {
        let Some(position) = position.checked_sub(self.minus_infinities) else {
            return f64::NEG_INFINITY;
        };
        let count = self.finite.count() as u64;
        let range = self.finite.min().zip(self.finite.max()).filter(|_| position < count);
        let Some((min, max)) = range else { return f64::INFINITY };
        match position {
            0 => min,
            _ if position + 1 == count => max,
            _ => {
                // The sketch rounds a rank down to a position.
                let rank = (position as f64 + 0.5) / (count - 1) as f64;
                self.finite.quantile(rank).ok().flatten().map_or(max, |it| it.clamp(min, max))
            }
        }
    }
}

impl Default for QuantileSketch {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<N: Number> Summary<N> for QuantileSketch {
    fn add(&mut self, value: N) {
        self.add_number(value.to_f64());
    }

    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Many(own), Self::Many(other)) => own.merge(&other),
            (_, Self::Few(values)) => values.iter().for_each(|value| self.add_number(value.get())),
            (Self::Few(_), many) => {
                let few = std::mem::replace(self, many);
                Summary::<N>::merge(self, few);
            }
        }
    }
}
