//! What is known of the work that a state folder holds, as far as scheduling and the status need it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::CodeId;

/// What became of one task's search of the state folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reuse {
    /// Its output was there.
    Hit,
    /// It had to compute.
    Miss(Miss),
}

/// Why a task's output was not stored. `tindra::status::MissReason` documents each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "documented on the public twin")]
pub enum Miss {
    FirstRun,
    CodeChanged,
    ArgumentChanged,
    RecordTypeChanged,
    InputChanged,
    UnknownInput,
    SideEffects,
    NotStored,
    Damaged,
}

/// The stages that end in one node, and whose tasks should all find their output stored.
///
/// It is only a hint. A task that finds otherwise has the stages before its own run after all.
#[derive(Default)]
pub struct StoredStages(Mutex<Vec<CodeId>>);

impl StoredStages {
    /// Says whether all the tasks with this code are stored.
    pub fn set(&self, code: CodeId, is_stored: bool) {
        let mut codes = self.lock();
        codes.retain(|known| *known != code);
        codes.extend(is_stored.then_some(code));
    }

    pub(crate) fn has(&self, code: CodeId) -> bool {
        self.lock().contains(&code)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<CodeId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
