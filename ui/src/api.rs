//! The routes for programs: JSON, cancelling and metrics.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use serde_json::{Value, json};
use tindra::status::{JobStatus, Status};

use crate::filter::Filter;
use crate::lookup::{self, Missing};
use crate::query::Query;
use crate::{Ui, answer, cancel, json, metrics};

pub(crate) async fn jobs(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    list(&ui, &request, |filter, status| {
        filter.jobs(status).map(|job| json::job(ui.engine.id(), job)).collect()
    })
    .await
}

pub(crate) async fn actions(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    list(&ui, &request, |filter, status| {
        let found = filter.actions_in_any_state(status).into_iter().filter(|it| filter.allows(it));
        found.map(|found| json::action(ui.engine.id(), found.action)).collect()
    })
    .await
}

pub(crate) async fn job(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    found(lookup::job(&ui.engine, &request).map(|job| json::details(ui.engine.id(), &job)))
}

pub(crate) async fn action(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    let engine = ui.engine.id();
    found(lookup::action(&ui.engine, &request).map(|action| {
        let mut value = json::action(engine, action.status());
        value["jobs"] = action.jobs().iter().map(|job| json::job(engine, job)).collect();
        value
    }))
}

pub(crate) async fn engine(ui: Data<Ui>) -> HttpResponse {
    answer::json(StatusCode::OK, &json::engine(ui.engine.id(), &lookup::status(&ui.engine).await))
}

pub(crate) async fn prometheus(ui: Data<Ui>) -> HttpResponse {
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    answer::text(StatusCode::OK, content_type, metrics::render(&lookup::status(&ui.engine).await))
}

pub(crate) async fn cancel_job(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    cancel(&ui, &request, || Ok(lookup::job(&ui.engine, &request)?.status().clone()))
}

pub(crate) async fn cancel_action(ui: Data<Ui>, request: HttpRequest) -> HttpResponse {
    cancel(&ui, &request, || Ok(lookup::action(&ui.engine, &request)?.status().overall().clone()))
}

fn cancel(
    ui: &Ui,
    request: &HttpRequest,
    find: impl FnOnce() -> Result<JobStatus, Missing>,
) -> HttpResponse {
    if let Some(reason) = cancel::refusal(ui, request) {
        return answer::error(StatusCode::FORBIDDEN, reason);
    }
    match find() {
        Err(missing) => found(Err(missing)),
        Ok(job) if job.state().has_ended() => {
            answer::error(StatusCode::CONFLICT, "the job has already ended")
        }
        Ok(job) => {
            ui.engine.cancel_job(job.info().action_id());
            answer::json(StatusCode::ACCEPTED, &json!({}))
        }
    }
}

async fn list(
    ui: &Ui,
    request: &HttpRequest,
    select: impl FnOnce(&Filter<'_>, &Status) -> Value,
) -> HttpResponse {
    let query = Query::of(request);
    let filter = Filter::of(&query);
    match filter.mistake() {
        Some(mistake) => answer::error(StatusCode::BAD_REQUEST, &mistake),
        None => answer::json(StatusCode::OK, &select(&filter, &lookup::status(&ui.engine).await)),
    }
}

fn found(value: Result<Value, Missing>) -> HttpResponse {
    match value {
        Ok(value) => answer::json(StatusCode::OK, &value),
        Err(missing @ Missing::Unknown) => {
            answer::error(missing.status(), "no such job; it may have left the history")
        }
        Err(missing @ Missing::OtherEngine) => answer::error(
            missing.status(),
            "the job belongs to another run of the engine; the service has probably restarted",
        ),
    }
}
