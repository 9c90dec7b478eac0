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

    /// Calls it for each of `records`, and gives all that it returns.
    pub(crate) fn flat_map<O: Iterator, I: IntoIterator>(
        self: &Arc<Self>,
        task: &Task,
        records: O,
    ) -> impl Iterator<Item = I::Item> + use<F, O, I>
    where
        F: Fn(O::Item) -> I,
    {
        FlatMap {
            outer: records,
            inner: None::<I::IntoIter>,
            f: Arc::clone(self),
            task: task.clone(),
        }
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

/// Unlike the standard one, it can be stopped within one record's output, which may be endless.
struct FlatMap<O, I, F> {
    outer: O,
    inner: Option<I>,
    f: Arc<UserFn<F>>,
    task: Task,
}

impl<O: Iterator, I: IntoIterator, F: Fn(O::Item) -> I> Iterator for FlatMap<O, I::IntoIter, F> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        while !self.task.should_stop() {
            if let Some(record) =
                self.inner.as_mut().and_then(|inner| self.f.call(|_| inner.next()))
            {
                return Some(record);
            }
            self.inner = None;
            let record = self.outer.next()?;
            self.inner = Some(self.f.call(|f| f(record).into_iter()));
        }
        None
    }

    #[inline]
    fn fold<B, G: FnMut(B, I::Item) -> B>(self, start: B, mut step: G) -> B {
        let Self { outer, inner, f, task } = self;
        let mut drain = |total, mut inner: I::IntoIter| {
            iter::from_fn(|| if task.should_stop() { None } else { f.call(|_| inner.next()) })
                .fold(total, &mut step)
        };
        let start = inner.into_iter().fold(start, &mut drain);
        outer.fold(start, |total, record| drain(total, f.call(|f| f(record).into_iter())))
    }
}
