//! How many threads each side has. A run's process is told through rayon's own variable.

use std::env;

use tindra::{Engine, EngineBuilder, Error};

pub const VARIABLE: &str = "RAYON_NUM_THREADS";

/// `None` for one a core.
pub fn chosen() -> Option<usize> {
    env::var(VARIABLE).ok()?.parse().ok().filter(|threads| *threads > 0)
}

pub fn builder() -> EngineBuilder {
    chosen().into_iter().fold(Engine::builder(), EngineBuilder::threads)
}

pub fn engine() -> Result<Engine, Error> {
    builder().build()
}
