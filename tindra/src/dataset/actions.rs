//! Actions that bring records back, or run something for each partition.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::{Dependency, FailureKind, Node, Partitioning};
use tindra_scheduler_actor::backend::{Inputs, MapOutput, MapOutputs};
use tindra_store::BlockError;

use super::Dataset;
use crate::context::Core;
use crate::error::invalid;
use crate::graph::{Pipe, Records};
use crate::job::{Gathered, Job, JobKind, JobResult, Runner, lost_result};
use crate::shuffle::{Layout, hash};
use crate::{Action, BoxError, Data, Error, Key, RecordStream, TaskContext};

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// How many records there are.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..10, 3).count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count(&self) -> Action<u64> {
        if let Some(driver) = self.on_driver_unless_planned() {
            return driver.action("count", |records, _| Ok(records.count() as u64));
        }
        let job = self.count_job();
        Action::new(&self.meta, "count", async move |runner: Runner| {
            Ok(runner.run(&job).await?.into_iter().sum())
        })
        .exported_by(&self.meta)
    }

    /// Calls `f` for each record, on several threads at once. If a task is retried, `f` sees its records again.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (sender, seen) = std::sync::mpsc::channel();
    /// engine.range(1..4, 2).for_each(move |n| sender.send(n).unwrap()).wait()?;
    /// assert_eq!(seen.try_iter().sum::<u64>(), 6);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each(&self, f: impl Fn(T) + Send + Sync + 'static) -> Action<()> {
        let job = self
            .job(JobKind::with_effects("for_each"), move |pipe, task, partition| {
                pipe.open(task, partition).for_each(&f)
            })
            .in_shares();
        Action::new(&self.meta, "for_each", async move |runner: Runner| {
            runner.run(&job).await.map(drop)
        })
    }

    /// Calls `f` with the records of each partition. **`begin; insert all; commit` in here can commit half a
    /// partition**: use [`write_to`](Self::write_to), which commits all of a job once or none of it.
    ///
    /// If the input fails or the job is cancelled, the iterator just ends, and a retry calls `f` with the same records
    /// again. So if `f` has a side effect, prepare it where no reader looks, and ask [`TaskContext::claim_commit`]
    /// before making it final. That covers one partition: the job may still fail, and if the task fails afterwards, its
    /// next attempt may commit again.
    ///
    /// An `Err` from `f` fails the task.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (sender, saved) = std::sync::mpsc::channel();
    /// let save = engine.range(0..10, 2).for_each_partition(move |task, numbers| {
    ///     let staged: Vec<u64> = numbers.collect();
    ///     if task.claim_commit() { Ok(sender.send(staged)?) } else { Ok(()) }
    /// });
    /// save.wait()?;
    /// assert_eq!(saved.try_iter().flatten().count(), 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each_partition(
        &self,
        f: impl Fn(TaskContext, Records<T>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Action<()> {
        let job = self.job_with_context("for_each_partition", move |context, records| {
            let task = context.inner_task().clone();
            f(context, records)
                .unwrap_or_else(|error| task.fail_with(None, error.to_string(), error));
        });
        Action::new(&self.meta, "for_each_partition", async move |runner: Runner| {
            runner.run(&job).await.map(drop)
        })
    }

    /// Runs `compute` on the chosen partitions, and hands each result to `on_result` as it comes, with its position in
    /// `partitions`.
    ///
    /// `on_result` is called once for each partition, one call at a time, on one of the engine's threads. If it fails,
    /// the job fails with [`HandlerFailed`](crate::ErrorKind::HandlerFailed). Choosing a partition that does not exist
    /// is [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (sender, sums) = std::sync::mpsc::channel();
    /// let on_result = move |position, sum| Ok(sender.send((position, sum))?);
    /// engine.range(0..8, 4).run_job([3], |_task, numbers| numbers.sum::<u64>(), on_result).wait()?;
    /// assert_eq!(sums.recv(), Ok((0, 6 + 7)));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn run_job<R: Data>(
        &self,
        partitions: impl IntoIterator<Item = usize>,
        compute: impl Fn(TaskContext, Records<T>) -> R + Send + Sync + 'static,
        mut on_result: impl FnMut(usize, R) -> Result<(), BoxError> + Send + 'static,
    ) -> Action<()> {
        let (job, count) = (self.job_with_context("run_job", compute), self.meta.node.partitions());
        let chosen: Result<Vec<_>, _> = partitions
            .into_iter()
            .map(|index| if index < count { Ok(index as u32) } else { Err(index) })
            .collect();
        let stray = chosen.as_ref().err().map(|index| {
            invalid(format!("there is no partition {index}: the dataset has {count}"))
        });
        let wanted = chosen.as_ref().map_or(0, Vec::len);
        let mut action = Action::new(&self.meta, "run_job", async move |runner: Runner| {
            let chores = runner.chores();
            let each = move |index, result| {
                on_result(index, result).map_err(|error| {
                    let message = format!("the result handler failed: {error}");
                    Box::new(chores.failure(FailureKind::HandlerFailed, message, error))
                })
            };
            runner.run_each(&job, chosen.unwrap_or_default(), each).await
        });
        if let Some(stray) = stray {
            action.meta.refuse(stray);
        }
        action.of_partitions(wanted)
    }

    /// Runs the job only as far as its last shuffles, so that later actions on this dataset start from there.
    ///
    /// The result has a list for each shuffle that the last stage reads, with the number of records that are bound for
    /// each partition. Use it to see whether keys are spread evenly.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let spread = engine.range(0..6, 1).repartition(2);
    /// assert_eq!(spread.write_shuffles().wait()?, [[3, 3]]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_shuffles(&self) -> Action<Vec<Vec<u64>>> {
        let (node, keep_alive) = (Arc::clone(&self.meta.node), self.pipe.clone());
        let provenance = self.meta.provenance.clone();
        let body = async move |runner: Runner| {
            let inputs = runner.write_shuffles(&node, provenance).await?;
            let core = Arc::clone(runner.core());
            let count = move || {
                let sizes = shuffle_sizes(&core, &node, &inputs);
                // The shuffles go with the last pipe that can read them.
                drop(keep_alive);
                sizes
            };
            Ok(runner.read_results(count).await?.map_err(lost_result)?)
        };
        Action::new(&self.meta, "write_shuffles", body).exported_by(&self.meta).of_partitions(0)
    }

    pub(crate) fn count_job(&self) -> Job<u64> {
        let pipe = self.pipe.clone();
        self.plan_jobs().map(|jobs| jobs.count.clone()).unwrap_or_else(|| {
            self.meta
                .job("count", move |task, partition| pipe.open(task, partition).count() as u64)
                .in_shares()
        })
    }

    /// A job that runs closures of the user's. A panic in one is laid at the action's line.
    #[track_caller]
    pub(crate) fn job<R: JobResult>(
        &self,
        action: impl Into<JobKind<R>>,
        compute: impl Fn(&P, &Task, usize) -> R + Send + Sync + 'static,
    ) -> Job<R> {
        let (pipe, kind) = (self.pipe.clone(), action.into());
        let culprit = ActionSite::of_caller(kind.name);
        self.meta.job(kind, move |task, partition| {
            tindra_executor::with_blame(&culprit, || compute(&pipe, task, partition))
        })
    }

    #[track_caller]
    fn job_with_context<R: Data>(
        &self,
        action: &'static str,
        compute: impl Fn(TaskContext, Records<T>) -> R + Send + Sync + 'static,
    ) -> Job<R> {
        let (life, node) = (Arc::new(()), Arc::clone(&self.meta.node));
        self.job(JobKind::with_effects(action), move |pipe, task, partition| {
            let context = TaskContext::owned_by(Some(Arc::clone(&life)), task, &node, partition);
            let result = compute(context.clone(), Records::open(pipe, task, partition));
            context.finish();
            result
        })
    }
}

/// For each of the shuffles that the last stage of `node` reads, the records of each reduce partition.
fn shuffle_sizes(
    core: &Core,
    node: &Arc<Node>,
    inputs: &Inputs,
) -> Result<Vec<Vec<u64>>, BlockError> {
    let last_stage =
        tindra_lineage::cut_stages(node).pop().expect("every lineage has a last stage");
    let mut widths = HashMap::new();
    for reader in &last_stage.members {
        for edge in reader.dependencies() {
            if let Dependency::Shuffle(_, shuffle) = edge {
                widths.insert(*shuffle, reader.partitions());
            }
        }
    }
    let sizes_of = |input: &Arc<MapOutputs>| {
        let width = widths[&input.shuffle];
        let (mut sizes, layout) = (vec![0; width], Layout::of(width));
        for (partition, MapOutput { task, .. }) in input.stored() {
            for (bucket, records) in
                core.backend.output_records(&core.executor, input.shuffle, partition, task)?
            {
                sizes[layout.partition_of(bucket)] += records;
            }
        }
        Ok(sizes)
    };
    inputs.iter().map(sizes_of).collect()
}

/// An action's name and source line, as an error shows them.
#[derive(Clone, Copy)]
pub(crate) struct ActionSite {
    action: &'static str,
    location: &'static Location<'static>,
}

impl ActionSite {
    #[track_caller]
    pub(crate) fn of_caller(action: &'static str) -> Self {
        Self { action, location: Location::caller() }
    }
}

impl std::fmt::Display for ActionSite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}:{}", self.action, self.location.file(), self.location.line())
    }
}

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Gathers all the records into a `Vec`, in order.
    ///
    /// If they take more than half of the engine's memory budget, the job fails with
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory); [`stream`](Self::stream) takes any number. While other jobs are
    /// gathering large results, the records wait on disk.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..3, 2).collect().wait()?, [0, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn collect(&self) -> Action<Vec<T>> {
        if let Some(driver) = self.on_driver_unless_planned() {
            return driver.action("collect", |records, room| room.collect(records));
        }
        let job = self.collect_job();
        let body = async move |runner: Runner| runner.join(runner.run(&job).await?).await;
        Action::new(&self.meta, "collect", body).exported_by(&self.meta)
    }

    /// The records as an async `Stream`, in order, however many there are.
    ///
    /// Partitions are computed a few at a time, each lot when you have read the one before, and wait on disk if need
    /// be. The action counts as running, and its timeout applies, until the stream ends or is dropped, even if you no
    /// longer poll it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let records = engine.range(0..3, 2).stream().wait()?;
    /// assert_eq!(records.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn stream(&self) -> Action<RecordStream<T>> {
        let job = self.store_job();
        Action::new(&self.meta, "stream", async move |runner: Runner| {
            Ok(RecordStream::new(runner, job))
        })
        .exported_by(&self.meta)
        .of_partitions(0)
    }

    /// The first `n` records, or all if there are fewer. It reads one partition, then the first 4, the first 16 and so
    /// on, until it has enough.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..u64::MAX, 8).take(2).wait()?, [0, 1]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, n: usize) -> Action<Vec<T>> {
        self.take_as("take", n)
    }

    /// The first record, if there is one.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(5..9, 2).first().wait()?, Some(5));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn first(&self) -> Action<Option<T>> {
        self.take_as("first", 1).map(|mut records| records.pop())
    }

    #[track_caller]
    fn take_as(&self, action: &'static str, n: usize) -> Action<Vec<T>> {
        if let Some(driver) = self.on_driver_unless_planned() {
            return driver.action(action, move |records, room| room.collect(records.take(n)));
        }
        let job = self.take_job().limited_to(n);
        Action::new(&self.meta, action, move |runner| take(runner, job, n)).exported_by(&self.meta)
    }

    pub(crate) fn collect_job(&self) -> Job<Gathered<T>> {
        let pipe = self.pipe.clone();
        self.plan_jobs().map(|jobs| jobs.collect.clone()).unwrap_or_else(|| {
            self.meta
                .job("collect", move |task, partition| {
                    Gathered::of(task, pipe.open(task, partition))
                })
                .in_shares()
        })
    }

    pub(super) fn take_job(&self) -> Job<Gathered<T>> {
        let pipe = self.pipe.clone();
        self.plan_jobs().map(|jobs| jobs.take.clone()).unwrap_or_else(|| {
            self.meta.job("take", move |task, partition| {
                let wanted = task.stage().record_limit.map_or(usize::MAX, |limit| limit as usize);
                Gathered::of(task, pipe.open(task, partition).take(wanted))
            })
        })
    }
}

impl<K: Key, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// How many pairs each key has, as a map in memory. For a lazy dataset of the counts, use
    /// [`per_key`](Self::per_key) and then `count`.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.range(0..5, 2).key_by(|n| n % 2).count_by_key().wait()?[&0], 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn count_by_key(&self) -> Action<HashMap<K, u64>> {
        if let Some(driver) = self.on_driver() {
            return driver
                .action("count_by_key", |pairs, room| room.count_each(pairs.map(|(key, _)| key)));
        }
        let ones = self.clone().finish_values(|_| 1_u64);
        let counts = ones.reduce_as("count_by_key", |a, b| a + b);
        let job = counts.collect_job();
        Action::new(&counts.meta, "count_by_key", async move |runner: Runner| {
            runner.run_then(&job, |parts| Ok(Gathered::join(parts)?.into_iter().collect())).await
        })
    }

    /// The values of one key. After an operator that places keys by hash, such as `reduce_by_key`, only that key's
    /// partition is computed. Otherwise all are.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let sums = engine.range(0..5, 2).key_by(|n| n % 2).reduce_by_key(|a, b| a + b).cache();
    /// assert_eq!(sums.lookup(1).wait()?, [4]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn lookup(&self, key: K) -> Action<Vec<V>>
    where
        V: Data,
    {
        if let Some(driver) = self.on_driver() {
            return driver.action("lookup", move |pairs, room| {
                room.collect(pairs.filter(|(own, _)| *own == key).map(|(_, value)| value))
            });
        }
        let partitions = match self.meta.node.partitioning() {
            Some(Partitioning::Hash { partitions: count @ 1.. }) => {
                let layout = Layout::of(count);
                vec![layout.partition_of(layout.by_hash(hash(&key))) as u32]
            }
            _ => (0..self.meta.node.partitions() as u32).collect(),
        };
        let job = self.job("lookup", move |pipe, task, partition| {
            let pairs = pipe.open(task, partition).filter(|(own, _)| *own == key);
            Gathered::of(task, pairs.map(|(_, value)| value))
        });
        let wanted = partitions.len();
        Action::new(&self.meta, "lookup", async move |runner: Runner| {
            let (parts, _) = runner.run_on(&job, partitions).await?;
            runner.join(parts).await
        })
        .of_partitions(wanted)
    }
}

async fn take<T: Data>(runner: Runner, job: Job<Gathered<T>>, n: usize) -> Result<Vec<T>, Error> {
    let (mut taken, mut scanned, mut earlier) = (Vec::new(), 0, None);
    while taken.len() < n && scanned < job.node.partitions() {
        let end = (4 * scanned).clamp(1, job.node.partitions());
        let (parts, generations) =
            runner.run_on(&job, (scanned as u32..end as u32).collect()).await?;
        // If lost input was computed again and may differ, the records so far do not fit with these.
        if earlier.take().is_some_and(|earlier| earlier != generations) {
            (taken, scanned) = (Vec::new(), 0);
            continue;
        }
        taken.extend(runner.join(parts).await?.into_iter().take(n - taken.len()));
        (scanned, earlier) = (end, Some(generations));
    }
    Ok(taken)
}
