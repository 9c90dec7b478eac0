//! What [`plan!`](crate::plan!) expands to.

pub use inventory::submit;

pub use crate::plan::{Entry, Inline};
