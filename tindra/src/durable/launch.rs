//! What can be queued, and how it is started from its stored argument.

use std::any::{Any, TypeId};
use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_store::codec;

use crate::plan::{Named, assert_captures_nothing};
use crate::{Action, BoxError, Engine, Error, Plans};

/// A function that can be a queued job, with an argument `A`. You never implement it, or name `Kind`.
///
/// | It is | Written |
/// | --- | --- |
/// | A plan | `fn(&Engine, A) -> Action<R>`, or a `Result` of that |
/// | An async function that calls plans | `async fn(Engine, A) -> Result<R, E>`, where `E` converts to [`BoxError`] |
///
/// The async function runs as the body of a [scope](Engine::scope), and from its beginning after each
/// restart. The named plans that it calls are durable, and their outputs take effect once. For that it
/// must make the same calls each time; whatever else it does is done again.
#[diagnostic::on_unimplemented(
    note = "a queued job is `fn(&Engine, A) -> Action<R>` or `async fn(Engine, A) -> Result<R, E>`, where `A` and `R` are serde data"
)]
pub trait Queueable<A, Kind>: sealed::Sealed<A, Kind> {
    /// Its result.
    type Output: Serialize + DeserializeOwned + Send + 'static;

    #[doc(hidden)]
    fn start(
        self,
        engine: Engine,
        argument: A,
    ) -> BoxFuture<'static, Result<Self::Output, BoxError>>;
}

mod sealed {
    pub trait Sealed<A, Kind>: Copy + Send + Sync + 'static {
        const IS_PLAN: bool = true;

        /// Lets a cluster's workers know it, if it is a plan.
        fn list(self, plans: crate::Plans) -> crate::Plans {
            plans
        }
    }

    /// What tells the kinds apart, to the compiler.
    #[derive(Debug)]
    pub struct Plan<R>(R);
    #[derive(Debug)]
    pub struct FalliblePlan<R, E>(R, E);
    #[derive(Debug)]
    pub struct Function<F>(F);
}

impl<F, A, R> sealed::Sealed<A, sealed::Plan<R>> for F
where
    F: Fn(&Engine, A) -> Action<R> + Copy + Send + Sync + 'static,
    A: Serialize + DeserializeOwned + 'static,
    R: 'static,
{
    fn list(self, plans: Plans) -> Plans {
        plans.with(self)
    }
}

impl<F, A, R> Queueable<A, sealed::Plan<R>> for F
where
    F: Fn(&Engine, A) -> Action<R> + Copy + Send + Sync + 'static,
    A: Serialize + DeserializeOwned + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
{
    type Output = R;

    fn start(self, engine: Engine, argument: A) -> BoxFuture<'static, Result<R, BoxError>> {
        run(engine.durable(self, argument))
    }
}

impl<F, A, R, E> sealed::Sealed<A, sealed::FalliblePlan<R, E>> for F
where
    F: Fn(&Engine, A) -> Result<Action<R>, E> + Copy + Send + Sync + 'static,
    A: Serialize + DeserializeOwned + 'static,
    R: 'static,
    E: Display + Send + 'static,
{
    fn list(self, plans: Plans) -> Plans {
        plans.with(self)
    }
}

impl<F, A, R, E> Queueable<A, sealed::FalliblePlan<R, E>> for F
where
    F: Fn(&Engine, A) -> Result<Action<R>, E> + Copy + Send + Sync + 'static,
    A: Serialize + DeserializeOwned + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
    E: Display + Into<BoxError> + Send + 'static,
{
    type Output = R;

    fn start(self, engine: Engine, argument: A) -> BoxFuture<'static, Result<R, BoxError>> {
        engine.durable(self, argument).map_or_else(|error| future::err(error.into()).boxed(), run)
    }
}

impl<F, A, Body> sealed::Sealed<A, sealed::Function<Body>> for F
where
    F: Fn(Engine, A) -> Body + Copy + Send + Sync + 'static,
{
    const IS_PLAN: bool = false;
}

impl<F, A, Body, R, E> Queueable<A, sealed::Function<Body>> for F
where
    F: Fn(Engine, A) -> Body + Copy + Send + Sync + 'static,
    Body: Future<Output = Result<R, E>> + Send + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
    E: Into<BoxError>,
{
    type Output = R;

    fn start(self, engine: Engine, argument: A) -> BoxFuture<'static, Result<R, BoxError>> {
        self(engine, argument).map(|outcome| outcome.map_err(Into::into)).boxed()
    }
}

fn run<R: Send + 'static>(action: Action<R>) -> BoxFuture<'static, Result<R, BoxError>> {
    async move { Ok(action.await?) }.boxed()
}

/// A job's body, which gives its encoded result.
pub(super) type Body = BoxFuture<'static, Result<Vec<u8>, BoxError>>;

/// Makes a job's body of its stored argument, or says why that does not decode.
type Start = dyn Fn(Engine, Vec<u8>) -> Result<Body, String> + Send + Sync;

pub(super) struct Launch {
    pub(super) start: Box<Start>,
    pub(super) is_plan: bool,
    /// Where the program listed it, which the status shows as its jobs' source.
    pub(super) location: &'static Location<'static>,
}

impl Plans {
    /// Adds a function that [`Engine::enqueue`] can take, under a name by which the state folder knows
    /// it. A plan is then [named](Self::named) too.
    ///
    /// Keep the name for as long as a job may be queued under it. To change it, add the function
    /// under the new name first, and under the old as well.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// fn total(engine: &Engine, end: u64) -> Action<u64> {
    ///     engine.range(0..end, 2).sum()
    /// }
    ///
    /// let plans = Plans::new().queued("total", total).queued("sum", total); // "sum" is its old name
    /// let engine = Engine::builder().state_dir("state", plans).build()?;
    /// assert_eq!(engine.enqueue("order 7", total, 10).wait()?.result().wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn queued<F: Queueable<A, Kind>, A: DeserializeOwned, Kind>(
        self,
        name: impl AsRef<str>,
        job: F,
    ) -> Self {
        assert_captures_nothing::<F>();
        let start: Box<Start> = Box::new(move |engine, bytes| {
            let argument = codec::decode_described(&bytes)?;
            drop(bytes);
            let encode = |result: Result<F::Output, BoxError>| {
                Ok(codec::encode_described(&result?).map_err(Error::from)?)
            };
            Ok(job.start(engine, argument).map(encode).boxed())
        });
        let launch = Launch { start, is_plan: F::IS_PLAN, location: Location::caller() };
        let (id, launch) = (TypeId::of::<F>(), Some(Arc::new(launch) as _));
        job.list(self).and_named(Named { id, name: name.as_ref().into(), launch })
    }

    /// The first that may be queued, and for which `is_it` holds.
    pub(super) fn find_queued(
        &self,
        is_it: impl Fn(&Named) -> bool,
    ) -> Option<(&Named, Arc<Launch>)> {
        self.all_named().iter().filter(|named| is_it(named)).find_map(|named| {
            let launch: Arc<dyn Any + Send + Sync> = named.launch.clone()?;
            Some((named, launch.downcast().ok()?))
        })
    }
}
