//! The code of a result stage.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use tindra_executor::{Task, TaskCode};
use tindra_lineage::{CodeId, Node};
use tindra_scheduler_actor::dag::Goal;
use tindra_store::vault::ParcelReader;

use super::durable::Durable;
use super::results::{JobResult, deliver};
use crate::context::{Core, Registration};
use crate::reuse::{Memo, Provenance, ResultStage, ShapeOf, Site, Visit, Work};

type Compute<R> = dyn Fn(&Task, usize) -> R + Send + Sync;
/// Computes or loads a task's result, and delivers it.
type Run = dyn Fn(&Task, Option<Visit>) + Send + Sync;
type Check<R> = dyn Fn(&Task, &R) -> bool + Send + Sync;

/// What to compute for each partition of a dataset. It holds no results, so it can run many times.
pub(crate) struct Job<R> {
    any: AnyJob,
    result: PhantomData<fn() -> R>,
}

/// All of a job but the type of its results, so that what runs it is compiled once.
#[derive(Clone)]
pub(crate) struct AnyJob {
    pub(crate) id: CodeId,
    pub(crate) node: Arc<Node>,
    allows_shares: bool,
    pub(super) record_limit: Option<u64>,
    pub(super) durable: Option<Arc<Durable>>,
    _code: Arc<dyn TaskCode>,
}

/// What a state folder must know of a job. A name alone stands for one that only returns its results.
pub(crate) struct JobKind<R> {
    pub(crate) name: &'static str,
    work: Work,
    still_holds: Option<Box<Check<R>>>,
}

impl<R> From<&'static str> for JobKind<R> {
    fn from(name: &'static str) -> Self {
        Self { name, work: Work::Plain, still_holds: None }
    }
}

impl<R> JobKind<R> {
    /// One whose tasks are skipped only when their run is resumed.
    pub(crate) fn with_effects(name: &'static str) -> Self {
        Self { work: Work::WithEffects, ..name.into() }
    }

    /// One whose tasks use their partitions' numbers.
    pub(crate) fn by_position(name: &'static str) -> Self {
        Self { work: Work::ByPosition, ..name.into() }
    }

    /// Has a stored result used only if what it tells of is still there.
    pub(crate) fn checked_by(
        self,
        check: impl Fn(&Task, &R) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { still_holds: Some(Box::new(check)), ..self }
    }
}

struct Code {
    run: Box<Run>,
    memo: Option<Arc<Memo>>,
    _registration: Registration,
}

impl<R: JobResult> Job<R> {
    pub(crate) fn new(
        core: &Arc<Core>,
        dataset: (&Arc<Node>, &Option<Arc<Provenance>>),
        JobKind { name, work, still_holds }: JobKind<R>,
        compute: Box<Compute<R>>,
    ) -> Self {
        let run = move |task: &Task, visit| {
            let compute = || compute(task, task.assignment().partition as usize);
            let result = match visit {
                Some(visit) if cfg!(feature = "durable") => {
                    recall(task, visit, still_holds.as_deref(), compute)
                }
                _ => compute(),
            };
            if !task.is_stopped()
                && let Err(failure) = deliver(task, result)
            {
                task.fail(failure);
            }
        };
        let any = AnyJob::new(core, dataset, (name, work, R::SHAPE), Box::new(run));
        Self { any, result: PhantomData }
    }

    /// Lets a large partition give several results in a row, each for a share of its records.
    pub(crate) fn in_shares(mut self) -> Self {
        self.any.allows_shares = true;
        self
    }

    /// Tells the tasks that only so many records of each partition are wanted.
    pub(crate) fn limited_to(mut self, records: usize) -> Self {
        self.any.record_limit = Some(records as u64);
        self
    }
}

fn recall<R: JobResult>(
    task: &Task,
    visit: Visit,
    still_holds: Option<&Check<R>>,
    compute: impl FnOnce() -> R,
) -> R {
    let holds = |result: &R| still_holds.is_none_or(|check| check(task, result));
    let mut read = |parcel: &mut ParcelReader, _| Ok(Some(R::load(task, parcel)?).filter(holds));
    let (mut result, stamp) =
        visit.recall_or(&mut read, compute, |result, parcel| result.store(task, parcel));
    result.set_stamp(stamp);
    result
}

impl AnyJob {
    fn new(
        core: &Arc<Core>,
        (node, provenance): (&Arc<Node>, &Option<Arc<Provenance>>),
        (name, work, shape): (&'static str, Work, ShapeOf),
        run: Box<Run>,
    ) -> Self {
        let (id, memo) = (CodeId(core.next_id()), Memo::of(core, node));
        let stage = Site::next(name).zip(memo.clone());
        let stage = stage.map(|(site, memo)| ResultStage { site, memo, code: id, shape, work });
        let durable = provenance.clone().map(|dataset| Arc::new(Durable { dataset, stage }));
        let code = Arc::new_cyclic(|this: &Weak<Code>| Code {
            run,
            memo,
            _registration: core.register_code(id, this.clone()),
        });
        Self {
            id,
            node: Arc::clone(node),
            allows_shares: false,
            record_limit: None,
            durable,
            _code: code,
        }
    }

    pub(super) fn goal(&self, partitions: Vec<u32>, irrevocable: bool) -> Goal {
        let Self { id: code, allows_shares, record_limit, .. } = *self;
        Goal::Results { code, partitions, irrevocable, allows_shares, record_limit }
    }
}

impl TaskCode for Code {
    fn run(&self, task: &Task) {
        (self.run)(task, self.memo.as_ref().and_then(|memo| memo.visit(task)));
    }
}

impl<R> Deref for Job<R> {
    type Target = AnyJob;

    fn deref(&self) -> &AnyJob {
        &self.any
    }
}

impl<R> Clone for Job<R> {
    fn clone(&self) -> Self {
        Self { any: self.any.clone(), result: PhantomData }
    }
}
