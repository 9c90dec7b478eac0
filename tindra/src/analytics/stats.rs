//! Count, sum, mean, spread and range, in one pass.

use serde::{Deserialize, Serialize};

use super::Number;
use super::summary::Summary;

/// Summary statistics of some numbers. If one is NaN, so is every figure but the count.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let stats = engine.parallelize([2, 4, 4, 4, 5, 5, 7, 9], 3).stats().wait()?.unwrap();
/// assert_eq!((stats.count(), stats.sum(), stats.mean()), (8, 40.0, 5.0));
/// assert_eq!((stats.min(), stats.max(), stats.std_dev().round()), (2.0, 9.0, 2.0));
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    mean: Mean,
    /// The sum of the squared distances from the mean.
    squares: f64,
    min: f64,
    max: f64,
}

impl Stats {
    /// How many numbers there are.
    pub fn count(&self) -> u64 {
        self.mean.count
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.mean.sum()
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        self.mean.value()
    }

    /// The least.
    pub fn min(&self) -> f64 {
        self.min
    }

    /// The greatest.
    pub fn max(&self) -> f64 {
        self.max
    }

    /// The mean squared distance from the mean, for numbers that are the whole population.
    pub fn variance(&self) -> f64 {
        self.squares / self.count() as f64
    }

    /// The estimate of a population's variance from a sample of it. NaN for one number.
    pub fn sample_variance(&self) -> f64 {
        self.squares / (self.count() as f64 - 1.0)
    }

    /// The square root of [`variance`](Self::variance).
    pub fn std_dev(&self) -> f64 {
        self.variance().sqrt()
    }

    /// The square root of [`sample_variance`](Self::sample_variance).
    pub fn sample_std_dev(&self) -> f64 {
        self.sample_variance().sqrt()
    }

    fn merged(self, other: Self) -> Self {
        let (own, others) = (self.count() as f64, other.count() as f64);
        // From the distance of the means, since sums of squares would cancel for large, close numbers.
        let between = (other.mean() - self.mean()).powi(2) * own * others / (own + others);
        let unless_nan =
            |value| if self.min.is_nan() || other.min.is_nan() { f64::NAN } else { value };
        Self {
            mean: self.mean.merged(other.mean),
            squares: self.squares + other.squares + between,
            min: unless_nan(self.min.min(other.min)),
            max: unless_nan(self.max.max(other.max)),
        }
    }
}

impl<N: Number> Summary<N> for Option<Stats> {
    #[inline]
    fn add(&mut self, value: N) {
        let value = value.to_f64();
        let squares = if value.is_finite() { 0.0 } else { f64::NAN };
        let one = Stats { mean: Mean::of_one(value), squares, min: value, max: value };
        Summary::<N>::merge(self, Some(one));
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        *self = self.iter().copied().chain(other).reduce(Stats::merged);
    }
}

/// A count and a sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mean {
    count: u64,
    rounded_sum: f64,
    /// What rounding has taken from the sum, so that the order of the numbers hardly matters.
    lost: f64,
}

impl Mean {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn value(&self) -> f64 {
        self.sum() / self.count as f64
    }

    fn of_one(value: f64) -> Self {
        Self { count: 1, rounded_sum: value, lost: 0.0 }
    }

    fn sum(&self) -> f64 {
        if self.rounded_sum.is_finite() { self.rounded_sum + self.lost } else { self.rounded_sum }
    }

    fn merged(self, other: Self) -> Self {
        let (a, b) = (self.rounded_sum, other.rounded_sum);
        let rounded_sum = a + b;
        let lost = if a.abs() >= b.abs() { (a - rounded_sum) + b } else { (b - rounded_sum) + a };
        Self { count: self.count + other.count, rounded_sum, lost: self.lost + other.lost + lost }
    }
}

impl<N: Number> Summary<N> for Mean {
    #[inline]
    fn add(&mut self, value: N) {
        *self = self.merged(Self::of_one(value.to_f64()));
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        *self = self.merged(other);
    }
}
