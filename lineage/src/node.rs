//! One node an operator, and the dependencies between them.

use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, mem};

use crate::{CodeId, DatasetId, Partitioning, Sharing, ShuffleId, StoredStages, even_share};

/// A lineage is long if it has more operators in a row than this.
const LONG_LINEAGE: usize = 100;
const MOST_SHUFFLE_READS: usize = 64;

/// What computing a partition again would give. Later levels promise less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Determinism {
    /// The same records in the same order.
    Determinate,
    /// The same records, in any order.
    Unordered,
    /// Perhaps other records.
    Indeterminate,
}

/// Which partitions of a narrow parent a partition reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mapping {
    /// The one with the same index.
    OneToOne,
    /// In a union: the parent's partitions start at this index.
    Offset(usize),
    /// An even share of them.
    Coalesce,
    /// In a product: the index divided by the right side's partition count, which is given.
    Row(usize),
    /// In a product: the index modulo the parent's partition count.
    Column,
}

/// An edge to a parent.
#[derive(Clone, Debug)]
pub enum Dependency {
    /// Computed within the same task.
    Narrow(Arc<Node>, Mapping),
    /// Written by a stage of its own, which ends in the parent.
    Shuffle(Arc<Node>, ShuffleId),
}

impl Dependency {
    /// The node at the far end.
    pub fn parent(&self) -> &Arc<Node> {
        let (Self::Narrow(parent, _) | Self::Shuffle(parent, _)) = self;
        parent
    }

    fn into_parent(self) -> Arc<Node> {
        let (Self::Narrow(parent, _) | Self::Shuffle(parent, _)) = self;
        parent
    }
}

/// What an operator says about its node.
#[derive(Debug)]
pub struct NodeSpec {
    /// The operator's name, such as `map`.
    pub operator: &'static str,
    /// Where the user applied it.
    pub location: &'static Location<'static>,
    /// How many partitions it has.
    pub partitions: usize,
    /// Where its keys are, if that is known.
    pub partitioning: Option<Partitioning>,
    /// Its inputs, in the operator's order.
    pub dependencies: Vec<Dependency>,
    /// Its own level. [`Node::new`] lowers it to what the inputs allow.
    pub determinism: Determinism,
    /// What it can do with a share of a partition.
    pub sharing: Sharing,
}

/// A dataset without its types.
pub struct Node {
    id: DatasetId,
    spec: NodeSpec,
    narrow_depth: usize,
    /// The longest path to a source.
    depth: usize,
    shuffle_reads: usize,
    can_be_shared: bool,
    was_computed: AtomicBool,
    name: Mutex<Option<Arc<str>>>,
    cached: AtomicBool,
    preferred_hosts: OnceLock<Vec<Vec<Arc<str>>>>,
    stored_stages: OnceLock<Box<StoredStages>>,
    has_read_position: AtomicBool,
}

/// How often a task reads a shuffle to compute one partition of a node with these inputs.
fn shuffle_reads(dependencies: &[Dependency]) -> usize {
    // Of inputs that share a cached history, or that each give other partitions, one counts.
    let (mut each, mut longest) = (0_usize, 0);
    for dependency in dependencies {
        match dependency {
            Dependency::Shuffle(..) => each = each.saturating_add(1),
            Dependency::Narrow(parent, Mapping::OneToOne) if !parent.is_cached() => {
                each = each.saturating_add(parent.shuffle_reads);
            }
            Dependency::Narrow(parent, _) => longest = longest.max(parent.shuffle_reads),
        }
    }
    each.saturating_add(longest)
}

impl Node {
    /// Makes a node, which is no more determinate than its inputs.
    pub fn new(id: DatasetId, mut spec: NodeSpec) -> Arc<Self> {
        let (mut narrow_depth, mut depth) = (1, 1);
        for dependency in &spec.dependencies {
            spec.determinism = spec.determinism.max(dependency.parent().determinism());
            depth = depth.max(dependency.parent().depth + 1);
            match dependency {
                Dependency::Narrow(parent, _) => {
                    narrow_depth = narrow_depth.max(parent.narrow_depth + 1)
                }
                Dependency::Shuffle(..) => {
                    spec.determinism = spec.determinism.max(Determinism::Unordered)
                }
            }
        }
        let shuffle_reads = shuffle_reads(&spec.dependencies);
        let Sharing { divides, passes_on, .. } = spec.sharing;
        let can_be_shared =
            divides || (passes_on && spec.dependencies.iter().any(Dependency::can_carry_shares));
        Arc::new(Self {
            id,
            spec,
            narrow_depth,
            depth,
            shuffle_reads,
            can_be_shared,
            was_computed: AtomicBool::new(false),
            name: Mutex::default(),
            cached: AtomicBool::new(false),
            preferred_hosts: OnceLock::new(),
            stored_stages: OnceLock::new(),
            has_read_position: AtomicBool::new(false),
        })
    }

    /// Its id, which is higher than those of its ancestors.
    pub fn id(&self) -> DatasetId {
        self.id
    }

    /// The operator's name.
    pub fn operator(&self) -> &'static str {
        self.spec.operator
    }

    /// Where the user applied the operator.
    pub fn location(&self) -> &'static Location<'static> {
        self.spec.location
    }

    /// How many partitions it has.
    pub fn partitions(&self) -> usize {
        self.spec.partitions
    }

    /// Where its keys are, if that is known.
    pub fn partitioning(&self) -> Option<Partitioning> {
        self.spec.partitioning
    }

    /// Its inputs.
    pub fn dependencies(&self) -> &[Dependency] {
        &self.spec.dependencies
    }

    /// What computing it again would give.
    pub fn determinism(&self) -> Determinism {
        self.spec.determinism
    }

    /// What its operator can do with a share of a partition.
    pub fn sharing(&self) -> Sharing {
        self.spec.sharing
    }

    /// Whether it may have any [dividers](Self::dividers).
    pub(crate) fn can_be_shared(&self) -> bool {
        self.can_be_shared
    }

    /// The longest chain of operators that one task runs to compute it.
    pub fn narrow_depth(&self) -> usize {
        self.narrow_depth
    }

    /// The name that the user gave it.
    pub fn name(&self) -> Option<Arc<str>> {
        self.name.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Names it.
    pub fn set_name(&self, name: Arc<str>) {
        *self.name.lock().unwrap_or_else(PoisonError::into_inner) = Some(name);
    }

    /// Whether its partitions are kept once they are computed.
    pub fn is_cached(&self) -> bool {
        self.cached.load(Ordering::Acquire)
    }

    /// Whether a job may leave out what lies behind it, for as long as all of it is cached.
    ///
    /// Short lineages are shown whole. An indeterminate one must be whole, for a cached partition to
    /// be matched with the input that it came from.
    pub fn can_hide_lineage(&self) -> bool {
        self.is_cached() && self.has_long_steady_lineage()
    }

    /// The same for what lies behind its shuffles, for as long as their output is kept.
    pub(crate) fn can_hide_shuffled_inputs(&self) -> bool {
        self.was_computed.load(Ordering::Relaxed) && self.has_long_steady_lineage()
    }

    fn has_long_steady_lineage(&self) -> bool {
        self.depth > LONG_LINEAGE && self.determinism() != Determinism::Indeterminate
    }

    /// Notes that a job with it has succeeded, so that its shuffles have probably been written.
    pub fn set_computed(&self) {
        self.was_computed.store(true, Ordering::Relaxed);
    }

    /// Whether its stage reads so many shuffles that the next wide operator should begin a new one,
    /// even if no record has to move. Else a chain of joins would make each stage longer than the last.
    pub fn should_end_stage(&self) -> bool {
        self.shuffle_reads > MOST_SHUFFLE_READS
    }

    /// Switches keeping on or off.
    pub fn set_cached(&self, cached: bool) {
        self.cached.store(cached, Ordering::Release);
    }

    /// For each partition, the hosts that it is best computed on, if the user named any.
    pub fn preferred_hosts(&self) -> Option<&[Vec<Arc<str>>]> {
        self.preferred_hosts.get().map(Vec::as_slice)
    }

    /// Names the hosts for each partition. The first call stands.
    pub fn set_preferred_hosts(&self, hosts: Vec<Vec<Arc<str>>>) {
        self.preferred_hosts.get_or_init(|| hosts);
    }

    /// Says that a state folder keeps the output of stages that end in it, and gives the hints on those.
    pub fn make_durable(&self) -> &StoredStages {
        self.stored_stages.get_or_init(Box::default)
    }

    /// Whether [`make_durable`](Self::make_durable) has been called.
    pub fn is_durable(&self) -> bool {
        self.stored_stages.get().is_some()
    }

    /// Whether the tasks that end in it with this code should all find their output in a state folder.
    pub fn is_stored_for(&self, code: CodeId) -> bool {
        self.stored_stages.get().is_some_and(|stored| stored.has(code))
    }

    /// Notes that its closure has asked which partition it is computing, so its output may depend on that.
    pub fn set_position_read(&self) {
        if !self.has_read_position() {
            self.has_read_position.store(true, Ordering::Release);
        }
    }

    /// Whether that has happened in this process.
    pub fn has_read_position(&self) -> bool {
        self.has_read_position.load(Ordering::Acquire)
    }

    /// The narrow parents, each with those of its partitions that `partition` reads.
    pub fn narrow_inputs(
        &self,
        partition: usize,
    ) -> impl Iterator<Item = (&Arc<Node>, Range<usize>)> {
        self.dependencies().iter().filter_map(move |dependency| {
            let Dependency::Narrow(parent, mapping) = dependency else {
                return None;
            };
            let index = match *mapping {
                Mapping::OneToOne => partition,
                Mapping::Offset(start) => {
                    partition.checked_sub(start).filter(|&index| index < parent.partitions())?
                }
                Mapping::Row(columns) => partition / columns,
                Mapping::Column => partition % parent.partitions(),
                Mapping::Coalesce => {
                    let share =
                        even_share(parent.partitions() as u64, self.partitions(), partition);
                    return Some((parent, share.start as usize..share.end as usize));
                }
            };
            Some((parent, index..index + 1))
        })
    }
}

impl Drop for Node {
    // The derived drop would recurse once for each ancestor.
    fn drop(&mut self) {
        let mut edges = mem::take(&mut self.spec.dependencies);
        while let Some(edge) = edges.pop() {
            if let Some(mut orphan) = Arc::into_inner(edge.into_parent()) {
                edges.append(&mut orphan.spec.dependencies);
            }
        }
    }
}

/// Shows the operator, its name and its source line, as plans and errors do.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operator())?;
        if let Some(name) = self.name() {
            write!(f, " {name:?}")?;
        }
        write!(f, " at {}:{}", self.location().file(), self.location().line())
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {self}", self.id)
    }
}
