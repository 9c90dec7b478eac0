//! The [`JobWaiter`] actor, which decides how a job ends, and the future that hears of it.
//!
//! Results never pass through here. Tasks leave them with the job, and the waiter only learns
//! which attempt won each partition. This crate is internal; programs use `tindra`.

mod actor;
mod future;
mod tally;

pub use actor::{CancelJob, Delivery, JobSettled, JobWaiter, ResultHandler, Verdict};
pub use future::{Completion, Finished, JobFuture, Outcome};
pub use tally::{Calls, Step, Tally, Winner};
