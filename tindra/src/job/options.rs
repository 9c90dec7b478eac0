//! What the user has said about an action.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) action: &'static str,
    pub(crate) location: &'static Location<'static>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) pool: Option<Arc<str>>,
    pub(crate) tags: Vec<Arc<str>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) memory_limit: Option<usize>,
}
