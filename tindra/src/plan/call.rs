//! The driver's record of one call of a plan.

use std::any::{TypeId, type_name};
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

/// Calls `plan` on the driver. If workers could not repeat that, its output carries the reason.
pub(super) fn record<F, A, O>(engine: &Engine, plans: &Plans, plan: F, argument: A) -> O
where
    F: Fn(&Engine, A) -> O + 'static,
    A: Serialize + DeserializeOwned,
    O: PlanOutput,
{
    let (core, name) = (engine.core(), type_name::<F>());
    let (prepared, needs) = handles::with_handles(core, Arc::default(), || {
        let unlisted = || {
            invalid(format!(
                "the plan `{name}` is unknown to the workers; add it to the engine's `Plans`"
            ))
        };
        let position = plans
            .0
            .entries
            .iter()
            .position(|entry| entry.function == TypeId::of::<F>())
            .ok_or_else(unlisted)?;
        let bytes = handles::encode(&argument)?;
        // The plan gets the argument as the workers will, so that what encoding loses is lost here too.
        Ok::<_, Box<Failure>>((position, handles::decode(&bytes)?, bytes))
    });
    let (position, decoded, bytes) = match prepared {
        Ok(prepared) => prepared,
        Err(failure) => {
            let mut output = plan(engine, argument);
            output.meta().0.flaw.get_or_insert(failure.into());
            return output;
        }
    };
    let id = EndpointId(core.next_id());
    let (mut output, trace) = scope::traced(id, None, || {
        let mut output = plan(engine, decoded);
        output.export();
        output
    });
    let inputs = needs
        .iter()
        .filter_map(|need| if let Need::Call(call) = need { Some(call.id) } else { None })
        .collect();
    let recipe =
        Recipe { plan: (position, name.to_owned()), argument: bytes.into(), inputs, trace };
    output.meta().0.origin.get_or_insert_default().set_call(Call::new(core, id, recipe, needs));
    output
}
