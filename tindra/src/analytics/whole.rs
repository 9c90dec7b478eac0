//! Actions that sum up a whole dataset.

use super::Number;
use super::distinct::DistinctSketch;
use super::quantiles::{QuantileSketch, Ranks, Sortable};
use super::stats::{Mean, Stats};
use super::summary::Summary;
use crate::graph::Pipe;
use crate::{Action, Dataset, Key};

impl<T: Number, P: Pipe<Item = T>> Dataset<T, P> {
    /// The mean of the records, if there are any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).mean().wait()?, Some(2.5));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn mean(&self) -> Action<Option<f64>> {
        self.summarize("mean").map(|mean: Mean| (!mean.is_empty()).then(|| mean.value()))
    }

    /// The count, sum, mean, spread and range of the records, if there are any.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).stats().wait()?.unwrap().variance(), 1.25);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn stats(&self) -> Action<Option<Stats>> {
        self.summarize("stats")
    }

    /// The exact quantile for each of `ranks`, or `None` if there are no records. The rank 0.5 gives the median.
    ///
    /// A quantile that falls between two records is interpolated linearly. If a record is NaN, every quantile is. A
    /// rank that is not from 0 to 1 fails the action with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// One task sorts the distinct values, on disk if need be. [`approx_quantiles`](Self::approx_quantiles) is far
    /// faster.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).quantiles([0.0, 0.5]).wait()?, Some(vec![1.0, 2.5]));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn quantiles(&self, ranks: impl IntoIterator<Item = f64>) -> Action<Option<Vec<f64>>> {
        let ranks = Ranks::new(ranks);
        let checked = self.clone().refusing(ranks.mistake());
        if let Some(driver) = checked.on_driver() {
            return driver.action("quantiles", move |records, room| {
                Ok(ranks.of_unsorted(room.collect(records.map(Sortable::new))?))
            });
        }
        let pairs = checked.key_by(|_| ()).shuffle_partitions(1);
        pairs.per_key().quantiles_as("quantiles", ranks).values().first().called("quantiles")
    }

    /// Estimates of the [`quantiles`](Self::quantiles), in one pass, from a DDSketch. That takes about
    /// 1 KB for each power of ten that the records span.
    ///
    /// Each is within 1% of the true value, unless that lies between a negative record and a positive one.
    /// So they suit times taken and amounts, but not dates, which all lie within 1% of each other. They are
    /// exact for up to 128 records, and at the ranks 0 and 1.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let median = engine.range(0..100_001, 4).approx_quantiles([0.5]).wait()?.unwrap()[0];
    /// assert!((49_500.0..=50_500.0).contains(&median));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn approx_quantiles(
        &self,
        ranks: impl IntoIterator<Item = f64>,
    ) -> Action<Option<Vec<f64>>> {
        let ranks = Ranks::new(ranks);
        let sketch = self.clone().refusing(ranks.mistake()).summarize("approx_quantiles");
        sketch.map(move |sketch: QuantileSketch| sketch.quantiles(&ranks))
    }
}

impl<T: Key, P: Pipe<Item = T>> Dataset<T, P> {
    /// How many distinct records there are.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..100, 3).map(|n| n % 7).count_distinct().wait()?, 7);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count_distinct(&self) -> Action<u64> {
        match self.on_driver() {
            Some(driver) => driver.action("count_distinct", |records, room| {
                Ok(room.count_each(records)?.len() as u64)
            }),
            None => self.clone().distinct().count().called("count_distinct"),
        }
    }

    /// An estimate of how many distinct records there are, with no shuffle, from a HyperLogLog sketch of 16 KB.
    ///
    /// It is exact up to 512, and beyond that has a standard error of 0.8%. Records are told apart by their `Hash`
    /// alone.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert!(engine.range(0..100_000, 4).approx_count_distinct().wait()?.abs_diff(100_000) < 3000);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn approx_count_distinct(&self) -> Action<u64> {
        self.summarize("approx_count_distinct").map(|sketch: DistinctSketch| sketch.count())
    }
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    #[track_caller]
    fn summarize<S: Summary<T>>(&self, action: &'static str) -> Action<S> {
        if let Some(driver) = self.on_driver() {
            return driver.action(action, |records, _| Ok(S::of(records)));
        }
        let merge_all = |parts: Vec<S>| {
            let mut all = S::default();
            parts.into_iter().for_each(|part| all.merge(part));
            all
        };
        self.two_level(action, |pipe, task, partition| S::of(pipe.open(task, partition)), merge_all)
    }
}
