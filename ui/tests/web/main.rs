//! The UI and the `server` example, over real sockets on loopback.

mod browser;
mod finding;
mod history_server;
mod metrics;
mod routes;
mod scenes;
mod server;
mod support;
