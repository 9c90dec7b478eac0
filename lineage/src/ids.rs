//! Identifiers. Each kind is unique within one engine and never reused.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A node of the lineage.
    DatasetId,
    /// A shuffle dependency.
    ShuffleId,
    /// The typed code that a stage's tasks run. Only the executor can look it up.
    CodeId,
    /// A job.
    JobId,
    /// A stage.
    StageId,
    /// One attempt at one partition.
    TaskId,
    /// A batch of tasks that run in turn in one slot.
    RunId,
    /// A process that runs tasks. One that comes back has a new id.
    WorkerId,
}

impl ShuffleId {
    /// The code of the stage that writes this shuffle.
    pub fn code(self) -> CodeId {
        CodeId(self.0)
    }
}

impl DatasetId {
    /// What stands for the code that fills this dataset's cache.
    pub fn cache_code(self) -> CodeId {
        CodeId(self.0)
    }
}

/// Names data that outlives a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Stored {
    /// A shuffle's output.
    Shuffle(ShuffleId),
    /// A dataset's cached partitions.
    Cache(DatasetId),
}
