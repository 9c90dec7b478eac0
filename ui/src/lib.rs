//! Live pages, JSON and Prometheus metrics for a Tindra engine, to mount in actix-web.
//!
//! ```no_run
//! use actix_web::{App, HttpServer};
//! use tindra_ui::Ui;
//!
//! # #[actix_web::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = tindra::Engine::builder().build()?;
//! let app = move || App::new().service(Ui::new(&engine).at("/tindra"));
//! HttpServer::new(app).bind(("127.0.0.1", 8080))?.run().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | Route | Serves |
//! | --- | --- |
//! | `/` | The actions and scopes, to filter by `state`, `pool`, `tag` and `name` |
//! | `/actions/{id}`, `/jobs/{id}` | One action with all its jobs; one job's graph, timeline and diagnoses |
//! | `/engine` | Memory, pools, the durable queue, calls, workers and caches |
//! | `/api/actions`, `/api/jobs`, each with `/{id}` too, and `/api/engine` | The same as JSON |
//! | `/metrics` | Prometheus's text format |
//! | `POST /api/actions/{id}/cancel`, `POST /api/jobs/{id}/cancel` | Cancels an action, if [`Ui::allow_cancel`] is on |
//!
//! The pages show names, source paths and error texts to whoever can reach them, and have no login
//! of their own. Wrap the scope in your middleware.

mod answer;
mod api;
mod cancel;
mod filter;
mod json;
mod lookup;
mod metrics;
mod pages;
mod query;
mod routes;

use actix_web::Scope;
use tindra::Engine;

/// The pages and routes for one engine. Read-only unless [`allow_cancel`](Self::allow_cancel) is on.
#[derive(Clone, Debug)]
#[must_use = "call `at`, and give the scope to `App::service`"]
pub struct Ui {
    engine: Engine,
    allow_cancel: bool,
}

impl Ui {
    /// Makes a read-only UI. It keeps `engine` running, as any clone of it does.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let app = actix_web::App::new().service(tindra_ui::Ui::new(&engine).at("/tindra"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), allow_cancel: false }
    }

    /// Sets whether visitors may cancel any job. Off by default.
    ///
    /// A request to cancel must have the header `X-Tindra-Cancel`, and one from another site's page is refused.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// // Adds a button to each unfinished action, so put it behind your login.
    /// let ui = tindra_ui::Ui::new(&engine).allow_cancel(true);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn allow_cancel(self, allow: bool) -> Self {
        Self { allow_cancel: allow, ..self }
    }

    /// Returns the routes under `prefix`, which may be empty, and may be nested in other scopes.
    ///
    /// ```
    /// use actix_web::{App, middleware::Logger};
    ///
    /// # let engine = tindra::Engine::builder().build()?;
    /// let ui = tindra_ui::Ui::new(&engine).allow_cancel(true).at("/admin/jobs");
    /// let app = App::new().service(ui.wrap(Logger::default()));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn at(self, prefix: &str) -> Scope {
        routes::scope(self, prefix.trim_end_matches('/'))
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/observing.md")]
struct Manual;
