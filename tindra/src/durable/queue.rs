//! The queue's thread, and how others have it do something.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::Mutex;
use tindra_executor::catch_panic;
use tindra_lineage::{Failure, FailureKind};
use tindra_state::StateFolder;
use tokio::sync::oneshot;

use super::StateDir;
use super::board::Board;
use super::dispatcher::{Dispatcher, Mailbox, Order};
use crate::context::{Core, StateService};
use crate::error::invalid;
use crate::status::DurableStatus;
use crate::{Engine, Error};

pub(super) struct Queue {
    pub(super) folder: Arc<StateFolder>,
    pub(super) mailbox: Mailbox,
    board: Arc<Board>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Queue {
    pub(super) fn start(
        engine: &Engine,
        folder: Arc<StateFolder>,
        settings: &StateDir,
    ) -> Result<(), Error> {
        let (sender, orders) = mpsc::channel();
        let mailbox = Mailbox(sender);
        let (board, thread) = (Board::new(settings.max_running_jobs), Mutex::default());
        let queue =
            Arc::new(Self { folder, mailbox: mailbox.clone(), board: board.clone(), thread });
        // From now on, the engine closes the folder whatever happens.
        engine.core().state.as_ref().inspect(|state| state.set_service(queue.clone()));
        let dispatcher = Dispatcher::recover(engine, &queue.folder, mailbox, board, settings)?;
        let thread = thread::Builder::new().name("tindra-queue".into());
        *queue.thread.lock() = Some(thread.spawn(|| serve(dispatcher, orders)).map_err(Error::io)?);
        Ok(())
    }

    pub(super) fn of(core: &Core) -> Result<Arc<Self>, Error> {
        let state = core.state.as_ref().ok_or_else(|| {
            invalid("the queue needs a state folder; give the engine one with `EngineBuilder::state_dir`")
        })?;
        let service: Arc<dyn Any + Send + Sync> = state.service().ok_or_else(Failure::shut_down)?;
        Ok(service.downcast().expect("the queue is the only service"))
    }
}

fn serve(mut dispatcher: Dispatcher, orders: mpsc::Receiver<Order>) {
    while let Some(next_look) = dispatcher.advance() {
        match orders.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
            Ok(order) => order(&mut dispatcher),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl StateService for Queue {
    fn stop(&self, deadline: Instant) {
        self.mailbox.post(move |dispatcher| dispatcher.stop_by(deadline));
        let thread = self.thread.lock().take();
        thread.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn close(&self) {
        self.folder.close();
    }

    fn status(&self) -> DurableStatus {
        self.board.status(self.folder.usage())
    }
}

/// What the queue will answer. Await it, or [`wait`](Self::wait) for it. It always resolves.
///
/// What was asked for is done even if this is dropped.
#[derive(Debug)]
#[must_use = "await it, or wait for it, to know that it is on disk"]
pub struct Reply<T>(oneshot::Receiver<Result<T, Error>>);

/// Where a reply comes from. If it is dropped, the engine has shut down.
pub(super) struct Replier<T>(oneshot::Sender<Result<T, Error>>);

impl<T> Reply<T> {
    /// Gives `ask` the queue of `core`, and the means to reply.
    pub(super) fn to(core: &Core, ask: impl FnOnce(Arc<Queue>, Replier<T>)) -> Self {
        let (sender, receiver) = oneshot::channel();
        match Queue::of(core) {
            Ok(queue) => ask(queue, Replier(sender)),
            Err(error) => Replier(sender).send(Err(error)),
        }
        Self(receiver)
    }

    /// Blocks this thread until the answer is there. In async code, `.await` it instead.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let reply = engine.enqueue("order 7", total, 10).wait()?.result();
    /// assert_eq!(reply.wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Result<T, Error> {
        crate::action::block_on(self)
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let shut_down = |_| Err(Failure::shut_down().into());
        Pin::new(&mut self.0).poll(context).map(|reply| reply.unwrap_or_else(shut_down))
    }
}

impl<T> Replier<T> {
    pub(super) fn send(self, reply: Result<T, Error>) {
        drop(self.0.send(reply));
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.0.is_closed()
    }
}

/// Calls serde code of the user's.
pub(super) fn guarded<T>(call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_panic(FailureKind::Codec, call)?
}
