//! The loop's life cycle: new, running, stopped.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, ThreadId};
use std::{fmt, io, mem};

use actix::Addr;
use actix::dev::channel::{AddressReceiver, channel};
use parking_lot::{Mutex, RwLock};

use crate::Handler;
use crate::actor::{Letter, LoopActor};
use crate::handler::Guarded;

/// A loop that hands posted events to a [`Handler`], in order. Dropping it stops it.
#[derive(Debug)]
pub struct EventLoop<E: Send + 'static> {
    poster: Poster<E>,
}

/// Posts to a loop, or stops it, from any thread. Cheap to clone; does not keep the loop running.
pub struct Poster<E: Send + 'static>(Arc<LoopState<E>>);

/// The loop has been stopped, so the event was dropped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the event loop has been stopped")]
#[non_exhaustive]
pub struct Closed;

/// Why a loop did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// It is running already.
    #[error("the event loop is already running")]
    Running,
    /// It has been stopped, which is final.
    #[error("the event loop has been stopped; make a new one")]
    Stopped,
    /// The OS refused a thread. The loop is now stopped.
    #[error("cannot start the event loop's thread: {0}")]
    Thread(#[source] io::Error),
}

struct LoopState<E: Send + 'static> {
    name: String,
    mailbox: Addr<LoopActor<E>>,
    /// Read-locked while posting, so that no event slips into a mailbox that nobody will empty.
    closed: RwLock<bool>,
    /// Locked while joining, so that every outside caller of `stop` waits for `on_stop`.
    phase: Mutex<Phase<E>>,
    /// The thread that runs the hooks, which must not wait for itself.
    hook_thread: OnceLock<ThreadId>,
}

enum Phase<E: Send + 'static> {
    New(Box<dyn Guarded<E>>, AddressReceiver<LoopActor<E>>),
    Running(JoinHandle<()>),
    Stopped,
}

impl<E: Send + 'static> EventLoop<E> {
    /// Makes a loop that is not yet running. `name` is given to its thread.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender)); // `Echo` is a `Handler` that sends each event on
    /// assert!(!echo.is_active());
    /// ```
    pub fn new(name: impl Into<String>, handler: impl Handler<Event = E>) -> Self {
        let (sender, receiver) = channel(0);
        let shared = LoopState {
            name: name.into(),
            mailbox: Addr::new(sender),
            closed: RwLock::new(false),
            phase: Mutex::new(Phase::New(Box::new(handler), receiver)),
            hook_thread: OnceLock::new(),
        };
        Self { poster: Poster(Arc::new(shared)) }
    }

    /// Starts the loop's thread, without waiting for `on_start`.
    ///
    /// It fails if the loop has been started or stopped before, or if the OS refuses a thread.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// echo.start()?;
    /// assert!(echo.is_active());
    /// assert!(matches!(echo.start(), Err(tindra_eventloop::StartError::Running)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn start(&self) -> Result<(), StartError> {
        if self.poster.is_closed() {
            return Err(StartError::Stopped);
        }
        let mut phase = self.poster.0.phase.lock();
        let (handler, mailbox) = match mem::replace(&mut *phase, Phase::Stopped) {
            Phase::New(handler, mailbox) => (handler, mailbox),
            Phase::Stopped => return Err(StartError::Stopped),
            running @ Phase::Running(_) => {
                *phase = running;
                return Err(StartError::Running);
            }
        };
        let this = self.poster();
        let actor = LoopActor::new(handler, self.poster());
        let thread = thread::Builder::new().name(this.name().replace('\0', "")).spawn(move || {
            this.claim_hooks();
            actor.run(mailbox);
        });
        *phase = Phase::Running(thread.map_err(StartError::Thread)?);
        Ok(())
    }

    /// Queues an event, as [`Poster::post`] does.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// echo.post(7)?; // kept until the loop starts
    /// echo.start()?;
    /// assert_eq!(echoes.recv()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn post(&self, event: E) -> Result<(), Closed> {
        self.poster.post(event)
    }

    /// Stops the loop for good, and blocks until `on_stop` has run, as [`Poster::stop`] does.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// echo.start()?;
    /// echo.stop();
    /// assert!(echo.post(7).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stop(&self) {
        self.poster.stop();
    }

    /// Whether the loop has been started and not stopped.
    pub fn is_active(&self) -> bool {
        let started = || matches!(*self.poster.0.phase.lock(), Phase::Running(_));
        !self.poster.is_closed() && (self.poster.runs_hooks() || started())
    }

    /// Returns a handle for other threads and actors.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// echo.start()?;
    /// let poster = echo.poster();
    /// std::thread::spawn(move || poster.post(7));
    /// assert_eq!(echoes.recv()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn poster(&self) -> Poster<E> {
        self.poster.clone()
    }
}

impl<E: Send + 'static> Drop for EventLoop<E> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<E: Send + 'static> Poster<E> {
    /// The loop's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Queues an event, also before the loop has started. Never waits for the handler.
    ///
    /// It fails, and drops the event, once the loop has been stopped.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// let poster = echo.poster();
    /// assert!(poster.post(7).is_ok());
    /// drop(echo);
    /// assert!(poster.post(8).is_err());
    /// ```
    pub fn post(&self, event: E) -> Result<(), Closed> {
        let closed = self.0.closed.read_recursive();
        if *closed {
            return Err(Closed);
        }
        self.0.mailbox.do_send(Letter::Event(event));
        Ok(())
    }

    /// Stops the loop for good, and drops the events still queued. May be called many times.
    ///
    /// From outside, it returns after `on_stop` has run. From a hook it returns at once, and
    /// `on_stop` follows that hook.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use tindra_eventloop::{EventLoop, Handler, Poster};
    /// # struct Echo(mpsc::Sender<u32>);
    /// # impl Handler for Echo {
    /// #     type Event = u32;
    /// #     type Error = mpsc::SendError<u32>;
    /// #     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Self::Error> { self.0.send(n) }
    /// # }
    /// # let (sender, echoes) = mpsc::channel();
    /// let echo = EventLoop::new("echo", Echo(sender));
    /// let poster = echo.poster();
    /// poster.post(7)?;
    /// poster.stop();
    /// assert!(echoes.recv().is_err()); // the handler is gone, and never had the event
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stop(&self) {
        self.close();
        self.0.mailbox.do_send(Letter::Wake);
        if self.runs_hooks() {
            return;
        }
        let mut phase = self.0.phase.lock();
        match mem::replace(&mut *phase, Phase::Stopped) {
            Phase::New(handler, _mailbox) => {
                self.claim_hooks();
                handler.stop(self.name());
            }
            Phase::Running(thread) => drop(thread.join()),
            Phase::Stopped => {}
        }
    }

    pub(crate) fn close(&self) {
        *self.0.closed.write() = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        *self.0.closed.read_recursive()
    }

    fn claim_hooks(&self) {
        self.0.hook_thread.get_or_init(|| thread::current().id());
    }

    fn runs_hooks(&self) -> bool {
        self.0.hook_thread.get() == Some(&thread::current().id())
    }
}

impl<E: Send + 'static> Clone for Poster<E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<E: Send + 'static> fmt::Debug for Poster<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poster").field("name", &self.0.name).finish_non_exhaustive()
    }
}
