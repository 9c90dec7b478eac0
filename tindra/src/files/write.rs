//! The writers: actions whose tasks each write one part or a share of one, and whose last step commits them all.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_executor::Task;
use tindra_formats::{
    Attempts, Caller, CsvEncoder, Encoder, JsonEncoder, LineEncoder, ParquetWriter, Part, Writing,
    Written, plain_thread,
};
use tindra_lineage::Failure;

use super::host::caller_of;
use super::staged::Staged;
use super::{CsvStyle, Output};
use crate::dataset::{Fetched, OnDriver};
use crate::error::invalid;
use crate::graph::{DriverValue, Meta};
use crate::job::{Begun, Job, JobKind, Runner};
use crate::{Action, Dataset, Pipe};

/// What the status calls it.
const OUTPUT: &str = "the output folder";

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// Writes each record on a line, with one part file for each partition, and gives the number
    /// of records. The folder appears whole or not at all; see [`Output`].
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let folder = scratch.path().join("numbers");
    /// let engine = Engine::new()?;
    /// assert_eq!(engine.range(0..3, 2).write_lines(&folder).wait()?, 3);
    /// assert_eq!(engine.read_lines(Files::find(&folder)?).collect().wait()?, ["0", "1", "2"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_lines(&self, output: impl Into<Output>) -> Action<u64>
    where
        T: Display,
    {
        self.write(output.into(), Writing::Lines, || LineEncoder)
    }

    /// As [`write_lines`](Self::write_lines), with each record as a row of CSV.
    ///
    /// Each part file has the header that `style` gives, or else the fields' names if there are any.
    /// The folder reads back as the same records. One that would not, such as a record with a list
    /// in it, fails the job with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use tindra::{Engine, files::CsvStyle};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let folder = scratch.path().join("squares");
    /// let engine = Engine::new()?;
    /// let squares = engine.range(2..4, 1).map(|n| (n, n * n));
    /// squares.write_csv(&folder, CsvStyle::new().header(["n", "square"])).wait()?;
    /// assert_eq!(std::fs::read_to_string(folder.join("part-00000.csv"))?, "n,square\n2,4\n3,9\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn write_csv(&self, output: impl Into<Output>, style: CsvStyle) -> Action<u64>
    where
        T: Serialize,
    {
        self.write(output.into(), Writing::Csv(style.inner.clone()), move || {
            CsvEncoder::new(style.inner.clone())
        })
    }

    /// As [`write_lines`](Self::write_lines), with each record as a line of JSON.
    ///
    /// What JSON would turn into `null`, such as NaN, fails the job with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use tindra::Engine;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let folder = scratch.path().join("pairs");
    /// Engine::new()?.range(0..1, 1).map(|n| (n, "zero")).write_json_lines(&folder).wait()?;
    /// assert_eq!(std::fs::read_to_string(folder.join("part-00000.jsonl"))?, "[0,\"zero\"]\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn write_json_lines(&self, output: impl Into<Output>) -> Action<u64>
    where
        T: Serialize,
    {
        self.write(output.into(), Writing::JsonLines, JsonEncoder::default)
    }

    /// As [`write_lines`](Self::write_lines), with each record as a row of Parquet. Needs the `parquet` feature.
    ///
    /// The columns are worked out from `T`, so every part has the same. The folder reads back as the
    /// same records. A type or a record that would not fails the job with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```no_run
    /// # use tindra::{Engine, Files};
    /// let engine = Engine::new()?;
    /// engine.range(0..3, 1).map(|n| (n, vec![n; 2])).write_parquet("pairs").wait()?;
    /// let pairs: Vec<(u64, Vec<u64>)> = engine.read_parquet(Files::find("pairs")?).collect().wait()?;
    /// assert_eq!(pairs[2], (2, vec![2, 2]));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_parquet(&self, output: impl Into<Output>) -> Action<u64>
    where
        T: Serialize + DeserializeOwned,
    {
        write_parquet(
            self,
            output.into(),
            |writer: &ParquetWriter<T>, records, attempts, caller| {
                writer.write(attempts, records, caller)
            },
        )
    }

    #[track_caller]
    fn write<E: Encoder<T>>(
        &self,
        output: Output,
        writing: Writing,
        encoder: impl Fn() -> E + Send + Sync + 'static,
    ) -> Action<u64> {
        write_parts(self, output, writing, move |records, attempts, caller| {
            attempts.write(records, encoder(), caller)
        })
    }
}

type WritePart<T> = dyn Fn(&mut dyn Iterator<Item = T>, &Attempts, &Caller) -> Written + Send;

/// As [`write_parts`], with the writer for records of the type `R`. If there can be none, no task runs.
#[track_caller]
pub(super) fn write_parquet<T: Send + 'static, R: Serialize + DeserializeOwned + 'static>(
    dataset: &Dataset<T, impl Pipe<Item = T>>,
    output: Output,
    write_part: impl Fn(&ParquetWriter<R>, &mut dyn Iterator<Item = T>, &Attempts, &Caller) -> Written
    + Send
    + Sync
    + 'static,
) -> Action<u64> {
    let (mut dataset, writer) = (dataset.clone(), ParquetWriter::new().map_err(invalid));
    if let Err(refusal) = &writer {
        dataset.meta.refuse(refusal.clone());
    }
    write_parts(&dataset, output, Writing::Parquet, move |records, attempts, caller| {
        write_part(writer.as_ref().map_err(Failure::clone)?, records, attempts, caller)
    })
}

/// The action that runs `write_part` for each partition, and commits what they have written.
#[track_caller]
pub(super) fn write_parts<T: Send + 'static>(
    dataset: &Dataset<T, impl Pipe<Item = T>>,
    output: Output,
    writing: Writing,
    write_part: impl Fn(&mut dyn Iterator<Item = T>, &Attempts, &Caller) -> Written
    + Send
    + Sync
    + 'static,
) -> Action<u64> {
    if let Some(driver) = dataset.on_driver() {
        return write_on_driver(driver, output, writing, Box::new(write_part));
    }
    let (attempts, partitions) =
        (Whereabouts::new(&dataset.meta.core), dataset.meta.node.partitions());
    let job = dataset.meta.job(job_kind(&attempts), {
        let (attempts, pipe) = (Arc::clone(&attempts), dataset.pipe.clone());
        move |task: &Task, partition| {
            let records = &mut pipe.open(task, partition) as &mut dyn Iterator<Item = T>;
            let Some(attempts) = attempts.get(task)? else {
                records.for_each(drop);
                return None;
            };
            let caller = caller_of(task);
            let own = match task.share() {
                Some(_) => Ok(attempts.for_share_of(partition)),
                None => attempts.for_partition(partition, partitions, &caller),
            };
            own.and_then(|own| write_part(records, &own, &caller))
                .map_err(|failure| task.fail(failure))
                .ok()?
        }
    });
    let job = if output.inner.takes_shares(&writing) { job.in_shares() } else { job };
    write_in_tasks(&dataset.meta, output, writing, attempts, job)
}

/// Where tasks write. `None` if the output is there already, and they run only for their accumulators.
type Whereabouts = DriverValue<Option<Attempts>>;

fn job_kind(attempts: &Arc<Whereabouts>) -> JobKind<Option<Part>> {
    let attempts = Arc::clone(attempts);
    JobKind::with_effects("write").checked_by(move |task, part: &Option<Part>| {
        let attempts = attempts.get(task).and_then(Option::as_ref);
        attempts.is_none_or(|attempts| {
            part.as_ref().is_some_and(|part| attempts.has(part, &caller_of(task)))
        })
    })
}

#[track_caller]
fn write_in_tasks(
    meta: &Meta,
    output: Output,
    writing: Writing,
    attempts: Arc<Whereabouts>,
    job: Job<Option<Part>>,
) -> Action<u64> {
    Action::new(meta, action_name(&writing), move |runner| async move {
        let begin = move |effect| {
            let begun = Staged::begin(&output.inner, writing, effect)?;
            attempts.set(if let Begun::Staging(staged) = &begun {
                Some(staged.attempts())
            } else {
                None
            });
            Ok(begun)
        };
        runner.run_staged(OUTPUT, begin, &job, Staged::commit).await
    })
}

#[track_caller]
fn write_on_driver<T: Send + 'static>(
    driver: OnDriver<T>,
    output: Output,
    writing: Writing,
    write_part: Box<WritePart<T>>,
) -> Action<u64> {
    let action = action_name(&writing);
    let body = move |runner: Runner, partitions: Vec<Fetched<T>>, no_tasks: Job<()>| async move {
        let begin = move |effect| Staged::begin(&output.inner, writing, effect);
        let reader = runner.clone();
        let write_all = move |staging: &Staged, _| {
            let (caller, count) = (plain_thread(), partitions.len());
            let parts = partitions.into_iter().enumerate().map(|(partition, records)| {
                let own = staging.attempts().for_partition(partition, count, &caller)?;
                records.read(&reader, |records: &mut dyn Iterator<Item = T>| {
                    write_part(records, &own, &caller)
                })
            });
            staging.commit(parts.collect::<Result<_, _>>()?)
        };
        runner.run_staged(OUTPUT, begin, &no_tasks, write_all).await
    };
    driver.by_partition(action, body)
}

fn action_name(writing: &Writing) -> &'static str {
    match writing {
        Writing::Lines => "write_lines",
        Writing::JsonLines => "write_json_lines",
        Writing::Csv(_) => "write_csv",
        Writing::Parquet => "write_parquet",
    }
}
