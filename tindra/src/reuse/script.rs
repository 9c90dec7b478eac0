//! What the driver knows of one memo: the names of its tasks' output, and why they may not be stored.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tindra_lineage::{CodeId, Dependency, Miss, Node, ShuffleId};
use tindra_store::Digest;
use tindra_store::vault::{Deposit, Parcel, ParcelReader, ParcelWriter, Vault, VaultResult};

use super::call::Terms;
use super::identity::Identity;
use super::names::Names;
use super::provenance::{Maker, Provenance, Role};
use super::{DurableCall, Memo, ShapeOf, Site, Tallied};
use crate::context::Run;

pub(super) struct Script {
    pub(super) call: Arc<DurableCall>,
    names: Names,
    runs: Vec<Arc<Run>>,
    /// Whether each action on those runs has names of its own.
    goes_by_turn: bool,
    /// Tells whether a stored map output has its records in the buckets where they now belong.
    pub(super) placement: Digest,
    /// The shuffles whose very map outputs it must have been computed from.
    pub(super) basis: Vec<ShuffleId>,
    pub(super) miss: Miss,
    /// The dataset that its tasks compute, if they may add to accumulators.
    accumulating: Option<Weak<Provenance>>,
    /// The action that its tasks run too.
    action: Option<CodeId>,
}

/// An accumulator, and an operator's partition that may add to it.
pub(super) struct Slot {
    pub(super) accumulator: Arc<dyn Tallied>,
    pub(super) place: (u64, usize),
    /// The nearest partition of a cache that it is read through.
    pub(super) cache: Option<(Arc<Memo>, usize)>,
}

/// What the tasks of a last stage do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    /// They return what they make of their records.
    Plain,
    /// That depends on where each is among the rest, too.
    ByPosition,
    /// They do more than return their results.
    WithEffects,
}

/// The last stage of a job.
#[derive(Clone)]
pub(crate) struct ResultStage {
    pub(crate) site: Site,
    pub(crate) memo: Arc<Memo>,
    pub(crate) code: CodeId,
    pub(crate) shape: ShapeOf,
    pub(crate) work: Work,
}

/// What a memo's output was last made of, to tell why it is made again.
#[derive(PartialEq, Serialize, Deserialize)]
struct Ingredients {
    terms: Terms,
    shape: Digest,
    whole: Digest,
}

impl Script {
    /// For what `site` makes of each partition of `dataset`, under this `label`.
    fn new(
        site: &Site,
        label: usize,
        shape: ShapeOf,
        dataset: &Arc<Provenance>,
        identity: &Identity,
    ) -> Self {
        let (call, shape) = (&site.call, site.call.shape(shape));
        let names = identity.names.then(&(site.digest(), label, shape));
        let ingredients = Ingredients { terms: call.terms(), shape, whole: names.whole };
        let changed = ingredients.compare(&*call.state.vault, Digest::of(&(site.place(), label)));
        let is_unknown = identity.runs.iter().any(|run| !run.is_resumed);
        let may_accumulate = identity.lineage.may_accumulate || !call.accumulators().is_empty();
        let is_based = identity.behind.is_unsteady;
        Self {
            call: Arc::clone(call),
            names,
            runs: identity.runs.to_vec(),
            goes_by_turn: false,
            placement: Digest::default(),
            basis: if is_based { dataset.node.shuffles_read(|_| false) } else { Vec::new() },
            miss: if is_unknown { Miss::UnknownInput } else { changed },
            accumulating: may_accumulate.then(|| Arc::downgrade(dataset)),
            action: None,
        }
    }

    /// Keeps its output apart from that of earlier actions, since each reads an unknown source anew.
    fn of_this_turn(self) -> Self {
        let turns = self.runs.iter().map(|run| run.turn()).collect_vec();
        Self { names: self.names.then(&turns), ..self }
    }

    pub(super) fn vault(&self) -> &dyn Vault {
        &*self.call.state.vault
    }

    /// The usual name of a partition's output, and the one if it depends on its position.
    pub(super) fn names_of(&self, partition: usize, record_limit: Option<u64>) -> [Digest; 2] {
        let turns = self.runs.iter().filter(|_| self.goes_by_turn).map(|run| run.turn());
        let asked = (turns.collect_vec(), record_limit);
        [self.names.of(partition), self.names.by_position(partition)]
            .map(|name| Digest::of(&(name, &asked)))
    }

    pub(super) fn deposit(&self, deposit: Deposit) {
        let owner = self.runs.first().map(|run| run.name.owner);
        let job = self.call.keeper.as_ref().and_then(|keeper| keeper.job.as_ref());
        self.vault().deposit(deposit, owner, job.map(|job| Arc::clone(&job.on_stored)));
    }

    /// Those of a task, in an order that is the same wherever its output has the same name.
    pub(super) fn slots(&self, partition: usize) -> Vec<Slot> {
        let Some(dataset) = self.accumulating.as_ref().and_then(Weak::upgrade) else {
            return Vec::new();
        };
        let mut slots = Vec::new();
        let mut add = |call: &DurableCall, place, cache: &Option<_>| {
            let slot = |accumulator| Slot { accumulator, place, cache: cache.clone() };
            slots.extend(call.accumulators().into_iter().map(slot));
        };
        self.action.inspect(|code| add(&self.call, (code.0, partition), &None));
        let (mut todo, mut seen) = (vec![(&dataset, partition, None)], HashSet::new());
        while let Some((dataset, partition, cache)) = todo.pop() {
            if matches!(dataset.maker, Maker::Waiting) {
                let inputs = dataset.inputs.iter().flatten();
                todo.extend(inputs.map(|input| (input, partition, cache.clone())));
            } else if seen.insert((dataset.node.id(), partition)) {
                let cache = dataset.cache().map(|memo| (memo, partition)).or(cache);
                let place = (dataset.node.id().0, partition);
                dataset.site().inspect(|site| add(&site.call, place, &cache));
                for (parent, partitions) in dataset.node.narrow_inputs(partition) {
                    let mut inputs = dataset.inputs.iter().flatten();
                    let input = inputs.find(|input| Arc::ptr_eq(&input.node, parent));
                    let inputs = input.into_iter().cartesian_product(partitions);
                    todo.extend(inputs.map(|(input, at)| (input, at, cache.clone())));
                }
            }
        }
        slots
    }

    /// Tells the scheduler whether the tasks with this `code` need the stages before their own.
    fn hint(
        &self,
        node: &Node,
        code: CodeId,
        identity: &Identity,
        tasks: impl Iterator<Item = [Digest; 2]>,
    ) {
        // All are looked up, since that keeps them from being evicted.
        let missing = tasks.filter(|names| !names.iter().any(|name| self.vault().holds(*name)));
        // Earlier stages must still replay their accumulators, or show which output they have.
        let needs_earlier = identity.behind.may_accumulate || identity.behind.is_unsteady;
        node.make_durable().set(code, missing.count() == 0 && !needs_earlier);
    }

    fn hint_for_all(&self, node: &Node, code: CodeId, identity: &Identity) {
        let tasks = (0..node.partitions()).map(|partition| self.names_of(partition, None));
        self.hint(node, code, identity, tasks);
    }
}

/// Gives `memo` its script. It belongs to the operator of `dataset`, which has this `identity`.
pub(super) fn give(dataset: &Arc<Provenance>, identity: &Identity, role: Role, memo: &Memo) {
    let Some(site) = dataset.site() else { return };
    let node = &dataset.node;
    memo.set_script(match role {
        Role::Shuffle { input, shape, hashing } => {
            let (Some(parent), Dependency::Shuffle(_, shuffle)) =
                (&dataset.inputs[input], &node.dependencies()[input])
            else {
                return;
            };
            let placement = match hashing {
                Some(hashing) => Digest::of(&(node.partitions(), site.call.shape(hashing))),
                None => identity.names.whole,
            };
            let identity = dataset.input_identity(input);
            let script = Script::new(site, input, shape, parent, &identity).of_this_turn();
            let script = Script { placement, ..script };
            script.hint_for_all(&parent.node, shuffle.code(), &identity);
            script
        }
        Role::Cache(shape) => {
            let script = Script::new(site, 0, shape, dataset, identity).of_this_turn();
            script.hint_for_all(node, node.id().cache_code(), identity);
            script
        }
        // An answer is found by its record, so it holds whatever the input was computed from.
        Role::Answers(shape) => Script {
            goes_by_turn: true,
            accumulating: None,
            ..Script::new(site, 0, shape, dataset, identity)
        },
    });
}

impl ResultStage {
    /// Gives its memo a script. `own_run` is that of its side effects, if it has any.
    pub(super) fn give_script(
        &self,
        dataset: &Arc<Provenance>,
        identity: &Identity,
        own_run: Option<&Arc<Run>>,
        (partitions, record_limit): (&[u32], Option<u64>),
    ) {
        let mut script = Script::new(&self.site, 0, self.shape, dataset, identity);
        (script.action, script.goes_by_turn) = (Some(self.code), own_run.is_none());
        if self.work != Work::Plain {
            script.names = Names::together(&(script.names.whole, own_run.map(|run| run.name.run)));
        }
        if let Some(run) = own_run {
            script.runs.insert(0, Arc::clone(run));
            script.miss = if run.is_resumed { script.miss } else { Miss::SideEffects };
        }
        // The later jobs of a `take` or a stream have the first one's reason.
        let earlier = self.memo.script().filter(|it| it.names.whole == script.names.whole);
        script.miss = earlier.map_or(script.miss, |earlier| earlier.miss);
        let tasks = partitions.iter().map(|at| script.names_of(*at as usize, record_limit));
        script.hint(&dataset.node, self.code, identity, tasks);
        self.memo.set_script(script);
    }
}

impl Ingredients {
    /// Says what differs from those that are stored under `name`, and takes their place.
    fn compare(&self, vault: &dyn Vault, name: Digest) -> Miss {
        let last: Option<Self> = read_message(vault, name);
        if last.as_ref() == Some(self) {
            return Miss::NotStored;
        }
        write_message(vault, name, self);
        // Callers take turns at one plan, so the last ingredients may be another's.
        let own_name = Digest::of(&(name, self));
        if vault.holds(own_name) {
            return Miss::NotStored;
        }
        write_message(vault, own_name, &());
        match last {
            None => Miss::FirstRun,
            Some(last) if last.terms.code != self.terms.code => Miss::CodeChanged,
            Some(last) if last.terms.argument != self.terms.argument => Miss::ArgumentChanged,
            Some(last) if (last.terms, last.shape) != (self.terms, self.shape) => {
                Miss::RecordTypeChanged
            }
            Some(_) => Miss::InputChanged,
        }
    }
}

/// Reads what [`write_message`] has kept, unless that is gone.
pub(crate) fn read_message<M: serde::de::DeserializeOwned>(
    vault: &dyn Vault,
    name: Digest,
) -> Option<M> {
    let parcel = vault.holds(name).then(|| vault.find(name))??;
    ParcelReader::open(vault.depot(), name, parcel).ok()?.message().ok()
}

/// Keeps a little data of the engine's own, which is worth more than any block of its size.
pub(crate) fn write_message(vault: &dyn Vault, name: Digest, message: &impl Serialize) {
    let parcel = || -> VaultResult<Parcel> {
        let mut parcel = ParcelWriter::new(vault.depot(), name);
        parcel.message(message)?;
        parcel.finish()
    };
    if let Ok(parcel) = parcel() {
        vault.deposit(Deposit { name, parcel, cost: Duration::from_secs(1) }, None, None);
    }
}
