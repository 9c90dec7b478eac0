//! Clients and database pools that each process makes for itself, and that plans fetch by name.

use std::any::{Any, type_name};
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tindra_executor::Executor;
use tindra_lineage::FailureKind;
use tokio::sync::OnceCell;

use super::failure::with_causes;
use crate::context::Provider;
use crate::error::invalid;
use crate::{BoxError, Engine, Error};

/// A value that [`Plans::provide`](crate::Plans::provide) has registered, such as a client or a
/// database pool. Each process makes its own on first use, and shares it among its jobs. Cheap to clone.
///
/// ```
/// use tindra::{Action, BoxError, Engine, Plans};
///
/// # #[derive(Default)] struct Client;
/// # impl Client { async fn price(&self, item: u64) -> Result<u64, BoxError> { Ok(10 * item) } }
/// fn total(engine: &Engine, items: u64) -> Action<u64> {
///     let (shop, limit) = (engine.resource::<Client>("shop"), engine.limit_named("shop").concurrency(8));
///     let prices = engine.range(0..items, 4).try_map_async(limit, |item| async move { shop.get().await?.price(item).await });
///     prices.sum()
/// }
///
/// let plans = Plans::new().with(total).provide("shop", || async { Ok(Client::default()) });
/// // Or `.ray(address, plans)`, or `.plans(plans)` for threads.
/// let engine = Engine::builder().in_process_cluster(2, plans).build()?;
/// assert_eq!(engine.plan(total, 4).wait()?, 60);
/// # Ok::<(), tindra::Error>(())
/// ```
pub struct Resource<T> {
    name: Arc<str>,
    slot: Result<Arc<Slot<T>>, Error>,
    executor: Arc<Executor>,
}

type Make<T> = dyn Fn() -> BoxFuture<'static, Result<T, BoxError>> + Send + Sync;

/// One engine's place for a resource.
struct Slot<T> {
    make: Arc<Make<T>>,
    value: OnceCell<T>,
}

pub(crate) fn provider<T, F>(make: impl Fn() -> F + Send + Sync + 'static) -> Arc<Provider>
where
    T: Send + Sync + 'static,
    F: Future<Output = Result<T, BoxError>> + Send + 'static,
{
    let make = Arc::new(make);
    // Called within the future, so that it too has the runtime.
    let make: Arc<Make<T>> = Arc::new(move || {
        let make = Arc::clone(&make);
        async move { make().await }.boxed()
    });
    Arc::new(move || Arc::new(Slot { make: Arc::clone(&make), value: OnceCell::new() }))
}

impl Engine {
    /// Returns a handle to the [`Resource`] with this name, without making its value. If there is none, or it is no
    /// `T`, using the handle fails with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use tindra::{Engine, ErrorKind, Plans};
    /// let plans = Plans::new().provide("url", || async { Ok("db.example".to_owned()) });
    /// let engine = Engine::builder().plans(plans).build()?;
    /// assert_eq!(engine.resource::<String>("url").wait()?, "db.example");
    /// assert_eq!(engine.resource::<String>("uri").wait().unwrap_err().kind(), ErrorKind::Invalid);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn resource<T: Send + Sync + 'static>(&self, name: impl AsRef<str>) -> Resource<T> {
        let name = name.as_ref();
        let found: Option<Arc<dyn Any + Send + Sync>> = self.core().resources.get(name).cloned();
        let slot = match found.map(Arc::downcast) {
            Some(Ok(slot)) => Ok(slot),
            Some(Err(_)) => Err(format!("the resource {name:?} is not a `{}`", type_name::<T>())),
            None => Err(format!(
                "there is no resource {name:?}; add it with `Plans::provide`, and give the engine those plans"
            )),
        };
        let slot = slot.map_err(|message| invalid(message).into());
        Resource { name: name.into(), slot, executor: Arc::clone(&self.core().executor) }
    }
}

impl<T> Resource<T> {
    /// Returns the value, after making it if this process has none yet.
    ///
    /// ```
    /// # use tindra::{Engine, Plans};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), tindra::Error> {
    /// let plans = Plans::new().provide("url", || async { Ok("db.example".to_owned()) });
    /// let url = Engine::builder().plans(plans).build()?.resource::<String>("url");
    /// assert_eq!(url.get().await?, "db.example");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if making it fails; the next call tries again.
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is no resource of this name and type.
    pub async fn get(&self) -> Result<&T, Error> {
        let slot = self.slot.as_ref().map_err(Error::clone)?;
        slot.value.get_or_try_init(|| self.make(slot)).await
    }

    /// As [`get`](Self::get), for code that is not async. Blocks while the value is made.
    ///
    /// ```
    /// # use tindra::{Engine, Plans};
    /// let plans = Plans::new().provide("rate", || async { Ok(10_u64) });
    /// let engine = Engine::builder().plans(plans).build()?;
    /// let rate = engine.resource::<u64>("rate");
    /// let prices = engine.range(0..3, 1).try_map(move |n| rate.wait().map(|rate| n * rate));
    /// assert_eq!(prices.sum().wait()?, 30);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn wait(&self) -> Result<&T, Error> {
        crate::action::block_on(self.get())
    }

    /// In the engine's runtime, since the caller's may end before the value does.
    async fn make(&self, slot: &Slot<T>) -> Result<T, Error> {
        let (runtime, mut making) = (self.executor.runtime()?, (slot.make)());
        let made = poll_fn(|context| {
            let _entered = runtime.enter();
            making.poll_unpin(context)
        });
        made.await.map_err(|error| {
            let message =
                format!("cannot make the resource {:?}: {}", self.name, with_causes(&error));
            self.executor.own_chores().failure(FailureKind::Io, message, error).into()
        })
    }
}

impl<T> Clone for Resource<T> {
    fn clone(&self) -> Self {
        let Self { name, slot, executor } = self;
        Self { name: Arc::clone(name), slot: slot.clone(), executor: Arc::clone(executor) }
    }
}

impl<T> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource").field("name", &self.name).finish_non_exhaustive()
    }
}
