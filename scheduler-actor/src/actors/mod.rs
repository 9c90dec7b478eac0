//! The actors round the two state machines, on one event loop's thread.

mod alarm;
mod dag;
mod tasks;
mod vigil;

use std::sync::Arc;

use actix::Addr;
use actix::dev::channel::channel;
use tindra_eventloop::{EventLoop, Poster, StartError};
use tindra_lineage::Failure;
use tindra_waiter::{CancelJob, Completion, Delivery, JobSettled};
use tokio::sync::oneshot;

use self::dag::DagActor;
use self::tasks::TaskActor;
pub use self::vigil::{CROWDED_OUT, VIGIL_REST};
use crate::backend::{Backend, Inputs, Report};
use crate::dag::{JobSpec, Progress};
use crate::{Clock, LeftoverChange, Notice, Settings, Time};

/// Hears what the schedulers do. Called on their thread, so it must not block or run user code.
pub trait Observer: Send + Sync {
    /// Takes one notice.
    fn notice(&self, at: Time, notice: Notice);

    /// Hears of a change to the set of stuck threads, before any job is refused because of it.
    fn on_stuck_changed(&self, _change: LeftoverChange) {}
}

/// A job, with the ends of it that the state machines do not see.
pub struct Submission {
    /// The job.
    pub spec: JobSpec,
    /// How its results reach the user.
    pub delivery: Delivery,
    /// Resolves its future.
    pub completion: Completion<Inputs>,
    /// Hears how far it has come.
    pub on_progress: Box<dyn Fn(Progress) + Send>,
}

/// What is posted to the DAG scheduler's loop.
pub enum Event {
    /// A job, which gets a waiter.
    JobSubmitted(Box<Submission>),
    /// Anything else for the state machine.
    Machine(crate::dag::Event),
    /// Asks to be told when this time has come. For an action that is between jobs.
    Remind(Time, oneshot::Sender<()>),
    /// The engine cannot go on.
    Broken(Failure),
}

impl From<CancelJob> for Event {
    fn from(CancelJob { job, failure }: CancelJob) -> Self {
        Self::Machine(crate::dag::Event::JobCancelled(job, failure))
    }
}

impl From<JobSettled> for Event {
    fn from(JobSettled(job): JobSettled) -> Self {
        Self::Machine(crate::dag::Event::JobSettled(job))
    }
}

/// Where a backend sends its reports. Those sent after the schedulers have stopped are dropped.
#[derive(Clone)]
pub struct Inbox(Addr<TaskActor>);

impl Inbox {
    /// Sends a report. Never blocks.
    pub fn report(&self, report: Report) {
        self.0.do_send(report);
    }
}

/// The running schedulers. Dropping this stops them, and fails the jobs that are left.
pub struct Scheduler(EventLoop<Event>);

impl Scheduler {
    /// Starts the schedulers' thread, with the backend that `connect` makes.
    pub fn start<B: Backend + 'static>(
        settings: Settings,
        clock: Clock,
        observer: Arc<dyn Observer>,
        connect: impl FnOnce(Inbox) -> Arc<B>,
    ) -> Result<(Self, Arc<B>), StartError> {
        let (sender, mailbox) = channel(0);
        let tasks = Addr::new(sender);
        let backend = connect(Inbox(tasks.clone()));
        let wiring = Wiring { clock, observer, backend: backend.clone() };
        let event_loop =
            EventLoop::new("tindra-scheduler", DagActor::new(settings, wiring, tasks, mailbox));
        event_loop.start()?;
        Ok((Self(event_loop), backend))
    }

    /// Returns a handle that posts to the DAG scheduler, or stops it.
    pub fn poster(&self) -> Poster<Event> {
        self.0.poster()
    }
}

/// What both actors are connected to.
#[derive(Clone)]
struct Wiring {
    clock: Clock,
    observer: Arc<dyn Observer>,
    backend: Arc<dyn Backend>,
}
