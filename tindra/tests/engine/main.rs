//! The engine as its users meet it, through the public API.

mod accumulators;
mod actix_use;
mod caching;
mod cancellation;
mod depth;
mod jobs;
mod memory;
mod operators;
mod plans;
mod recovery;
mod sharing;
mod support;
