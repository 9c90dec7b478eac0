//! A state folder's settings, and how an engine comes by one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::context::State;
use crate::engine::{StartService, StateOpener};
use crate::error::invalid;
use crate::{EngineBuilder, Error, Plans};

type WriteHook = Arc<dyn Fn(&[PathBuf]) -> io::Result<()> + Send + Sync>;

/// Where durable jobs and their work are kept. Any path converts into one.
///
/// The folder is made if there is none, and is private to its user. On a cluster, every node must see
/// it at the same path.
///
/// ```
/// use std::time::Duration;
/// use tindra::durable::StateDir;
///
/// # let scratch = tempfile::tempdir().unwrap();
/// # let folder = scratch.path().join("state");
/// let state = StateDir::new(folder).size_limit(50 << 30).lock_wait(Duration::from_secs(60));
/// let engine = tindra::Engine::builder().state_dir(state, tindra::Plans::new()).build()?;
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
#[cfg_attr(not(feature = "durable"), expect(dead_code, reason = "it cannot be opened"))]
pub struct StateDir {
    path: PathBuf,
    size_limit: u64,
    keeping: Duration,
    patience: Duration,
    is_one_run: bool,
    pub(super) max_running_jobs: usize,
    pub(super) max_deaths: u32,
    pub(crate) before_write: Option<WriteHook>,
}

impl StateDir {
    /// Names the folder. Nothing is made until the engine is built.
    ///
    /// ```
    /// # use tindra::{Engine, Plans, durable::StateDir};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// let state = StateDir::new("state");
    /// assert!(!std::fs::exists("state")?);
    /// let engine = Engine::builder().state_dir(state, Plans::new()).build()?;
    /// assert!(std::fs::exists("state")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            size_limit: 10 << 30,
            keeping: Duration::from_secs(7 * 24 * 3600),
            patience: Duration::ZERO,
            is_one_run: false,
            max_running_jobs: 8,
            max_deaths: 5,
            before_write: None,
        }
    }

    /// How many bytes the folder may hold. The default is 10 GiB.
    ///
    /// To stay within that, stored work is deleted: first what was least recently used, and is cheapest to compute for
    /// its size. Queued jobs and their outcomes never are; once they fill the folder, a new job is refused as
    /// [`Overloaded`](crate::ErrorKind::Overloaded).
    ///
    /// ```
    /// let state = tindra::durable::StateDir::new("state").size_limit(50 << 30); // 50 GiB
    /// ```
    pub fn size_limit(self, bytes: u64) -> Self {
        Self { size_limit: bytes, ..self }
    }

    /// How long a queued job's result or error is kept, and how long a killed call can be resumed. The
    /// default is seven days.
    ///
    /// ```
    /// # use std::time::Duration;
    /// // Callers have a day to fetch their results.
    /// let state = tindra::durable::StateDir::new("state").keep_for(Duration::from_hours(24));
    /// ```
    pub fn keep_for(self, time: Duration) -> Self {
        Self { keeping: time, ..self }
    }

    /// How long [`build`](EngineBuilder::build) waits for another process to let go of the folder, as
    /// in a rolling deploy. By default it fails at once.
    ///
    /// ```
    /// # use std::time::Duration;
    /// // `build` blocks for up to a minute while the old process shuts down.
    /// let state = tindra::durable::StateDir::new("state").lock_wait(Duration::from_secs(60));
    /// ```
    pub fn lock_wait(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// For a program that does one thing and exits: after a kill, the next start resumes the whole program, and not
    /// only the call that was under way.
    ///
    /// So the next start does not write again the outputs that this one has committed, and reads no source again. Once
    /// the engine is dropped or shut down with no job running, the program has finished, and the next start is a fresh
    /// one. So do not leave by `process::exit`, and in async code await [`shutdown`](crate::Engine::shutdown).
    ///
    /// ```
    /// # use tindra::{Engine, Plans, durable::StateDir};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// let engine = Engine::builder().state_dir(StateDir::new("state").one_run(), Plans::new()).build()?;
    /// // Make the program's durable calls here.
    /// drop(engine); // marks them all as finished
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn one_run(self) -> Self {
        Self { is_one_run: true, ..self }
    }

    /// How many queued jobs run at once, each with its argument in memory. At least 1, and 8 by default.
    ///
    /// Pools take turns. A pool that has no job running may start one even past this limit, until four times as many
    /// run in all.
    ///
    /// ```
    /// // One pool runs two jobs at a time. With many pools, up to eight may run.
    /// let state = tindra::durable::StateDir::new("state").max_running_jobs(2);
    /// ```
    pub fn max_running_jobs(self, jobs: usize) -> Self {
        Self { max_running_jobs: jobs.max(1), ..self }
    }

    /// Keeps a queued job that crashes the process from doing so for ever. At least 1, and 5 by default.
    ///
    /// A job that was running when the process died twice, and stored nothing new, is next run apart from other queued
    /// jobs. If the process then dies this many times in a row with no progress, the job is failed.
    ///
    /// ```
    /// // Give up on a job the first time that the process dies with only that job running.
    /// let state = tindra::durable::StateDir::new("state").max_deaths(1);
    /// ```
    pub fn max_deaths(self, deaths: u32) -> Self {
        Self { max_deaths: deaths.max(1), ..self }
    }

    #[cfg(feature = "durable")]
    fn open(&self) -> Result<(Arc<State>, StartService), Error> {
        let Self { path, size_limit, keeping, patience, before_write, .. } = self.clone();
        let settings = tindra_state::Settings { path, size_limit, keeping, patience, before_write };
        let folder = Arc::new(tindra_state::StateFolder::open(settings)?);
        let (state, settings) = (State::new(folder.clone(), self.is_one_run), self.clone());
        Ok((state, Box::new(move |engine| super::queue::Queue::start(engine, folder, &settings))))
    }

    #[cfg(not(feature = "durable"))]
    fn open(&self) -> Result<(Arc<State>, StartService), Error> {
        Err(invalid("a state folder needs Tindra's feature `durable`; add it in Cargo.toml").into())
    }
}

impl<P: AsRef<Path>> From<P> for StateDir {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl fmt::Debug for StateDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateDir").field("path", &self.path).finish_non_exhaustive()
    }
}

impl StateOpener for (StateDir, Plans) {
    fn open(&self) -> Result<(Arc<State>, StartService), Error> {
        let (folder, plans) = self;
        plans.naming_mistake().map_or_else(|| folder.open(), |mistake| Err(invalid(mistake).into()))
    }
}

impl EngineBuilder {
    /// Keeps [durable](crate::durable) jobs in a folder, and gives the engine `plans` as
    /// [`plans`](Self::plans) does. On a cluster, give both the same.
    ///
    /// [`build`](Self::build) then starts the unfinished queued jobs. It fails with
    /// [`Io`](crate::ErrorKind::Io) if another engine has the folder, if that holds other things, or if a
    /// newer release has written it.
    ///
    /// ```
    /// # use tindra::{Engine, ErrorKind, Plans};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// let builder = Engine::builder().state_dir("state", Plans::new());
    /// let engine = builder.clone().build()?;
    /// assert!(engine.status().durable().is_some());
    /// assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Io); // `engine` has the folder
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn state_dir(mut self, folder: impl Into<StateDir>, plans: Plans) -> Self {
        self.state_dir = Some(Arc::new((folder.into(), plans.clone())));
        self.plans(plans)
    }
}
