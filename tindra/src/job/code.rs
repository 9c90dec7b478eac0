//! The code of a result stage.

use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use tindra_executor::{Task, TaskCode};
use tindra_lineage::{CodeId, Node};
use tindra_scheduler_actor::dag::Goal;

use super::results::{JobResult, deliver};
use crate::context::{Core, Registration};

/// What to compute for each partition of a dataset. It holds no results, so it can run many times.
pub(crate) struct Job<R> {
    pub(crate) id: CodeId,
    pub(crate) node: Arc<Node>,
    allows_shares: bool,
    record_limit: Option<u64>,
    code: Arc<dyn TaskCode>,
    result: PhantomData<fn() -> R>,
}

struct Code<F> {
    compute: F,
    _registration: Registration,
}

impl<R: JobResult> Job<R> {
    pub(crate) fn new(
        core: &Arc<Core>,
        node: &Arc<Node>,
        compute: impl Fn(&Task, usize) -> R + Send + Sync + 'static,
    ) -> Self {
        let id = CodeId(core.next_id());
        let code = Arc::new_cyclic(|this: &Weak<Code<_>>| Code {
            compute,
            _registration: core.register_code(id, this.clone()),
        });
        let node = Arc::clone(node);
        Self { id, node, allows_shares: false, record_limit: None, code, result: PhantomData }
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

impl<R: JobResult, F: Fn(&Task, usize) -> R + Send + Sync> TaskCode for Code<F> {
    fn run(&self, task: &Task) {
        let result = (self.compute)(task, task.assignment().partition as usize);
        if !task.is_stopped() {
            deliver(task, result).unwrap_or_else(|failure| task.fail(failure));
        }
    }
}

impl<R> Clone for Job<R> {
    fn clone(&self) -> Self {
        Self { node: Arc::clone(&self.node), code: Arc::clone(&self.code), ..*self }
    }
}
