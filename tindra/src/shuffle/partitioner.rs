//! The rules by which a user can place keys.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use tindra_lineage::{Failure, FailureKind, Partitioning};

use super::Target;

/// A rule that says which partition each key goes to. See [`Dataset::partition_by`](crate::Dataset::partition_by).
///
/// Two datasets that have the same partitioner can be joined with no further shuffle.
pub struct Partitioner<K>(pub(crate) Target<K>);

impl<K> Partitioner<K> {
    /// Places each key by its hash, as operators by key do by default. All such partitioners with the same number of
    /// partitions count as the same.
    ///
    /// ```
    /// # use tindra::Partitioner;
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.parallelize([(1_u64, ()), (1, ())], 2).partition_by(Partitioner::hash(4));
    /// let sizes = pairs.write_shuffles().wait()?.remove(0);
    /// assert_eq!(sizes.len(), 4);
    /// assert!(sizes.contains(&2)); // equal keys are together
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn hash(partitions: usize) -> Self {
        Self(Target::by_hash(partitions))
    }

    /// Places each key in the partition that `place` returns. If that is not less than `partitions`, the job fails with
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// It counts as the same only as its own clones, so clone one partitioner for both sides of a join.
    ///
    /// ```
    /// # use tindra::Partitioner;
    /// # let engine = tindra::Engine::new()?;
    /// let by_tens = Partitioner::custom(2, |key: &u64| *key as usize / 10);
    /// let pairs = engine.parallelize([(15_u64, ()), (3, ())], 1).partition_by(by_tens);
    /// assert_eq!(pairs.collect().wait()?, [(3, ()), (15, ())]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn custom(partitions: usize, place: impl Fn(&K) -> usize + Send + Sync + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let partitioning =
            Partitioning::Custom { partitions, id: NEXT_ID.fetch_add(1, Ordering::Relaxed) };
        Self(Target::located(partitioning, move |task, key| match place(key) {
            partition if partition < partitions => partition,
            partition => {
                let message = format!(
                    "a custom partitioner returned {partition}, but has only {partitions} partitions"
                );
                task.fail(Failure::new(FailureKind::InvalidJob, message));
                0
            }
        }))
    }
}

impl<K> Clone for Partitioner<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Partitioner<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.partitioning.fmt(f)
    }
}
