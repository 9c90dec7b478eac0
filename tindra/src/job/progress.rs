//! How far an action has come.

/// How far an action has come. The total rises when it starts another job or redoes lost work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(super) done: u64,
    pub(super) total: u64,
}

impl Progress {
    /// How many tasks have succeeded.
    pub fn tasks_done(&self) -> u64 {
        self.done
    }

    /// How many are known to be needed. 0 while the action is queued.
    pub fn tasks_total(&self) -> u64 {
        self.total
    }
}
