//! The routes, and the headers that every answer carries.

use std::future;

use actix_web::http::{StatusCode, header};
use actix_web::web::{self, Data, Query};
use actix_web::{HttpRequest, HttpResponse, Route, Scope};
use maud::Markup;
use serde_json::{Value, json};
use tindra::JobId;
use tindra::status::JobDetails;

use crate::pages::{self, Site};
use crate::{Ui, cancel, json, metrics};

/// Nothing inline runs, nothing loads from elsewhere, and no other site can frame the cancel button.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

pub(crate) fn scope(ui: Ui, prefix: &str) -> Scope {
    web::scope(prefix)
        .app_data(Data::new(ui))
        .route("", web::get().to(jobs_page))
        .route("/", web::get().to(jobs_page))
        .route("/jobs/{job}", web::get().to(job_page))
        .route("/engine", web::get().to(engine_page))
        .route("/api/jobs", web::get().to(jobs_json))
        .route("/api/jobs/{job}", web::get().to(job_json))
        .route("/api/jobs/{job}/cancel", web::post().to(cancel_job))
        .route("/api/engine", web::get().to(engine_json))
        .route("/metrics", web::get().to(prometheus))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("../assets/style.css")))
        .route(
            "/live.js",
            asset("text/javascript; charset=utf-8", include_str!("../assets/live.js")),
        )
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
}

async fn jobs_page(
    ui: Data<Ui>,
    request: HttpRequest,
    view: Query<pages::JobsView>,
) -> HttpResponse {
    html(StatusCode::OK, pages::jobs(&site(&ui, &request, 0), &ui.engine.status(), &view))
}

async fn job_page(ui: Data<Ui>, request: HttpRequest, view: Query<pages::JobView>) -> HttpResponse {
    let site = site(&ui, &request, 2);
    match find_job(&ui, &request) {
        Some(job) => html(StatusCode::OK, pages::job(&site, &job, &view)),
        None => html(StatusCode::NOT_FOUND, pages::no_such_job(&site)),
    }
}

async fn engine_page(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    html(StatusCode::OK, pages::engine(&site(&ui, &request, 1), &ui.engine.status()))
}

async fn jobs_json(ui: Data<Ui>) -> HttpResponse {
    data(StatusCode::OK, &ui.engine.status().jobs().iter().map(json::job).collect())
}

async fn job_json(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    find_job(&ui, &request)
        .map_or_else(no_such_job, |job| data(StatusCode::OK, &json::details(&job)))
}

async fn engine_json(ui: Data<Ui>) -> HttpResponse {
    data(StatusCode::OK, &json::engine(&ui.engine.status()))
}

async fn prometheus(ui: Data<Ui>) -> HttpResponse {
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    answer(StatusCode::OK, content_type, metrics::render(&ui.engine.status()))
}

async fn cancel_job(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    if let Some(reason) = cancel::refusal(&ui, &request) {
        return data(StatusCode::FORBIDDEN, &json!({ "error": reason }));
    }
    match find_job(&ui, &request) {
        None => no_such_job(),
        Some(job) if job.status().state().has_ended() => {
            data(StatusCode::CONFLICT, &json!({ "error": "the job has already ended" }))
        }
        Some(job) => {
            ui.engine.cancel_job(job.status().info().id());
            data(StatusCode::ACCEPTED, &json!({}))
        }
    }
}

fn find_job(ui: &Ui, request: &HttpRequest) -> Option<JobDetails> {
    ui.engine.job_details(JobId::new(request.match_info().get("job")?.parse().ok()?))
}

/// Finds the prefix from a request for a page that is `depth` segments below it.
fn site<'a>(ui: &Ui, request: &'a HttpRequest, depth: usize) -> Site<'a> {
    let path = request.path().trim_end_matches('/');
    let root = path.rsplitn(depth + 1, '/').last().unwrap_or_default();
    Site { root, allow_cancel: ui.allow_cancel }
}

fn no_such_job() -> HttpResponse {
    data(StatusCode::NOT_FOUND, &json!({ "error": "no such job; it may have left the history" }))
}

fn asset(content_type: &'static str, text: &'static str) -> Route {
    web::get().to(move || future::ready(answer(StatusCode::OK, content_type, text.to_owned())))
}

fn html(status: StatusCode, page: Markup) -> HttpResponse {
    answer(status, "text/html; charset=utf-8", page.into_string())
}

fn data(status: StatusCode, value: &Value) -> HttpResponse {
    answer(status, "application/json", value.to_string())
}

fn answer(status: StatusCode, content_type: &'static str, body: String) -> HttpResponse {
    HttpResponse::build(status)
        .content_type(content_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .body(body)
}
