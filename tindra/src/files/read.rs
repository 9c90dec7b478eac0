//! The readers: datasets over [`Input`], and how their tasks report to the engine.

use std::mem::take;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use tindra_executor::Task;
use tindra_formats::{
    Division, FileLineParser, FileTrouble, Format, Input, LineParser, Options, Parser, Reader,
    Stop, Survey, TableParser, Wanted,
};
use tindra_store::Digest;

use super::Files;
use super::bad_records::SkipCounters;
use super::listed::identify;
use crate::graph::{Operator, Prelude, pipe};
use crate::reuse::{Content, ShapeOf, call, shape_of};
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
        read::<LineParser>(self, Reading::lines("read_lines"), files)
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
        let reading = Reading { tells_file: true, ..Reading::lines("read_lines_by_file") };
        read::<FileLineParser>(self, reading, files)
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
    let (wanted, shape) = (Wanted::of::<T>(&files.options.columns), shape_of::<T>);
    let reading = Reading { operator, format, wanted, shape, tells_file: false };
    read::<TableParser<T>>(engine, reading, files)
}

/// What tells one reader from another.
struct Reading {
    operator: &'static str,
    format: Format,
    wanted: Wanted,
    shape: ShapeOf,
    /// Whether a record holds its file's position in the listing.
    tells_file: bool,
}

impl Reading {
    fn lines(operator: &'static str) -> Self {
        let (wanted, shape) = (Wanted::of::<String>(&[]), shape_of::<String>);
        Self { operator, format: Format::Lines, wanted, shape, tells_file: false }
    }
}

/// Names each partition by its files. Those are looked at once, for the reader and its survey both.
fn namer(input: &Arc<Input>, options: Options, tells_file: bool) -> impl Fn() -> Content + use<> {
    let (input, names) = (Arc::clone(input), Arc::new(OnceLock::new()));
    move || {
        let (input, names, options) = (input.clone(), Arc::clone(&names), options.clone());
        Content::Named(Box::new(move |vault| {
            let name = |position, entry: &_| {
                Digest::of(&(identify(vault, entry), &options, tells_file.then_some(position)))
            };
            names.get_or_init(|| input.identities(name)).clone()
        }))
    }
}

#[track_caller]
fn read<P: Parser<Item: Send>>(
    engine: &Engine,
    Reading { operator, format, wanted, shape, tells_file }: Reading,
    Files { entries, options, skipped }: Files,
) -> Dataset<P::Item, impl Pipe<Item = P::Item> + use<P>> {
    let core = engine.core();
    let division =
        if call::is_durable() { Division::ByFile } else { Division::ForCores(core.parallelism) };
    let input =
        Arc::new(Input::new(entries.into_entries(), options.clone(), format, wanted, division));
    let content = namer(&input, options, tells_file);
    call::reads_as(shape);
    let mut meta = Operator::new(core, operator, input.partitions()).content(content()).build();
    let mut cuts = None;
    if input.needs_survey() {
        let pieces =
            Operator::new(core, "find_quotes", input.partitions()).content(content()).build();
        // Whether it is made depends on the files, so it goes by its reader and not by its number.
        pieces.provenance.iter().zip(&meta.provenance).for_each(|(own, reader)| own.serves(reader));
        let input = Arc::clone(&input);
        let survey = move |task: &Task, partition| {
            input.survey(partition, &stop_of(task)).unwrap_or_else(|trouble| {
                fail(task, &input, trouble);
                Survey::default()
            })
        };
        let prelude = Prelude::new("find quotes", &pieces, pieces.job("survey", survey), |all| {
            Ok(Survey::chain(all))
        });
        prelude.helps(&mut meta);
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
