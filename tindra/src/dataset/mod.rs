//! Datasets. Each operator makes an untyped node for the scheduler and a typed pipe for the tasks.

mod actions;
mod answers;
mod broadcast_joins;
mod by_ref;
mod cache;
mod checkpoint;
mod combiners;
mod held;
mod joins;
mod keyed;
mod merge;
mod narrow;
mod outside;
mod pair;
mod parallelize;
mod partitions;
mod random;
mod reductions;
mod sorting;
mod sources;
mod user_fn;

use std::fmt;
use std::marker::PhantomData;

use tindra_lineage::Failure;

pub(crate) use self::actions::ActionSite;
pub use self::by_ref::Tally;
pub(crate) use self::by_ref::reduced_by_ref;
pub(crate) use self::combiners::Reduce;
pub(crate) use self::keyed::by_key;
pub(crate) use self::outside::{Fetched, OnDriver};
pub(crate) use self::pair::Pair;
pub(crate) use self::random::{SAMPLE_LOTS, by_lot};
pub(crate) use self::reductions::keep_top;
pub(crate) use self::user_fn::UserFn;
use self::user_fn::partition_output;
use crate::DatasetId;
use crate::error::invalid;
use crate::graph::{Boxed, Explanation, Meta, Pipe};
use crate::reuse::{call, value_digest};
use crate::status::DatasetInfo;

/// A lazy, partitioned collection of `T`. Cheap to clone: it is a recipe, and holds no records.
///
/// Operators return a new dataset and run nothing; an [`Action`](crate::Action) does. They cannot
/// fail either: a mistake in the recipe is reported by the first action.
///
/// `P` is the chain of narrow operators so far, which compiles to one loop, as an iterator's does.
/// Write `Dataset<T, impl Pipe<Item = T>>` in a signature, or call [`boxed`](Self::boxed) for a
/// plain `Dataset<T>`, which a loop or a struct field needs.
#[must_use = "a dataset does nothing until an action runs"]
pub struct Dataset<T, P = Boxed<T>> {
    pub(crate) meta: Meta,
    pub(crate) pipe: P,
    records: PhantomData<fn() -> T>,
}

impl<T, P> Dataset<T, P> {
    pub(crate) fn new(meta: Meta, pipe: P) -> Self {
        Self { meta, pipe, records: PhantomData }
    }

    /// Makes every action fail with `mistake`, if there is one.
    pub(crate) fn refusing(mut self, mistake: Option<String>) -> Self {
        if let Some(mistake) = mistake {
            let operator = Some(self.meta.node.to_string());
            self.meta.refuse(Failure { operator, ..invalid(mistake) });
        }
        self
    }

    /// Its id, as events show it.
    pub fn id(&self) -> DatasetId {
        self.meta.node.id().into()
    }

    /// How many partitions it has, and so how many tasks compute it.
    pub fn partitions(&self) -> usize {
        call::looks_at(self.meta.node.partitions())
    }

    /// Names it, and its clones, in plans, events and errors.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let evens = engine.range(0..10, 2).filter(|n| n % 2 == 0).name("evens");
    /// assert!(evens.explain().to_string().contains(r#"filter "evens" at"#));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn name(self, name: impl AsRef<str>) -> Self {
        self.meta.node.set_name(name.as_ref().into());
        self
    }

    /// Promises that a source or an async map gives the same records for as long as `version` is the
    /// same. A [durable](crate::durable) job may then reuse what it has made of them; without this, it
    /// does so only to resume.
    ///
    /// Call it straight after [`from_fn`](crate::Engine::from_fn), `read_from`, `read_from_async`, an
    /// async map or [`indeterminate`](Self::indeterminate). Elsewhere every action fails.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let rates = engine.from_fn(1, |_| Ok([1.08, 0.86])).version("2026-12-01");
    /// assert_eq!(rates.count().wait()?, 2);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn version(self, version: impl fmt::Display) -> Self {
        let is_unknown = self.meta.has_unknown_content;
        // Outside its plan it is too late, since the dataset may have been named already.
        if let Some(provenance) = self.meta.provenance.as_ref().filter(|_| call::is_durable()) {
            provenance.set_version(value_digest(&version.to_string()));
        }
        let mistake = "`version` belongs straight after a source of your own or an async map";
        self.refusing((!is_unknown).then(|| mistake.into()))
    }

    /// Sets how many partitions the next operator that may shuffle makes. It carries through `map`,
    /// `filter` and the like, and does not change a shuffle that comes before it.
    ///
    /// Without this, it takes the partitioner of its largest partitioned input, unless another
    /// input has at least ten times as many partitions. Otherwise it hashes into as many partitions
    /// as its largest input has.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.range(0..100, 8).map(|n| (n % 3, n)).shuffle_partitions(2).reduce_by_key(|a, b| a + b);
    /// assert_eq!(sums.partitions(), 2);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn shuffle_partitions(mut self, partitions: usize) -> Self {
        self.meta.shuffle_partitions = Some(partitions);
        self
    }

    /// Describes it as events do, whether or not a job has used it.
    ///
    /// ```
    /// use tindra::status::PartitionerInfo;
    ///
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.range(0..9, 4).map(|n| (n % 2, n)).reduce_by_key(|a, b| a + b);
    /// assert_eq!(sums.info().partitioner(), Some(PartitionerInfo::Hash));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn info(&self) -> DatasetInfo {
        call::looks_at(self.meta.node.partitions());
        DatasetInfo::new(&self.meta.node, self.meta.node.is_cached())
    }

    /// Describes the stages that an action on it would have, without running anything.
    pub fn explain(&self) -> Explanation {
        Explanation::of(&self.meta)
    }
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Forgets the type of the chain. Records cross this point in batches, at a few nanoseconds each.
    ///
    /// One stage may chain up to 100,000 operators.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let mut numbers = engine.range(0..3, 1).boxed();
    /// for _ in 0..1000 {
    ///     numbers = numbers.map(|n| n + 1).boxed();
    /// }
    /// assert_eq!(numbers.collect().wait()?, [1000, 1001, 1002]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn boxed(self) -> Dataset<T> {
        Dataset::new(self.meta, self.pipe.boxed())
    }
}

impl<T, P: Clone> Clone for Dataset<T, P> {
    fn clone(&self) -> Self {
        Self::new(self.meta.clone(), self.pipe.clone())
    }
}

impl<T, P> fmt::Debug for Dataset<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("operator", &self.meta.node)
            .field("partitions", &self.partitions())
            .finish()
    }
}
