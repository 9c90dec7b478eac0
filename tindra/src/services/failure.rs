//! What is known of a call that has failed, and how it fails its task.

use std::error::Error;
use std::time::Duration;
use std::{fmt, iter};

use serde::{Deserialize, Serialize};
use tindra_executor::Task;

use crate::BoxError;

#[derive(Debug)]
pub(super) struct TimedOut(pub(super) Duration);

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a call timed out after {:?}", self.0)
    }
}

impl Error for TimedOut {}

/// The error of a record's last attempt.
pub(super) struct CallError {
    pub(super) error: BoxError,
    pub(super) attempts: u32,
}

/// An error with its causes. Clients keep what matters, such as "connection refused", in those.
pub(super) fn with_causes(error: &BoxError) -> String {
    let causes = iter::successors(error.source(), |error| (*error).source());
    causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

/// Fails a task with a service's error, which the job's error keeps as its source.
pub(super) fn fail_task(task: &Task, operator: &impl fmt::Display, error: BoxError, remark: &str) {
    task.fail_with(Some(operator.to_string()), with_causes(&error) + remark, error);
}

/// A record whose call failed on every attempt. See
/// [`Dataset::map_async_results`](crate::Dataset::map_async_results).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCall<T> {
    record: T,
    message: String,
    attempts: u32,
    timed_out: bool,
}

impl<T> FailedCall<T> {
    pub(super) fn new(record: T, CallError { error, attempts }: CallError) -> Self {
        Self { record, message: with_causes(&error), attempts, timed_out: error.is::<TimedOut>() }
    }

    /// The record.
    pub fn record(&self) -> &T {
        &self.record
    }

    /// The record, to keep or to try elsewhere.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let answers = engine.range(7..8, 1).map_async_results(engine.limit(), |_| async { Err::<u64, _>("down") });
    /// let failed = answers.collect().wait()?.remove(0).unwrap_err();
    /// assert_eq!(failed.into_record(), 7);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn into_record(self) -> T {
        self.record
    }

    /// The last attempt's error, with its causes.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How often it was tried.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Whether the last attempt passed the [timeout](super::Calls::timeout).
    pub fn timed_out(&self) -> bool {
        self.timed_out
    }
}

impl<T> fmt::Display for FailedCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<T: fmt::Debug> Error for FailedCall<T> {}
