//! Runs the requests of any of `object_store`'s services, and words their errors.
//!
//! They run on a small runtime that the process shares, since files are listed before there is an engine.

use std::error::Error as _;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, stream};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, Result, UpdateVersion,
};
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use super::{Expecting, Object, Page, Pending, Store};
use crate::trouble::shorten;

/// No request is tried again once this much time has gone into it.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The crate does not itself repeat all that is safe to, such as a listing whose body is cut.
const TRIES: usize = 3;
const MOST_THREADS: usize = 4;
/// Stands before the time of an object that has no ETag.
const UNTAGGED: char = '@';

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("tindra-objects")
        .enable_all()
        .build()
});

pub trait Service: ObjectStore + MultipartStore + PaginatedListStore + Clone {}

impl<S: ObjectStore + MultipartStore + PaginatedListStore + Clone> Service for S {}

pub struct Client<S> {
    service: S,
    runtime: &'static Runtime,
    secrets: Arc<[String]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnDrop {
    Abort,
    GoOn,
}

struct Aborting(Option<AbortHandle>);

impl Drop for Aborting {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortHandle::abort);
    }
}

impl<S: Service> Client<S> {
    pub fn start(
        build: impl FnOnce() -> Result<S>,
        secrets: Arc<[String]>,
    ) -> io::Result<Arc<dyn Store>> {
        let runtime = RUNTIME.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let service = build().map_err(|error| {
            let cause = without(&secrets, error.to_string());
            io::Error::other(format!(
                "an AWS_* setting is wrong ({cause}); a time needs its unit, as in 30s"
            ))
        })?;
        Ok(Arc::new(Self { service, runtime, secrets }))
    }

    fn spawn<T, F>(&self, on_drop: OnDrop, request: impl Fn(S) -> F + Send + 'static) -> Pending<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (service, secrets) = (self.service.clone(), Arc::clone(&self.secrets));
        let task = self.runtime.spawn(async move {
            let (began, mut tries) = (Instant::now(), 0);
            loop {
                tries += 1;
                match request(service.clone()).await {
                    Err(Error::Generic { .. }) if tries < TRIES && began.elapsed() < PATIENCE => {}
                    outcome => return outcome.map_err(|error| worded(&error, &secrets)),
                }
            }
        });
        let guard = Aborting((on_drop == OnDrop::Abort).then(|| task.abort_handle()));
        Box::pin(async move {
            let _guard = guard;
            // A panic's own words might quote a header.
            task.await.unwrap_or_else(|_| {
                Err(io::Error::other("the client failed; check the AWS_* settings"))
            })
        })
    }

    /// A request about one key.
    fn about<T, F>(&self, key: &str, request: impl Fn(S, Path) -> F + Send + 'static) -> Pending<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        match Path::parse(key) {
            Ok(path) => self.spawn(OnDrop::Abort, move |service| request(service, path.clone())),
            Err(error) => Box::pin(std::future::ready(Err(worded(&error.into(), &self.secrets)))),
        }
    }
}

fn object(ObjectMeta { location, last_modified, size, e_tag, .. }: ObjectMeta) -> Object {
    let version = e_tag.filter(|tag| !tag.trim_matches('"').is_empty());
    let version = version.unwrap_or_else(|| format!("{UNTAGGED}{}", last_modified.timestamp()));
    Object { key: location.into(), len: size, version }
}

impl<S: Service> Store for Client<S> {
    fn head(&self, key: &str) -> Pending<Object> {
        self.about(key, async |service, path| service.head(&path).await.map(object))
    }

    fn list(&self, prefix: &str, page_token: Option<String>) -> Pending<Page> {
        let asked = (prefix.to_owned(), PaginatedListOptions { page_token, ..Default::default() });
        self.spawn(OnDrop::Abort, move |service| {
            let (prefix, options) = asked.clone();
            async move {
                let page = service.list_paginated(Some(&prefix), options).await?;
                Ok(Page {
                    objects: page.result.objects.into_iter().map(object).collect(),
                    next: page.page_token,
                })
            }
        })
    }

    fn get(&self, key: &str) -> Pending<(Object, Bytes)> {
        self.about(key, async |service, path| {
            let answer = service.get(&path).await?;
            Ok((object(answer.meta.clone()), answer.bytes().await?))
        })
    }

    fn get_range(&self, key: &str, range: Range<u64>, version: &str) -> Pending<Bytes> {
        let (version, len) = (version.to_owned(), range.end - range.start);
        let if_match = Some(version.clone()).filter(|version| !version.starts_with(UNTAGGED));
        let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };
        self.about(key, move |service, path| {
            let (options, version) = (options.clone(), version.clone());
            async move {
                let answer = service.get_opts(&path, options).await?;
                // Not every server heeds the condition.
                let is_same = object(answer.meta.clone()).version.trim_matches('"')
                    == version.trim_matches('"');
                let bytes = if is_same { Some(answer.bytes().await?) } else { None };
                let changed =
                    || Error::Precondition { path: path.into(), source: "it has changed".into() };
                bytes.filter(|bytes| bytes.len() as u64 == len).ok_or_else(changed)
            }
        })
    }

    fn put(&self, key: &str, bytes: Bytes, expecting: Expecting) -> Pending<()> {
        let mode = match expecting {
            Expecting::Anything => PutMode::Overwrite,
            Expecting::Nothing => PutMode::Create,
            Expecting::Version(tag) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag), version: None })
            }
        };
        self.about(key, move |service, path| {
            let (bytes, mode) = (bytes.clone(), mode.clone());
            async move {
                match service.put_opts(&path, bytes.clone().into(), mode.into()).await {
                    // Conditions have been switched off, for a server that has none.
                    Err(Error::NotImplemented { .. }) => {
                        service.put(&path, bytes.into()).await.map(drop)
                    }
                    outcome => outcome.map(drop),
                }
            }
        })
    }

    fn delete(&self, keys: Vec<String>) -> Pending<()> {
        self.spawn(OnDrop::GoOn, move |service| {
            let paths = stream::iter(keys.clone()).map(|key| Ok(Path::parse(key)?));
            let mut outcomes = service.delete_stream(paths.boxed());
            async move {
                while let Some(outcome) = outcomes.next().await {
                    unless_gone(outcome.map(drop))?;
                }
                Ok(())
            }
        })
    }

    fn begin_upload(&self, key: &str) -> Pending<String> {
        self.about(key, async |service, path| service.create_multipart(&path).await)
    }

    fn upload_piece(&self, key: &str, upload: &str, index: usize, bytes: Bytes) -> Pending<String> {
        let upload = upload.to_owned();
        self.about(key, move |service, path| {
            let (upload, bytes) = (upload.clone(), bytes.clone());
            async move {
                service
                    .put_part(&path, &upload, index, bytes.into())
                    .map_ok(|it| it.content_id)
                    .await
            }
        })
    }

    fn complete_upload(&self, key: &str, upload: &str, pieces: &[String]) -> Pending<()> {
        let pieces = Vec::from_iter(pieces.iter().map(|tag| PartId { content_id: tag.clone() }));
        let upload = upload.to_owned();
        self.about(key, move |service, path| {
            let (upload, pieces) = (upload.clone(), pieces.clone());
            async move { service.complete_multipart(&path, &upload, pieces).await.map(drop) }
        })
    }

    fn abort_upload(&self, key: &str, upload: &str, then: Option<String>) -> Pending<()> {
        let asked = (key.to_owned(), upload.to_owned(), then);
        self.spawn(OnDrop::GoOn, move |service| {
            let (key, upload, then) = asked.clone();
            async move {
                unless_gone(service.abort_multipart(&Path::parse(key)?, &upload).await)?;
                let Some(then) = then else { return Ok(()) };
                unless_gone(service.delete(&Path::parse(then)?).await)
            }
        })
    }
}

fn unless_gone(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(()),
        outcome => outcome,
    }
}

fn without(secrets: &[String], text: String) -> String {
    secrets
        .iter()
        .filter(|secret| !secret.is_empty())
        .fold(text, |text, secret| text.replace(secret, "…"))
}

/// A server's refusal may quote the request, with its key and token. Only its code is kept.
fn worded(error: &Error, secrets: &[String]) -> io::Error {
    use io::ErrorKind::*;
    let mut text = error.to_string();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    text.extend(
        deepest.map(|cause| format!(": {cause}")).filter(|cause| !text.contains(&cause[2..])),
    );
    let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0.to_owned());
    let status = between("status code: ", ":");
    let cause = match (status, between("<Code>", "</Code>")) {
        (Some(status), Some(code)) => format!("{status}, {code}"),
        (status, code) => status.or(code).unwrap_or_else(|| text.clone()),
    };
    let cause = without(secrets, cause);
    let (kind, advice) = match error {
        _ if cause.contains("NoSuchBucket") => {
            (InvalidInput, "; check the bucket's name and the endpoint")
        }
        Error::NotFound { .. } => (NotFound, ""),
        Error::Precondition { .. } | Error::AlreadyExists { .. } => (AlreadyExists, ""),
        _ if cause.starts_with("416") => (AlreadyExists, ""),
        _ if cause.starts_with("401") || cause.starts_with("403") => {
            (PermissionDenied, "; check the keys, and what they may do in this bucket")
        }
        Error::InvalidPath { .. } => {
            (InvalidInput, "; a key must have no `//`, `..` or control character")
        }
        _ => (Other, "; check that the store is up, and AWS_ENDPOINT_URL, AWS_REGION and the keys"),
    };
    io::Error::new(kind, format!("the object store failed with {}{advice}", shorten(&cause, 400)))
}
