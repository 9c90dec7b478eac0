//! The readers whose records are their own.

use serde::de::DeserializeOwned;
use tindra_executor::Task;
use tindra_formats::{FileLineParser, Format, LineParser, Owned, Parser, TableParser};

use super::Files;
use super::source::{Reading, Source};
use crate::graph::pipe;
use crate::{Dataset, Engine, Pipe};

impl Engine {
    /// The lines of `files`, in order, without their line breaks. Nothing is read until an action runs.
    ///
    /// Text that is not valid in its encoding fails the job with
    /// [`BadInput`](crate::ErrorKind::BadInput), naming the file and the line.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let poem = Files::from_bytes("poem.txt", "red\r\ngreen\r\nblue");
    /// assert_eq!(Engine::new()?.read_lines(poem).collect().wait()?, ["red", "green", "blue"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_lines(&self, files: Files) -> Dataset<String, impl Pipe<Item = String> + use<>> {
        read::<LineParser, _, _>(self, Reading::lines("read_lines"), files, |line| line.to_owned())
    }

    /// As [`read_lines`](Self::read_lines), but gives pairs: the position of the line's file in [`Files::names`], and
    /// the line.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let files = Files::find_all(["examples/data/edges.txt", "examples/data/sales.csv"])?;
    /// let engine = Engine::new()?;
    /// let found = engine.read_lines_by_file(files.clone()).filter(|(_, line)| line.contains("harbour"));
    /// let (file, _) = found.first().wait()?.unwrap();
    /// assert_eq!(files.names().nth(file), Some("examples/data/sales.csv"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_lines_by_file(
        &self,
        files: Files,
    ) -> Dataset<(usize, String), impl Pipe<Item = (usize, String)> + use<>> {
        let reading = Reading { tells_file: true, ..Reading::lines("read_lines_by_file") };
        read::<FileLineParser, _, _>(self, reading, files, |(file, line)| (file, line.to_owned()))
    }

    /// The rows of CSV or TSV `files`, in order. Nothing is read until an action runs.
    ///
    /// The fields of `T`, or else [`Files::columns`], tell which line is each file's header and what separates its
    /// cells. A row that does not fit `T` fails the job with [`BadInput`](crate::ErrorKind::BadInput), naming the file,
    /// the line and the column.
    ///
    /// A large file is cut into several partitions. The first action then runs a short job before its own, to find
    /// which cuts are inside quotes.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// #[derive(serde::Deserialize)]
    /// struct Sale {
    ///     items: u64,
    /// }
    ///
    /// let sales = Files::from_bytes("sales.csv", "Note;Items\n\"two\nlines\";3\n;4\n");
    /// assert_eq!(Engine::new()?.read_csv(sales).map(|sale: Sale| sale.items).sum().wait()?, 7);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_csv<T>(&self, files: Files) -> Dataset<T, impl Pipe<Item = T> + use<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        read_records(self, "read_csv", files, Format::Csv)
    }

    /// The JSON value on each line of `files`, in order. Blank lines are skipped.
    ///
    /// With [`Files::columns`], only those fields are read, as if they were cells of CSV.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let log = Files::from_bytes("log.jsonl", "{\"ms\": 5}\n{\"ms\": 70}\n");
    /// let engine = Engine::new()?;
    /// let slow = engine.read_json_lines(log).filter(|line: &serde_json::Value| line["ms"] == 70);
    /// assert_eq!(slow.count().wait()?, 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_json_lines<T>(&self, files: Files) -> Dataset<T, impl Pipe<Item = T> + use<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        read_records(self, "read_json_lines", files, Format::JsonLines)
    }

    /// The rows of Parquet `files`, in order. Only the columns that `T` names are read. Needs the
    /// `parquet` feature.
    ///
    /// A file that does not fit `T`, or is damaged, fails the job with
    /// [`BadInput`](crate::ErrorKind::BadInput). [`Files::filter`] skips row groups.
    ///
    /// ```no_run
    /// # use tindra::{Engine, Files, files::{Condition, Date, Fixed}};
    /// #[derive(serde::Deserialize)]
    /// struct Sale {
    ///     price: Fixed<2>,
    /// }
    ///
    /// let since: Date = "2025-01-01".parse()?;
    /// let sales = Files::find("sales/")?.filter(Condition::within("day", since..));
    /// let cents = Engine::new()?.read_parquet(sales).map(|sale: Sale| sale.price.units()).sum().wait()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_parquet<T>(&self, files: Files) -> Dataset<T, impl Pipe<Item = T> + use<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        read_records(self, "read_parquet", files, Format::Parquet)
    }

    /// Reads each file in the format that it has: JSON Lines, Parquet or CSV.
    ///
    /// A file named `.jsonl`, `.ndjson` or `.json`, before any `.gz` or `.zst`, is read as [JSON
    /// Lines](Self::read_json_lines). [Parquet](Self::read_parquet) is recognised by name or by content. Any other file
    /// is read as [CSV](Self::read_csv).
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let tables = Files::find_all(["examples/data/sales.csv", "examples/data/shops.jsonl"])?;
    /// let engine = Engine::new()?;
    /// let shops = engine.read_table::<String>(tables.columns(["shop"]));
    /// assert_eq!(shops.distinct().count().wait()?, 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn read_table<T>(&self, files: Files) -> Dataset<T, impl Pipe<Item = T> + use<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        read_records(self, "read_table", files, Format::ByName)
    }
}

#[track_caller]
fn read_records<T: DeserializeOwned + Send + 'static>(
    engine: &Engine,
    operator: &'static str,
    files: Files,
    format: Format,
) -> Dataset<T, impl Pipe<Item = T> + use<T>> {
    let reading = Reading::records::<T>(operator, format, &files);
    read::<TableParser<Owned<T>>, _, _>(engine, reading, files, |record| record)
}

#[track_caller]
fn read<P: Parser, T: Send + 'static, F>(
    engine: &Engine,
    reading: Reading,
    files: Files,
    own: F,
) -> Dataset<T, impl Pipe<Item = T> + use<P, T, F>>
where
    F: Fn(P::Item<'_>) -> T + Copy + Send + Sync + 'static,
{
    let (meta, source) = Source::new(engine, reading, files);
    let open = move |task: &Task, partition| {
        let mut reader = source.open::<P>(task, partition);
        std::iter::from_fn(move || reader.next(own))
    };
    Dataset::new(meta, pipe(open))
}
