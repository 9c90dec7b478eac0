//! Actions on a cluster's dataset that the driver calls outside any plan.
//!
//! Workers have only the code that a plan builds. So a plan builds, with its dataset, the jobs that
//! suit any type of record. Other actions need more of the type, such as `Ord` or `Display`, and no
//! worker can know that it has it. For those the records come to the driver.

use std::any::Any;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::vec;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use itertools::Itertools;
use tindra_lineage::Failure;
use tindra_store::{Background, BlockError, Purpose, Reservation, heap_bytes};

use super::Dataset;
use super::held::Held;
use crate::graph::{Meta, Need, Operator, Origin, Outline, Source};
use crate::job::{Gathered, Job, Kept, Runner, TOO_LARGE, lost_result};
use crate::{Action, Data, Error, Key};

/// The jobs that a plan builds with its dataset.
pub(super) struct PlanJobs<T> {
    pub(super) count: Job<u64>,
    pub(super) collect: Job<Gathered<T>>,
    pub(super) take: Job<Gathered<T>>,
    pub(super) store: Job<Kept<T>>,
}

/// One partition, on the driver.
pub(crate) struct Fetched<T>(Box<dyn Iterator<Item = Result<Vec<T>, BlockError>> + Send>);

/// Gives a `Vec<Fetched<T>>`. Its type is forgotten, so that what waits for it is compiled once.
type Fetch = Arc<dyn Fn(Runner) -> BoxFuture<'static, Result<Anything, Error>> + Send + Sync>;
type Anything = Box<dyn Any + Send>;
type AnyWork = Box<dyn FnOnce(Anything, &Runner) -> Result<Anything, Box<Failure>> + Send>;
/// Boxed, or every `count` and `collect` in a program would compile an action for the driver too.
type Work<T, O> =
    Box<dyn FnOnce(&mut dyn Iterator<Item = T>, &mut Room) -> Result<O, Box<Failure>> + Send>;

/// A dataset whose action must run on the driver.
pub(crate) struct OnDriver<T> {
    meta: Meta,
    fetch: Fetch,
    records: PhantomData<fn() -> T>,
}

/// Counts what an action on the driver keeps of the records.
pub(crate) struct Room {
    runner: Runner,
    memory: Reservation,
    bytes: usize,
}

impl<T: Data> Dataset<T> {
    /// Builds, within a plan, what is to be usable outside it.
    pub(crate) fn export(&mut self) {
        let (count, collect) = (self.count_job(), self.collect_job());
        let jobs = PlanJobs { count, collect, take: self.take_job(), store: self.store_job() };
        let store = jobs.store.clone();
        let fetch: Fetch = Arc::new(move |runner| {
            let store = store.clone();
            async move { Ok(Fetched::<T>::each(store.node.partitions(), &runner.run(&store).await?)) }
                .boxed()
        });
        let (jobs, fetch) = (Some(Arc::new(jobs) as _), Some(Arc::new(fetch) as _));
        self.meta.origin = Some(Origin { source: None, jobs, fetch });
    }
}

pub(super) fn origin_of_checkpoint<T: Data>(outline: Outline, held: Arc<Held<T>>) -> Origin {
    let source = Some(Source::Checkpoint(outline, Need::Endpoint(held.clone())));
    let fetch: Fetch = Arc::new(move |_| {
        std::future::ready(Ok(Fetched::each(outline.partitions, held.blocks()))).boxed()
    });
    Origin { source, jobs: None, fetch: Some(Arc::new(fetch)) }
}

impl<T: 'static, P> Dataset<T, P> {
    pub(super) fn plan_jobs(&self) -> Option<&PlanJobs<T>> {
        self.meta.origin.as_ref()?.jobs.as_ref()?.downcast_ref()
    }

    /// `Some` if this is a cluster's driver, and the dataset came from a plan or is a checkpoint.
    pub(crate) fn on_driver(&self) -> Option<OnDriver<T>> {
        self.meta.core.backend.driver()?;
        let fetch: &Fetch = self.meta.origin.as_ref()?.fetch.as_ref()?.downcast_ref()?;
        Some(OnDriver { meta: self.meta.clone(), fetch: Arc::clone(fetch), records: PhantomData })
    }

    /// The same, for an action that the workers can run if a plan built its job.
    pub(super) fn on_driver_unless_planned(&self) -> Option<OnDriver<T>> {
        self.on_driver().filter(|_| self.plan_jobs().is_none())
    }
}

impl<T: Send + 'static> OnDriver<T> {
    /// Puts before each record the next of the `marks` of its partition.
    pub(super) fn marked<M: Iterator<Item = u64> + Send + 'static>(
        self,
        marks: impl Fn(usize) -> M + Copy + Send + Sync + 'static,
    ) -> OnDriver<(u64, T)> {
        let mark = move |(partition, Fetched::<T>(batches))| {
            let mut marks = marks(partition);
            let marked = batches.map_ok(move |batch| {
                batch.into_iter().zip(&mut marks).map(|(record, mark)| (mark, record)).collect()
            });
            Fetched(Box::new(marked))
        };
        let fetch: Fetch = Arc::new(move |runner| {
            let fetching = (self.fetch)(runner);
            async move {
                let partitions = typed::<Vec<Fetched<T>>>(fetching.await?);
                Ok(Box::new(partitions.into_iter().enumerate().map(mark).collect_vec()) as Anything)
            }
            .boxed()
        });
        OnDriver { meta: self.meta, fetch, records: PhantomData }
    }

    /// The action that gives `work` all the records, in order.
    #[track_caller]
    pub(crate) fn action<O: Send + 'static>(
        self,
        name: &'static str,
        work: impl FnOnce(&mut dyn Iterator<Item = T>, &mut Room) -> Result<O, Box<Failure>>
        + Send
        + 'static,
    ) -> Action<O> {
        self.boxed_action(name, Box::new(work))
    }

    #[track_caller]
    fn boxed_action<O: Send + 'static>(self, name: &'static str, work: Work<T, O>) -> Action<O> {
        let read_all = move |partitions: Anything, runner: &Runner| {
            let (mut room, mut records) =
                (Room::new(runner), Reading::new(typed(partitions), runner));
            let output = work(&mut records, &mut room);
            records.outcome?;
            Ok(Box::new(output?) as Anything)
        };
        any_action(self.meta, self.fetch, name, Box::new(read_all)).convert(typed)
    }

    /// `body` is given the partitions, and a job with no tasks whose handler can work on them.
    #[track_caller]
    pub(crate) fn by_partition<O: Send + 'static, F>(
        self,
        name: &'static str,
        body: impl FnOnce(Runner, Vec<Fetched<T>>, Job<()>) -> F + Send + 'static,
    ) -> Action<O>
    where
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        fetching(self.meta, self.fetch, name, |runner, all, no_tasks| {
            body(runner, typed(all), no_tasks)
        })
    }
}

fn typed<T: 'static>(anything: Anything) -> T {
    *anything.downcast().expect("it is taken as the type that it was made as")
}

#[track_caller]
fn any_action(meta: Meta, fetch: Fetch, name: &'static str, work: AnyWork) -> Action<Anything> {
    fetching(meta, fetch, name, move |runner, partitions, no_tasks| async move {
        let reader = runner.clone();
        runner.run_then(&no_tasks, move |_| work(partitions, &reader)).await
    })
}

#[track_caller]
fn fetching<O: Send + 'static, F: Future<Output = Result<O, Error>> + Send + 'static>(
    meta: Meta,
    fetch: Fetch,
    name: &'static str,
    body: impl FnOnce(Runner, Anything, Job<()>) -> F + Send + 'static,
) -> Action<O> {
    let no_tasks = Operator::new(&meta.core, name, 0).build().job(name, |_, _| ());
    let mut action = Action::new(&meta, name, move |runner| async move {
        let partitions = fetch(runner.preparing("fetch to the driver", None)).await?;
        body(runner, partitions, no_tasks).await
    });
    action.meta.origin = meta.origin;
    action
}

impl<T: Data> Fetched<T> {
    /// A list of each of so many `partitions`, from all their `blocks` in order.
    fn each(partitions: usize, blocks: &[Kept<T>]) -> Anything {
        let mut blocks = blocks.iter().peekable();
        let next = |partition| {
            let own = blocks.peeking_take_while(|kept| kept.partition == partition);
            Self(Box::new(
                own.map(|kept| kept.block.read_all()).collect_vec().into_iter().flatten(),
            ))
        };
        Box::new((0..partitions).map(next).collect_vec())
    }
}

impl<T> Fetched<T> {
    /// Gives `work` the records. If they end early, as when the action is cancelled, this fails.
    pub(crate) fn read<O>(
        self,
        runner: &Runner,
        work: impl FnOnce(&mut dyn Iterator<Item = T>) -> Result<O, Box<Failure>>,
    ) -> Result<O, Box<Failure>> {
        let mut records = Reading::new(vec![self], runner);
        let output = work(&mut records);
        records.outcome.and(output)
    }
}

/// The records of some partitions, which end early if there is a failure.
struct Reading<'a, T> {
    partitions: Vec<Fetched<T>>,
    current: usize,
    batch: vec::IntoIter<T>,
    runner: &'a Runner,
    outcome: Result<(), Box<Failure>>,
}

impl<'a, T> Reading<'a, T> {
    fn new(partitions: Vec<Fetched<T>>, runner: &'a Runner) -> Self {
        Self { partitions, current: 0, batch: Vec::new().into_iter(), runner, outcome: Ok(()) }
    }
}

impl<T> Iterator for Reading<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        while self.batch.len() == 0 && self.current < self.partitions.len() && self.outcome.is_ok()
        {
            match (self.partitions[self.current].0.next(), self.runner.check()) {
                (None, _) => self.current += 1,
                (_, Err(failure)) => self.outcome = Err(failure),
                (Some(Err(error)), _) => self.outcome = Err(lost_result(error)),
                (Some(Ok(batch)), _) => self.batch = batch.into_iter(),
            }
        }
        self.batch.next()
    }
}

impl Room {
    fn new(runner: &Runner) -> Self {
        Self {
            runner: runner.clone(),
            memory: runner.account().reserve(Purpose::Required),
            bytes: 0,
        }
    }

    /// Fails if there is no room for so many bytes in all.
    pub(super) fn hold(&mut self, bytes: usize) -> Result<(), Box<Failure>> {
        self.bytes = bytes;
        self.runner.core().executor.store().require(&mut self.memory, bytes, TOO_LARGE, &Background)
    }

    fn keep<V: Data>(&mut self, value: V) -> Result<V, Box<Failure>> {
        self.hold(self.bytes + size_of::<V>() + heap_bytes(&value)).map(|()| value)
    }

    pub(crate) fn collect<V: Data>(
        &mut self,
        values: impl Iterator<Item = V>,
    ) -> Result<Vec<V>, Box<Failure>> {
        let mut all = Vec::new();
        for value in values {
            all.push(self.keep(value)?);
        }
        Ok(all)
    }

    /// How often each of `keys` comes.
    pub(crate) fn count_each<K: Key>(
        &mut self,
        keys: impl Iterator<Item = K>,
    ) -> Result<HashMap<K, u64>, Box<Failure>> {
        let mut counts = HashMap::new();
        for key in keys {
            match counts.get_mut(&key) {
                Some(count) => *count += 1,
                None => {
                    // While a table doubles, it has three and a half places for each entry.
                    self.bytes += 3 * (size_of::<(K, u64)>() + 1);
                    counts.extend([self.keep((key, 1))?]);
                }
            }
        }
        Ok(counts)
    }
}
