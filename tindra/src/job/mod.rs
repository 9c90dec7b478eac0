//! Jobs: the code of a result stage, how it is submitted, and where its results wait.

mod admitted;
mod code;
mod durable;
mod errand;
mod gathered;
mod handler;
mod options;
mod progress;
mod results;
mod runner;
mod scope;
mod staging;
mod steps;

pub(crate) use self::code::{Job, JobKind};
pub(crate) use self::gathered::{Gathered, Kept, PAGE_BYTES, lost_result};
pub(crate) use self::options::Options;
pub use self::progress::Progress;
pub(crate) use self::progress::Tracker;
pub(crate) use self::results::{JobResult, TOO_LARGE};
pub(crate) use self::runner::{Generations, Runner};
pub(crate) use self::staging::Begun;
