//! Why a task, stage or job failed.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{JobId, StageId};

/// The broad cause. `tindra::ErrorKind` documents each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "documented on the public twin")]
pub enum FailureKind {
    Cancelled,
    TimedOut,
    Overloaded,
    ShutDown,
    TaskFailed,
    HandlerFailed,
    BadInput,
    Io,
    OutputExists,
    OutOfMemory,
    Codec,
    RecoveryFailed,
    InvalidJob,
    Cluster,
    Internal,
    KeyTaken,
    /// An `Io` failure, after which the job can be resumed.
    StateFolder,
}

impl FailureKind {
    /// Whether another attempt at the task could end differently.
    pub fn is_worth_retrying(self) -> bool {
        matches!(self, Self::TaskFailed | Self::Io | Self::Cluster)
    }
}

/// A failure, with as much of its place as is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The broad cause.
    pub kind: FailureKind,
    /// What happened, and the remedy.
    pub message: String,
    /// The job that it ended.
    pub job: Option<JobId>,
    /// The stage that it happened in.
    pub stage: Option<StageId>,
    /// The partition that it happened in.
    pub partition: Option<usize>,
    /// The operator that it happened in, with its source line.
    pub operator: Option<String>,
    /// What is wrong with the input, if that is at fault.
    pub input: Option<Box<InputFault>>,
    /// The error behind it. It does not leave its process.
    #[serde(skip)]
    pub cause: Option<Arc<Cause>>,
}

/// What is wrong with a file, and where, without the file's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFault {
    /// From 1, unless the whole file is at fault.
    pub line: Option<u64>,
    /// Its number, its name or both.
    pub column: Option<String>,
    /// What is wrong, and the remedy.
    pub cause: String,
}

impl fmt::Display for InputFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, &self.column) {
            (Some(line), Some(column)) => write!(f, "line {line}, column {column}: ")?,
            (Some(line), None) => write!(f, "line {line}: ")?,
            (None, Some(column)) => write!(f, "column {column}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.cause)
    }
}

impl Failure {
    /// Makes a failure with no place.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            job: None,
            stage: None,
            partition: None,
            operator: None,
            input: None,
            cause: None,
        }
    }

    /// The failure of a job that cannot read the file with this name.
    pub fn bad_input(file: &str, fault: InputFault) -> Self {
        let joint = if fault.line.is_some() { "," } else { ":" };
        let failure = Self::new(FailureKind::BadInput, format!("{file}{joint} {fault}"));
        Self { input: Some(Box::new(fault)), ..failure }
    }

    /// The failure of a job that outlived its engine.
    pub fn shut_down() -> Self {
        Self::new(FailureKind::ShutDown, "the engine has shut down, or has been dropped")
    }

    /// The failure of a job whose deadline has passed.
    pub fn timed_out() -> Self {
        Self::new(FailureKind::TimedOut, "timed out before it finished")
    }

    /// The failure of a job that nobody waits for any more.
    pub fn dropped() -> Self {
        Self::new(FailureKind::Cancelled, "cancelled: its handle was dropped")
    }
}

/// An error of the user's.
pub type UserError = Box<dyn Error + Send + Sync>;

/// An error of the user's, whose destructor must not run on the scheduler's thread.
pub struct Cause {
    error: Option<UserError>,
    dispose: Box<dyn Fn(UserError) + Send + Sync>,
}

impl Cause {
    /// Wraps `error`, which is given to `dispose` when the last failure lets go of it.
    pub fn new(error: UserError, dispose: impl Fn(UserError) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { error: Some(error), dispose: Box::new(dispose) })
    }

    /// The error itself.
    pub fn error(&self) -> &(dyn Error + 'static) {
        self.error.as_deref().expect("the error is only taken on drop")
    }
}

impl Drop for Cause {
    fn drop(&mut self) {
        if let Some(error) = self.error.take() {
            (self.dispose)(error);
        }
    }
}

// The error's own `Debug` is user code too.
impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cause")
    }
}
