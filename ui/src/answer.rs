//! Responses, and the headers that every one carries.

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use maud::Markup;
use serde_json::Value;

/// Nothing inline runs, nothing loads from elsewhere, and no other site can frame the cancel button.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'";

pub(crate) fn html(status: StatusCode, page: Markup) -> HttpResponse {
    text(status, "text/html; charset=utf-8", page.into_string())
}

pub(crate) fn json(status: StatusCode, value: &Value) -> HttpResponse {
    text(status, "application/json", value.to_string())
}

pub(crate) fn error(status: StatusCode, message: &str) -> HttpResponse {
    json(status, &serde_json::json!({ "error": message }))
}

pub(crate) fn text(status: StatusCode, content_type: &'static str, body: String) -> HttpResponse {
    HttpResponse::build(status)
        .content_type(content_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .body(body)
}
