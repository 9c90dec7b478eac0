//! Narrow operators with more than one input.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::Itertools;
use tindra_executor::Task;
use tindra_lineage::Mapping;

use super::cache::store;
use super::{Dataset, UserFn, partition_output};
use crate::context::Core;
use crate::graph::{Batches, Boxed, Operator, Pipe, Records, pipe};
use crate::{Data, Engine, TaskContext};

impl Engine {
    /// All the records of all `datasets`, as [`Dataset::union`] gives those of two.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let days = (0..3).map(|day| engine.range(day..day + 1, 1));
    /// assert_eq!(engine.union(days).collect().wait()?, [0, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn union<T: Send + 'static, P: Pipe<Item = T>>(
        &self,
        datasets: impl IntoIterator<Item = Dataset<T, P>>,
    ) -> Dataset<T> {
        union(self.core(), datasets.into_iter().map(Dataset::boxed).collect())
    }
}

#[track_caller]
fn union<T: Send + 'static>(core: &Arc<Core>, mut inputs: Vec<Dataset<T>>) -> Dataset<T> {
    inputs.retain(|input| input.meta.node.partitions() > 0 || input.meta.flaw.is_some());
    let pipes: Arc<[_]> = inputs.iter().map(|input| input.pipe.clone()).collect();
    if let Ok(Some(partitioning)) =
        inputs.iter().map(|input| input.meta.node.partitioning()).all_equal_value()
    {
        let operator = Operator::new(core, "union", partitioning.partitions())
            .partitioned_like(&inputs[0].meta);
        let meta = inputs
            .iter()
            .fold(operator, |operator, input| operator.narrow(&input.meta, Mapping::OneToOne))
            .build();
        let open = move |task: &Task, partition| {
            let (pipes, task) = (Arc::clone(&pipes), task.clone());
            Batches::new(
                (0..pipes.len()).flat_map(move |input| pipes[input].batches(&task, partition)),
            )
        };
        return Dataset::new(meta, Boxed::new(open));
    }
    let (mut starts, mut total) = (Vec::new(), 0);
    for input in &inputs {
        starts.push(total);
        total += input.meta.node.partitions();
    }
    let edges = inputs.iter().zip(&starts);
    let advice = "if a loop doubles them, call `shuffle_partitions` after the union";
    let meta = edges
        .fold(
            Operator::new(core, "union", total).advising(advice).by_record(),
            |operator, (input, start)| operator.narrow(&input.meta, Mapping::Offset(*start)),
        )
        .build();
    let open = move |task: &Task, partition: usize| {
        let input = starts.partition_point(|start| *start <= partition) - 1;
        pipes[input].batches(task, partition - starts[input])
    };
    Dataset::new(meta, Boxed::new(open))
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// All the records of this dataset and of `other`, duplicates included, with no shuffle. For many datasets, use
    /// [`Engine::union`].
    ///
    /// It has the partitions of this dataset, and then those of `other`. But if both have the same partitioner, that is
    /// kept, and each partition has the records of the same one of both.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..2, 1).union(engine.range(1..3, 1)).collect().wait()?, [0, 1, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn union(self, other: Dataset<T, impl Pipe<Item = T>>) -> Dataset<T> {
        union(&Arc::clone(&self.meta.core), vec![self.boxed(), other.boxed()])
    }

    /// Pairs every record of this dataset with every record of `other`.
    ///
    /// It has a partition for each pair of partitions, so each input is computed once for each partition of the other.
    /// [Cache](Self::cache) an input that is costly.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let pairs = engine.range(0..2, 1).cartesian(engine.parallelize(['a', 'b'], 1));
    /// assert_eq!(pairs.collect().wait()?, [(0, 'a'), (0, 'b'), (1, 'a'), (1, 'b')]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn cartesian<U: Data>(
        self,
        other: Dataset<U, impl Pipe<Item = U>>,
    ) -> Dataset<(T, U), impl Pipe<Item = (T, U)>>
    where
        T: Clone,
    {
        let (rows, columns) = (self.meta.node.partitions(), other.meta.node.partitions());
        let (left, right) = (self.for_reading(columns), other.for_reading(rows));
        let meta = Operator::new(&left.meta.core, "cartesian", rows.saturating_mul(columns))
            .narrow(&left.meta, Mapping::Row(columns))
            .narrow(&right.meta, Mapping::Column)
            .build();
        let (left, right) = (left.pipe, right.pipe);
        let open = move |task: &Task, partition: usize| {
            let rows = left.open(task, partition / columns);
            let (right, task, stored) = (right.clone(), task.clone(), OnceCell::new());
            rows.flat_map(move |row| {
                let block = stored.get_or_init(|| store(&right, &task, partition % columns));
                Batches::new(task.read_back_batches(block.read_all()))
                    .records(&task)
                    .map(move |column| (row.clone(), column))
            })
        };
        Dataset::new(meta, pipe(open))
    }

    /// Calls `f` with partition 0 of this dataset and of `other`, then with partition 1 of both, and so on. If their
    /// numbers of partitions differ, actions fail with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (low, high) = (engine.range(0..2, 2), engine.range(5..7, 2));
    /// let zipped = low.zip_partitions(high, |_task, low, high| low.zip(high));
    /// assert_eq!(zipped.collect().wait()?, [(0, 5), (1, 6)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_partitions<U, V, I>(
        self,
        other: Dataset<U, impl Pipe<Item = U>>,
        f: impl Fn(TaskContext, Records<T>, Records<U>) -> I + Send + Sync + 'static,
    ) -> Dataset<V, impl Pipe<Item = V>>
    where
        U: Send + 'static,
        V: Send + 'static,
        I: IntoIterator<Item = V> + 'static,
    {
        let counts = (self.meta.node.partitions(), other.meta.node.partitions());
        let mismatch = || {
            format!(
                "its inputs have {} and {} partitions, but need the same number",
                counts.0, counts.1
            )
        };
        let meta = self
            .meta
            .then("zip_partitions")
            .narrow(&other.meta, Mapping::OneToOne)
            .require(counts.0 == counts.1, mismatch)
            .build();
        let (left, right, f) = (self.pipe, other.pipe, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let (left, right) =
                (Records::open(&left, task, partition), Records::open(&right, task, partition));
            let context = f.context(task, partition);
            partition_output(context.clone(), f.call(|f| f(context, left, right).into_iter()))
        };
        Dataset::new(meta, pipe(open))
    }
}
