//! The code of a result stage.

use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use tindra_executor::{Task, TaskCode};
use tindra_lineage::{CodeId, Node};
use tindra_scheduler_actor::dag::Goal;
use tindra_store::vault::ParcelReader;

use super::durable::Durable;
use super::results::{JobResult, deliver};
use crate::context::{Core, Registration};
use crate::reuse::{Memo, Provenance, ResultStage, Site, Work};

type Compute<R> = dyn Fn(&Task, usize) -> R + Send + Sync;
type Check<R> = dyn Fn(&Task, &R) -> bool + Send + Sync;

/// What to compute for each partition of a dataset. It holds no results, so it can run many times.
pub(crate) struct Job<R> {
    pub(crate) id: CodeId,
    pub(crate) node: Arc<Node>,
    allows_shares: bool,
    pub(super) record_limit: Option<u64>,
    pub(super) durable: Option<Arc<Durable>>,
    code: Arc<dyn TaskCode>,
    result: PhantomData<fn() -> R>,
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
    /// One whose tasks are passed over only when their run is resumed.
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

struct Code<R> {
    compute: Box<Compute<R>>,
    memo: Option<Arc<Memo>>,
    still_holds: Option<Box<Check<R>>>,
    _registration: Registration,
}

impl<R: JobResult> Job<R> {
    pub(crate) fn new(
        core: &Arc<Core>,
        (node, provenance): (&Arc<Node>, &Option<Arc<Provenance>>),
        JobKind { name, work, still_holds }: JobKind<R>,
        compute: Box<Compute<R>>,
    ) -> Self {
        let (id, memo) = (CodeId(core.next_id()), Memo::of(core, node));
        let stage = Site::next(name).zip(memo.clone());
        let stage =
            stage.map(|(site, memo)| ResultStage { site, memo, code: id, shape: R::SHAPE, work });
        let durable = provenance.clone().map(|dataset| Arc::new(Durable { dataset, stage }));
        let code = Arc::new_cyclic(|this: &Weak<Code<R>>| Code {
            compute,
            memo,
            still_holds,
            _registration: core.register_code(id, this.clone()),
        });
        let (node, result) = (Arc::clone(node), PhantomData);
        Self { id, node, allows_shares: false, record_limit: None, durable, code, result }
    }

    /// Lets a large partition give several results in a row, each for a share of its records.
    pub(crate) fn in_shares(self) -> Self {
        Self { allows_shares: true, ..self }
    }

    /// Tells the tasks that only so many records of each partition are wanted.
    pub(crate) fn limited_to(self, records: usize) -> Self {
        Self { record_limit: Some(records as u64), ..self }
    }

    pub(super) fn goal(&self, partitions: Vec<u32>, irrevocable: bool) -> Goal {
        let Self { id: code, allows_shares, record_limit, .. } = *self;
        Goal::Results { code, partitions, irrevocable, allows_shares, record_limit }
    }
}

impl<R: JobResult> Code<R> {
    fn result(&self, task: &Task) -> R {
        let compute = || (self.compute)(task, task.assignment().partition as usize);
        let Some(visit) = self.memo.as_ref().and_then(|memo| memo.visit(task)) else {
            return compute();
        };
        let holds = |result: &R| self.still_holds.as_ref().is_none_or(|check| check(task, result));
        let mut read =
            |parcel: &mut ParcelReader, _| Ok(Some(R::load(task, parcel)?).filter(holds));
        let (mut result, stamp) =
            visit.recall_or(&mut read, compute, |result, parcel| result.store(task, parcel));
        result.set_stamp(stamp);
        result
    }
}

impl<R: JobResult> TaskCode for Code<R> {
    fn run(&self, task: &Task) {
        let result = self.result(task);
        if !task.is_stopped() {
            deliver(task, result).unwrap_or_else(|failure| task.fail(failure));
        }
    }
}

impl<R> Clone for Job<R> {
    fn clone(&self) -> Self {
        let (node, code) = (Arc::clone(&self.node), Arc::clone(&self.code));
        Self { node, code, durable: self.durable.clone(), ..*self }
    }
}
