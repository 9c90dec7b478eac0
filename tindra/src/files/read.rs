//! The readers: datasets over [`Input`], and how their tasks report to the engine.

use std::mem::take;
use std::rc::Rc;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tindra_executor::Task;
use tindra_formats::{
    FileLineParser, FileTrouble, Format, Input, LineParser, Parser, Reader, Stop, Survey,
    TableParser, Wanted,
};

use super::Files;
use super::bad_records::SkipCounters;
use crate::graph::{Operator, Prelude, pipe};
use crate::{Dataset, Engine, Pipe, TaskContext};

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
        read::<LineParser>(self, "read_lines", files, Format::Lines, Wanted::of::<String>(&[]))
    }

    /// As [`read_lines`](Self::read_lines), each after its file's position in [`Files::names`].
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
        read::<FileLineParser>(
            self,
            "read_lines_by_file",
            files,
            Format::Lines,
            Wanted::of::<String>(&[]),
        )
    }

    /// The rows of CSV or TSV `files`, in order.
    ///
    /// The fields of `T`, or else [`Files::columns`], tell which line is each file's header and
    /// what separates its cells. If a file is cut, the first action runs a short job first, to find
    /// which cuts are inside quotes. A row that does not fit `T` fails the job with
    /// [`BadInput`](crate::ErrorKind::BadInput), naming the file, the line and the column.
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

    /// The JSON value on each line of `files`, in order. Blank lines are passed over.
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

    /// Reads files named `.jsonl`, `.ndjson` or `.json`, before any `.gz` or `.zst`, as
    /// [JSON Lines](Self::read_json_lines), and the others as [CSV](Self::read_csv).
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
    let wanted = Wanted::of::<T>(&files.options.columns);
    read::<TableParser<T>>(engine, operator, files, format, wanted)
}

#[track_caller]
fn read<P: Parser<Item: Send>>(
    engine: &Engine,
    operator: &'static str,
    files: Files,
    format: Format,
    wanted: Wanted,
) -> Dataset<P::Item, impl Pipe<Item = P::Item> + use<P>> {
    let Files { entries, options, skipped } = files;
    let input = Arc::new(Input::new(entries, options, format, wanted, engine.parallelism()));
    let mut meta = Operator::new(engine.core(), operator, input.partitions()).build();
    let mut cuts = None;
    if input.needs_survey() {
        let pieces = Operator::new(engine.core(), "find_quotes", input.partitions()).build();
        let input = Arc::clone(&input);
        let survey = move |task: &Task, partition| {
            input.survey(partition, &stop_of(task)).unwrap_or_else(|trouble| {
                fail(task, &input, trouble);
                Survey::default()
            })
        };
        let prelude =
            Prelude::new("find quotes", &pieces, pieces.job(survey), |all| Ok(Survey::chain(all)));
        prelude.needed_by(&mut meta);
        cuts = Some(prelude);
    }
    let node = Arc::clone(&meta.node);
    let open = move |task: &Task, partition| {
        let cuts = cuts.as_ref().and_then(|cuts| cuts.get(task));
        let cuts = cuts.map_or(&[][..], Vec::as_slice);
        TaskReader {
            reader: Reader::<P>::new(Arc::clone(&input), partition, cuts, stop_of(task)),
            task: task.clone(),
            context: TaskContext::new(task, &node, partition),
            records: 0,
            skipped: skipped.clone(),
        }
    };
    Dataset::new(meta, pipe(open))
}

fn stop_of(task: &Task) -> Stop {
    let task = task.clone();
    Rc::new(move || task.should_stop())
}

#[cold]
fn fail(task: &Task, input: &Input, trouble: FileTrouble) {
    task.fail(input.blame(trouble, &stop_of(task)));
}

struct TaskReader<P: Parser> {
    reader: Reader<P>,
    task: Task,
    context: TaskContext,
    /// Those that the task's metrics do not count yet.
    records: u64,
    skipped: SkipCounters,
}

impl<P: Parser> TaskReader<P> {
    fn report(&mut self) {
        let (records, bytes) = (take(&mut self.records), take(&mut self.reader.bytes));
        self.task.count(|metrics| {
            metrics.records_read += records;
            metrics.input_bytes += bytes;
        });
        self.skipped.add(&self.context, take(&mut self.reader.skipped));
    }
}

impl<P: Parser> Iterator for TaskReader<P> {
    type Item = P::Item;

    #[inline]
    fn next(&mut self) -> Option<P::Item> {
        if self.task.should_stop() {
            return None;
        }
        match self.reader.read() {
            Ok(Some(record)) => {
                self.records += 1;
                return Some(record);
            }
            Ok(None) => {
                self.report();
                self.context.finish();
            }
            Err(trouble) => fail(&self.task, &self.reader.input, trouble),
        }
        None
    }
}

// An operator such as `take` may never read to the end.
impl<P: Parser> Drop for TaskReader<P> {
    fn drop(&mut self) {
        self.report();
    }
}
