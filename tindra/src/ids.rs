//! The public identifiers.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub(crate) u64);

        impl $name {
            /// The id with this number, as it might come back in a URL.
            pub fn new(number: u64) -> Self {
                Self(number)
            }

            /// Its number.
            pub fn get(self) -> u64 {
                self.0
            }
        }

        #[doc(hidden)]
        impl From<tindra_lineage::$name> for $name {
            fn from(id: tindra_lineage::$name) -> Self {
                Self(id.0)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// Identifies a job within its engine.
    JobId,
    /// Identifies a stage within its engine.
    StageId,
    /// Identifies one attempt at one partition.
    TaskId,
    /// Identifies a dataset within its engine.
    DatasetId,
    /// Identifies a shuffle within its engine.
    ShuffleId,
    /// Identifies a process that runs tasks. One that comes back has a new id.
    WorkerId,
}
