//! `Output`: where to write, and how.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_formats as formats;

/// A folder to write part files to. Any path converts into one.
///
/// The folder appears when the job has succeeded, whole, and not otherwise. It must be new or
/// empty, and not a mount point; one that exists is replaced, and its permissions are not kept. On
/// a cluster it must be on a file system that all workers share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Output(pub(super) formats::Output);

impl Output {
    /// Names the folder. Nothing is created until the job runs.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(formats::Output { path: path.as_ref().into(), ..formats::Output::default() })
    }

    /// Allows earlier output to be replaced, once the new is complete. A folder that holds
    /// anything but part files is still refused.
    pub fn overwrite(mut self) -> Self {
        self.0.overwrites = true;
        self
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
