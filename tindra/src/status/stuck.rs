//! Threads that the user's code has not given back.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::{Activity, JobLabel, Leftover, Time};

use super::record::records;
use crate::{JobId, StageId, WorkerId};

records! {
    /// A thread that still runs two seconds after its job ended. Displays as where it is stuck.
    ///
    /// It counts against its pool until it returns. A pool with `2 * threads + 4` of them is refused
    /// new jobs, with [`Overloaded`](crate::ErrorKind::Overloaded).
    pub struct StuckThread {
        /// The pool.
        pool: Arc<str> => &str,
        /// The job, which may have left the history.
        job: JobId,
        /// The job's action, such as `collect`.
        action: &'static str,
        /// Where the action was applied.
        location: &'static Location<'static>,
        /// The name given to the action.
        name: Option<Arc<str>> => Option<&str>,
        /// What it is in the middle of, for people to read: a task and its dataset, or a step such
        /// as `the merge`.
        place: Arc<str> => &str,
        /// The stage, if it is in a task.
        stage: Option<StageId>,
        /// The worker, if it is in a task.
        worker: Option<WorkerId>,
        /// The time since its job ended.
        elapsed: Duration,
    }
}

impl StuckThread {
    pub(super) fn new(thread: &Leftover, now: Time) -> Self {
        let (place, launch) = match &thread.activity {
            Activity::Helper(what, _) => ((*what).into(), None),
            Activity::Task(launch, dataset) => {
                let first = launch.tasks[0].partition;
                // Of a batch, nobody knows which task it has come to.
                let partition = match launch.tasks.len() {
                    1 => format!("partition {first}"),
                    tasks => format!("one of {tasks} partitions from {first} on"),
                };
                (format!("{partition} of {dataset}").into(), Some(launch))
            }
        };
        let JobLabel { action, location, name } = thread.label.clone();
        Self {
            pool: Arc::clone(&thread.pool),
            job: thread.job.into(),
            action,
            location,
            name,
            place,
            stage: launch.map(|launch| launch.attempt.stage.into()),
            worker: launch.map(|launch| launch.worker.into()),
            elapsed: now - thread.since,
        }
    }
}

impl fmt::Display for StuckThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, job, action, location, .. } = self;
        write!(f, "{place}, for job {job} ({action} at {}:{})", location.file(), location.line())
    }
}
