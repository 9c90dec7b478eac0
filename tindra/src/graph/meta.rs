//! The untyped half of a dataset, and how an operator derives it from those of its inputs.

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::{
    DatasetId, Dependency, Determinism, Failure, Mapping, Node, NodeSpec, Partitioning, Rereading,
    Sharing,
};

use super::prelude::Preludes;
use super::{CacheSwitch, Costly, Origin};
use crate::context::{Core, scope};
use crate::error::invalid;
use crate::job::{Job, JobKind, JobResult};
use crate::reuse::{Content, Memo, Provenance, Role};

pub(crate) const MAX_PARTITIONS: usize = 1 << 24;
pub(crate) const NO_PARTITIONS: &str = "records need at least one partition";
/// Each level takes stack while a task runs.
const MAX_NARROW_DEPTH: usize = 100_000;

#[derive(Clone)]
pub(crate) struct Meta {
    pub(crate) core: Arc<Core>,
    pub(crate) node: Arc<Node>,
    pub(crate) preludes: Preludes,
    pub(crate) costly: Costly,
    /// The first mistake in its lineage, which every action fails with.
    pub(crate) flaw: Option<Arc<Failure>>,
    pub(crate) origin: Option<Origin>,
    pub(crate) shuffle_partitions: Option<usize>,
    /// The typed rule behind a partitioning that is not by hash.
    pub(crate) placement: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) cache: Option<Arc<CacheSwitch>>,
    /// Whether its own operator reads something that we cannot see.
    pub(crate) has_unknown_content: bool,
    /// `Some` on the driver, if there is a durable call in its lineage.
    pub(crate) provenance: Option<Arc<Provenance>>,
}

/// Builds the [`Meta`] of an operator's output.
pub(crate) struct Operator<'a> {
    core: &'a Arc<Core>,
    spec: NodeSpec,
    inputs: Vec<&'a Meta>,
    placement: Option<Arc<dyn Any + Send + Sync>>,
    mistake: Option<String>,
    shuffle_partitions: Option<usize>,
    /// What a durable call counts it as.
    kind: &'static str,
    content: Option<Content>,
}

impl<'a> Operator<'a> {
    /// Starts an operator with no inputs. A source needs no more than this and `build`.
    #[track_caller]
    pub(crate) fn new(core: &'a Arc<Core>, operator: &'static str, partitions: usize) -> Self {
        let spec = NodeSpec {
            operator,
            location: Location::caller(),
            // So that nothing is sized by a count that is about to be refused.
            partitions: if partitions > MAX_PARTITIONS { 1 } else { partitions },
            partitioning: None,
            dependencies: Vec::new(),
            determinism: Determinism::Determinate,
            sharing: Sharing::default(),
        };
        Self {
            core,
            spec,
            inputs: Vec::new(),
            placement: None,
            mistake: None,
            shuffle_partitions: None,
            kind: operator,
            content: None,
        }
        .require(partitions <= MAX_PARTITIONS, || {
            format!("{partitions} partitions are more than the limit of {MAX_PARTITIONS}")
        })
    }

    /// Adds an input, by an edge to its node.
    pub(crate) fn input(mut self, input: &'a Meta, edge: Dependency) -> Self {
        self.spec.dependencies.push(edge);
        self.inputs.push(input);
        self.same_engine(input)
    }

    /// Makes every action fail unless `input` belongs to this operator's engine.
    pub(crate) fn same_engine(self, input: &Meta) -> Self {
        let same_engine = Arc::ptr_eq(self.core, &input.core);
        self.require(same_engine, || "its inputs belong to different engines".into())
    }

    pub(crate) fn narrow(self, input: &'a Meta, mapping: Mapping) -> Self {
        self.input(input, Dependency::Narrow(Arc::clone(&input.node), mapping))
    }

    pub(crate) fn partitioned(
        mut self,
        partitioning: Option<Partitioning>,
        placement: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        (self.spec.partitioning, self.placement) = (partitioning, placement);
        self
    }

    /// Says that keys stay where they are in `input`.
    pub(crate) fn partitioned_like(self, input: &Meta) -> Self {
        self.partitioned(input.node.partitioning(), input.placement.clone())
    }

    pub(crate) fn determinism(mut self, level: Determinism) -> Self {
        self.spec.determinism = level;
        self
    }

    /// Says that it works a record at a time, so that a partition may be shared among tasks.
    pub(crate) fn by_record(mut self) -> Self {
        self.spec.sharing.passes_on = true;
        self
    }

    /// Says that it can divide a partition among tasks, if all its inputs so far are shuffles.
    pub(crate) fn dividing(mut self) -> Self {
        let divides = self.edges().iter().all(|edge| matches!(edge, Dependency::Shuffle(..)));
        self.spec.sharing.divides = divides;
        self.rereading(if divides { Rereading::Safe } else { Rereading::Unsafe })
    }

    /// Says that it can divide a partition even with one narrow input, by reading that for each share.
    pub(crate) fn dividing_beside_narrow(mut self) -> Self {
        self.spec.sharing.divides = true;
        self
    }

    pub(crate) fn rereading(mut self, rereading: Rereading) -> Self {
        self.spec.sharing.rereading = rereading;
        self
    }

    pub(crate) fn edges(&self) -> &[Dependency] {
        &self.spec.dependencies
    }

    /// Says that its output depends on the order of its input.
    pub(crate) fn order_sensitive(self) -> Self {
        let steady =
            self.inputs.iter().all(|input| input.node.determinism() == Determinism::Determinate);
        self.determinism(if steady { Determinism::Determinate } else { Determinism::Indeterminate })
    }

    /// Says what its partitions depend on. By default that is their inputs, and for a source unknown.
    pub(crate) fn content(self, content: Content) -> Self {
        Self { content: Some(content), ..self }
    }

    /// For one that is made only for some inputs, so that it does not shift the count of its namesakes.
    pub(crate) fn counted_as(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    /// Makes every action fail with `mistake` unless `holds`.
    pub(crate) fn require(mut self, holds: bool, mistake: impl FnOnce() -> String) -> Self {
        if !holds {
            self.mistake.get_or_insert_with(mistake);
        }
        self
    }

    /// Adds a remedy to the mistake that has been found so far, if any.
    pub(crate) fn advising(mut self, remedy: &str) -> Self {
        self.mistake = self.mistake.map(|mistake| format!("{mistake}; {remedy}"));
        self
    }

    pub(crate) fn build(self) -> Meta {
        let id = DatasetId(self.core.next_id());
        let meta = self.build_as(id);
        scope::note_node(&meta.node);
        meta
    }

    pub(crate) fn build_as(self, id: DatasetId) -> Meta {
        let Self { core, spec, inputs, placement, mistake, shuffle_partitions, kind, content } =
            self;
        let node = Node::new(id, spec);
        let too_deep = || {
            format!(
                "one stage chains more than {MAX_NARROW_DEPTH} operators; cut the lineage with `checkpoint`"
            )
        };
        let own_flaw = || {
            let mistake =
                mistake.or_else(|| (node.narrow_depth() > MAX_NARROW_DEPTH).then(too_deep))?;
            Some(Arc::new(Failure { operator: Some(node.to_string()), ..invalid(mistake) }))
        };
        let flaw = inputs.iter().find_map(|input| input.flaw.clone()).or_else(own_flaw);
        let preludes = Preludes::of(inputs.iter().map(|input| &input.preludes));
        // What lies behind a shuffle is computed once anyway.
        let narrow = inputs.iter().zip(node.dependencies());
        let narrow = narrow.filter(|(_, edge)| matches!(edge, Dependency::Narrow(..)));
        let costly = Costly::of(narrow.map(|(input, _)| &input.costly));
        let usual = if inputs.is_empty() { Content::Unknown } else { Content::Inputs };
        let content = content.unwrap_or(usual);
        let has_unknown_content = matches!(content, Content::Unknown);
        let provenance =
            Provenance::of(&node, kind, inputs.iter().map(|it| &it.provenance), content);
        Meta {
            core: Arc::clone(core),
            node,
            preludes,
            costly,
            flaw,
            origin: None,
            shuffle_partitions,
            placement,
            cache: None,
            has_unknown_content,
            provenance,
        }
    }
}

impl Meta {
    /// A job on this dataset. `compute` is given a task and its partition, and owns the pipe.
    pub(crate) fn job<R: JobResult>(
        &self,
        kind: impl Into<JobKind<R>>,
        compute: impl Fn(&Task, usize) -> R + Send + Sync + 'static,
    ) -> Job<R> {
        Job::new(&self.core, (&self.node, &self.provenance), kind.into(), Box::new(compute))
    }

    /// Makes every action fail with `flaw`, unless its lineage has an earlier one.
    pub(crate) fn refuse(&mut self, flaw: Failure) {
        self.flaw.get_or_insert_with(|| Arc::new(flaw));
    }

    /// Whether its input at `position` is read without a shuffle.
    pub(crate) fn is_narrow(&self, position: usize) -> bool {
        matches!(self.node.dependencies()[position], Dependency::Narrow(..))
    }

    /// In a durable plan, makes a memo for what this operator has in this `role`, of `computed`.
    pub(crate) fn memo(&self, role: Role, computed: &Arc<Node>) -> Option<Arc<Memo>> {
        let memo = Memo::of(&self.core, computed)?;
        self.provenance.as_ref().inspect(|provenance| provenance.add_memo(role, &memo));
        Some(memo)
    }

    /// Starts an operator that makes each partition from the same one of this dataset.
    #[track_caller]
    pub(crate) fn then(&self, operator: &'static str) -> Operator<'_> {
        let operator = Operator::new(&self.core, operator, self.node.partitions());
        Operator { shuffle_partitions: self.shuffle_partitions, ..operator }
            .narrow(self, Mapping::OneToOne)
    }

    /// The same, for an operator that leaves keys alone.
    #[track_caller]
    pub(crate) fn then_keeping_keys(&self, operator: &'static str) -> Operator<'_> {
        self.then(operator).partitioned_like(self)
    }
}
