//! A closure of the user's, tied to its operator so that a panic in it names its source line.

use std::iter;
use std::sync::Arc;

use tindra_executor::{Task, with_blame};
use tindra_lineage::Node;

use crate::graph::Meta;
use crate::{BoxError, TaskContext};

pub(crate) struct UserFn<F> {
    function: F,
    node: Arc<Node>,
}

impl<F> UserFn<F> {
    pub(crate) fn new(meta: &Meta, function: F) -> Arc<Self> {
        Arc::new(Self { function, node: Arc::clone(&meta.node) })
    }

    #[inline(always)]
    pub(crate) fn call<R>(&self, call: impl FnOnce(&F) -> R) -> R {
        with_blame(&self.node, || call(&self.function))
    }

    pub(crate) fn context(&self, task: &Task, partition: usize) -> TaskContext {
        TaskContext::new(task, &self.node, partition)
    }

    pub(crate) fn fail(&self, task: &Task, error: BoxError) {
        task.fail_with(Some(self.node.to_string()), error.to_string(), error);
    }
}

/// Runs an iterator that user code returned for a partition, which may be lazy and endless.
pub(crate) fn partition_output<I: Iterator>(
    context: TaskContext,
    mut records: I,
) -> impl Iterator<Item = I::Item> + use<I> {
    iter::from_fn(move || {
        if context.is_cancelled() {
            return None;
        }
        let record = with_blame(context.node(), || records.next());
        if record.is_none() {
            context.finish();
        }
        record
    })
}
