//! The driver's record of one call of a plan.

use std::any::{TypeId, type_name};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_executor::codec;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_waiter::Failure;

use super::arguments::{self, Need};
use super::scope::{self, Trace};
use super::{PlanOutput, Plans};
use crate::Engine;
use crate::deep::Deep;
use crate::engine::Registration;
use crate::error::invalid;

/// All that a worker needs to repeat a call.
#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    /// The plan's position in the list, and its name to check that by.
    pub(super) plan: (usize, String),
    pub(super) argument: Bytes,
    /// The calls whose datasets are in the argument.
    pub(super) inputs: Vec<EndpointId>,
    pub(super) trace: Trace,
}

/// Workers keep what a call built until this is dropped.
pub(crate) struct Call {
    pub(super) id: EndpointId,
    recipe: Recipe,
    _registration: Registration,
    _needs: Deep<Vec<Need>>,
}

impl Endpoint for Call {
    fn serve(&self, _: (u32, u32)) -> Result<Bytes, Box<Failure>> {
        Ok(codec::encode(&self.recipe)?.into())
    }
}

/// Calls `plan` on the driver. If workers could not repeat that, its output carries the reason.
pub(super) fn record<F, A, O>(engine: &Engine, plans: &Plans, plan: F, argument: A) -> O
where
    F: Fn(&Engine, A) -> O + 'static,
    A: Serialize + DeserializeOwned,
    O: PlanOutput,
{
    let (core, name) = (engine.core(), type_name::<F>());
    let (prepared, needs) = arguments::with_handles(core, Arc::default(), || {
        let unlisted = || {
            invalid(format!(
                "the plan `{name}` is unknown to the workers; add it to the engine's `Plans`"
            ))
        };
        let position = plans
            .0
            .iter()
            .position(|entry| entry.function == TypeId::of::<F>())
            .ok_or_else(unlisted)?;
        let bytes = arguments::encode(&argument)?;
        // The plan gets the argument as the workers will, so that what encoding loses is lost here too.
        Ok::<_, Box<Failure>>((position, arguments::decode(&bytes)?, bytes))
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
    let call = |this: &Weak<Call>| Call {
        id,
        recipe,
        _registration: core.register_endpoint(id, this.clone()),
        _needs: Deep::new(needs),
    };
    output.meta().0.origin.get_or_insert_default().set_call(Arc::new_cyclic(call));
    output
}
