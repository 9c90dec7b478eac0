//! A request's query string. Reading it never fails, so that each route decides what a bad value means.

use actix_web::HttpRequest;

pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn of(request: &HttpRequest) -> Self {
        let pairs = form_urlencoded::parse(request.query_string().as_bytes()).into_owned();
        // A form sends the fields that were left empty too.
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The page that is asked for, from 0. What is not a number asks for none.
    pub(crate) fn page(&self) -> Option<usize> {
        self.all("page").next()?.parse().ok()
    }
}

/// A query string with its `?`, or nothing if there are no pairs.
pub(crate) fn encode<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}
