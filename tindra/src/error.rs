//! The one error type.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use tindra_lineage::{Failure, FailureKind, InputFault};

use crate::{JobId, StageId};

/// Any error of yours. `?` converts to it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a job gave no result, or an engine could not be built. Cheap to clone.
///
/// If your own code returned an error in this process, it is the
/// [`source`](std::error::Error::source), and can be downcast.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let error = engine.range(0..4, 2).map(|n| 12 / (3 - n)).sum().wait().unwrap_err();
/// assert_eq!((error.kind(), error.partition()), (tindra::ErrorKind::TaskFailed, Some(1)));
/// assert!(error.operator().unwrap().starts_with("map at "));
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone)]
pub struct Error {
    failure: Arc<Failure>,
    job_name: Option<Arc<str>>,
}

/// The broad cause of an [`Error`]. Later releases add causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job was cancelled.
    Cancelled,
    /// The job passed its deadline.
    TimedOut,
    /// The engine or the pool has as many jobs as it admits, or too many
    /// [stuck threads](crate::status::Status::stuck_threads). Try again later.
    Overloaded,
    /// The engine has shut down, or is doing so.
    ShutDown,
    /// Your code panicked or returned an error in a task, or the task's worker crashed, on every
    /// attempt that it was allowed.
    TaskFailed,
    /// Your code failed while it handled or merged results.
    HandlerFailed,
    /// The input cannot be read as what it should be.
    BadInput,
    /// A file could not be found, read or written.
    Io,
    /// The output exists already.
    OutputExists,
    /// Something that cannot spill, such as a result or one group, does not fit in the budget.
    OutOfMemory,
    /// A value had to be spilled or sent, and would not have come back unchanged. See
    /// [`Data`](crate::Data).
    Codec,
    /// Data between two stages was lost, as when a worker dies. It could not be computed again, or not without
    /// changing results that had been used already.
    RecoveryFailed,
    /// The job or setting makes no sense as written. Trying again cannot help.
    Invalid,
    /// The cluster cannot be reached, or has gone.
    Cluster,
    /// A bug in Tindra.
    Internal,
    /// Another queued job has this key.
    KeyTaken,
}

/// What is wrong with an input, and where in it. It names no path, so a client may be shown it.
///
/// It displays as one line, and serializes as `line`, `column` and `cause`. The cause may quote the
/// input, so escape it like any text of a user's.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let upload = tindra::Files::from_bytes("/srv/upload.csv", "a,1\nb,x\n").no_header();
/// let error = engine.read_csv::<(String, u8)>(upload).count().wait().unwrap_err();
/// let fault = error.bad_input().unwrap();
/// assert_eq!((fault.line(), fault.column()), (Some(2), Some("2")));
/// assert!(!fault.to_string().contains("upload"));
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(transparent)]
pub struct BadInput(InputFault);

impl BadInput {
    /// The line, from 1, unless the file as a whole is at fault.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The column, if it is known: a number from 1, a name in quotes, or both, as in `3 ("price")`.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// What is wrong, and the remedy. The wording may change.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Failure::new(kind, message).into()
    }

    pub(crate) fn io(error: impl fmt::Display) -> Self {
        Self::new(FailureKind::Io, error.to_string())
    }

    pub(crate) fn in_destructor() -> Self {
        Self::new(FailureKind::HandlerFailed, "a destructor panicked as the job ended")
    }

    pub(crate) fn in_job_named(self, job_name: Option<Arc<str>>) -> Self {
        Self { job_name: job_name.or(self.job_name), ..self }
    }

    pub(crate) fn failure(&self) -> &Failure {
        &self.failure
    }

    /// The broad cause. Match on this; the text may change.
    pub fn kind(&self) -> ErrorKind {
        match self.failure.kind {
            FailureKind::Cancelled => ErrorKind::Cancelled,
            FailureKind::TimedOut => ErrorKind::TimedOut,
            FailureKind::Overloaded => ErrorKind::Overloaded,
            FailureKind::ShutDown => ErrorKind::ShutDown,
            FailureKind::TaskFailed => ErrorKind::TaskFailed,
            FailureKind::HandlerFailed => ErrorKind::HandlerFailed,
            FailureKind::BadInput => ErrorKind::BadInput,
            FailureKind::Io | FailureKind::StateFolder => ErrorKind::Io,
            FailureKind::KeyTaken => ErrorKind::KeyTaken,
            FailureKind::OutputExists => ErrorKind::OutputExists,
            FailureKind::OutOfMemory => ErrorKind::OutOfMemory,
            FailureKind::Codec => ErrorKind::Codec,
            FailureKind::RecoveryFailed => ErrorKind::RecoveryFailed,
            FailureKind::InvalidJob => ErrorKind::Invalid,
            FailureKind::Cluster => ErrorKind::Cluster,
            FailureKind::Internal => ErrorKind::Internal,
        }
    }

    /// What happened and the remedy, without the place in the job. It may name files.
    pub fn message(&self) -> &str {
        &self.failure.message
    }

    /// For [`ErrorKind::BadInput`], the line, column and cause, without the file's name.
    pub fn bad_input(&self) -> Option<BadInput> {
        self.failure.input.as_deref().cloned().map(BadInput)
    }

    /// The job that failed. `None` if there was no job yet, as when an action is refused.
    pub fn job(&self) -> Option<JobId> {
        self.failure.job.map(JobId::from)
    }

    /// The stage that failed.
    pub fn stage(&self) -> Option<StageId> {
        self.failure.stage.map(StageId::from)
    }

    /// The partition whose task failed.
    pub fn partition(&self) -> Option<usize> {
        self.failure.partition
    }

    /// The operator that failed, with its name and source line, as in `map at src/main.rs:12`.
    pub fn operator(&self) -> Option<&str> {
        self.failure.operator.as_deref()
    }
}

macro_rules! from_failure {
    ($($form:ty),*) => {$(
        #[doc(hidden)]
        impl From<$form> for Error {
            fn from(failure: $form) -> Self {
                Self { failure: failure.into(), job_name: None }
            }
        }
    )*};
}

from_failure!(Failure, Box<Failure>, Arc<Failure>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.job_name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
        let place = [
            self.operator().map(|operator| format!("in {operator}")),
            self.job().map(|job| format!("job {job}{name}")),
            self.stage().map(|stage| format!("stage {stage}")),
            self.partition().map(|partition| format!("partition {partition}")),
        ];
        match place.iter().flatten().join(", ").as_str() {
            "" => f.write_str(self.message()),
            place => write!(f, "{} ({place})", self.message()),
        }
    }
}

// `main` and `unwrap` show this, so it reads as a sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.failure.cause.as_ref().map(|cause| cause.error())
    }
}

/// The failure of a job that makes no sense as written.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::InvalidJob, message)
}
