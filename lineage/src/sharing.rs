//! Which partitions of a stage can be computed by several tasks, each for a *share* of the records.

use std::sync::Arc;

use crate::{Dependency, Mapping, Node};

/// The most datasets looked at for one stage, so that no lineage can stall the scheduler.
const MAX_VISITS: usize = 4096;

/// What an operator can do with a share of a partition. By default, nothing: it needs the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sharing {
    /// It reads shuffles, and can cut each of its partitions into any number of shares.
    pub divides: bool,
    /// Given a share of its one narrow input, it gives a share of its output.
    pub passes_on: bool,
    /// Whether each share's task may read all of a partition of it, as the other side of a join.
    pub rereading: Rereading,
}

/// Whether the tasks of one stage attempt would all get the same records from a dataset. Any closure
/// that makes records could give others each time, or have effects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rereading {
    /// They might not.
    #[default]
    Unsafe,
    /// Yes: it is stored, or the engine makes it from shuffles.
    Safe,
    /// For as long as its cache is on.
    SafeIfCached,
}

/// An operator that can divide partitions, all of whose later operators pass shares on.
#[derive(Debug)]
pub struct Divider<'a> {
    /// The operator.
    pub node: &'a Arc<Node>,
    /// Which of the stage's partitions is made from its first.
    pub offset: usize,
    /// Whether each share's task would also read or compute some other input in full.
    pub repeats_work: bool,
}

impl Node {
    /// The dividers of the stage that ends in this dataset.
    pub fn dividers(self: &Arc<Self>) -> Vec<Divider<'_>> {
        let (mut found, mut todo) = (Vec::new(), Vec::new());
        if self.can_be_shared() {
            todo.push(Divider { node: self, offset: 0, repeats_work: false });
        }
        for _ in 0..MAX_VISITS {
            let Some(Divider { node, offset, repeats_work }) = todo.pop() else { break };
            let (edges, sharing) = (node.dependencies(), node.sharing());
            let shuffles = edges.iter().filter(|it| matches!(it, Dependency::Shuffle(..))).count();
            if sharing.divides && edges.iter().all(Dependency::can_be_reread) {
                let repeats_work = repeats_work || shuffles < edges.len();
                found.push(Divider { node, offset, repeats_work });
            }
            let repeats_work = repeats_work || shuffles > 0;
            for edge in edges.iter().filter(|edge| sharing.passes_on && edge.can_carry_shares()) {
                let start =
                    if let Dependency::Narrow(_, Mapping::Offset(at)) = edge { *at } else { 0 };
                todo.push(Divider { node: edge.parent(), offset: offset + start, repeats_work });
            }
        }
        found
    }
}

impl Dependency {
    fn can_be_reread(&self) -> bool {
        let Self::Narrow(parent, _) = self else { return true };
        match parent.sharing().rereading {
            Rereading::Unsafe => false,
            Rereading::Safe => true,
            Rereading::SafeIfCached => parent.is_cached(),
        }
    }

    pub(crate) fn can_carry_shares(&self) -> bool {
        matches!(self, Self::Narrow(parent, _) if parent.can_be_shared())
    }
}
