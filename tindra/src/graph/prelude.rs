//! Preludes: values that an operator needs from a job of their own, such as a sort's bounds.
//!
//! The first action that needs one runs its job and pins the value, so that a task computed again
//! sees the same. Actions that race may each run the job; none then depends on another's fate.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use tindra_executor::Task;
use tindra_executor::remote::EndpointId;
use tindra_lineage::{Failure, Node};

use super::{DriverValue, Meta, Portable};
use crate::Error;
use crate::deep::Deep;
use crate::job::{Job, JobResult, Runner};

/// A value that tasks can read once their dataset has been made to [need](Self::needed_by) it.
pub(crate) struct Prelude<V> {
    value: Arc<DriverValue<V>>,
    preparation: Preparation,
}

/// A job that the first action on a dataset runs before its own.
#[derive(Clone)]
pub(crate) struct Preparation {
    step: Arc<Step>,
    flaw: Option<Arc<Failure>>,
}

struct Step {
    /// Higher than those of the steps that it needs.
    id: u64,
    name: &'static str,
    needed_by: OnceLock<Weak<Node>>,
    /// `None` once the value is pinned, so that the job's lineage can go.
    work: Mutex<Option<Arc<Deep<Work>>>>,
}

struct Work {
    /// What its job runs on.
    input: Arc<Node>,
    first: Preludes,
    run: Box<Run>,
}

type Run = dyn Fn(Runner) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

impl<V: Portable> Prelude<V> {
    /// The value is `finish` of the results of `job`, which runs on `input`.
    pub(crate) fn new<R: JobResult>(
        name: &'static str,
        input: &Meta,
        job: Job<R>,
        finish: impl Fn(Vec<R>) -> Result<V, Box<Failure>> + Send + Sync + 'static,
    ) -> Self {
        let value = DriverValue::new(&input.core);
        let (finish, pinned) = (Arc::new(finish), Arc::clone(&value));
        let run = move |runner: Runner| -> BoxFuture<'static, _> {
            let (job, finish, pinned) = (job.clone(), Arc::clone(&finish), Arc::clone(&pinned));
            Box::pin(async move {
                runner
                    .run_then(&job, move |parts| finish(parts).map(|value| _ = pinned.set(value)))
                    .await
            })
        };
        Self { preparation: Preparation::new(name, value.id, input, Box::new(run)), value }
    }

    /// Makes every action on `dataset`, and on whatever is derived from it, run this first.
    pub(crate) fn needed_by(&self, dataset: &mut Meta) {
        self.helps(dataset);
        dataset.provenance.as_ref().inspect(|it| it.depends_on(self.value.content()));
    }

    /// The same, for a value that makes no difference to the records of `dataset`.
    pub(crate) fn helps(&self, dataset: &mut Meta) {
        self.preparation.needed_by(dataset);
    }

    /// Returns the value, or fails the task.
    #[inline]
    pub(crate) fn get(&self, task: &Task) -> Option<&V> {
        self.value.get(task)
    }

    /// The value, if this process has it.
    #[inline]
    pub(crate) fn peek(&self) -> Option<&V> {
        self.value.peek()
    }
}

impl<V> Clone for Prelude<V> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), preparation: self.preparation.clone() }
    }
}

impl Preparation {
    /// `run` runs one job on `input`, and leaves what tasks need at the new endpoint `id`.
    pub(crate) fn new(name: &'static str, id: EndpointId, input: &Meta, run: Box<Run>) -> Self {
        let (node, first) = (Arc::clone(&input.node), input.preludes.clone());
        let work = Deep::new(Work { input: node, first, run });
        let work = Mutex::new(Some(Arc::new(work)));
        let step = Step { id: id.0, name, needed_by: OnceLock::new(), work };
        Self { step: Arc::new(step), flaw: input.flaw.clone() }
    }

    /// Makes every action on `dataset`, and on whatever is derived from it, run this first.
    pub(crate) fn needed_by(&self, dataset: &mut Meta) {
        self.step.needed_by.get_or_init(|| Arc::downgrade(&dataset.node));
        // Those that this one runs first need not be listed again, which keeps a chain of sorts linear.
        let first = self.step.work().map(|work| work.first.clone()).unwrap_or_default();
        let covered: HashSet<_> = first.steps().map(Arc::as_ptr).collect();
        let others = dataset.preludes.steps().filter(|step| !covered.contains(&Arc::as_ptr(step)));
        dataset.preludes = Preludes(Some(others.chain([&self.step]).cloned().collect()));
        dataset.flaw = dataset.flaw.take().or_else(|| self.flaw.clone());
    }
}

impl Step {
    fn work(&self) -> Option<Arc<Deep<Work>>> {
        self.work.lock().clone()
    }

    fn dataset(&self) -> Option<Arc<Node>> {
        self.needed_by.get()?.upgrade()
    }
}

/// The preludes that a dataset needs. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Preludes(Option<Arc<[Arc<Step>]>>);

impl Preludes {
    fn steps(&self) -> std::slice::Iter<'_, Arc<Step>> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    /// All that any of `inputs` needs.
    pub(crate) fn of<'a>(inputs: impl Iterator<Item = &'a Preludes>) -> Self {
        match inputs.filter(|input| input.0.is_some()).at_most_one() {
            Ok(only) => only.cloned().unwrap_or_default(),
            Err(several) => {
                let pending = several.flat_map(Self::steps).filter(|step| step.work().is_some());
                Self(Some(pending.unique_by(|step| Arc::as_ptr(step)).cloned().collect()))
            }
        }
    }

    /// Those that have not run yet, each after the ones that it needs.
    fn pending(&self) -> Vec<Arc<Step>> {
        let (mut pending, mut seen) = (Vec::new(), HashSet::new());
        let mut todo: Vec<_> = self.steps().cloned().collect();
        while let Some(step) = todo.pop() {
            if let Some(work) = step.work().filter(|_| seen.insert(step.id)) {
                todo.extend(work.first.steps().cloned());
                pending.push(step);
            }
        }
        pending.sort_unstable_by_key(|step| step.id);
        pending
    }

    /// The name and the dataset of each that has not run yet.
    pub(crate) fn describe(&self) -> Vec<(&'static str, Arc<Node>)> {
        self.pending().iter().filter_map(|step| Some((step.name, step.dataset()?))).collect()
    }

    /// What the job of each that has not run yet runs on.
    pub(crate) fn inputs(&self) -> Vec<Arc<Node>> {
        self.pending().iter().filter_map(|step| Some(Arc::clone(&step.work()?.input))).collect()
    }

    /// Runs those that have not run yet. Boxed, since every queued action would otherwise have room for it.
    pub(crate) fn resolve<'a>(&'a self, runner: &'a Runner) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            for step in self.pending() {
                if let Some(work) = step.work() {
                    (work.run)(runner.preparing(step.name, step.dataset())).await?;
                    step.work.lock().take();
                }
            }
            Ok(())
        })
    }
}
