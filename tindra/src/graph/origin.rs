//! How a cluster's workers come by a dataset: by repeating a plan's call, or from a checkpoint.

use std::any::Any;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::{Failure, Partitioning, Rereading};
use tindra_store::codec;

use super::{Meta, Operator};
use crate::context::scope::Trace;
use crate::context::{Core, Registration};
use crate::deep::Deep;

/// How a cluster's workers can come by a dataset or an action.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) source: Option<Source>,
    /// The jobs on the dataset that a plan built, so that they can run outside it.
    pub(crate) jobs: Option<Arc<dyn Any + Send + Sync>>,
    /// How the driver gets the dataset's records.
    pub(crate) fetch: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Call(Arc<Call>),
    /// The driver holds its records.
    Checkpoint(Outline, Need),
}

impl Origin {
    pub(crate) fn set_call(&mut self, call: Arc<Call>) {
        self.source = Some(Source::Call(call));
    }
}

impl Meta {
    /// The origin that an action inherits if it runs an exported job.
    pub(crate) fn exporting_origin(&self) -> Option<Origin> {
        self.origin.clone().filter(|origin| origin.jobs.is_some())
    }
}

/// What must stay on the driver for a worker to rebuild a handle.
#[derive(Clone)]
pub(crate) enum Need {
    Call(Arc<Call>),
    Endpoint(#[expect(dead_code, reason = "held to keep it alive")] Arc<dyn Endpoint>),
    /// The handle cannot be passed.
    Impossible(Arc<Failure>),
}

/// What a worker needs to know of a checkpoint to read it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) id: EndpointId,
    pub(crate) partitions: usize,
    pub(crate) partitioning: Option<Partitioning>,
}

impl Outline {
    #[track_caller]
    pub(crate) fn operator(self, core: &Arc<Core>) -> Operator<'_> {
        Operator::new(core, "checkpoint", self.partitions)
            .partitioned(self.partitioning, None)
            .rereading(Rereading::Safe)
    }
}

/// All that a worker needs to repeat a call.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// The plan's position in the list, and its name to check that by.
    pub(crate) plan: (usize, String),
    pub(crate) argument: Bytes,
    /// The calls whose datasets are in the argument.
    pub(crate) inputs: Vec<EndpointId>,
    pub(crate) trace: Trace,
    pub(crate) is_durable: bool,
}

/// Workers keep what a call built until this is dropped.
pub(crate) struct Call {
    pub(crate) id: EndpointId,
    recipe: Recipe,
    _registration: Registration,
    _needs: Deep<Vec<Need>>,
}

impl Call {
    pub(crate) fn new(
        core: &Arc<Core>,
        id: EndpointId,
        recipe: Recipe,
        needs: Vec<Need>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            id,
            recipe,
            _registration: core.register_endpoint(id, this.clone()),
            _needs: Deep::new(needs),
        })
    }
}

impl Endpoint for Call {
    fn serve(&self, _: (u32, u32)) -> Result<Bytes, Box<Failure>> {
        Ok(codec::encode_message(&self.recipe).into())
    }
}
