//! Object stores: their URLs, and the few calls that the readers and writers make of one.
//!
//! Only `s3` knows a service. Another takes a scheme in [`Location::parse`] and a module like it.

pub mod claim;
#[cfg(feature = "s3")]
mod client;
#[cfg(feature = "s3")]
mod lenient;
#[cfg(feature = "s3")]
mod s3;
mod settings;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::settings::Settings;
use crate::caller::Caller;
use crate::trouble::Trouble;

/// How many requests one caller has under way, where it has many to make.
const IN_FLIGHT: usize = 16;
/// The last two are Hadoop's names for the first.
const SCHEMES: [&str; 3] = ["s3", "s3a", "s3n"];

/// A request that is under way already. Dropping it ends it, unless it only removes something.
pub type Pending<T> = Pin<Box<dyn Future<Output = io::Result<T>>>>;

#[derive(Clone)]
pub struct Object {
    pub key: String,
    pub len: u64,
    /// Its ETag.
    pub version: String,
}

pub struct Page {
    pub objects: Vec<Object>,
    pub next: Option<String>,
}

/// What must be at a key for a write to go through.
#[derive(Clone)]
pub enum Expecting {
    Anything,
    Nothing,
    Version(String),
}

/// One bucket. It retries what is worth it. An error has no secret in it, and is `NotFound`,
/// `PermissionDenied`, or `AlreadyExists` for a version that is not the one expected, if it is not another.
pub trait Store: Send + Sync {
    fn head(&self, key: &str) -> Pending<Object>;
    fn list(&self, prefix: &str, page: Option<String>) -> Pending<Page>;
    fn get(&self, key: &str) -> Pending<(Object, Bytes)>;
    fn get_range(&self, key: &str, range: Range<u64>, version: &str) -> Pending<Bytes>;
    fn put(&self, key: &str, bytes: Bytes, expecting: Expecting) -> Pending<()>;
    fn delete(&self, keys: Vec<String>) -> Pending<()>;
    /// Returns the id of an upload, which no reader sees until it is completed.
    fn begin_upload(&self, key: &str) -> Pending<String>;
    /// Returns the piece's tag.
    fn upload_piece(&self, key: &str, upload: &str, index: usize, bytes: Bytes) -> Pending<String>;
    fn complete_upload(&self, key: &str, upload: &str, pieces: &[String]) -> Pending<()>;
    /// Deletes the object `then` once that has gone through.
    fn abort_upload(&self, key: &str, upload: &str, then: Option<String>) -> Pending<()>;
}

/// A key or a prefix in a bucket. Queued jobs hold this by the names of its fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    pub scheme: String,
    pub bucket: String,
    pub key: String,
    /// Whether the process that named it had an endpoint set. One that has none would ask another service.
    has_own_endpoint: bool,
}

impl Location {
    /// `None` if it is a path on a disk.
    pub fn parse(path: &Path) -> io::Result<Option<Self>> {
        let Some((scheme, rest)) = split_scheme(path) else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let refusal = if !SCHEMES.contains(&&*scheme.to_ascii_lowercase()) {
            if path.exists() {
                return Ok(None);
            }
            "of URLs, only s3:// is supported; for a file on a disk, give its path"
        } else if cfg!(not(feature = "s3")) {
            "s3:// needs tindra's `s3` feature"
        } else if has_keys(rest) {
            "a URL must not hold keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use `Bucket::credentials`"
        } else if bucket.is_empty() || !bucket.chars().all(is_in_name) {
            "it must start with the name of one bucket, as in s3://sales/2025/"
        } else if rest.contains("//") {
            "it has two slashes in a row; remove one"
        } else {
            let has_own_endpoint = Settings::has_own_endpoint(bucket);
            return Ok(Some(Self {
                scheme: scheme.into(),
                bucket: bucket.into(),
                key: key.into(),
                has_own_endpoint,
            }));
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, refusal))
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        Self { key: key.into(), scheme: self.scheme.clone(), bucket: self.bucket.clone(), ..*self }
    }

    /// Its key as the start of those inside it.
    pub fn as_folder(&self) -> String {
        match self.key.trim_end_matches('/') {
            "" => String::new(),
            folder => format!("{folder}/"),
        }
    }

    pub fn store(&self) -> io::Result<Arc<dyn Store>> {
        if self.has_own_endpoint && !Settings::has_own_endpoint(&self.bucket) {
            return Err(io::Error::other(
                "it was named where an S3 endpoint is set, but this process has none; \
                 give every node of a cluster the same AWS_* variables",
            ));
        }
        Settings::store_of(&self.bucket)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", self.scheme, self.bucket, self.key)
    }
}

fn split_scheme(path: &Path) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric());
    path.to_str()?.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// Whether what follows a scheme starts as `id:secret@`. A secret may have slashes in it.
fn has_keys(rest: &str) -> bool {
    rest.contains('@') && rest.split('/').next().is_some_and(|host| host.contains([':', '@']))
}

/// The same path, fit to be shown and stored, if it is a URL with keys in it.
pub fn without_keys(path: &Path) -> Option<String> {
    let (scheme, rest) = split_scheme(path).filter(|(_, rest)| has_keys(rest))?;
    Some(format!("{scheme}://…@{}", rest.rsplit('@').next()?))
}

/// Waits for a request, as its caller waits.
pub fn wait<T>(caller: &Caller, mut pending: Pending<T>) -> io::Result<T> {
    let mut outcome = None;
    caller.wait(&mut |context| {
        let polled = pending.as_mut().poll(context);
        polled.map(|ready| outcome = Some(ready))
    });
    outcome.unwrap_or_else(|| Err(Trouble::Stopped.into()))
}

/// The outcomes of `requests` in order, with several under way at once.
pub fn wait_each<T>(
    caller: &Caller,
    requests: impl IntoIterator<Item = Pending<T>>,
) -> impl Iterator<Item = io::Result<T>> {
    let (mut requests, mut under_way) = (requests.into_iter(), VecDeque::new());
    std::iter::from_fn(move || {
        under_way.extend(requests.by_ref().take(IN_FLIGHT - under_way.len()));
        Some(wait(caller, under_way.pop_front()?))
    })
}

/// All objects whose keys start with `prefix`.
pub fn list_all(store: &dyn Store, prefix: &str, caller: &Caller) -> io::Result<Vec<Object>> {
    let (mut all, mut page) = (Vec::new(), None);
    loop {
        let Page { objects, next } = wait(caller, store.list(prefix, page))?;
        all.extend(objects);
        page = next;
        if page.is_none() {
            return Ok(without_placeholders(all, prefix));
        }
    }
}

/// Consoles make an empty object named as a folder, and the client drops the slash that tells it.
fn without_placeholders(mut objects: Vec<Object>, prefix: &str) -> Vec<Object> {
    objects.sort_by(|a, b| a.key.split('/').cmp(b.key.split('/')));
    let is_placeholder = |at: usize| {
        let Object { key, len, .. } = &objects[at];
        let next = objects.get(at + 1).and_then(|next| next.key.strip_prefix(key));
        let name = key.rsplit('/').next().unwrap_or_default();
        let is_bare = name.contains('=') && !name.starts_with('.') || !name.contains(['.', '_']);
        !key.starts_with(prefix)
            || (*len == 0 && (is_bare || next.is_some_and(|it| it.starts_with('/'))))
    };
    let mut verdicts = Vec::from_iter((0..objects.len()).map(is_placeholder)).into_iter();
    objects.retain(|_| verdicts.next() == Some(false));
    objects
}

/// `None` for what is not there.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
