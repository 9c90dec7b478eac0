//! A worker's copy of the driver's lineage, built by repeating plan calls as tasks need them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tindra_executor::Executor;
use tindra_executor::remote::{self, EndpointId, Welcome};
use tindra_lineage::Failure;
use tindra_store::codec;

use super::Plans;
use crate::Engine;
use crate::context::scope;
use crate::error::invalid;
use crate::graph::Recipe;
use crate::graph::handles::{self, Handles};
use crate::reuse;

pub(super) struct Replica {
    pub(super) engine: Engine,
    plans: Plans,
    /// What each call returned, and the other handles that arguments have held.
    handles: Arc<Handles>,
    /// Held while repeating or forgetting, so that a call is repeated once.
    turn: Mutex<()>,
}

impl Replica {
    pub(super) fn new(plans: Plans, welcome: &Welcome) -> Arc<Self> {
        Arc::new(Self {
            engine: Engine::replica(welcome, plans.0.providers.clone()),
            plans,
            handles: Arc::default(),
            turn: Mutex::default(),
        })
    }

    fn has(&self, call: EndpointId) -> bool {
        self.handles.lock().contains_key(&call)
    }

    fn fetch(&self, call: EndpointId) -> Result<Recipe, Box<Failure>> {
        let uplink = self.engine.core().executor.uplink().expect("a replica is served over a link");
        codec::decode_message(&uplink.request(call, (0, 0))?)
    }

    fn repeat(&self, call: EndpointId, recipe: Recipe) -> Result<(), Box<Failure>> {
        let (position, name) = &recipe.plan;
        let unlisted = || {
            invalid(format!(
                "a worker does not know the plan `{name}`; give `serve_if_worker` the same `Plans` as the engine"
            ))
        };
        let entry = self
            .plans
            .entries()
            .nth(*position)
            .filter(|entry| entry.name == name)
            .ok_or_else(unlisted)?;
        let replay = || {
            scope::traced(call, Some(recipe.trace.ids.clone()), || {
                reuse::call::repeat(recipe.is_durable, || {
                    (entry.replay)(&self.engine, &recipe.argument)
                })
            })
        };
        let ((output, trace), _) =
            handles::with_handles(self.engine.core(), Arc::clone(&self.handles), replay);
        let output = output?;
        if trace != recipe.trace {
            let message = format!(
                "the plan `{name}` built another lineage on a worker than on the driver; it must depend only on its \
                 argument, and not on the clock, the environment, files or the order of a `HashMap`"
            );
            return Err(invalid(message).into());
        }
        self.handles.lock().insert(call, output);
        Ok(())
    }
}

impl remote::Replica for Replica {
    fn executor(&self) -> &Arc<Executor> {
        &self.engine.core().executor
    }

    fn replay(&self, call: EndpointId) -> Result<(), Box<Failure>> {
        if self.has(call) {
            return Ok(());
        }
        let _turn = self.turn.lock();
        let (mut missing, mut todo) = (BTreeMap::new(), vec![call]);
        while let Some(call) = todo.pop() {
            if !self.has(call) && !missing.contains_key(&call.0) {
                let recipe = self.fetch(call)?;
                todo.extend(&recipe.inputs);
                missing.insert(call.0, recipe);
            }
        }
        // A call's id is higher than those of its inputs.
        missing.into_iter().try_for_each(|(call, recipe)| self.repeat(EndpointId(call), recipe))
    }

    fn forget(&self, endpoint: EndpointId) {
        let _turn = self.turn.lock();
        let forgotten = self.handles.lock().remove(&endpoint);
        drop(forgotten);
    }
}
