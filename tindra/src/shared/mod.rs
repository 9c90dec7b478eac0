//! Values that the driver and the tasks share: broadcasts, preludes and accumulators.

mod accumulator;
mod broadcast;
mod prelude;
mod value;

pub use self::accumulator::Accumulator;
pub use self::broadcast::Broadcast;
pub(crate) use self::prelude::{Prelude, Preludes};
pub(crate) use self::value::Shared;
