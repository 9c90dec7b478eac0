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
    #[doc(hidden)]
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
