//! `Files`: what to read, and how.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_formats::{self as formats, Entry, Input, Listing, OnBadRecord, Options};

use super::bad_records::SkipCounters;
use super::listed::Listed;
use super::{BadRecords, Encoding};
use crate::context::scope;
use crate::error::invalid;
use crate::{Accumulator, Error};

/// A list of files to read, with the options for reading them. Pass it to a reader, such as
/// [`read_csv`](crate::Engine::read_csv).
///
/// The list is made once, and holds each file's size and time, or its ETag: a job that finds either changed fails. gzip
/// and zstd are recognised by their content.
///
/// It is cheap to clone, and has serde's traits, so a [plan](crate::Plans) can take it as an argument. Do not store
/// that encoding yourself: outside a queued job it holds only within one build, as do those of `Output` and `CsvStyle`.
///
/// ```
/// use tindra::{Engine, Files};
///
/// let files = Files::find("examples/data/*.txt")?.split_size(256);
/// assert!(Engine::new()?.read_lines(files).count().wait()? > 0);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[must_use]
pub struct Files {
    pub(super) entries: Listed,
    pub(super) options: Options,
    pub(super) skipped: SkipCounters,
}

impl Files {
    /// Lists a file, all files under a folder, or the matches of a glob, in name order. Blocks.
    ///
    /// Each data file is listed once. Hidden files are left out, and so is what Hadoop and Spark
    /// leave beside their data, such as `_SUCCESS` and `_temporary`. A pipe such as `/dev/stdin` is
    /// read into memory now, and may hold up to 256 MiB. With the `s3` feature, a pattern may be an
    /// `s3://` URL; see [`Bucket`](super::Bucket).
    ///
    /// ```
    /// # use tindra::{ErrorKind, Files};
    /// let tables = Files::find("examples/data/*.csv")?;
    /// assert!(tables.names().eq(["examples/data/sales.csv", "examples/data/visits.csv"]));
    /// assert_eq!(Files::find("examples/data/*.xml").unwrap_err().kind(), ErrorKind::Io);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a file is missing or unreadable, or a glob matches nothing.
    /// [`Invalid`](crate::ErrorKind::Invalid) inside a [plan](crate::Plans) that is durable or runs on a cluster:
    /// list the files outside it, and pass them as its argument.
    pub fn find(pattern: impl AsRef<Path>) -> Result<Self, Error> {
        Self::find_all([pattern])
    }

    /// As [`find`](Self::find), for each pattern in turn. Blocks. A file that several patterns match is read once,
    /// unless it is named twice by its own path.
    ///
    /// ```
    /// # use tindra::Files;
    /// let files = Files::find_all(["examples/data/visits.csv", "examples/data/*.jsonl"])?;
    /// assert!(files.names().eq(["examples/data/visits.csv", "examples/data/shops.jsonl"]));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn find_all(patterns: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, Error> {
        if scope::current_call().is_some() {
            let message = "each worker repeats a plan, and might find other files; \
                           call `Files::find` outside it, and pass the `Files` as its argument";
            return Err(invalid(message).into());
        }
        let mut listing = Listing::default();
        for pattern in patterns {
            listing.add(pattern.as_ref()).map_err(Error::io)?;
        }
        Ok(Self::with_default_options(Listed::new(listing.entries)))
    }

    /// As [`find`](Self::find), on a thread of its own, so that it can be awaited on any runtime.
    ///
    /// ```
    /// # use tindra::Files;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), tindra::Error> {
    /// let files = Files::find_async("examples/data/*.jsonl").await?;
    /// assert!(files.names().eq(["examples/data/shops.jsonl"]));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn find_async(pattern: impl AsRef<Path>) -> Result<Self, Error> {
        let pattern = pattern.as_ref().to_owned();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let thread = std::thread::Builder::new().name("tindra-listing".into());
        thread.spawn(move || _ = sender.send(Self::find(pattern))).map_err(Error::io)?;
        receiver.await.map_err(Error::io)?
    }

    /// Treats bytes in memory, such as an upload, as a file with this name. They are not copied.
    ///
    /// ```
    /// use tindra::{Engine, Files};
    ///
    /// let upload = Files::from_bytes("upload", b"one\r\ntwo".to_vec());
    /// let lines = Engine::new()?.read_lines(upload).collect().wait()?;
    /// assert_eq!(lines, ["one", "two"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn from_bytes(name: impl Into<String>, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        let entry = Entry::in_memory(name.into(), bytes::Bytes::from_owner(bytes));
        Self::with_default_options(Listed::new([entry]))
    }

    fn with_default_options(entries: Listed) -> Self {
        Self { entries, options: Options::default(), skipped: SkipCounters::default() }
    }

    /// Returns the files' names, as they were given.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.look().iter().map(|entry| entry.name.as_str())
    }

    /// Keeps the files whose folder `column=value` has a value that `keep` accepts. The others are not read.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// # engine.parallelize([(2024, 7), (2025, 9)], 1).in_folders(["year"]).write_lines("sales").wait()?;
    /// // There are files in sales/year=2024/ and in sales/year=2025/.
    /// let recent = Files::find("sales")?.filter_folders("year", |year: u32| year >= 2025)?;
    /// assert!(recent.names().eq(["sales/year=2025/part-00000.txt"]));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`BadInput`](crate::ErrorKind::BadInput) if a file is in no such folder, or a value is no
    /// `T`. If it may be a null, make `T` an `Option`.
    pub fn filter_folders<T: DeserializeOwned>(
        mut self,
        column: &str,
        mut keep: impl FnMut(T) -> bool,
    ) -> Result<Self, Error> {
        let mut kept = Vec::new();
        for entry in self.entries.look().iter() {
            if keep(formats::folder_value(entry, column, &self.options)?) {
                kept.push(entry.clone());
            }
        }
        self.entries = Listed::new(kept);
        Ok(self)
    }

    /// Sets about how many bytes of the files each partition reads. The records do not depend on it.
    ///
    /// By default there are two partitions a core, each of 256 KiB to 32 MiB. A size so small as to make over 16,384
    /// partitions is raised, to 32 MiB at most. With this set, a compressed file is never cut. A
    /// [durable](crate::durable) job cuts each file by its own size, into about eight pieces of 8 to 32 MiB.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let text = Files::from_bytes("text", "123456789\n".repeat(40));
    /// assert_eq!(engine.read_lines(text.split_size(100)).partitions(), 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn split_size(mut self, bytes: u64) -> Self {
        self.options.split_size = Some(bytes);
        self
    }

    /// Sets the size above which a line or record fails the job with [`BadInput`](crate::ErrorKind::BadInput). The
    /// default is 64 MiB. Lower it for files that you do not trust.
    ///
    /// ```
    /// # use tindra::{ErrorKind, Files};
    /// # let engine = tindra::Engine::new()?;
    /// let upload = Files::from_bytes("upload", "x".repeat(2000)).max_record_size(1000);
    /// assert_eq!(engine.read_lines(upload).collect().wait().unwrap_err().kind(), ErrorKind::BadInput);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_record_size(mut self, bytes: usize) -> Self {
        self.options.max_record_size = Some(bytes);
        self
    }

    /// Sets the number of cells above which a row of CSV is refused. The default is 100,000.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let upload = Files::from_bytes("upload.csv", "shop,items\nquay,2,3,4\n").max_columns(3);
    /// let error = engine.read_csv::<(String, u64)>(upload).collect().wait().unwrap_err();
    /// assert!(error.message().contains("more than 3 cells"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_columns(mut self, cells: usize) -> Self {
        self.options.max_columns = Some(cells);
        self
    }

    /// Sets the memory, outside the budget, that a task may take to decompress zstd. A file that needs more fails the
    /// job. The default of 2 GiB allows any file from `zstd --long`; most others need 8 MiB at most.
    ///
    /// ```
    /// # use tindra::{ErrorKind, Files};
    /// # let engine = tindra::Engine::new()?;
    /// # // A frame whose header asks for a window of 16 MiB, with one raw block.
    /// # let needs_16_mib = b"\x28\xB5\x2F\xFD\x00\x70\x21\x00\x00text";
    /// let upload = Files::from_bytes("upload.zst", needs_16_mib);
    /// assert_eq!(engine.read_lines(upload.clone()).collect().wait()?, ["text"]);
    /// let limited = engine.read_lines(upload.max_zstd_window(8 << 20));
    /// assert_eq!(limited.collect().wait().unwrap_err().kind(), ErrorKind::BadInput);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_zstd_window(mut self, bytes: u64) -> Self {
        self.options.max_zstd_window = Some(bytes);
        self
    }

    /// Sets the encoding of files that have no byte-order mark. The default is UTF-8.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let towns = Files::from_bytes("towns.txt", b"Ume\xE5").encoding("latin1".parse()?);
    /// assert_eq!(engine.read_lines(towns).collect().wait()?, ["Umeå"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.options.encoding = Some(encoding.0);
        self
    }

    /// Skips bad records and adds their number to `count`, in place of failing the job.
    ///
    /// What could take good records with it still fails, such as an unclosed quote or a missing column.
    ///
    /// ```
    /// use tindra::{Engine, Files};
    ///
    /// let engine = Engine::new()?;
    /// let skipped = engine.accumulator();
    /// let files = Files::from_bytes("sizes.csv", "size\n1\nbig\n3\n").skip_bad_records(&skipped);
    /// assert_eq!(engine.read_csv::<u8>(files).collect().wait()?, [1, 3]);
    /// assert_eq!(skipped.value(), 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn skip_bad_records(mut self, count: &Accumulator<u64>) -> Self {
        self.options.bad_records = self.options.bad_records.max(OnBadRecord::Count);
        self.skipped.count = Some(count.clone());
        self
    }

    /// As [`skip_bad_records`](Self::skip_bad_records), and also lists up to 1,000 of them, with file and line.
    ///
    /// If a file is cut into several partitions, the first action runs a short job before its own, to count its lines.
    ///
    /// ```
    /// use tindra::{Engine, Files};
    ///
    /// let engine = Engine::new()?;
    /// let bad = engine.accumulator();
    /// let files = Files::from_bytes("sizes.csv", "size\n1\nbig\n3\n").skip_and_list_bad_records(&bad);
    /// assert_eq!(engine.read_csv::<u8>(files).collect().wait()?, [1, 3]);
    /// assert_eq!(bad.value().listed()[0].line(), 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn skip_and_list_bad_records(mut self, list: &Accumulator<BadRecords>) -> Self {
        self.options.bad_records = OnBadRecord::List;
        self.skipped.list = Some(list.clone());
        self
    }

    /// Reads only these columns of CSV, or fields of JSON Lines, in this order, as for a tuple.
    ///
    /// Letter case and spaces round a name do not matter. A column that a file lacks is an error.
    ///
    /// ```
    /// use tindra::{Engine, Files};
    ///
    /// let text = "Stock at noon\n\nItem;Shelf;Left\nnails;4;250\n";
    /// let files = Files::from_bytes("stock.csv", text).columns(["left", "item"]);
    /// let rows: Vec<(u32, String)> = Engine::new()?.read_csv(files).collect().wait()?;
    /// assert_eq!(rows, [(250, "nails".to_owned())]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Tells whether some file has this column, together with any that were given to [`columns`](Self::columns).
    ///
    /// Blocks while it reads headers, or the first 1,000 objects of JSON Lines. It tells formats apart as
    /// [`read_table`](crate::Engine::read_table) does.
    ///
    /// ```
    /// # use tindra::Files;
    /// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\n");
    /// assert!(sales.has_column("items")?);
    /// assert!(!sales.has_column("coupon")?);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn has_column(&self, name: &str) -> Result<bool, Error> {
        let mut files = self.clone();
        files.options.columns.push(name.to_owned());
        Ok(Input::any_has_columns(Arc::clone(files.entries.look()), files.options)?)
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names().collect();
        f.debug_struct("Files").field("names", &names).field("options", &self.options).finish()
    }
}
