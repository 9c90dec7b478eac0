//! Writes events to a file on a thread of its own. The file has its final name only when complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::SystemTime;

use super::listener::wait_for_event;
use super::monitor::Monitor;
use super::queue::Events;
use super::spark::{self, SparkWriter};
use crate::Error;

/// A log with gaps misleads, so it gets a far longer queue than a listener.
const CAPACITY: usize = 1 << 20;

/// A log in Spark's format, from [`Engine::log_events`](crate::Engine::log_events).
///
/// Dropping this leaves the log running until the engine shuts down.
#[derive(Debug)]
pub struct EventLog {
    events: Events,
    outcome: parking_lot::Mutex<Receiver<io::Result<PathBuf>>>,
}

impl EventLog {
    pub(crate) fn start(monitor: &Monitor, directory: &Path, name: &str) -> io::Result<Self> {
        let now = SystemTime::now();
        let id = format!("tindra-{}-{:08x}", spark::millis(now), fastrand::u32(..));
        let path = directory.join(&id);
        let draft = path.with_extension("inprogress");
        let file = fs::create_dir_all(directory)
            .and_then(|()| File::create_new(&draft))
            .map_err(|error| explain(directory, error))?;
        let mut events = monitor.subscribe(CAPACITY);
        let workers: Vec<_> =
            monitor.read(|store, _| store.workers.all.values().cloned().collect());
        let mut writer = SparkWriter::new(BufWriter::new(file));
        writer.begin(&id, name, now, &workers).map_err(|error| explain(directory, error))?;
        let (sender, outcome) = mpsc::channel();
        let log = Self { events: events.share(), outcome: outcome.into() };
        monitor.spawn_consumer("tindra-event-log", move || {
            let written = copy(&mut events, writer).and_then(|()| fs::rename(&draft, &path));
            events.close();
            let outcome = written.and_then(|()| match events.dropped() {
                0 => Ok(()),
                dropped => Err(io::Error::other(format!(
                    "{dropped} events came too fast and are missing; use fewer, larger partitions"
                ))),
            });
            let outcome = outcome.map_err(|error| explain(&path, error)).map(|()| path);
            if let Err(error) = &outcome {
                tracing::warn!(%error, "the event log is incomplete");
            }
            let _ = sender.send(outcome);
        })?;
        Ok(log)
    }

    /// Blocks until the events so far are written, ends the log, and returns its path.
    ///
    /// # Errors
    ///
    /// If the file could not be written, or events came too fast and some are missing from it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// let log = engine.log_events("logs", "nightly report")?;
    /// engine.range(0..100, 4).count().wait()?;
    /// assert!(std::fs::read_to_string(log.finish()?)?.contains("SparkListenerJobEnd"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn finish(self) -> Result<PathBuf, Error> {
        self.events.close();
        self.outcome.into_inner().recv().map_err(io::Error::other).flatten().map_err(Error::io)
    }
}

fn copy(events: &mut Events, mut writer: SparkWriter<impl Write>) -> io::Result<()> {
    loop {
        while let Some(event) = events.try_next() {
            writer.write(&event)?;
        }
        writer.flush()?;
        match wait_for_event(events) {
            Some(event) => writer.write(&event)?,
            None => return writer.end(SystemTime::now()),
        }
    }
}

fn explain(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot write an event log in {}: {error}", path.display()),
    )
}
