//! Asking about a queued job by its key.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::dispatcher::{Dispatcher, Sighting, Waiter};
use super::outcome;
use super::queue::{Replier, Reply, guarded};
use crate::context::Core;
use crate::error::invalid;
use crate::{Engine, Error, Progress};

/// The job that has been [queued](Engine::enqueue) under a key, by this process or an earlier one.
/// `R` is its result. Cheap to clone; dropping it does nothing.
pub struct Ticket<R> {
    core: Arc<Core>,
    key: Arc<str>,
    result: PhantomData<fn() -> R>,
}

/// How a queued job stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TicketState<R> {
    /// No job has the key, or its outcome has expired.
    Unknown,
    /// It has yet to have its turn.
    Queued,
    /// It is running. Its progress starts again after a restart.
    Running(Progress),
    /// This engine cannot run it, for the reason given: its plan is gone, its argument no longer decodes,
    /// it has been suspended, or it has lost its cluster. The next engine tries again; so does this
    /// one, for a cluster.
    Blocked(String),
    /// It has ended with this result.
    Succeeded(R),
    /// It has failed, or has been [cancelled](crate::ErrorKind::Cancelled).
    Failed(Error),
}

impl Engine {
    /// Returns the ticket for `key`, whether or not a job has that key. `R` is the type of the job's result. Nothing is
    /// looked up until you ask the ticket.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// engine.enqueue("order 7", total, 10).wait()?;
    /// // In another request, or after a restart:
    /// assert_eq!(engine.ticket::<u64>("order 7").result().wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn ticket<R>(&self, key: impl Into<String>) -> Ticket<R> {
        Ticket { core: Arc::clone(self.core()), key: key.into().into(), result: PhantomData }
    }
}

impl<R> Ticket<R> {
    /// The job's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    /// Cancels the job for good, and gives whether it had yet to end. When this resolves, it has ended.
    ///
    /// A job that has begun to commit its output may still succeed.
    ///
    /// ```
    /// # use tindra::{Engine, Error, ErrorKind, Plans};
    /// async fn endless(_: Engine, (): ()) -> Result<(), Error> {
    ///     std::future::pending().await
    /// }
    ///
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("endless", endless)).build()?;
    /// let ticket = engine.enqueue("order 7", endless, ()).wait()?;
    /// assert!(ticket.cancel().wait()?);
    /// assert_eq!(ticket.result().wait().unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn cancel(&self) -> Reply<bool> {
        self.ask(|dispatcher, key, replier| match dispatcher.cancel(&key) {
            Ok(true) => after_end(dispatcher, &key, replier, |_, replier| replier.send(Ok(true))),
            other => replier.send(other),
        })
    }

    /// Removes a job that has ended, with its outcome, so that its key is free. Gives whether there was such a job; one
    /// that has yet to end is left alone.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let ticket = engine.enqueue("order 7", total, 10).wait()?;
    /// ticket.result().wait()?;
    /// assert!(ticket.forget().wait()?);
    /// assert_eq!(engine.enqueue("order 7", total, 11).wait()?.result().wait()?, 55);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn forget(&self) -> Reply<bool> {
        self.ask(|dispatcher, key, replier| replier.send(dispatcher.forget(&key)))
    }

    fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Dispatcher, Arc<str>, Replier<T>) + Send + 'static,
    ) -> Reply<T> {
        let key = Arc::clone(&self.key);
        Reply::to(&self.core, |queue, replier| queue.mailbox.post(|it| ask(it, key, replier)))
    }
}

impl<R: DeserializeOwned + Send + 'static> Ticket<R> {
    /// Asks how the job stands, without waiting for it to end. It fails with [`Codec`](crate::ErrorKind::Codec) if the
    /// stored result is not an `R`.
    ///
    /// ```
    /// # use tindra::durable::TicketState;
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let ticket = engine.ticket::<u64>("order 7");
    /// assert!(matches!(ticket.state().wait()?, TicketState::Unknown));
    /// engine.enqueue("order 7", total, 10).wait()?.result().wait()?;
    /// assert!(matches!(ticket.state().wait()?, TicketState::Succeeded(45)));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn state(&self) -> Reply<TicketState<R>> {
        self.ask(|dispatcher, key, replier| look(dispatcher, &key, |state| replier.send(state)))
    }

    /// Asks for the job's result or error. The reply comes once the job has ended, and can be asked for again.
    ///
    /// It fails with [`Invalid`](crate::ErrorKind::Invalid) if there is no such job, and with
    /// [`ShutDown`](crate::ErrorKind::ShutDown) if the engine stops first.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let ticket = engine.enqueue("order 7", total, 10).wait()?;
    /// assert_eq!(ticket.result().wait()?, 45);
    /// let unknown = engine.ticket::<u64>("order 8");
    /// assert_eq!(unknown.result().wait().unwrap_err().kind(), tindra::ErrorKind::Invalid);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn result(&self) -> Reply<R> {
        self.ask(|dispatcher, key, replier| {
            after_end(dispatcher, &key.clone(), replier, move |dispatcher, replier| {
                let unknown = invalid(format!("no queued job has the key {key:?}"));
                let outcome = |state| match state {
                    TicketState::Succeeded(result) => Ok(result),
                    TicketState::Failed(error) => Err(error),
                    _ => Err(unknown.into()),
                };
                look(dispatcher, &key, |state| replier.send(state.and_then(outcome)));
            });
        })
    }
}

fn after_end<T: Send + 'static>(
    dispatcher: &mut Dispatcher,
    key: &str,
    replier: Replier<T>,
    then: impl FnOnce(&mut Dispatcher, Replier<T>) + Send + 'static,
) {
    let replier = Arc::new(Mutex::new(Some(replier)));
    let asker = Arc::clone(&replier);
    let is_wanted = Box::new(move || asker.lock().as_ref().is_some_and(Replier::is_wanted));
    let then = Box::new(move |dispatcher: &mut Dispatcher| {
        then(dispatcher, replier.lock().take().expect("a waiter is called once"));
    });
    dispatcher.after_end(key, Waiter { is_wanted, then });
}

/// Calls `then` with a job's state. An outcome is read in the lane of the job's pool.
fn look<R: DeserializeOwned>(
    dispatcher: &Dispatcher,
    key: &str,
    then: impl FnOnce(Result<TicketState<R>, Error>) + Send + 'static,
) {
    let state = match dispatcher.sight(key) {
        Ok(Sighting::Ended { ending, payload, pool }) => {
            let folder = Arc::clone(&dispatcher.folder);
            return dispatcher.core.executor.steps(&pool.into()).spawn(move || {
                let outcome = guarded(|| outcome::load(folder.records(), ending, payload));
                then(outcome.map(|it| it.map_or_else(TicketState::Failed, TicketState::Succeeded)));
            });
        }
        Ok(Sighting::Unknown) => Ok(TicketState::Unknown),
        Ok(Sighting::Queued) => Ok(TicketState::Queued),
        Ok(Sighting::Running(progress)) => Ok(TicketState::Running(progress)),
        Ok(Sighting::Blocked(reason)) => Ok(TicketState::Blocked(reason)),
        Ok(Sighting::Unrecorded(error)) => Ok(TicketState::Failed(error)),
        Err(error) => Err(error),
    };
    then(state);
}

impl<R> Clone for Ticket<R> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core), key: Arc::clone(&self.key), result: PhantomData }
    }
}

impl<R> fmt::Debug for Ticket<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.key).finish()
    }
}
