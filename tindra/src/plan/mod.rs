//! Plans: how closures reach a cluster's workers, without being serialized.
//!
//! The driver records each call of a plan: which function, its encoded argument, the ids that it
//! drew and a fingerprint of the lineage that it built. A worker is the same executable, so it
//! repeats the call and gets the same closures under the same ids.

mod call;
mod entry;
mod named;
mod output;
mod replica;

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_executor::transport::Port;

pub use self::entry::{Entry, Inline};
pub(crate) use self::named::Named;
pub use self::output::PlanOutput;
use self::replica::Replica;
use crate::context::{Providers, WorkerProgram, scope};
use crate::engine::ClusterKind;
use crate::{BoxError, Engine, EngineBuilder, services};

/// The functions that a cluster's workers can run, and that [durable](crate::durable) jobs are made of.
///
/// A closure cannot be sent to another process. So each worker runs the same executable, and gets the closures by
/// calling the same function as you did, with the same argument.
///
/// Such a function is a *plan*: a plain function from an engine and one argument to a [`Dataset`](crate::Dataset)
/// or an [`Action`](crate::Action), or to a `Result` of either. One that is written in place with
/// [`plan!`](crate::plan!) is in every `Plans` already. The argument is any serde value that comes back from
/// encoding unchanged, and may hold broadcasts, accumulators, checkpoints and
/// the datasets that other plans returned. Loops and I/O stay outside.
///
/// A plan must build the same operators every time, so it must not depend on the clock, the environment or a
/// `HashMap`'s order, nor run an action. The job fails if a worker builds other operators, but nothing notices
/// if only the values that closures capture differ. The records of `parallelize` are safe in any order, since workers
/// read those of the calling process, the *driver*.
///
/// ```
/// use tindra::{Action, Dataset, Engine, Plans};
///
/// fn squares(engine: &Engine, end: u64) -> Dataset<u64> {
///     engine.range(0..end, 4).map(|n| n * n).cache()
/// }
///
/// fn above(_: &Engine, (numbers, least): (Dataset<u64>, u64)) -> Action<u64> {
///     numbers.filter(move |n| *n > least).count()
/// }
///
/// let plans = Plans::new().with(squares).with(above);
/// plans.serve_if_worker();
/// // Or `.ray(address, plans)`, or neither: the rest is the same.
/// let engine = Engine::builder().in_process_cluster(2, plans).build()?;
/// let squares = engine.plan(squares, 10);
/// assert_eq!(engine.plan(above, (squares, 50)).wait()?, 2);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Plans(Contents);

#[derive(Clone, Default)]
struct Contents {
    entries: Vec<Entry>,
    providers: Providers,
    named: Vec<Named>,
    /// Each with the name that it was given for.
    versions: Vec<(String, String)>,
}

impl Plans {
    /// Makes an empty list. It is all that you need if every plan is written with [`plan!`](crate::plan!).
    ///
    /// ```
    /// use tindra::{Engine, Plans, plan};
    ///
    /// let engine = Engine::builder().in_process_cluster(2, Plans::new()).build()?;
    /// assert_eq!(plan!(|engine| engine.range(0..10, 2).count()).wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plan, for [`Engine::plan`] to call. Name the function itself: a closure that captures anything does not
    /// compile.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// fn total(engine: &Engine, end: u64) -> Action<u64> {
    ///     engine.range(0..end, 2).sum()
    /// }
    ///
    /// let engine = Engine::builder().in_process_cluster(2, Plans::new().with(total)).build()?;
    /// assert_eq!(engine.plan(total, 10).wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn with<F, A, O>(mut self, plan: F) -> Self
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: Serialize + DeserializeOwned + 'static,
        O: PlanOutput,
    {
        assert_captures_nothing::<F>();
        self.0.entries.push(Entry::new(TypeId::of::<F>(), type_name::<F>(), plan));
        self
    }

    /// Registers how to make a [`Resource`](services::Resource), such as a client, in place of any with this name.
    ///
    /// `make` runs on first use, in each process that uses it, so it can read secrets from that process's environment.
    ///
    /// ```
    /// # use tindra::{Engine, Plans};
    /// let plans = Plans::new().provide("region", || async { Ok(String::from("north")) });
    /// let engine = Engine::builder().plans(plans).build()?;
    /// assert_eq!(engine.resource::<String>("region").wait()?, "north");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn provide<T, F>(
        mut self,
        name: impl AsRef<str>,
        make: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.0.providers.insert(name.as_ref().into(), services::provider(make));
        self
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        entry::inline_plans().iter().chain(&self.0.entries)
    }

    /// If Ray started this process as a worker, runs tasks until the driver goes, and then exits.
    /// Otherwise it returns at once. Call it first in `main`, before any arguments are read.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// let plans = Plans::new().with(total);
    /// plans.serve_if_worker(); // a worker never gets past this line
    /// let arguments: Vec<String> = std::env::args().collect();
    /// ```
    pub fn serve_if_worker(&self) {
        #[cfg(feature = "ray")]
        if let Some(port) = tindra_ray::worker_port() {
            let served = port.map(|port| {
                tindra_executor::remote::serve(port, |welcome| {
                    let replica = Replica::new(self.clone(), welcome);
                    replica.engine.accept_copies();
                    replica
                })
            });
            if let Err(error) = served {
                eprintln!("this worker cannot reach its node: {error}");
                std::process::exit(1);
            }
            std::process::exit(0);
        }
    }
}

impl WorkerProgram for Plans {
    fn serve(&self, port: Arc<dyn Port>) {
        tindra_executor::remote::serve(port, |welcome| Replica::new(self.clone(), welcome));
    }
}

impl EngineBuilder {
    /// Gives an engine that has no cluster the [resources](Plans::provide) of `plans`. It then also refuses a
    /// plan that is not among them, as a cluster would, so that any test finds one that was left out.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// let engine = Engine::builder().plans(Plans::new()).build()?; // `.with(total)` is missing
    /// assert_eq!(engine.plan(total, 10).wait().unwrap_err().kind(), tindra::ErrorKind::Invalid);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn plans(mut self, plans: Plans) -> Self {
        self.providers = plans.0.providers.clone();
        self.plans = Some(Arc::new(plans));
        self
    }

    /// For tests: runs tasks on a cluster whose `workers` are threads of this process, each running one task at a time.
    ///
    /// The engine passes them only bytes, as on Ray, so a unit test finds mistakes in plans and
    /// encoding. Unlike Ray's workers, they see this process's statics, environment and files. See
    /// [`Plans`].
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// let engine = Engine::builder().in_process_cluster(2, Plans::new().with(total)).build()?;
    /// assert_eq!(engine.plan(total, 10).wait()?, 45);
    /// assert!(total(&engine, 10).wait().is_err()); // not called as a plan, so the workers cannot know it
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn in_process_cluster(self, workers: usize, plans: Plans) -> Self {
        self.plans(plans.clone()).on_cluster(ClusterKind::InProcess(workers), Arc::new(plans))
    }

    /// Runs tasks on the Ray cluster at `address`, one of whose nodes this machine must be.
    ///
    /// [`build`](Self::build) then blocks while it connects and ships this executable, whose `main`
    /// must begin with [`Plans::serve_if_worker`].
    ///
    /// ```no_run
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// let plans = Plans::new().with(total);
    /// plans.serve_if_worker();
    /// let engine = Engine::builder().ray("10.0.0.1:6379", plans).build()?;
    /// assert_eq!(engine.plan(total, 10).wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[cfg(feature = "ray")]
    pub fn ray(self, address: impl Into<String>, plans: Plans) -> Self {
        self.plans(plans.clone()).on_cluster(ClusterKind::Ray(address.into()), Arc::new(plans))
    }
}

pub(crate) fn assert_captures_nothing<F>() {
    const {
        assert!(
            size_of::<F>() == 0,
            "a plan must be a function named directly; pass what it needs as its argument"
        )
    }
}

impl Engine {
    /// Calls a plan, so that what it builds can run on a cluster. Nothing is computed until you run an action. See [`Plans`].
    ///
    /// Without a cluster this is just `plan(self, argument)`. On a cluster, operators and closures must be
    /// applied inside a plan; but the dataset that one returns takes every action that needs no
    /// closure. Except for `count`, `collect`, `take`, `first`, `stream` and `checkpoint`, the records
    /// then come to this process, where one thread works on them and nothing but they can spill. So for
    /// large data, call the action in a plan.
    ///
    /// The first action reports a breach of these rules before a task runs. A plan that
    /// builds other operators on a worker is found only when that worker gets one of its tasks.
    ///
    /// ```
    /// # use tindra::{Dataset, Engine, Plans};
    /// fn numbers(engine: &Engine, end: u64) -> Dataset<u64> {
    ///     engine.range(0..end, 2).boxed()
    /// }
    ///
    /// let engine = Engine::builder().in_process_cluster(2, Plans::new().with(numbers)).build()?;
    /// assert_eq!(engine.plan(numbers, 10).count().wait()?, 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn plan<F, A, O>(&self, plan: F, argument: A) -> O
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: Serialize + DeserializeOwned + 'static,
        O: PlanOutput,
    {
        self.inline_plan(TypeId::of::<F>(), plan, argument)
    }

    /// Calls the plan whose [`Entry`] has this `id`.
    #[doc(hidden)]
    pub fn inline_plan<F, A, O>(&self, id: TypeId, plan: F, argument: A) -> O
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: Serialize + DeserializeOwned + 'static,
        O: PlanOutput,
    {
        assert_captures_nothing::<F>();
        // A plan within a plan is repeated along with it.
        let Some(plans) = self.plans().filter(|_| !scope::is_active()) else {
            return plan(self, argument);
        };
        if self.is_of_queued_job() && plans.named_by_type(id).is_some() {
            return self.durable(plan, argument);
        }
        let listing = plans.find(id, type_name::<F>());
        match self.core().backend.is_cluster() {
            true => call::record(self, listing, None, plan, argument),
            false => call::check(listing, || plan(self, argument)),
        }
    }

    pub(crate) fn plans(&self) -> Option<&Plans> {
        self.core().plans.as_deref().and_then(<dyn Any + Send + Sync>::downcast_ref)
    }
}

impl fmt::Debug for Plans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.entries.iter().map(|entry| entry.name)).finish()
    }
}
