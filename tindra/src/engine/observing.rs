//! The engine's side of [`status`](crate::status).

use std::path::Path;

use super::Engine;
use crate::status::{
    ActionDetails, Event, EventLog, Events, JobDetails, Listener, Processes, Status,
};
use crate::{EngineId, Error, JobId};

const DEFAULT_CAPACITY: usize = 1 << 16;

impl Engine {
    /// Tells this engine from every other, such as the one that the same service had before a restart.
    ///
    /// Job ids start at 0 in each engine. So keep this beside any that you hand out.
    ///
    /// ```
    /// let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.id(), engine.clone().id());
    /// assert_ne!(engine.id(), tindra::Engine::new()?.id());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn id(&self) -> EngineId {
        self.core().id
    }

    /// Returns a snapshot of the engine. A job whose handle has resolved has ended in it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..100, 4).count().wait()?;
    /// let status = engine.status();
    /// assert_eq!(status.jobs()[0].state(), tindra::status::JobState::Succeeded);
    /// assert_eq!(status.jobs()[0].tasks().done(), 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn status(&self) -> Status {
        let core = self.core();
        let durable = core.state.as_ref().and_then(|state| Some(state.service()?.status()));
        Status { durable, ..core.monitor.status(&self.processes(), core.executor.store()) }
    }

    fn processes(&self) -> Processes {
        let driver = self.core().backend.driver();
        let (workers, past_evictions) = driver.map(|driver| driver.vitals()).unwrap_or_default();
        Processes { own: self.core().executor.vitals(), workers, past_evictions }
    }

    /// Returns a job's stages, timeline and diagnoses, unless the job has left the history.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.range(0..100, 4).count().wait()?;
    /// let id = engine.status().jobs()[0].info().id();
    /// for diagnosis in engine.job_details(id).unwrap().diagnoses() {
    ///     eprintln!("{}: {diagnosis}", diagnosis.location());
    /// }
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn job_details(&self, job: JobId) -> Option<JobDetails> {
        self.core().monitor.job_details(job, &self.processes())
    }

    /// Returns an action or a scope with all its jobs, unless it has left the history. One that is
    /// within a scope counts as part of that.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let handle = engine.range(0..100, 4).sorted_by_key(|n| 100 - n).collect().submit()?;
    /// let id = handle.id();
    /// handle.wait()?;
    /// let action = engine.action_details(id).unwrap();
    /// let steps: Vec<_> = action.jobs().iter().map(|job| job.info().action()).collect();
    /// assert_eq!(steps, ["sample", "collect"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn action_details(&self, action: JobId) -> Option<ActionDetails> {
        self.core().monitor.action_details(action, &self.processes())
    }

    /// Returns a stream of the events from now on, which queues up to 65,536 of them.
    ///
    /// ```
    /// use tindra::status::EventKind;
    ///
    /// # let engine = tindra::Engine::new()?;
    /// let mut events = engine.events();
    /// engine.range(0..100, 4).count().wait()?;
    /// let ended = std::iter::from_fn(|| events.try_next())
    ///     .filter(|event| matches!(event.kind(), EventKind::TaskEnded { .. }));
    /// assert_eq!(ended.count(), 4);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn events(&self) -> Events {
        self.events_with_capacity(DEFAULT_CAPACITY)
    }

    /// As [`events`](Self::events), with a queue of this length. A task makes two events.
    ///
    /// With a capacity of 0, the stream has only the ends of jobs.
    ///
    /// ```
    /// use tindra::status::EventKind;
    ///
    /// # let engine = tindra::Engine::new()?;
    /// let mut endings = engine.events_with_capacity(0);
    /// engine.range(0..100, 4).count().wait()?;
    /// assert!(matches!(endings.try_next().unwrap().kind(), EventKind::JobEnded { .. }));
    /// assert!(endings.try_next().is_none());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn events_with_capacity(&self, capacity: usize) -> Events {
        self.core().monitor.subscribe(capacity)
    }

    /// Calls `listener` with each event from now on, in order, on a thread of its own.
    ///
    /// If it panics, it still gets the next event. If it falls behind, it misses events as a
    /// [stream](Events) does. Shutdown gives it five seconds to take what is queued. A listener that
    /// holds an `Engine` keeps that engine running.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    ///
    /// ```
    /// use tindra::status::EventKind;
    ///
    /// # let engine = tindra::Engine::new()?;
    /// engine.on_event(|event| {
    ///     if let EventKind::JobEnded { job, error: Some(error), .. } = event.kind() {
    ///         eprintln!("job {job} failed: {error}");
    ///     }
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_event(
        &self,
        listener: impl FnMut(&Event) + Send + 'static,
    ) -> Result<Listener, Error> {
        Listener::start(&self.core().monitor, self.events(), listener).map_err(Error::io)
    }

    /// Writes the jobs from now on to a new file in `directory`, for Spark's History Server to
    /// show as an application called `name`.
    ///
    /// The file's name ends in `.inprogress` until [`EventLog::finish`] or the engine's shutdown.
    ///
    /// # Errors
    ///
    /// If the directory or the file cannot be made.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// # let directory = tempfile::tempdir()?;
    /// let log = engine.log_events(&directory, "nightly report")?;
    /// engine.range(0..100, 4).count().wait()?;
    /// assert!(log.finish()?.is_file());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn log_events(&self, directory: impl AsRef<Path>, name: &str) -> Result<EventLog, Error> {
        EventLog::start(&self.core().monitor, directory.as_ref(), name).map_err(Error::io)
    }
}
