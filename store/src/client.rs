//! Who the store is working for.

use std::io;
use std::sync::Arc;

use tindra_lineage::Failure;

/// Why a block could not be read or written.
#[derive(Debug)]
pub enum BlockError {
    /// Its scratch file is missing or damaged. Computing it again cures that.
    Damaged(io::Error),
    /// Anything else.
    Failed(Box<Failure>),
}

impl From<Box<Failure>> for BlockError {
    fn from(failure: Box<Failure>) -> Self {
        Self::Failed(failure)
    }
}

/// The one on whose thread blocks are written and moved, which is usually a task.
pub trait Client {
    /// Whether to give up. It may wait first, so it is never called under a lock.
    fn should_stop(&self) -> bool {
        false
    }

    /// Hears that a block of its own could not be written.
    fn on_error(&self, _error: BlockError) {}

    /// Hears that so many bytes went to scratch files for its sake.
    fn on_spill(&self, _bytes: u64) {}

    /// Whether it has time for a few of its records to be tried through the codec.
    fn allows_trial(&self) -> bool {
        false
    }

    /// Hears that a type of its records would not come back from encoding as it is.
    fn on_flaw(&self, _finding: &Arc<str>) {}
}

/// A client that is never stopped, and needs to hear nothing.
pub struct Background;

impl Client for Background {}
