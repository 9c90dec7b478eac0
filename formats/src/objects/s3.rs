//! Makes the client of an S3 bucket from its settings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientOptions, RetryConfig};

use super::client::{Client, PATIENCE};
use super::lenient::LenientConnector;
use super::{Settings, Store};

/// A request is tried again once nothing has come for this long. It has no limit in all, for slow links' sake.
const STALL: Duration = Duration::from_secs(20);
const RETRIES: usize = 6;
const NO_METADATA: &str = "ec2_metadata_disabled";
const SECRETS: [&str; 5] =
    ["access_key_id", "secret_access_key", "session_token", "token", "sse_customer_key_base64"];
/// With any of these, the client does not ask the cloud's metadata address who it is.
const IDENTITIES: [&[&str]; 5] = [
    &["access_key_id"],
    &["secret_access_key"],
    &["web_identity_token_file", "role_arn"],
    &["container_credentials_relative_uri"],
    &["container_credentials_full_uri", "container_authorization_token_file"],
];

fn key_of(name: &str) -> Option<AmazonS3ConfigKey> {
    format!("aws_{name}").parse().ok()
}

fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

pub fn check_names(settings: &Settings) -> io::Result<()> {
    match settings.names().find(|&name| name != NO_METADATA && key_of(name).is_none()) {
        Some(name) => {
            Err(refusal(format!("S3 has no setting {name:?}; use the name of an AWS_* variable")))
        }
        None => Ok(()),
    }
}

pub fn connect(bucket: &str, settings: &Settings) -> io::Result<Arc<dyn Store>> {
    let endpoint = settings.endpoint();
    let is_url = |url: &str| url.starts_with("http://") || url.starts_with("https://");
    if endpoint.is_some_and(|url| !is_url(url) || url.contains(['@', '?', ' '])) {
        return Err(refusal(
            "the S3 endpoint must be a URL such as https://host:9000, with no keys in it",
        ));
    }
    check_has_identity(settings)?;
    let options = ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
        .with_timeout_disabled()
        .with_read_timeout(STALL);
    let retry =
        RetryConfig { max_retries: RETRIES, retry_timeout: PATIENCE, ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
    for (name, value) in &settings.0 {
        // The client would panic on a header that it cannot send.
        if SECRETS.contains(&&**name) && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(refusal(format!(
                "the setting {name} has a character that no key has; copy it again"
            )));
        }
        if let Some(key) = key_of(name) {
            builder = builder.with_config(key, value);
        }
    }
    let secrets = SECRETS.iter().filter_map(|name| settings.get(name)).map(String::from).collect();
    Client::start(
        || builder.with_http_connector(LenientConnector).with_bucket_name(bucket).build(),
        secrets,
    )
}

/// A machine's role is asked for only where it may be of use: on AWS itself, or when that is set so.
fn check_has_identity(settings: &Settings) -> io::Result<()> {
    let is_set = |name| settings.get(name).map(|value| value.eq_ignore_ascii_case("true"));
    let has_identity = is_set("skip_signature") == Some(true)
        || IDENTITIES.iter().any(|names| names.iter().all(|name| settings.get(name).is_some()));
    if has_identity || !is_set(NO_METADATA).unwrap_or(settings.endpoint().is_some()) {
        return Ok(());
    }
    Err(refusal(
        "there are no keys for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
         or AWS_SKIP_SIGNATURE=true for a public bucket",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machines_role_is_not_asked_for_beside_another_endpoint() {
        let passes = |pairs: &[(&str, &str)]| {
            let mut settings = Settings::default();
            pairs.iter().for_each(|(name, value)| settings.set(name, *value));
            check_has_identity(&settings).is_ok()
        };
        let endpoint = ("AWS_ENDPOINT_URL", "http://127.0.0.1:9");
        assert!(passes(&[]));
        assert!(!passes(&[("AWS_EC2_METADATA_DISABLED", "true")]));
        assert!(!passes(&[endpoint]));
        assert!(!passes(&[endpoint, ("AWS_ROLE_ARN", "half of an identity")]));
        assert!(passes(&[endpoint, ("AWS_EC2_METADATA_DISABLED", "false")]));
        assert!(passes(&[endpoint, ("AWS_SKIP_SIGNATURE", "true")]));
        assert!(passes(&[endpoint, ("AWS_ACCESS_KEY_ID", "id")]));
    }
}
