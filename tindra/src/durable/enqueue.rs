//! Putting a job in the queue.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_state::{NewJob, Payload, StateFolder};
use tindra_store::{Digest, codec};

use super::key::has_job;
use super::queue::{Queue, Reply, guarded};
use super::{Queueable, Ticket};
use crate::context::unique_digest;
use crate::error::invalid;
use crate::reuse::call::{StandIn, UNORDERED, survey};
use crate::{Engine, Error, Plans};

const LONGEST_KEY: usize = 1024;

/// Gives an argument's digest, and what encodes it.
type Examine = Box<dyn FnOnce(&Queue) -> Result<(Digest, Encode), Error> + Send>;
type Encode = Box<dyn FnOnce() -> Result<Vec<u8>, Error>>;

/// A job on its way into the queue. Nothing happens until you `.await` it or [`wait`](Self::wait) for it.
#[must_use = "a job is not queued until this is awaited or waited for"]
pub struct Enqueue<R> {
    ticket: Ticket<R>,
    /// The engine's plans, and the name that the job has among them.
    plan: Result<(Plans, String), Error>,
    pool: String,
    timeout: Option<Duration>,
    examine: Examine,
}

/// An argument that has been written. It is removed again unless its job is accepted.
struct Stashed {
    payload: Payload,
    owner: Option<Arc<StateFolder>>,
}

impl Drop for Stashed {
    fn drop(&mut self) {
        self.owner.as_ref().inspect(|folder| folder.records().discard(&self.payload));
    }
}

impl Engine {
    /// Queues a job under the caller's `key`, of 1 to 1,024 bytes. It is on disk when this has been
    /// awaited, starts again by itself after a restart, and keeps its outcome for its [`Ticket`].
    ///
    /// `job` must have been added with [`Plans::queued`]. Its argument is stored by the names of its
    /// fields, with any [uploaded bytes](crate::Files::from_bytes) in it. The same key with the same
    /// job and argument is the same job, whatever its pool or timeout.
    ///
    /// | It fails with | If |
    /// | --- | --- |
    /// | [`KeyTaken`](crate::ErrorKind::KeyTaken) | The key belongs to another job, or to one with another argument |
    /// | [`Overloaded`](crate::ErrorKind::Overloaded) | Queued jobs and outcomes fill the folder's size limit |
    /// | [`Invalid`](crate::ErrorKind::Invalid) | The argument holds a dataset, broadcast or accumulator |
    /// | [`Io`](crate::ErrorKind::Io) | It cannot be written |
    ///
    /// ```
    /// # use tindra::{Action, Engine, ErrorKind, Plans};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// fn total(engine: &Engine, end: u64) -> Action<u64> {
    ///     engine.range(0..end, 2).sum()
    /// }
    ///
    /// let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let ticket = engine.enqueue("order 7", total, 10).wait()?;
    /// assert_eq!(ticket.result().wait()?, 45);
    /// assert_eq!(engine.enqueue("order 7", total, 11).wait().unwrap_err().kind(), ErrorKind::KeyTaken);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn enqueue<F, A, Kind>(
        &self,
        key: impl Into<String>,
        job: F,
        argument: A,
    ) -> Enqueue<F::Output>
    where
        F: Queueable<A, Kind>,
        A: Serialize + DeserializeOwned + Send + 'static,
    {
        let _ = job;
        let examine = move |queue: &Queue| {
            let digest = digest_of(queue, survey(&argument))?;
            let encode = move || Ok(codec::encode_described(&argument)?);
            Ok((digest, Box::new(encode) as Encode))
        };
        Enqueue {
            ticket: self.ticket(key),
            plan: self.queued_name(TypeId::of::<F>(), type_name::<F>()),
            pool: "default".into(),
            timeout: None,
            examine: Box::new(examine),
        }
    }

    fn queued_name(&self, id: TypeId, function: &str) -> Result<(Plans, String), Error> {
        let plans = self.plans().cloned().unwrap_or_default();
        let Some((named, _)) = plans.find_queued(|named| named.id == id) else {
            return Err(invalid(format!(
                "`{function}` cannot be queued; add it with `Plans::queued`"
            ))
            .into());
        };
        let name = named.name.to_string();
        Ok((plans, name))
    }
}

/// It is stored, so every release must find the same.
fn digest_of(queue: &Queue, (plain, parts): (Digest, Vec<StandIn>)) -> Result<Digest, Error> {
    let mut listings = Vec::new();
    for part in parts {
        match part {
            StandIn::Listing(listing) => listings.push((listing.as_listed)(&*queue.folder)),
            StandIn::Setting => {}
            StandIn::Unordered => return Err(invalid(UNORDERED).into()),
            _ => {
                let message = "a queued job outlives its process, so its argument cannot hold a dataset, \
                               broadcast or accumulator; pass what it is made of, and make it in the job";
                return Err(invalid(message).into());
            }
        }
    }
    Ok(Digest::of(&(plain, listings)))
}

impl<R: Send + 'static> Enqueue<R> {
    /// Runs it in a [pool](crate::Action::pool). Pools take turns to start their queued jobs.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// engine.enqueue("order 7", total, 10).pool("acme").wait()?.result().wait()?;
    /// assert_eq!(engine.status().jobs()[0].info().pool(), "acme");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn pool(self, pool: impl AsRef<str>) -> Self {
        Self { pool: pool.as_ref().into(), ..self }
    }

    /// Fails it with [`TimedOut`](crate::ErrorKind::TimedOut) this long after it starts. Its wait for a turn does not
    /// count, and after a restart it has the whole time again.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tindra::{Engine, Error, ErrorKind, Plans};
    /// async fn endless(_: Engine, (): ()) -> Result<(), Error> {
    ///     std::future::pending().await
    /// }
    ///
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("endless", endless)).build()?;
    /// let ticket = engine.enqueue("order 7", endless, ()).timeout(Duration::from_millis(10)).wait()?;
    /// assert_eq!(ticket.result().wait().unwrap_err().kind(), ErrorKind::TimedOut);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Queues the job, and blocks this thread until it is on disk; not until it has run. In async code, `.await` it
    /// instead. [`Engine::enqueue`] lists how it can fail.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// let ticket = engine.enqueue("order 7", total, 10).wait()?; // from here on, it survives a kill
    /// assert_eq!(ticket.key(), "order 7");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(self) -> Result<Ticket<R>, Error> {
        self.into_future().wait()
    }

    /// Writes the argument, unless the job is there already.
    fn stash(self, queue: &Queue) -> Result<Option<(NewJob, Stashed)>, Error> {
        let Self { ticket, plan, pool, timeout, examine } = self;
        let ((plans, plan), key) = (plan?, ticket.key().to_owned());
        if !(1..=LONGEST_KEY).contains(&key.len()) {
            let message =
                format!("a job's key must have 1 to {LONGEST_KEY} bytes, not {}", key.len());
            return Err(invalid(message).into());
        }
        let (argument_digest, encode) = examine(queue)?;
        let asked = NewJob { key, owner: unique_digest(), plan, argument_digest, pool, timeout };
        let records = queue.folder.records();
        if has_job(records, &plans, &asked)? {
            return Ok(None);
        }
        let argument = encode()?;
        records.check_room(argument.len() as u64)?;
        let payload = records.stash(argument)?;
        Ok(Some((asked, Stashed { payload, owner: Some(Arc::clone(&queue.folder)) })))
    }
}

impl<R: Send + 'static> IntoFuture for Enqueue<R> {
    type Output = Result<Ticket<R>, Error>;
    type IntoFuture = Reply<Ticket<R>>;

    fn into_future(self) -> Self::IntoFuture {
        let (core, ticket) = (Arc::clone(self.ticket.core()), self.ticket.clone());
        let lane = core.executor.steps(&self.pool.as_str().into());
        Reply::to(&core, |queue, replier| {
            lane.spawn(move || match guarded(|| self.stash(&queue)) {
                Ok(Some((asked, mut argument))) => queue.mailbox.post(move |dispatcher| {
                    let accepted = dispatcher.enqueue(asked, &argument.payload);
                    argument.owner.take_if(|_| matches!(accepted, Ok(true)));
                    drop(argument);
                    replier.send(accepted.map(|_| ticket));
                }),
                Ok(None) => queue.mailbox.post(move |dispatcher| {
                    dispatcher.retry_unrecorded(ticket.key());
                    replier.send(Ok(ticket));
                }),
                Err(error) => replier.send(Err(error)),
            });
        })
    }
}

impl<R> fmt::Debug for Enqueue<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueue").field("key", &self.ticket.key()).finish_non_exhaustive()
    }
}
