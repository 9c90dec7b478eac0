//! From how a dataset was made to the names of its partitions. In doubt, a name is a new one.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use tindra_lineage::{Dependency, Determinism, Mapping};
use tindra_store::Digest;
use tindra_store::vault::{Vault, VaultResult};

use super::names::Names;
use super::provenance::{Content, Maker, Provenance, Role, Traits};
use super::script;
use crate::context::{Run, unique_digest};

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) names: Names,
    /// Those whose names are in its own, since it reads something that we cannot see.
    pub(super) runs: Arc<[Arc<Run>]>,
    /// What holds of its lineage, and of the part that lies behind the shuffles of its stage.
    pub(super) lineage: Quirks,
    pub(super) behind: Quirks,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Quirks {
    /// Computing it again may give other records, so what was made of it holds only beside it.
    pub(super) is_unsteady: bool,
    pub(super) may_accumulate: bool,
}

impl Quirks {
    fn or(self, other: Self) -> Self {
        Self {
            is_unsteady: self.is_unsteady || other.is_unsteady,
            may_accumulate: self.may_accumulate || other.may_accumulate,
        }
    }
}

impl Identity {
    fn unique() -> Self {
        let (runs, lineage, behind) = Default::default();
        Self { names: Names::together(&unique_digest()), runs, lineage, behind }
    }
}

impl Provenance {
    /// Finds its identity, and gives the memos of its lineage their scripts. Its preludes must have run.
    pub(super) fn identify(self: &Arc<Self>, vault: &dyn Vault) -> VaultResult<&Identity> {
        // Without recursion, since a lineage may be very long.
        let (mut todo, mut opened) = (vec![self], HashSet::new());
        while let Some(&next) = todo.last() {
            if next.identity.get().is_none() && opened.insert(Arc::as_ptr(next)) {
                todo.extend(next.inputs.iter().flatten().rev());
                continue;
            }
            let traits = next.traits.lock();
            if next.identity.get().is_none() {
                let identity = next.derive_identity(&traits, vault)?;
                for (role, memo) in &traits.memos {
                    script::give(next, &identity, *role, memo);
                }
                next.identity.get_or_init(|| identity);
            }
            todo.pop();
        }
        Ok(self.identity.get().expect("it was the last to be found"))
    }

    /// That of one of its inputs, which has been found.
    pub(super) fn input_identity(&self, position: usize) -> Identity {
        let known = self.inputs[position].as_ref().and_then(|input| input.identity.get());
        known.cloned().unwrap_or_else(Identity::unique)
    }

    fn derive_identity(&self, traits: &Traits, vault: &dyn Vault) -> VaultResult<Identity> {
        let inputs = (0..self.inputs.len()).map(|at| self.input_identity(at)).collect_vec();
        let facts = traits.facts.iter().map(|fact| fact(vault)).collect_vec();
        let maker = match &self.maker {
            Maker::Waiting => {
                return Ok(Identity { names: inputs[0].names.then(&facts), ..inputs[0].clone() });
            }
            Maker::Call(site) => site.digest(),
            Maker::Checkpoint(_) => Digest::default(),
            Maker::Outsider => unique_digest(),
        };
        let is_unknown = traits.is_unknown();
        let run = self.site().filter(|_| is_unknown).map(|site| site.call.run()).transpose()?;
        let hashings = traits.memos.iter().filter_map(|(role, _)| match (role, self.site()) {
            (Role::Shuffle { hashing, .. }, Some(site)) => hashing.map(|it| site.call.shape(it)),
            _ => None,
        });
        let run_name = run.as_ref().map(|run| run.name.run);
        let own = Digest::of(&(maker, facts, traits.version, run_name, hashings.collect_vec()));

        let mut lineage = Quirks {
            is_unsteady: is_unknown || self.node.determinism() == Determinism::Indeterminate,
            may_accumulate: self.site().is_some_and(|site| !site.call.accumulators().is_empty()),
        };
        let mut behind = Quirks::default();
        for (input, edge) in inputs.iter().zip(self.node.dependencies()) {
            let is_shuffled = matches!(edge, Dependency::Shuffle(..));
            lineage = lineage.or(input.lineage);
            behind = behind.or(if is_shuffled { input.lineage } else { input.behind });
        }
        let runs = inputs.iter().flat_map(|input| input.runs.iter().cloned()).chain(run);
        Ok(Identity {
            names: self.derive_names(own, traits, &inputs, vault),
            runs: runs.unique_by(Arc::as_ptr).collect(),
            lineage,
            behind,
        })
    }

    fn derive_names(
        &self,
        own: Digest,
        traits: &Traits,
        inputs: &[Identity],
        vault: &dyn Vault,
    ) -> Names {
        let (node, edges) = (&self.node, self.node.dependencies());
        // Two partitions with the same input share a name only if they must come out the same.
        let stands_alone = node.determinism() != Determinism::Indeterminate
            && !matches!(traits.content, Content::InputsAndPosition)
            && !traits.is_unknown();
        let is_appended =
            |edge: &Dependency| matches!(edge, Dependency::Narrow(_, Mapping::Offset(_)));
        match (&traits.content, edges) {
            (Content::Named(name_each), _) => Names::apart(name_each(vault)).then(&own),
            (_, [Dependency::Narrow(_, Mapping::OneToOne)]) if stands_alone => {
                inputs[0].names.then(&own)
            }
            _ if stands_alone
                && edges.iter().all(is_appended)
                && inputs.iter().any(|input| input.names.are_apart()) =>
            {
                let each = inputs.iter().zip(edges).flat_map(|(input, edge)| {
                    (0..edge.parent().partitions()).map(|partition| input.names.of(partition))
                });
                Names::apart(each.collect()).then(&own)
            }
            _ => {
                let inputs = inputs.iter().zip(edges);
                let inputs = inputs.map(|(input, edge)| {
                    (input.names.whole, matches!(edge, Dependency::Shuffle(..)))
                });
                Names::together(&(own, node.partitions(), inputs.collect_vec()))
            }
        }
    }
}
