//! One call of a plan: on a cluster or in a state folder it is recorded, and otherwise only checked.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_executor::remote::EndpointId;
use tindra_lineage::Failure;

use super::{PlanOutput, Plans};
use crate::Engine;
use crate::context::scope;
use crate::error::invalid;
use crate::graph::{Call, Need, Recipe, handles};
use crate::reuse::DurableCall;

thread_local! {
    /// Whether this thread is in a plan that was [checked](check).
    static IS_IN_PLAN: Cell<bool> = const { Cell::new(false) };
}

/// The position of a plan and its name, by which a worker finds it.
pub(super) type FoundPlan = Result<(usize, &'static str), Box<Failure>>;

impl Plans {
    /// `name` is for the error.
    pub(super) fn find(&self, id: TypeId, name: &str) -> FoundPlan {
        let found = self.entries().enumerate().find(|(_, entry)| entry.id == id);
        found.map(|(position, entry)| (position, entry.name)).ok_or_else(|| {
            Box::new(invalid(format!(
                "the plan `{name}` is unknown to the workers; add it to the engine's `Plans`, or \
                 call it in `plan!`, which needs no list"
            )))
        })
    }
}

/// Calls a plan on threads. If workers would not know it, its output carries the reason.
pub(super) fn check<O: PlanOutput>(listing: FoundPlan, plan: impl FnOnce() -> O) -> O {
    struct Leave(bool);
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_IN_PLAN.set(self.0);
        }
    }
    let outer = Leave(IS_IN_PLAN.replace(true));
    match listing {
        // A plan within a plan is repeated along with it.
        Err(failure) if !outer.0 => flawed(plan(), failure),
        _ => plan(),
    }
}

/// Calls `plan` on the driver. If workers could not repeat that, its output carries the reason.
pub(super) fn record<A, O>(
    engine: &Engine,
    listing: FoundPlan,
    durable: Option<Arc<DurableCall>>,
    plan: impl Fn(&Engine, A) -> O,
    argument: A,
) -> O
where
    A: Serialize + DeserializeOwned,
    O: PlanOutput,
{
    let core = engine.core();
    let (prepared, needs) = handles::with_handles(core, Arc::default(), || {
        let (listing, bytes) = (listing?, handles::encode(&argument)?);
        // The plan gets the argument as the workers will, so that what encoding loses is lost here too.
        Ok::<_, Box<Failure>>((listing, handles::decode(&bytes)?, bytes))
    });
    let ((position, name), decoded, bytes) = match prepared {
        Ok(prepared) => prepared,
        Err(failure) => return flawed(plan(engine, argument), failure),
    };
    drop(argument);
    // Without workers nobody reads them, and they may be a large upload.
    let bytes = if core.backend.is_cluster() { bytes } else { Vec::new() };
    let (id, is_durable) = (EndpointId(core.next_id()), durable.is_some());
    let build = |argument| {
        let mut output = plan(engine, argument);
        output.export();
        output
    };
    let (mut output, trace) = scope::traced(id, None, || match durable {
        Some(call) => call.make(decoded, build),
        None => build(decoded),
    });
    let inputs = needs
        .iter()
        .filter_map(|need| if let Need::Call(call) = need { Some(call.id) } else { None })
        .collect();
    let recipe = Recipe {
        plan: (position, name.to_owned()),
        argument: bytes.into(),
        inputs,
        trace,
        is_durable,
    };
    if let Some(meta) = output.meta() {
        meta.0.origin.get_or_insert_default().set_call(Call::new(core, id, recipe, needs));
    }
    output
}

pub(super) fn flawed<O: PlanOutput>(mut output: O, failure: Box<Failure>) -> O {
    if let Some(meta) = output.meta() {
        meta.0.flaw.get_or_insert(failure.into());
    }
    output
}
