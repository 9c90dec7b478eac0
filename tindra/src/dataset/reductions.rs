//! Actions that fold each partition in its task, and then the partitions' results in order.

use std::cmp::{self, Ordering};
use std::convert::Infallible;
use std::iter::Sum;
use std::mem::needs_drop;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_store::{Growth, Purpose, heap_bytes, measure, tighten};

use super::Dataset;
use super::random::{SAMPLE_LOTS, by_lot, lots};
use crate::graph::Pipe;
use crate::job::{Job, TOO_LARGE};
use crate::{Action, Data};

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Folds the records of each partition into a copy of `zero` with `add`, and then joins the partitions' results, in
    /// order, with `merge`.
    ///
    /// The running value stays in memory. If it outgrows half of the memory budget, the job fails with
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory). One task folds each partition, however large;
    /// [`fold`](Self::fold) and [`reduce`](Self::reduce) can divide a large one among several.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let add = |(count, sum), n| (count + 1, sum + n);
    /// let totals = engine.range(1..5, 2).aggregate((0, 0), add, |a, b| (a.0 + b.0, a.1 + b.1));
    /// assert_eq!(totals.wait()?, (4, 10));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        zero: A,
        add: impl Fn(A, T) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Action<A> {
        let job = self.fold_job("aggregate", zero.clone(), add);
        self.then_merge("aggregate", job, |parts| parts.into_iter().reduce(merge).unwrap_or(zero))
    }

    #[track_caller]
    fn fold_job<A: Data>(
        &self,
        action: &'static str,
        zero: A,
        add: impl Fn(A, T) -> A + Send + Sync + 'static,
    ) -> Job<A> {
        self.job(action, move |pipe, task, partition| {
            fold_within_budget(task, pipe.open(task, partition), zero.clone(), &add)
        })
    }

    /// Gives `finish` what `each` makes of every partition, or of every share of a large one, in order.
    #[track_caller]
    pub(crate) fn two_level<R: Data, O: Send + 'static>(
        &self,
        action: &'static str,
        each: impl Fn(&P, &Task, usize) -> R + Send + Sync + 'static,
        finish: impl FnOnce(Vec<R>) -> O + Send + 'static,
    ) -> Action<O> {
        self.then_merge(action, self.job(action, each).in_shares(), finish)
    }

    #[track_caller]
    fn then_merge<R: Data, O: Send + 'static>(
        &self,
        action: &'static str,
        job: Job<R>,
        finish: impl FnOnce(Vec<R>) -> O + Send + 'static,
    ) -> Action<O> {
        Action::new(&self.meta, action, move |runner| async move {
            runner.run_then(&job, |parts| Ok(finish(parts))).await
        })
    }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Merges all records with `f`, which must be associative. `None` if there are none.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).reduce(|a, b| a * b).wait()?, Some(24));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce(&self, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Action<Option<T>> {
        self.reduce_all_as("reduce", f)
    }

    /// Like [`reduce`](Self::reduce), but starts from `zero`. Every task starts from a copy, so merging it in must
    /// change nothing: 0 for a sum, or 1 for a product.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).fold(1, |a, b| a * b).wait()?, 24);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn fold(&self, zero: T, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Action<T> {
        let (add, merge) = super::keyed::duplicate(f);
        let job = self.fold_job("fold", zero.clone(), move |a, b| add(a, b)).in_shares();
        self.then_merge("fold", job, move |parts| parts.into_iter().reduce(&*merge).unwrap_or(zero))
    }

    /// The sum of the records, as `Iterator::sum` gives it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).sum().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Action<T>
    where
        T: Sum,
    {
        if let Some(driver) = self.on_driver() {
            return driver.action("sum", |records, _| Ok(records.sum()));
        }
        self.two_level(
            "sum",
            |pipe, task, partition| pipe.open(task, partition).sum::<T>(),
            |parts| parts.into_iter().sum(),
        )
    }

    /// The least record, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).min().wait()?, Some(1));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min(&self) -> Action<Option<T>>
    where
        T: Ord,
    {
        match self.on_driver() {
            Some(driver) => driver.action("min", |records, _| Ok(records.min())),
            None => self.reduce_all_as("min", T::min),
        }
    }

    /// The least record by `compare`, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([2.0, 0.5], 2).min_by(f64::total_cmp).wait()?, Some(0.5));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by(
        &self,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Action<Option<T>> {
        self.reduce_all_as("min_by", move |a, b| cmp::min_by(a, b, &compare))
    }

    /// The greatest record by `compare`, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([2.0, 0.5], 2).max_by(f64::total_cmp).wait()?, Some(2.0));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max_by(
        &self,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Action<Option<T>> {
        self.reduce_all_as("max_by", move |a, b| cmp::max_by(a, b, &compare))
    }

    /// The record with the least key, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(3..7, 2).min_by_key(|n| n % 5).wait()?, Some(5));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by_key<K: Ord>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Action<Option<T>> {
        self.reduce_all_as("min_by_key", move |a, b| cmp::min_by_key(a, b, &key))
    }

    /// The record with the greatest key, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(3..7, 2).max_by_key(|n| n % 5).wait()?, Some(4));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max_by_key<K: Ord>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Action<Option<T>> {
        self.reduce_all_as("max_by_key", move |a, b| cmp::max_by_key(a, b, &key))
    }

    /// The greatest record, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(1..5, 3).max().wait()?, Some(4));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn max(&self) -> Action<Option<T>>
    where
        T: Ord,
    {
        match self.on_driver() {
            Some(driver) => driver.action("max", |records, _| Ok(records.max())),
            None => self.reduce_all_as("max", T::max),
        }
    }

    /// The `n` greatest records, greatest first.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10, 3).top(2).wait()?, [9, 8]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top(&self, n: usize) -> Action<Vec<T>>
    where
        T: Ord,
    {
        match self.on_driver() {
            Some(driver) => driver.action("top", move |records, room| {
                top(records, n, T::cmp, |bytes| room.hold(bytes))
            }),
            None => self.top_as("top", n, T::cmp),
        }
    }

    /// `n` of the records, or all if there are no more, each as likely as any other and in random
    /// order. The same seed and the same input in the same order give the same sample.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10_000, 4).take_sample(5, 7).wait()?.len(), 5);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn take_sample(&self, n: usize, seed: u64) -> Action<Vec<T>> {
        let drawn = match self.on_driver() {
            Some(driver) => driver
                .marked(move |partition| lots(SAMPLE_LOTS, seed, partition))
                .action("take_sample", move |records, room| {
                    top(records, n, by_lot, |bytes| room.hold(bytes))
                }),
            None => self.clone().with_lots(SAMPLE_LOTS, seed).top_as("take_sample", n, by_lot),
        };
        drawn.map(|drawn| drawn.into_iter().map(|(_, record)| record).collect())
    }

    /// The `n` records for which `key` is greatest, greatest first. Of equal ones, the earlier goes first.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10, 3).top_by_key(3, |n| n % 5).wait()?, [4, 9, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by_key<K: Ord>(
        &self,
        n: usize,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Action<Vec<T>> {
        self.top_as("top_by_key", n, move |a, b| key(a).cmp(&key(b)))
    }

    /// The `n` greatest records by `compare`, greatest first. Of equal ones, the earlier goes first.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([0.5, 2.5, 1.5], 2).top_by(2, f64::total_cmp).wait()?, [2.5, 1.5]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by(
        &self,
        n: usize,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Action<Vec<T>> {
        self.top_as("top_by", n, compare)
    }

    #[track_caller]
    fn reduce_all_as(
        &self,
        action: &'static str,
        f: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Action<Option<T>> {
        let (each, merge) = super::keyed::duplicate(f);
        self.two_level(
            action,
            move |pipe, task, partition| {
                let mut records = pipe.open(task, partition);
                records.next().map(|first| fold_within_budget(task, records, first, &*each))
            },
            move |parts| parts.into_iter().flatten().reduce(&*merge),
        )
    }

    #[track_caller]
    fn top_as(
        &self,
        action: &'static str,
        n: usize,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Action<Vec<T>> {
        let compare = Arc::new(compare);
        let for_tasks = Arc::clone(&compare);
        let each = move |pipe: &P, task: &Task, partition| {
            let mut memory = task.account().reserve(Purpose::Required);
            let check = |bytes| {
                task.require(&mut memory, bytes, TOO_LARGE);
                Ok::<_, Infallible>(())
            };
            let Ok(best) = top(pipe.open(task, partition), n, &*for_tasks, check);
            task.try_codec(&best);
            best
        };
        self.two_level(action, each, move |parts| {
            let mut best = parts.into_iter().flatten().collect();
            keep_top(&mut best, n, &*compare);
            best
        })
    }
}

/// Folds `records`, and fails the task as soon as the running value cannot fit.
#[inline]
fn fold_within_budget<T, A: Data>(
    task: &Task,
    records: impl Iterator<Item = T>,
    start: A,
    add: impl Fn(A, T) -> A,
) -> A {
    if !needs_drop::<A>() {
        return records.fold(start, add);
    }
    let (mut growth, mut memory) = (Growth::default(), task.account().reserve(Purpose::Required));
    growth.add(measure(&start));
    records.fold(start, |value, record| {
        let mut value = growth.fold(value, 0, |value| add(value, record));
        // No job fails on an estimate.
        if growth.is_stale(0) || growth.heap() > memory.bytes() {
            growth.remeasure([&mut value].into_iter());
            task.require(&mut memory, growth.heap(), TOO_LARGE);
            memory.covers(growth.heap() / 8 * 9);
        }
        value
    })
}

/// Leaves the `n` greatest, greatest first. Of equal ones, the earlier goes first.
pub(crate) fn keep_top<T>(best: &mut Vec<T>, n: usize, compare: impl Fn(&T, &T) -> Ordering) {
    best.sort_by(|a, b| compare(b, a));
    best.truncate(n);
}

/// `hold` hears how many bytes the candidates take.
fn top<T: Data, E>(
    records: impl Iterator<Item = T>,
    n: usize,
    compare: impl Fn(&T, &T) -> Ordering,
    mut hold: impl FnMut(usize) -> Result<(), E>,
) -> Result<Vec<T>, E> {
    let size = |record: &T| size_of::<T>() + heap_bytes(record);
    let (mut best, mut bytes, mut trimmed, mut held) = (Vec::new(), 0, false, Ok(()));
    records.for_each(|mut record| {
        if n == 0 || held.is_err() || (trimmed && compare(&record, &best[n - 1]).is_le()) {
            return;
        }
        bytes += size_of::<T>() + tighten(&mut record).heap;
        held = hold(bytes);
        best.push(record);
        if best.len() / 2 >= n {
            keep_top(&mut best, n, &compare);
            (bytes, trimmed) = (best.iter().map(size).sum(), true);
        }
    });
    keep_top(&mut best, n, &compare);
    held.map(|()| best)
}
