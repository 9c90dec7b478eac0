//! Operators that choose records by chance. Each partition has a generator of its own.

use std::cmp::Ordering;
use std::iter;

use tindra_executor::Task;
use tindra_lineage::Determinism;

use super::Dataset;
use crate::Data;
use crate::graph::{Pipe, pipe};
use crate::reuse::Content;
use crate::shuffle::hash;

/// The purpose of the lots that choose a sample of fixed size, wherever they are drawn.
pub(crate) const SAMPLE_LOTS: &str = "draw";

pub(crate) fn by_lot<T>(a: &(u64, T), b: &(u64, T)) -> Ordering {
    a.0.cmp(&b.0)
}

fn generator(seed: u64, partition: usize) -> fastrand::Rng {
    fastrand::Rng::with_seed(hash(&(seed, partition)))
}

/// A random number for each record of a partition, for one `purpose`. Those of another are unrelated,
/// or with one seed the records that `sample` kept would all draw low lots.
pub(super) fn lots(
    purpose: &str,
    seed: u64,
    partition: usize,
) -> impl Iterator<Item = u64> + use<> {
    let mut random = generator(hash(&(purpose, seed)), partition);
    iter::repeat_with(move || random.u64(..))
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Keeps each record with probability `fraction`, from 0 to 1. The same seed and the same input
    /// in the same order give the same sample.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let tenth = engine.range(0..10_000, 4).sample(0.1, 7).count().wait()?;
    /// assert!((900..1100).contains(&tenth));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sample(self, fraction: f64, seed: u64) -> Dataset<T, impl Pipe<Item = T>> {
        let operator = self
            .meta
            .then_keeping_keys("sample")
            .order_sensitive()
            .content(Content::InputsAndPosition);
        let meta = operator
            .require((0.0..=1.0).contains(&fraction), || {
                format!("the fraction {fraction} is not from 0 to 1")
            })
            .build();
        let parent = self.pipe;
        let open = move |task: &Task, partition| {
            let mut random = generator(seed, partition);
            parent.open(task, partition).filter(move |_| random.f64() < fraction)
        };
        Dataset::new(meta, pipe(open))
    }

    /// Puts a random number before each record.
    #[track_caller]
    pub(crate) fn with_lots(
        self,
        name: &'static str,
        seed: u64,
    ) -> Dataset<(u64, T), impl Pipe<Item = (u64, T)>> {
        let operator = self.meta.then_keeping_keys(name).order_sensitive();
        let (meta, parent) = (operator.content(Content::InputsAndPosition).build(), self.pipe);
        let open = move |task: &Task, partition| {
            lots(name, seed, partition).zip(parent.open(task, partition))
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Splits the records at random into one dataset for each of `weights`, with sizes roughly in those proportions.
    /// The same seed and the same input in the same order give the same split.
    ///
    /// Every record is in exactly one of them. To ensure that, an input whose order may change, such as one that
    /// follows a shuffle, is computed by the first action and stored, as by [`checkpoint`](Self::checkpoint). Any other
    /// input is computed again for each of the datasets, unless it is cached.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let parts = engine.range(0..1000, 4).random_split([0.8, 0.2], 7);
    /// let (training, test) = (parts[0].count().wait()?, parts[1].count().wait()?);
    /// assert!(training + test == 1000 && (150..250).contains(&test));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn random_split(
        self,
        weights: impl IntoIterator<Item = f64>,
        seed: u64,
    ) -> Vec<Dataset<T>> {
        let weights = Vec::from_iter(weights);
        let total: f64 = weights.iter().sum();
        let is_valid = weights.iter().all(|weight| *weight >= 0.0) && total.is_normal();
        let is_steady = self.meta.node.determinism() == Determinism::Determinate;
        let drawn = self.with_lots("draw_parts", seed).boxed();
        let drawn = if is_steady { drawn } else { drawn.into_costly() }.for_reading(weights.len());
        let (mut parts, mut before) = (Vec::new(), 0.0);
        for weight in &weights {
            let meta = drawn.meta.then_keeping_keys("random_split").require(is_valid, || {
                format!("the weights {weights:?} must be finite, none negative, and not all zero")
            });
            // The last with any weight ends at exactly 1, since `total` was added up in the same order.
            let chances = before / total..(before + weight) / total;
            before += weight;
            let parent = drawn.pipe.clone();
            let open = move |task: &Task, partition| {
                let chances = chances.clone();
                parent.open(task, partition).filter_map(move |(lot, record)| {
                    chances.contains(&((lot >> 11) as f64 / (1_u64 << 53) as f64)).then_some(record)
                })
            };
            parts.push(Dataset::new(meta.build(), pipe(open)).boxed());
        }
        parts
    }
}
