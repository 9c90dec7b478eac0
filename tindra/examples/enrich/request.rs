//! One request, and which of its failures are worth another try.

use std::str::FromStr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use tindra::BoxError;
use tindra::services::Retry;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Text that can be one segment of a path.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Id(String);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        match &*id {
            // However they are escaped, these would name another page.
            "" | "." | ".." => Err(format!("{id:?} cannot be an id; mend or remove the row")),
            _ => Ok(Self(id)),
        }
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0
    }
}

/// An HTTP address that ids can be added to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint(String);

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(|url| Self(url.into()))
            .ok_or("give an address that begins with http:// or https://")
    }
}

impl Endpoint {
    pub async fn ask(&self, client: &Client, Id(id): &Id) -> Result<String, BoxError> {
        let mut url = Url::parse(&self.0)?;
        let folder = url.path().trim_end_matches('/');
        let segment = utf8_percent_encode(id, ESCAPED);
        url.set_path(&format!("{folder}/{segment}"));
        let response = client.get(url).send().await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.text().await?);
        }
        let error = format!("the service answered {status} for the id {id:?}");
        if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
            return Err(Retry::never(error));
        }
        Err(match pause_asked_for(&response) {
            Some(pause) => Retry::after(pause, error),
            None => error.into(),
        })
    }
}

fn pause_asked_for(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    // Without any pause, all the attempts would be gone before the service had recovered.
    (seconds > 0).then(|| Duration::from_secs(seconds).min(LONGEST_PAUSE))
}
