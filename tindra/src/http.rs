//! Turns an error into an HTTP response.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};

use crate::{Error, ErrorKind};

fn answer(kind: ErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ErrorKind::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "too many jobs; try again later"),
        ErrorKind::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "the job timed out"),
        ErrorKind::Cancelled => (StatusCode::SERVICE_UNAVAILABLE, "the job was cancelled"),
        ErrorKind::ShutDown => (StatusCode::SERVICE_UNAVAILABLE, "the service is shutting down"),
        ErrorKind::Cluster => (StatusCode::SERVICE_UNAVAILABLE, "the cluster is unavailable"),
        ErrorKind::BadInput => (StatusCode::BAD_REQUEST, "the input could not be read"),
        ErrorKind::OutputExists => (StatusCode::CONFLICT, "the output exists already"),
        ErrorKind::KeyTaken => (StatusCode::CONFLICT, "another job has this key"),
        ErrorKind::OutOfMemory => {
            (StatusCode::INSUFFICIENT_STORAGE, "the job needs more memory than it may have")
        }
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "the job failed"),
    }
}

/// The body gives only the kind of failure, since the message may name files and source lines.
/// The error itself stays on the response, for your logging middleware.
impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        answer(self.kind()).0
    }

    fn error_response(&self) -> HttpResponse {
        let (status, body) = answer(self.kind());
        let mut response = HttpResponse::build(status);
        if self.kind() == ErrorKind::Overloaded {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        response.content_type(header::ContentType::plaintext()).body(body)
    }
}
