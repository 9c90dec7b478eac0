//! The routes, and the handlers of the pages.

use std::future;

use actix_web::http::StatusCode;
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, Resource, Route, Scope};

use crate::filter::Filter;
use crate::lookup;
use crate::pages::{self, Site};
use crate::query::Query;
use crate::{Ui, answer, api};

const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(crate) fn scope(ui: Ui, prefix: &str) -> Scope {
    web::scope(prefix)
        .app_data(Data::new(ui))
        .service(at("").get(|ui, request| list_page(ui, request, 0)))
        .service(at("/jobs").get(|ui, request| list_page(ui, request, 1)))
        .service(at("/actions").get(|ui, request| list_page(ui, request, 1)))
        .service(at("/jobs/{tindra_id}").get(job_page))
        .service(at("/actions/{tindra_id}").get(action_page))
        .service(at("/engine").get(engine_page))
        .service(at("/api/jobs").get(api::jobs))
        .service(at("/api/jobs/{tindra_id}").get(api::job))
        .service(at("/api/jobs/{tindra_id}/cancel").post(api::cancel_job))
        .service(at("/api/actions").get(api::actions))
        .service(at("/api/actions/{tindra_id}").get(api::action))
        .service(at("/api/actions/{tindra_id}/cancel").post(api::cancel_action))
        .service(at("/api/engine").get(api::engine))
        .service(at("/metrics").get(api::prometheus))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("../assets/style.css")))
        .route("/live.js", asset(SCRIPT, include_str!("../assets/live.js")))
        .route(
            "/idiomorph.js",
            asset(SCRIPT, include_str!("../assets/idiomorph/idiomorph-0.8.0.min.js")),
        )
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
}

/// With or without a slash at the end.
fn at(path: &str) -> Resource {
    web::resource([path.to_owned(), format!("{path}/")])
}

async fn list_page(ui: Data<Ui>, request: HttpRequest, depth: usize) -> HttpResponse {
    let (site, query) = (site(&ui, &request, depth), Query::of(&request));
    let page =
        pages::list(&site, &lookup::status(&ui.engine).await, &Filter::of(&query), query.page());
    answer::html(StatusCode::OK, page)
}

async fn job_page(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    let (site, page) = (site(&ui, &request, 2), Query::of(&request).page());
    match lookup::job(&ui.engine, &request) {
        Ok(job) => {
            let action = ui.engine.action_details(job.status().info().action_id());
            answer::html(StatusCode::OK, pages::job(&site, &job, action.as_ref(), page))
        }
        // A handle's id is that of its first job, which may be yet to come or long forgotten.
        Err(_) => action_page(ui, request).await,
    }
}

async fn action_page(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    let (site, page) = (site(&ui, &request, 2), Query::of(&request).page());
    match lookup::action(&ui.engine, &request) {
        Ok(action) => {
            let details = |job| ui.engine.job_details(job);
            answer::html(StatusCode::OK, pages::action(&site, &action, page, details))
        }
        Err(missing) => answer::html(missing.status(), pages::missing(&site, missing)),
    }
}

async fn engine_page(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    answer::html(
        StatusCode::OK,
        pages::engine(&site(&ui, &request, 1), &lookup::status(&ui.engine).await),
    )
}

/// Finds the prefix from a request for a page that is `depth` segments below it.
fn site<'a>(ui: &Ui, request: &'a HttpRequest, depth: usize) -> Site<'a> {
    let path = request.path().trim_end_matches('/');
    let root = path.rsplitn(depth + 1, '/').last().unwrap_or_default();
    Site { root, engine: ui.engine.id(), allow_cancel: ui.allow_cancel }
}

fn asset(content_type: &'static str, text: &'static str) -> Route {
    web::get()
        .to(move || future::ready(answer::text(StatusCode::OK, content_type, text.to_owned())))
}
