//! What operators are built from: a dataset's untyped and typed halves, and what it needs to run.

mod batches;
mod cache_switch;
mod costly;
mod driver_value;
mod explain;
pub(crate) mod handles;
mod meta;
mod origin;
mod pipe;
mod prelude;

pub(crate) use self::batches::Batches;
pub(crate) use self::cache_switch::CacheSwitch;
pub(crate) use self::costly::{Costly, StandIns};
pub(crate) use self::driver_value::{DriverValue, Portable};
pub use self::explain::Explanation;
pub(crate) use self::meta::{MAX_PARTITIONS, Meta, NO_PARTITIONS, Operator};
pub(crate) use self::origin::{Call, Need, Origin, Outline, Recipe, Source};
pub(crate) use self::pipe::pipe;
pub use self::pipe::{Boxed, Pipe, Records};
pub(crate) use self::prelude::{Prelude, Preparation};
