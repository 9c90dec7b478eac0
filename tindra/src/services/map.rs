//! The async operators.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use tindra_executor::Task;
use tindra_lineage::Determinism;

use super::failure::CallError;
use super::flight::CallSite;
use super::window::Window;
use super::{Calls, FailedCall};
use crate::graph::Batches;
use crate::reuse::{Content, Role, shape_of};
use crate::{BoxError, Data, Dataset, Pipe};

impl<T: Data, P: Pipe<Item = T>> Dataset<T, P> {
    /// Replaces each record with what an async call gives for it. Nothing is called until an action runs.
    ///
    /// Many calls are in flight at once, within a [`Limit`](super::Limit); `calls` is a reference to one, or [`Calls`]
    /// made from one. The answers keep the order of the records, unless the calls are [`unordered`](Calls::unordered).
    ///
    /// `call` is cloned for each record, so its future can own what it captures. Capture clients, which are cheap to
    /// clone, and put anything large in an `Arc`. For a call that takes many records, use [`batches`](Self::batches)
    /// first.
    ///
    /// Leave heavy computing to `map`: the CPU time that futures take is not shared fairly among
    /// [pools](crate::Action::pool).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let slowly_doubled = engine.range(0..3, 2).map_async(&engine.limit(), |n| async move {
    ///     tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    ///     2 * n
    /// });
    /// assert_eq!(slowly_doubled.collect().wait()?, [0, 2, 4]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map_async<U, C>(
        self,
        calls: impl Into<Calls>,
        call: impl FnOnce(T) -> C + Clone + Send + Sync + 'static,
    ) -> Dataset<U>
    where
        U: Data,
        C: Future<Output = U> + Send + 'static,
    {
        let call = |record| call(record).map(Ok::<U, Infallible>);
        self.call_each("map_async", calls.into(), call, |_, outcome| outcome)
    }

    /// As [`map_async`](Self::map_async), for a call that may fail. A record that has used up its
    /// [attempts](Calls::max_attempts) fails the task, and its error becomes the source of the job's.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let texts = engine.parallelize(["1", "x"].map(String::from), 1);
    /// let numbers = texts.try_map_async(&engine.limit(), |text| async move { text.parse::<u8>() });
    /// assert!(numbers.sum().wait().unwrap_err().message().contains("invalid digit"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map_async<U, E, C>(
        self,
        calls: impl Into<Calls>,
        call: impl FnOnce(T) -> C + Clone + Send + Sync + 'static,
    ) -> Dataset<U>
    where
        U: Data,
        E: Into<BoxError> + 'static,
        C: Future<Output = Result<U, E>> + Send + 'static,
    {
        self.call_each("try_map_async", calls.into(), call, |_, outcome| outcome)
    }

    /// As [`try_map_async`](Self::try_map_async), but a record that has used up its attempts comes
    /// out as an `Err`, and the job goes on. A panic still fails the task.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let texts = engine.parallelize(["1", "x"].map(String::from), 1);
    /// let parsed = texts.map_async_results(&engine.limit(), |text| async move { text.parse::<u8>() });
    /// let failed = parsed.filter_map(Result::err).map(|failed| failed.into_record());
    /// assert_eq!(failed.collect().wait()?, ["x"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map_async_results<U, E, C>(
        self,
        calls: impl Into<Calls>,
        call: impl FnOnce(T) -> C + Clone + Send + Sync + 'static,
    ) -> Dataset<Result<U, FailedCall<T>>>
    where
        U: Data,
        E: Into<BoxError> + 'static,
        C: Future<Output = Result<U, E>> + Send + 'static,
    {
        self.call_each("map_async_results", calls.into(), call, |record, outcome| {
            Ok(outcome.map_err(|error| FailedCall::new(record, error)))
        })
    }

    /// `settle` makes the operator's record of a call's outcome, or fails the task.
    #[track_caller]
    fn call_each<A, U, E, C>(
        self,
        operator: &'static str,
        calls: Calls,
        call: impl FnOnce(T) -> C + Clone + Send + Sync + 'static,
        settle: fn(T, Result<A, CallError>) -> Result<U, CallError>,
    ) -> Dataset<U>
    where
        A: Send + 'static,
        U: Data,
        E: Into<BoxError> + 'static,
        C: Future<Output = Result<A, E>> + Send + 'static,
    {
        let order =
            if calls.is_ordered { Determinism::Determinate } else { Determinism::Unordered };
        let mistake = calls.limit.mistake();
        let operator = self.meta.then(operator).determinism(order).content(Content::Unknown);
        let meta = operator.require(mistake.is_none(), || mistake.unwrap_or_default()).build();
        let call = move |record| call.clone()(record).map_err(E::into);
        let site = Arc::new(CallSite::new(&meta.node, calls, call, settle));
        let (parent, memo) = (self.pipe, meta.memo(Role::Answers(shape_of::<U>), &meta.node));
        Dataset::costly(meta, move |task: &Task, partition| {
            let known = memo.as_ref().map_or(Ok(None), |memo| memo.answers(task, partition));
            let window =
                known.and_then(|it| Window::open(task, &site, parent.open(task, partition), it));
            Batches::new(window.map_err(|failure| task.fail(failure)).into_iter().flatten())
        })
    }
}
