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
mod paced;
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

/// A lazy collection of records of type `T`, divided into partitions that are computed in parallel.
///
/// It is a recipe that holds no records, and is cheap to clone. An [`Engine`](crate::Engine) makes one from files,
/// values or a function; *operators* derive others from it, and an *action* runs the recipe for a result.
///
/// # Operators
///
/// These return a new dataset, or a builder of one, and run nothing. Those "by key" take records that are
/// `(key, value)` pairs.
///
/// - **Change each record:** [`map`](Self::map), [`try_map`](Self::try_map), [`flat_map`](Self::flat_map),
///   [`filter_map`](Self::filter_map), [`key_by`](Self::key_by), [`zip_with_index`](Self::zip_with_index)
/// - **Change each pair:** [`map_values`](Self::map_values), [`flat_map_values`](Self::flat_map_values),
///   [`keys`](Self::keys), [`values`](Self::values)
/// - **Keep some records:** [`filter`](Self::filter), [`distinct`](Self::distinct), [`sample`](Self::sample),
///   [`random_split`](Self::random_split)
/// - **Work on many at once:** [`batches`](Self::batches), [`map_partitions`](Self::map_partitions),
///   [`map_partitions_keeping_keys`](Self::map_partitions_keeping_keys)
/// - **Call a service:** [`map_async`](Self::map_async), [`try_map_async`](Self::try_map_async),
///   [`map_async_results`](Self::map_async_results)
/// - **Aggregate by key:** [`per_key`](Self::per_key) (counts, sums, means, top N and quantiles),
///   [`reduce_by_key`](Self::reduce_by_key), [`aggregate_by_key`](Self::aggregate_by_key),
///   [`combine_by_key`](Self::combine_by_key)
/// - **Aggregate with no pairs:** [`reduce_by_ref`](Self::reduce_by_ref), [`count_by_value`](Self::count_by_value)
/// - **Group by key:** [`groups`](Self::groups), [`cogroups`](Self::cogroups) (as streams of any size);
///   [`group_by_key`](Self::group_by_key), [`cogroup`](Self::cogroup) (as `Vec`s)
/// - **Join by key:** [`join`](Self::join), [`left_outer_join`](Self::left_outer_join),
///   [`right_outer_join`](Self::right_outer_join), [`full_outer_join`](Self::full_outer_join),
///   [`subtract_by_key`](Self::subtract_by_key)
/// - **Join with a small dataset:** [`broadcast_join`](Self::broadcast_join),
///   [`broadcast_left_outer_join`](Self::broadcast_left_outer_join),
///   [`broadcast_subtract_by_key`](Self::broadcast_subtract_by_key)
/// - **Combine two datasets:** [`union`](Self::union), [`intersection`](Self::intersection),
///   [`subtract`](Self::subtract), [`cartesian`](Self::cartesian), [`zip_partitions`](Self::zip_partitions)
/// - **Sort:** [`sort`](Self::sort), [`sorted_by_key`](Self::sorted_by_key); for pairs,
///   [`sort_by_key`](Self::sort_by_key), [`sort_by_key_descending`](Self::sort_by_key_descending)
/// - **Change the partitions:** [`repartition`](Self::repartition), [`coalesce`](Self::coalesce),
///   [`partition_by`](Self::partition_by), [`partition_by_range`](Self::partition_by_range),
///   [`shuffle_partitions`](Self::shuffle_partitions)
/// - **Keep records for later jobs:** [`cache`](Self::cache), [`cache_in`](Self::cache_in)
/// - **Count what passes:** [`accumulate`](Self::accumulate)
/// - **Tell the engine more:** [`name`](Self::name), [`indeterminate`](Self::indeterminate),
///   [`version`](Self::version), [`prefer_hosts`](Self::prefer_hosts)
/// - **Erase the type `P`:** [`boxed`](Self::boxed)
///
/// # Actions
///
/// These return an [`Action`](crate::Action), which runs when you `.await` it, block on it with
/// [`wait`](crate::Action::wait), or [`submit`](crate::Action::submit) it for a handle.
///
/// - **Get records:** [`collect`](Self::collect), [`stream`](Self::stream), [`take`](Self::take),
///   [`first`](Self::first), [`take_sample`](Self::take_sample), [`lookup`](Self::lookup)
/// - **Count:** [`count`](Self::count), [`count_by_key`](Self::count_by_key), [`count_distinct`](Self::count_distinct),
///   [`approx_count_distinct`](Self::approx_count_distinct)
/// - **Find the least or greatest:** [`min`](Self::min), [`min_by`](Self::min_by), [`min_by_key`](Self::min_by_key),
///   [`max`](Self::max), [`max_by`](Self::max_by), [`max_by_key`](Self::max_by_key), [`top`](Self::top),
///   [`top_by`](Self::top_by), [`top_by_key`](Self::top_by_key)
/// - **Take statistics:** [`sum`](Self::sum), [`mean`](Self::mean), [`stats`](Self::stats),
///   [`quantiles`](Self::quantiles), [`approx_quantiles`](Self::approx_quantiles)
/// - **Fold to one value:** [`reduce`](Self::reduce), [`fold`](Self::fold), [`aggregate`](Self::aggregate)
/// - **Write files:** [`write_lines`](Self::write_lines), [`write_csv`](Self::write_csv),
///   [`write_json_lines`](Self::write_json_lines), [`write_parquet`](Self::write_parquet); for a folder for each key,
///   call [`in_folders`](Self::in_folders) first
/// - **Write to a database or a service:** [`write_to`](Self::write_to), [`write_to_async`](Self::write_to_async)
/// - **Run your own code:** [`for_each`](Self::for_each), [`for_each_partition`](Self::for_each_partition),
///   [`run_job`](Self::run_job)
/// - **Compute ahead of later jobs:** [`checkpoint`](Self::checkpoint), [`write_shuffles`](Self::write_shuffles)
///
/// # Other methods
///
/// - **Inspect it:** [`explain`](Self::explain), [`partitions`](Self::partitions), [`id`](Self::id),
///   [`info`](Self::info)
/// - **Switch a cache off and on:** [`uncache`](Self::uncache), [`recache`](Self::recache)
/// - **Names to avoid:** for [`sort_by`](Self::sort_by) write `sorted_by_key`, for [`unpersist`](Self::unpersist) write
///   `uncache`, and for [`persist`](Self::persist) write `recache`. Only `cache` and `cache_in` start a cache.
///
/// # Example
///
/// ```
/// let engine = tindra::Engine::new()?;
/// let sales = [("quay", 2_u64), ("mill", 7), ("quay", 3)].map(|(shop, items)| (shop.to_owned(), items));
///
/// // Operators: nothing runs yet.
/// let totals = engine.parallelize(sales, 2).reduce_by_key(|a, b| a + b);
///
/// // Actions: each runs a job.
/// assert_eq!(totals.count().wait()?, 2);
/// assert_eq!(totals.lookup("quay".to_owned()).wait()?, [5]);
/// # Ok::<(), tindra::Error>(())
/// ```
///
/// # Rules
///
/// **Ownership.** Operators take the dataset by value, so clone it to use it twice. Actions borrow it. Closures run on
/// the engine's threads, and must be `Send + Sync + 'static`. Records that the engine shuffles, caches or returns must
/// be [`Data`](crate::Data), and keys must be [`Key`](crate::Key), or `Data + Ord` for a sort.
///
/// **Errors.** Operators do not fail. A mistake in the recipe, such as a batch size of zero, makes every action fail
/// with [`Invalid`](crate::ErrorKind::Invalid). A panic in an operator's closure, or an `Err` from `try_map`, fails the
/// job with [`TaskFailed`](crate::ErrorKind::TaskFailed).
///
/// **Closures may run more than once for a record.** Each action computes the dataset again, starting from the nearest
/// cache, checkpoint or finished shuffle. A sort reads its input twice, and a task may be retried. So count with
/// `accumulate` and write with `write_to`, where repeats do no harm.
///
/// **Partitions and tasks.** A *task* computes one partition on one thread, though a partition far larger than the rest
/// may be divided among several. The program that runs the action is the *driver*. Tasks run in it too, unless the
/// engine is on a cluster.
///
/// **Shuffles.** Operators such as `map` and `filter` are *narrow*: they need only the partition at hand. Operators by
/// key, sorts and `repartition` need a *shuffle*, which computes all of its input and moves each record to a new
/// partition before the next *stage* of the job can start. What does not fit in memory *spills* to disk.
///
/// **Partitioners.** After a shuffle by key, a dataset remembers the rule that placed its keys: its *partitioner*. The
/// next operator by key then needs no shuffle. `filter` and `map_values` keep the partitioner; `map` loses it, since it
/// could change the keys.
///
/// **The type `P`** is the chain of narrow operators so far, which compiles to one loop, as an iterator's does. Write
/// `Dataset<T, impl Pipe<Item = T>>` in a signature, or call [`boxed`](Self::boxed) for a plain `Dataset<T>`, which a
/// loop or a struct field needs.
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

    /// Gives it a name, which [`explain`](Self::explain), events and errors show. Its clones get the name too.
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

    /// Sets how many partitions come out of the next operator that may shuffle, such as a join or `reduce_by_key`. The
    /// setting carries through `map`, `filter` and the like, and does not change a shuffle that comes before it.
    ///
    /// By default, such an operator places keys as its largest input with a partitioner does, so that this input need
    /// not move. If no input has a partitioner, or another has at least ten times as many partitions, it hashes the
    /// keys into as many partitions as its largest input has.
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

    /// Describes the stages that an action on it would have, without running anything. Print the result to see where
    /// the shuffles are.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let stages = engine.range(0..8, 4).repartition(2).explain().to_string();
    /// assert!(stages.contains("stage 0: 4 tasks, shuffle map"));
    /// assert!(stages.contains("stage 1: 2 tasks, result, reads stage 0"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn explain(&self) -> Explanation {
        Explanation::of(&self.meta)
    }
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Erases the type of the chain of operators, so that a variable in a loop or a struct's field can hold the
    /// dataset. Records cross this point in batches, at a few nanoseconds each.
    ///
    /// One stage may chain up to 100,000 operators. Past that, actions fail with
    /// [`Invalid`](crate::ErrorKind::Invalid); call [`checkpoint`](Self::checkpoint) sooner.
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
