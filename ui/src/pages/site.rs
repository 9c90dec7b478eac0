//! Where the UI is mounted, and links within it.

use maud::{Markup, html};
use tindra::{EngineId, JobId};

use super::parts::clip;
use crate::query;

pub(crate) struct Site<'a> {
    /// The prefix, with no slash at its end.
    pub(crate) root: &'a str,
    pub(crate) engine: EngineId,
    pub(crate) allow_cancel: bool,
}

impl Site<'_> {
    /// A path that has an id in it, and so means something else to any other engine.
    pub(super) fn in_this_engine(&self, path: &str) -> String {
        format!("{}{path}?engine={}", self.root, self.engine)
    }

    pub(super) fn job(&self, id: JobId) -> String {
        self.in_this_engine(&format!("/jobs/{id}"))
    }

    pub(super) fn action(&self, id: JobId) -> String {
        self.in_this_engine(&format!("/actions/{id}"))
    }

    pub(super) fn list<'a>(&self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        format!("{}/{}", self.root, query::encode(pairs))
    }

    pub(super) fn pool_link(&self, pool: &str) -> Markup {
        html! { a.pool href=(self.list([("pool", pool)])) { (clip(pool, 120)) } }
    }

    pub(super) fn tag_link(&self, tag: &str) -> Markup {
        html! { a.tag href=(self.list([("tag", tag)])) { (clip(tag, 120)) } }
    }
}
