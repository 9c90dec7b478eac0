//! Aggregates by key, groups of any size, and statistics.
//!
//! | To | Call |
//! | --- | --- |
//! | Aggregate a whole dataset | An action, such as [`mean`](crate::Dataset::mean) or [`top`](crate::Dataset::top) |
//! | Aggregate each key's values | [`per_key()`](crate::Dataset::per_key), and then the method of the same name |
//! | Go through each key's values yourself, in order if need be | [`groups()`](crate::Dataset::groups) |
//! | The same for two datasets | [`cogroups(other)`](crate::Dataset::cogroups) |

mod cogroups;
mod distinct;
mod groups;
mod number;
mod per_key;
mod quantiles;
mod stats;
mod summary;
mod whole;

pub use self::cogroups::Cogroups;
pub use self::groups::{Groups, Order};
pub use self::number::Number;
pub use self::per_key::PerKey;
pub use self::stats::Stats;
pub use crate::shuffle::Values;
