//! Values that the driver and the tasks share: broadcasts and accumulators.

mod accumulator;
mod broadcast;
mod ledger;

pub use self::accumulator::Accumulator;
pub use self::broadcast::Broadcast;
