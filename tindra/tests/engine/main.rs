//! The engine as its users meet it, through the public API.

mod accumulators;
mod actix_use;
mod caching;
mod cancellation;
mod depth;
mod encoding;
mod eviction;
mod handles;
mod jobs;
mod loops;
mod memory;
mod operators;
mod plans;
mod recovery;
mod scopes;
mod sharing;
mod support;
mod tenants;
#[cfg(target_os = "linux")]
mod thread_limits;
