//! Where our side's records come from. Every side makes its own, inside its timer.

use tindra::{Dataset, Engine, Pipe};

/// `0..count`, in as many partitions as the guide advises.
pub fn numbers(engine: &Engine, count: u64) -> Dataset<u64, impl Pipe<Item = u64> + use<>> {
    engine.range(0..count, 4 * engine.parallelism())
}
