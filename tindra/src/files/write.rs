//! The writers: actions whose tasks each write one part, and whose last step commits them all.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use tindra_executor::{Lane, Task};
use tindra_formats::{self as formats, Attempts, CsvEncoder, Part, Staging};
use tindra_lineage::{Failure, FailureKind};

use super::{CsvStyle, Output};
use crate::graph::DriverValue;
use crate::{Action, Dataset, Pipe};

const WRITE_SIZE: usize = 64 << 10;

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
        self.write(output.into(), "write_lines", "txt", || {
            |record: Option<&T>, out: &mut Vec<u8>| {
                record
                    .map_or(Ok(()), |record| writeln!(out, "{record}"))
                    .map_err(|error| error.to_string())
            }
        })
    }

    /// As [`write_lines`](Self::write_lines), with each record as a row of CSV.
    ///
    /// Each part file has the header that `style` gives. Without one, a part has a header only if
    /// it has records and their fields have names; read tuples back with
    /// [`Files::no_header`](crate::Files::no_header).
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
        self.write(output.into(), "write_csv", "csv", move || {
            let mut encoder = CsvEncoder::new(style.0.clone());
            move |record: Option<&T>, out: &mut Vec<u8>| match record {
                None => encoder.begin(out),
                Some(record) => encoder.encode(record, out),
            }
        })
    }

    /// As [`write_lines`](Self::write_lines), with each record as a line of JSON.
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
        self.write(output.into(), "write_json_lines", "jsonl", || {
            |record: Option<&T>, out: &mut Vec<u8>| {
                let Some(record) = record else { return Ok(()) };
                serde_json::to_writer(&mut *out, record).map_err(|error| error.to_string())?;
                out.push(b'\n');
                Ok(())
            }
        })
    }

    /// Each part has an encoder of its own, which is given `None` to begin it and then each record.
    #[track_caller]
    fn write<E>(
        &self,
        Output(output): Output,
        action: &'static str,
        extension: &'static str,
        encoder: impl Fn() -> E + Send + Sync + 'static,
    ) -> Action<u64>
    where
        E: FnMut(Option<&T>, &mut Vec<u8>) -> Result<(), String>,
    {
        let (meta, pipe) = (&self.meta, self.pipe.clone());
        let attempts = DriverValue::<Attempts>::new(&meta.core);
        let job = meta.job({
            let (attempts, output) = (Arc::clone(&attempts), output.clone());
            move |task: &Task, partition| {
                let attempts = attempts.get(task)?;
                let part = write_part(task, attempts, pipe.open(task, partition), encoder());
                part.map_err(|error| task.fail(error.into_failure(&output))).ok()?
            }
        });
        Action::new(meta, action, move |runner| async move {
            let chores = runner.chores();
            let begin = move || {
                Staging::begin(&output).map(|staging| Lease(Some(Arc::new(staging)), chores))
            };
            let mut lease = runner.change_files(begin).await??;
            let staging = lease.0.as_ref().expect("a new lease holds its staging folder");
            attempts.set(staging.attempts());
            let staging = Arc::downgrade(staging);
            let commit = move |parts: Vec<Option<Part>>| {
                let parts: Vec<Part> = parts
                    .into_iter()
                    .collect::<Option<_>>()
                    .expect("a task without a part does not succeed");
                let dropped = || {
                    Failure::new(
                        FailureKind::Cancelled,
                        "cancelled before its output was committed",
                    )
                };
                staging.upgrade().ok_or_else(dropped)?.commit(&parts, extension)?;
                Ok(parts.iter().map(|part| part.records).sum())
            };
            let outcome = runner.run_and_commit(&job, commit).await;
            // The caller may exit as soon as it has the outcome, so tidy up first.
            let staging = lease.0.take();
            // If that is not waited for to its end, the outcome still stands.
            let _ = runner.change_files(move || drop(staging)).await;
            outcome
        })
    }
}

/// Keeps a staging folder. If the action is dropped, which may be on an async worker that must not
/// wait for the disk, the folder is removed in the background.
struct Lease(Option<Arc<Staging>>, Lane);

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(staging) = self.0.take() {
            self.1.spawn(move || drop(staging));
        }
    }
}

enum PartError {
    Io(io::Error),
    Record(String),
}

impl PartError {
    fn into_failure(self, output: &formats::Output) -> Failure {
        match self {
            Self::Io(error) => output.io_failure(&error),
            Self::Record(reason) => {
                let message =
                    format!("cannot write a record to {}: {reason}", output.path().display());
                Failure::new(FailureKind::InvalidJob, message)
            }
        }
    }
}

/// Returns `None` if the task was stopped, and so may not have seen every record.
fn write_part<T>(
    task: &Task,
    attempts: &Attempts,
    mut records: impl Iterator<Item = T>,
    mut encode: impl FnMut(Option<&T>, &mut Vec<u8>) -> Result<(), String>,
) -> Result<Option<Part>, PartError> {
    let mut file = attempts.create().map_err(PartError::Io)?;
    let (mut buffer, mut count) = (Vec::new(), 0);
    encode(None, &mut buffer).map_err(PartError::Record)?;
    records.try_for_each(|record| {
        encode(Some(&record), &mut buffer).map_err(PartError::Record)?;
        count += 1;
        if buffer.len() >= WRITE_SIZE {
            file.append(&mut buffer).map_err(PartError::Io)?;
        }
        Ok(())
    })?;
    file.append(&mut buffer).map_err(PartError::Io)?;
    Ok((!task.is_stopped()).then(|| file.keep(count)))
}
