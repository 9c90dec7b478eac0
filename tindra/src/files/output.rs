//! `Output`: where to write, and how.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_formats as formats;

use super::Compression;

/// A folder to write part files to. Any path or `s3://` URL converts into one.
///
/// The folder appears when the job has succeeded, whole, and not otherwise. It must be new or
/// empty, and not a mount point; one that exists is replaced by one with its mode, owner and group.
/// On a cluster it must be on a file system that all workers share, or be an `s3://` URL.
/// In an object store, other programs should wait for the [`success_marker`](Self::success_marker).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Output {
    pub(super) inner: formats::Output,
}

impl Output {
    /// Names the folder. Nothing is created until the job runs.
    pub fn new(path: impl AsRef<Path>) -> Self {
        // Such a URL is refused when the job runs. Until then, its keys must go nowhere.
        let path =
            formats::without_keys(path.as_ref()).map_or_else(|| path.as_ref().into(), Into::into);
        Self { inner: formats::Output { path, ..formats::Output::default() } }
    }

    /// Allows earlier output to be replaced, once the new is complete. That may be Spark's, if it
    /// has a `_SUCCESS` file. A folder that holds anything else is still refused.
    pub fn overwrite(mut self) -> Self {
        self.inner.overwrites = true;
        self
    }

    /// Compresses each part, and adds `.gz` or `.zst` to its name. For Parquet it sets the codec of
    /// the pages, which is otherwise Snappy.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.inner.compression = Some(compression.inner());
        self
    }

    /// Adds an empty `_SUCCESS` file, for programs that wait for one.
    pub fn success_marker(mut self) -> Self {
        self.inner.marks_success = true;
        self
    }

    /// Commits without waiting for the disk. After a power cut, the folder may be there with parts cut short.
    pub fn no_sync(mut self) -> Self {
        self.inner.skips_sync = true;
        self
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
