//! `Output`: where to write, and how.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra_formats as formats;

use super::Compression;

/// A folder to write to, with one *part* file for each partition. Any path or `s3://` URL converts into one.
///
/// The folder appears when the job has succeeded, whole, and not otherwise. It must be new or empty, or the job fails
/// with [`OutputExists`](crate::ErrorKind::OutputExists); see [`overwrite`](Self::overwrite). It must not be a mount
/// point, and one that exists is replaced by one with its mode, owner and group.
///
/// On a cluster it must be on a file system that all workers share, or be an `s3://` URL. In an object store, other
/// programs should wait for the [`success_marker`](Self::success_marker).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Output {
    pub(super) inner: formats::Output,
}

impl Output {
    /// Names the folder. Nothing is created until the job runs.
    ///
    /// ```
    /// # use tindra::files::Output;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..4, 2).write_lines(Output::new("numbers")).wait()?;
    /// assert_eq!(std::fs::read_to_string("numbers/part-00001.txt")?, "2\n3\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(path: impl AsRef<Path>) -> Self {
        // Such a URL is refused when the job runs. Until then, its keys must go nowhere.
        let path =
            formats::without_keys(path.as_ref()).map_or_else(|| path.as_ref().into(), Into::into);
        Self { inner: formats::Output { path, ..formats::Output::default() } }
    }

    /// Allows earlier output to be replaced, once the new is complete. That may be Spark's, if it
    /// has a `_SUCCESS` file. A folder that holds anything else is still refused.
    ///
    /// ```
    /// # use tindra::ErrorKind;
    /// # use tindra::files::Output;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..4, 2);
    /// numbers.write_lines("numbers").wait()?;
    /// assert_eq!(numbers.write_lines("numbers").wait().unwrap_err().kind(), ErrorKind::OutputExists);
    /// assert_eq!(numbers.write_lines(Output::new("numbers").overwrite()).wait()?, 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn overwrite(mut self) -> Self {
        self.inner.overwrites = true;
        self
    }

    /// Compresses each part, and adds `.gz` or `.zst` to its name. For Parquet it sets the codec of
    /// the pages, which is otherwise Snappy.
    ///
    /// ```
    /// # use tindra::files::{Compression, Output};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..4, 1).write_lines(Output::new("numbers").compression(Compression::Gzip)).wait()?;
    /// assert!(std::path::Path::new("numbers/part-00000.txt.gz").exists());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn compression(mut self, compression: Compression) -> Self {
        self.inner.compression = Some(compression.inner());
        self
    }

    /// Adds an empty `_SUCCESS` file, for programs that wait for one.
    ///
    /// ```
    /// # use tindra::files::Output;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..4, 1).write_lines(Output::new("numbers").success_marker()).wait()?;
    /// assert!(std::path::Path::new("numbers/_SUCCESS").exists());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn success_marker(mut self) -> Self {
        self.inner.marks_success = true;
        self
    }

    /// Ends the job without waiting for the files to reach the disk. After a power cut, the folder may be there with
    /// parts cut short.
    ///
    /// ```
    /// # use tindra::files::Output;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// let throwaway = Output::new("numbers").no_sync();
    /// assert_eq!(engine.range(0..4, 1).write_lines(throwaway).wait()?, 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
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
