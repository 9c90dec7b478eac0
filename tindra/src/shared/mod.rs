//! Values that the driver and the tasks share: broadcasts and accumulators.

mod accumulator;
mod broadcast;

pub use self::accumulator::Accumulator;
pub use self::broadcast::Broadcast;
