//! What a plan returns, and how a dataset that it returned is used again.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_executor::remote::EndpointId;
use tindra_lineage::Failure;

use crate::error::invalid;
use crate::graph::handles::{pass_handle, passed_handle, take_handle};
use crate::graph::{Need, Outline, Source};
use crate::reuse::call::{self, StandIn};
use crate::{Action, Data, Dataset};

/// What a plan can return: a boxed [`Dataset`], an [`Action`], or a `Result` of either.
#[diagnostic::on_unimplemented(
    note = "a plan returns an `Action<R>`, or a `Dataset<T>` of serde records; end it with `.boxed()`",
    note = "it may return a `Result` of either, whose error is `Display + Send`"
)]
pub trait PlanOutput: sealed::Sealed + Send + 'static {}

pub(super) mod sealed {
    use std::any::Any;

    pub struct MetaMut<'a>(pub(crate) &'a mut crate::graph::Meta);

    pub trait Sealed: Sized + Send + 'static {
        /// `None` for an error.
        fn meta(&mut self) -> Option<MetaMut<'_>>;

        /// Builds, within the plan, the code that is to be usable outside it.
        fn export(&mut self) {}

        /// What a worker keeps of it, or the text of an error.
        fn into_handle(self) -> Result<Box<dyn Any + Send>, String> {
            Ok(Box::new(self))
        }
    }
}

impl<R: 'static> PlanOutput for Action<R> {}

impl<R: 'static> sealed::Sealed for Action<R> {
    fn meta(&mut self) -> Option<sealed::MetaMut<'_>> {
        Some(sealed::MetaMut(&mut self.meta))
    }
}

impl<T: Data> PlanOutput for Dataset<T> {}

impl<T: Data> sealed::Sealed for Dataset<T> {
    fn meta(&mut self) -> Option<sealed::MetaMut<'_>> {
        Some(sealed::MetaMut(&mut self.meta))
    }

    fn export(&mut self) {
        Dataset::export(self);
    }
}

impl<O: PlanOutput, E: Display + Send + 'static> PlanOutput for Result<O, E> {}

impl<O: PlanOutput, E: Display + Send + 'static> sealed::Sealed for Result<O, E> {
    fn meta(&mut self) -> Option<sealed::MetaMut<'_>> {
        self.as_mut().ok()?.meta()
    }

    fn export(&mut self) {
        self.iter_mut().for_each(O::export);
    }

    fn into_handle(self) -> Result<Box<dyn Any + Send>, String> {
        self.map_err(|error| error.to_string())?.into_handle()
    }
}

/// A dataset within a plan's argument.
#[derive(Serialize, Deserialize)]
struct Reference {
    id: EndpointId,
    checkpoint: Option<Outline>,
    shuffle_partitions: Option<usize>,
}

/// Only as the argument of a plan, and only if a plan returned it or it is a checkpoint.
impl<T: Data> Serialize for Dataset<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stand_in = || match self.meta.provenance.as_ref().filter(|it| it.is_known()) {
            Some(provenance) => StandIn::Dataset(provenance.key()),
            None => StandIn::Stranger(self.meta.node.to_string()),
        };
        if call::stands_in(stand_in) {
            return serializer.serialize_unit();
        }
        // The codec compares the argument with its decoded copy, whose datasets have no origin.
        let is_same = |other: &Self| Arc::ptr_eq(&other.meta.node, &self.meta.node);
        let passed = self.meta.origin.is_none().then(|| passed_handle(is_same)).flatten();
        let dataset = passed.as_ref().unwrap_or(self);
        let meta = &dataset.meta;
        let source = meta.origin.as_ref().and_then(|origin| origin.source.clone());
        let (id, checkpoint, need) = match source {
            Some(Source::Call(call)) => (call.id, None, Need::Call(call)),
            Some(Source::Checkpoint(outline, records)) => (outline.id, Some(outline), records),
            None => {
                let message = "a plan's argument holds a dataset that was built outside any plan; build it in a plan too";
                let unplanned = || {
                    Arc::new(Failure { operator: Some(meta.node.to_string()), ..invalid(message) })
                };
                (EndpointId(0), None, Need::Impossible(meta.flaw.clone().unwrap_or_else(unplanned)))
            }
        };
        pass_handle::<S, _>(&meta.core, id, dataset.clone(), need)?;
        Reference { id, checkpoint, shuffle_partitions: self.meta.shuffle_partitions }
            .serialize(serializer)
    }
}

/// Only as the argument of a plan.
impl<'de, T: Data> Deserialize<'de> for Dataset<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Reference { id, checkpoint, shuffle_partitions } =
            Reference::deserialize(deserializer)?;
        let mut dataset = take_handle::<D, Self>(id, |core| match checkpoint {
            Some(outline) => Ok(Self::remote_checkpoint(core, outline)),
            None => {
                Err(invalid("a plan's argument names a dataset that this worker has not built")
                    .into())
            }
        })?;
        // Inside this plan it is like any other dataset, on the driver and the workers alike.
        (dataset.meta.shuffle_partitions, dataset.meta.origin) = (shuffle_partitions, None);
        Ok(dataset)
    }
}
