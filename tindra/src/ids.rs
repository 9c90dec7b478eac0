//! The public identifiers.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub(crate) u64);

        impl $name {
            /// The id with this number, as it might come back in a URL. It is not checked that anything has this id.
            ///
            #[doc = concat!("```\nlet id = tindra::", stringify!($name), "::new(7);")]
            #[doc = "assert_eq!((id.get(), id.to_string()), (7, \"7\".to_owned()));\n```"]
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

/// Identifies an [engine](crate::Engine::id) among all that have ever run. Displays as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngineId(u64);

impl EngineId {
    /// Not from `fastrand`, which the program may have seeded.
    pub(crate) fn random() -> Self {
        Self(RandomState::new().hash_one(SystemTime::now()))
    }
}

impl std::fmt::Display for EngineId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
