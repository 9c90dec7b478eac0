//! The UI and the `server` example, over real sockets on loopback.

mod browser;
mod history_server;
mod routes;
mod scenes;
mod server;
mod support;
