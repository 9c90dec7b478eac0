//! Who may cancel a job: the UI's own pages, and clients that are not browsers.

use actix_web::HttpRequest;

use crate::Ui;

/// Why a request to cancel must be refused, if it must.
pub(crate) fn refusal(ui: &Ui, request: &HttpRequest) -> Option<&'static str> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // A form cannot set a header. Another site's script can, where the application allows
    // cross-origin requests, so the browser is also asked where the request came from.
    let is_own_page = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let host = header("host").or(request.uri().authority().map(|host| host.as_str()));
            origin.split_once("://").is_some_and(|(_, origin)| Some(origin) == host)
        }
        (None, None) => true,
    };
    if !ui.allow_cancel {
        Some("this UI is read-only; switch cancelling on with `Ui::allow_cancel`")
    } else if header("x-tindra-cancel").is_none() {
        Some("send the header `X-Tindra-Cancel: 1`")
    } else {
        (!is_own_page).then_some("requests from other sites are refused")
    }
}
