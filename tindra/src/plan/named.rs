//! Plans with names that outlast a build, and their durable calls.

use std::any::{Any, TypeId, type_name};
use std::fmt::Display;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_lineage::Failure;
use tindra_store::Digest;

use super::call::{flawed, record};
use super::{PlanOutput, Plans, assert_captures_nothing};
use crate::Engine;
use crate::context::scope;
use crate::error::invalid;
use crate::reuse::DurableCall;
use crate::reuse::call::{StandIn, UNORDERED, survey};
use crate::shuffle::hasher_digest;

#[derive(Clone)]
pub(crate) struct Named {
    pub(crate) id: TypeId,
    pub(crate) name: Arc<str>,
    /// How the queue starts it, if it may be queued.
    #[cfg_attr(not(feature = "durable"), expect(dead_code, reason = "there is no queue"))]
    pub(crate) launch: Option<Arc<dyn Any + Send + Sync>>,
}

impl Plans {
    /// Adds a plan as [`with`](Self::with) does, under a name by which a state folder knows it. Call it
    /// with [`Engine::durable`].
    ///
    /// No two plans may have one name. If one has several, new calls go by the first.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// fn total(engine: &Engine, end: u64) -> Action<u64> {
    ///     engine.range(0..end, 2).sum()
    /// }
    ///
    /// let engine = Engine::builder().state_dir("state", Plans::new().named("total", total)).build()?;
    /// assert_eq!(engine.durable(total, 10).wait()?, 45);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn named<F, A, O>(self, name: impl AsRef<str>, plan: F) -> Self
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: Serialize + DeserializeOwned + 'static,
        O: PlanOutput,
    {
        let named = Named { id: TypeId::of::<F>(), name: name.as_ref().into(), launch: None };
        self.with(plan).and_named(named)
    }

    /// Promises that the plan with this name computes the same for as long as `version` is the same, so
    /// that its stored work outlives a deploy. Without this, any change to the executable is a new version.
    ///
    /// Change it with the plan, with anything that the plan calls, and with its keys' `Hash` or `Ord`.
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// // Raise the 3 whenever `total` would compute something else.
    /// let plans = Plans::new().named("total", total).version("total", 3);
    /// ```
    pub fn version(mut self, name: impl AsRef<str>, version: impl Display) -> Self {
        self.0.versions.push((name.as_ref().into(), version.to_string()));
        self
    }

    pub(crate) fn and_named(mut self, named: Named) -> Self {
        self.0.named.push(named);
        self
    }

    pub(crate) fn all_named(&self) -> &[Named] {
        &self.0.named
    }

    pub(super) fn named_by_type(&self, id: TypeId) -> Option<&Named> {
        self.all_named().iter().find(|named| named.id == id)
    }

    /// What makes no sense about its names, if anything.
    pub(crate) fn naming_mistake(&self) -> Option<String> {
        let plans = self.0.named.iter().map(|named| (&named.name, named.id)).unique();
        if let Some(name) = plans.map(|(name, _)| name).duplicates().next() {
            return Some(format!("two plans are named {name:?}; give each a name of its own"));
        }
        let is_unknown = |name: &&String| self.0.named.iter().all(|named| *named.name != **name);
        let stray = self.0.versions.iter().map(|(name, _)| name).find(is_unknown)?;
        Some(format!("a version is given for {stray:?}, but no plan has that name"))
    }

    fn version_of(&self, plan: &str) -> Option<Digest> {
        let (_, version) = self.0.versions.iter().rfind(|(name, _)| name == plan)?;
        // Whatever the user promises, an upgrade may place keys or draw samples in another way.
        Some(Digest::of(&(version, hasher_digest())))
    }
}

impl Engine {
    /// Calls a [named](Plans::named) plan as [`plan`](Self::plan) does, so that its tasks keep their
    /// output in the [state folder](crate::EngineBuilder::state_dir), and compute only what is not there.
    ///
    /// See [`durable`](crate::durable). The engine must have a state folder, and a dataset in the argument must come from
    /// a durable call too, or be a checkpoint. Otherwise the first action fails with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// let builder = Engine::builder().state_dir("state", Plans::new().named("total", total));
    /// let engine = builder.clone().build()?;
    /// assert_eq!(engine.durable(total, 10).wait()?, 45);
    /// drop(engine);
    ///
    /// let restarted = builder.build()?;
    /// assert_eq!(restarted.durable(total, 10).wait()?, 45);
    /// assert_eq!(restarted.status().jobs()[0].reuse().computed(), 0);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn durable<F, A, O>(&self, plan: F, argument: A) -> O
    where
        F: Fn(&Engine, A) -> O + Send + Sync + 'static,
        A: Serialize + DeserializeOwned + 'static,
        O: PlanOutput,
    {
        assert_captures_nothing::<F>();
        // A plan within a plan is a part of it.
        if scope::is_active() {
            return plan(self, argument);
        }
        let (id, name) = (TypeId::of::<F>(), type_name::<F>());
        match self.durable_call(id, name, survey(&argument).1) {
            Ok((plans, call)) => record(self, plans.find(id, name), Some(call), plan, argument),
            Err(failure) => flawed(plan(self, argument), Box::new(failure)),
        }
    }

    fn durable_call(
        &self,
        id: TypeId,
        function: &str,
        argument: Vec<StandIn>,
    ) -> Result<(&Plans, Arc<DurableCall>), Failure> {
        let (state, plans) = self.core().state.as_ref().zip(self.plans()).ok_or_else(|| {
            invalid("a durable call needs a state folder; give the engine one with `EngineBuilder::state_dir`")
        })?;
        let named = plans.named_by_type(id).ok_or_else(|| {
            invalid(format!("the plan `{function}` has no name; add it with `Plans::named`"))
        })?;
        for part in argument {
            let message = "a durable call's argument holds a dataset whose content cannot be known; \
                           build it in a durable call too";
            match part {
                StandIn::Stranger(it) => {
                    return Err(Failure { operator: Some(it), ..invalid(message) });
                }
                StandIn::Unordered => return Err(invalid(UNORDERED)),
                _ => {}
            }
        }
        let (name, version) = (Arc::clone(&named.name), plans.version_of(&named.name));
        Ok((plans, DurableCall::new(state, self.keeper().cloned(), name, version)))
    }
}
