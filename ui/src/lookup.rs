//! Asks the engine for what a request names: all of it, or one job or action of the engine that it means.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, web};
use tindra::status::{ActionDetails, JobDetails, Status};
use tindra::{Engine, JobId};

use crate::query::Query;

#[derive(Clone, Copy)]
pub(crate) enum Missing {
    /// There never was one, or it has left the history.
    Unknown,
    /// The request names another engine, in which the id meant something else.
    OtherEngine,
}

impl Missing {
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Unknown => StatusCode::NOT_FOUND,
            Self::OtherEngine => StatusCode::GONE,
        }
    }
}

fn id(engine: &Engine, request: &HttpRequest) -> Result<JobId, Missing> {
    if Query::of(request).all("engine").any(|meant| meant != engine.id().to_string()) {
        return Err(Missing::OtherEngine);
    }
    request.match_info().query("tindra_id").parse().map(JobId::new).map_err(|_| Missing::Unknown)
}

pub(crate) fn job(engine: &Engine, request: &HttpRequest) -> Result<JobDetails, Missing> {
    engine.job_details(id(engine, request)?).ok_or(Missing::Unknown)
}

pub(crate) fn action(engine: &Engine, request: &HttpRequest) -> Result<ActionDetails, Missing> {
    engine.action_details(id(engine, request)?).ok_or(Missing::Unknown)
}

/// With a long queue this takes a good part of a second, for which the application's worker must not stand still.
pub(crate) async fn status(engine: &Engine) -> Status {
    let own = engine.clone();
    web::block(move || own.status()).await.unwrap_or_else(|_| engine.status())
}
