//! What release 0.1 has and `v0_1` does not use.

mod commands;
mod items;
mod routes;
mod traits;
