//! Accepts a range from a server that sends it with the status of a whole object, as rclone does.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

const OK: u16 = 200;
const PARTIAL_CONTENT: u16 = 206;

#[derive(Debug)]
pub struct LenientConnector;

impl HttpConnector for LenientConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Lenient(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Lenient(HttpClient);

#[async_trait]
impl HttpService for Lenient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut response = self.0.execute(request).await?;
        // The crate still checks that it is the range that was asked for.
        if response.status() == OK && response.headers().contains_key("content-range") {
            *response.status_mut() = PARTIAL_CONTENT.try_into().expect("that is a status");
        }
        Ok(response)
    }
}
