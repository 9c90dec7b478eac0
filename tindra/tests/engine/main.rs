//! The engine as its users meet it, through the public API.

mod accumulators;
mod actix_use;
mod aggregates;
mod caching;
mod cancellation;
mod combining;
mod depth;
mod encoding;
mod eviction;
mod freeing;
mod groups;
mod handles;
mod jobs;
mod joins;
mod loops;
mod memory;
mod operators;
mod outside_plans;
mod plans;
mod recovery;
mod scopes;
mod sharing;
mod skew;
mod support;
mod tenants;
#[cfg(target_os = "linux")]
mod thread_limits;
