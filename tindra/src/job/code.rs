//! The code of a result stage.

use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use tindra_executor::{Task, TaskCode};
use tindra_lineage::{CodeId, Node};

use super::results::{JobResult, deliver};
use crate::context::{Core, Registration};

/// What to compute for each partition of a dataset. It holds no results, so it can run many times.
pub(crate) struct Job<R> {
    pub(crate) id: CodeId,
    pub(crate) node: Arc<Node>,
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
        Self { id, node: Arc::clone(node), code, result: PhantomData }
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
        Self {
            id: self.id,
            node: Arc::clone(&self.node),
            code: Arc::clone(&self.code),
            result: PhantomData,
        }
    }
}
