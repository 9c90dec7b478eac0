//! How a worker finds a plan: in the user's list, or among those that `plan!` has left in the program.

use std::any::{Any, TypeId};
use std::sync::{Arc, LazyLock};

use serde::de::DeserializeOwned;
use tindra_lineage::Failure;

use super::PlanOutput;
use crate::Engine;
use crate::error::invalid;
use crate::graph::handles;

type Replay = dyn Fn(&Engine, &[u8]) -> Result<Box<dyn Any + Send>, Box<Failure>> + Send + Sync;

/// A plan, ready to be repeated.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "only `plan!` names it")]
pub struct Entry {
    pub(super) id: TypeId,
    pub(super) name: &'static str,
    pub(super) replay: Arc<Replay>,
}

impl Entry {
    /// `id` is that of a type that belongs to this plan alone.
    pub fn new<F, A, O>(id: TypeId, name: &'static str, plan: F) -> Self
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: DeserializeOwned + 'static,
        O: PlanOutput,
    {
        let replay = move |engine: &Engine, bytes: &[u8]| {
            let mut output = plan(engine, handles::decode(bytes)?);
            output.export();
            output.into_handle().map_err(|error| {
                Box::new(invalid(format!(
                    "the plan `{name}` failed on a worker, though not on the driver: {error}; it must \
                     depend only on its argument"
                )))
            })
        };
        Self { id, name, replay: Arc::new(replay) }
    }
}

/// One use of `plan!`.
#[derive(Debug)]
pub struct Inline(pub fn() -> Entry);

inventory::collect!(Inline);

/// In an order that is the same in every process of one executable.
pub(super) fn inline_plans() -> &'static [Entry] {
    static ALL: LazyLock<Vec<Entry>> =
        LazyLock::new(|| inventory::iter::<Inline>().map(|plan| plan.0()).collect());
    &ALL
}

/// Builds a dataset or an action as a [plan](crate::Plans), in place and with nothing to register.
///
/// Write a closure whose parameters are variables of the same names: first the engine, and then, with
/// their types, those that the body uses. They are cloned, and are the plan's argument. A body that
/// uses any other variable, or a generic parameter, does not compile.
///
/// ```
/// use tindra::{Dataset, Engine, Plans, plan};
///
/// let engine = Engine::builder().in_process_cluster(2, Plans::new()).build()?;
/// let (mut numbers, least) = (plan!(|engine| engine.range(0..100, 4).boxed()), 10);
/// while plan!(|engine, numbers: Dataset<u64>, least: u64| numbers.filter(move |n| *n > least).count()).wait()? > 0 {
///     numbers = plan!(|engine, numbers: Dataset<u64>| numbers.map(|n| n / 2).cache());
/// }
/// assert_eq!(numbers.max().wait()?, Some(6));
/// # Ok::<(), tindra::Error>(())
/// ```
///
/// ```compile_fail,E0435
/// # let engine = tindra::Engine::new().unwrap();
/// let end = 100;
/// tindra::plan!(|engine| engine.range(0..end, 4).count()); // `end: u64` is missing
/// ```
#[macro_export]
macro_rules! plan {
    (|$engine:ident $(, $name:ident: $type:ty)* $(,)?| $($body:tt)+) => {{
        struct TindraPlan;
        // The body is written twice: here for the workers, and below so that its type is known.
        $crate::inline_plan::submit! {
            $crate::inline_plan::Inline(|| {
                $crate::inline_plan::Entry::new(
                    ::std::any::TypeId::of::<TindraPlan>(),
                    ::std::concat!("plan! at ", ::std::file!(), ":", ::std::line!()),
                    |#[allow(unused_variables, reason = "it names the engine")] $engine: &$crate::Engine,
                     ($($name,)*): ($($type,)*)| $($body)+,
                )
            })
        }
        $engine.inline_plan(
            ::std::any::TypeId::of::<TindraPlan>(),
            |#[allow(unused_variables, reason = "it names the engine")] $engine: &$crate::Engine,
             ($($name,)*): ($($type,)*)| $($body)+,
            ($(<$type as ::std::clone::Clone>::clone(&$name),)*),
        )
    }};
}
