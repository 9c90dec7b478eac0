//! What the tasks of one job share in one process: its account, its results and its tracing spans.

use std::any::Any;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_lineage::Failure;
use tindra_scheduler_actor::backend::{Assignment, StageAttempt};
use tindra_store::{Account, Limits};
use tracing::Span;

/// Where a job's results wait until the scheduler has named the winners.
pub trait ResultSink: Any + Send + Sync {
    /// Takes a result that was computed in another process.
    fn receive(&self, assignment: Assignment, bytes: Bytes) -> Result<(), Box<Failure>>;
}

/// What a job's tasks need to know of it.
pub struct JobScope {
    /// What its memory counts against.
    pub account: Arc<Account>,
    /// The limits behind that account, for other processes to apply.
    pub limits: Limits,
    /// `None` in other processes, and for a job that has ended.
    pub results: Option<Arc<dyn ResultSink>>,
    span: Span,
    stage_spans: Mutex<Vec<(Weak<StageAttempt>, Span)>>,
}

impl JobScope {
    /// Describes a job whose stages' spans are children of `span`.
    pub fn new(
        account: Arc<Account>,
        limits: Limits,
        results: Option<Arc<dyn ResultSink>>,
        span: Span,
    ) -> Arc<Self> {
        Arc::new(Self { account, limits, results, span, stage_spans: Mutex::default() })
    }

    /// The subscriber that the job was submitted under, if it traces the job.
    pub(crate) fn subscriber(&self) -> Option<tracing::Dispatch> {
        self.span.with_subscriber(|(_, subscriber)| subscriber.clone())
    }

    /// Made here, on a worker thread, because a subscriber is user code.
    pub(crate) fn stage_span(&self, attempt: &Arc<StageAttempt>) -> Span {
        let mut spans = self.stage_spans.lock();
        spans.retain(|(attempt, _)| attempt.strong_count() > 0);
        if let Some((_, span)) =
            spans.iter().rev().find(|(known, _)| known.as_ptr() == Arc::as_ptr(attempt))
        {
            return span.clone();
        }
        let span = tracing::info_span!(parent: &self.span, "stage", id = attempt.stage.0, attempt = attempt.number);
        spans.push((Arc::downgrade(attempt), span.clone()));
        span
    }
}
