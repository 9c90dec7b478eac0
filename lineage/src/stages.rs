//! Cuts a lineage into stages at its shuffles.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Dependency, Node, ShuffleId};

/// The datasets that one stage's tasks compute, and the shuffles at its edges.
#[derive(Debug)]
pub struct StageShape {
    /// The shuffle that it writes. `None` for a result stage.
    pub writes: Option<ShuffleId>,
    /// The dataset that it ends in.
    pub end: Arc<Node>,
    /// `end` and its ancestors through narrow dependencies, oldest first.
    pub members: Vec<Arc<Node>>,
    /// The shuffles that the members read, oldest first.
    pub reads: Vec<ShuffleId>,
    /// The members whose own inputs have been left out, oldest first.
    pub horizon: Vec<Arc<Node>>,
}

impl StageShape {
    /// Whether `node` is at its horizon.
    pub fn stops_at(&self, node: &Node) -> bool {
        has(&self.horizon, node)
    }

    /// Whether it has `node`, and that node's inputs too.
    pub fn looks_behind(&self, node: &Node) -> bool {
        has(&self.members, node) && !self.stops_at(node)
    }
}

fn has(oldest_first: &[Arc<Node>], node: &Node) -> bool {
    oldest_first.binary_search_by_key(&node.id(), |own| own.id()).is_ok()
}

/// Returns every stage that `last` depends on, parents before children and the result stage last.
/// A shuffle has one stage, however many paths reach it.
pub fn cut_stages(last: &Arc<Node>) -> Vec<Arc<StageShape>> {
    cut(last, None, |_| false, |_| false)
}

/// The same, without the long histories that a cache or a written shuffle probably makes needless.
pub fn cut_recent_stages(last: &Arc<Node>) -> Vec<Arc<StageShape>> {
    cut(last, None, Node::can_hide_lineage, Node::can_hide_shuffled_inputs)
}

/// Cuts `stage` and its ancestors again, without looking behind the nodes for which `stop` holds.
pub fn cut_again(stage: &StageShape, stop: impl Fn(&Node) -> bool) -> Vec<Arc<StageShape>> {
    cut(&stage.end, stage.writes, stop, |_| false)
}

/// The stages that write the shuffles of a node that `trusts_shuffles` have only their last dataset.
fn cut(
    last: &Arc<Node>,
    writes: Option<ShuffleId>,
    stop: impl Fn(&Node) -> bool,
    trusts_shuffles: impl Fn(&Node) -> bool,
) -> Vec<Arc<StageShape>> {
    enum Step {
        Enter { end: Arc<Node>, writes: Option<ShuffleId>, is_hidden: bool },
        Leave(StageShape),
    }
    let mut stages = Vec::new();
    let mut entered = HashSet::new();
    let mut steps = vec![Step::Enter { end: Arc::clone(last), writes, is_hidden: false }];
    while let Some(step) = steps.pop() {
        match step {
            Step::Leave(shape) => stages.push(Arc::new(shape)),
            Step::Enter { writes: Some(shuffle), .. } if !entered.insert(shuffle) => {}
            Step::Enter { end, writes, is_hidden } => {
                let Pipeline { computed, stopped_at: mut horizon } =
                    end.pipeline(|node| is_hidden || stop(node));
                let inputs = shuffle_inputs(&computed);
                let reads = inputs.iter().map(|input| input.shuffle).collect();
                let parents = inputs.into_iter().rev().map(|input| Step::Enter {
                    end: Arc::clone(input.parent),
                    writes: Some(input.shuffle),
                    is_hidden: trusts_shuffles(input.reader),
                });
                let mut members = [computed.as_slice(), &horizon].concat();
                horizon.sort_unstable_by_key(|node| node.id());
                members.sort_unstable_by_key(|node| node.id());
                steps.push(Step::Leave(StageShape { writes, end, members, reads, horizon }));
                steps.extend(parents);
            }
        }
    }
    stages
}

struct ShuffleEdge<'a> {
    shuffle: ShuffleId,
    parent: &'a Arc<Node>,
    reader: &'a Node,
}

/// Oldest first.
fn shuffle_inputs(nodes: &[Arc<Node>]) -> Vec<ShuffleEdge<'_>> {
    let mut inputs = Vec::new();
    for reader in nodes {
        inputs.extend(reader.dependencies().iter().filter_map(|edge| match *edge {
            Dependency::Shuffle(ref parent, shuffle) => {
                Some(ShuffleEdge { shuffle, parent, reader })
            }
            Dependency::Narrow(..) => None,
        }));
    }
    inputs.sort_unstable_by_key(|input| input.shuffle);
    inputs.dedup_by_key(|input| input.shuffle);
    inputs
}

/// A node and its ancestors through narrow dependencies.
struct Pipeline {
    computed: Vec<Arc<Node>>,
    stopped_at: Vec<Arc<Node>>,
}

impl Node {
    /// The shuffles that computing this node reads, without looking at or behind the nodes for
    /// which `skip` holds.
    pub fn shuffles_read(self: &Arc<Self>, skip: impl Fn(&Node) -> bool) -> Vec<ShuffleId> {
        shuffle_inputs(&self.pipeline(skip).computed).iter().map(|input| input.shuffle).collect()
    }

    /// The nodes that a task computes on the way to this one.
    pub fn stage_members(self: &Arc<Self>) -> Vec<Arc<Node>> {
        self.pipeline(|_| false).computed
    }

    fn pipeline(self: &Arc<Self>, skip: impl Fn(&Node) -> bool) -> Pipeline {
        let (mut computed, mut stopped_at) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        let mut todo = vec![self];
        while let Some(node) = todo.pop() {
            if skip(node) {
                stopped_at.push(Arc::clone(node));
                continue;
            }
            computed.push(Arc::clone(node));
            for edge in node.dependencies() {
                if matches!(edge, Dependency::Narrow(parent, _) if seen.insert(parent.id())) {
                    todo.push(edge.parent());
                }
            }
        }
        Pipeline { computed, stopped_at }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::{DatasetId, Determinism, Mapping, NodeSpec, Sharing};

    fn node(id: u64, dependencies: Vec<Dependency>) -> Arc<Node> {
        let (location, determinism) = (Location::caller(), Determinism::Determinate);
        let spec = NodeSpec {
            operator: "op",
            location,
            partitions: 2,
            partitioning: None,
            dependencies,
            determinism,
            sharing: Sharing::default(),
        };
        Node::new(DatasetId(id), spec)
    }

    fn narrow(parent: &Arc<Node>) -> Dependency {
        Dependency::Narrow(Arc::clone(parent), Mapping::OneToOne)
    }

    fn shuffle(id: u64, parent: &Arc<Node>) -> Dependency {
        Dependency::Shuffle(Arc::clone(parent), ShuffleId(id))
    }

    fn edges(last: &Arc<Node>) -> Vec<(Option<u64>, Vec<u64>)> {
        let edges = |stage: &StageShape| {
            (stage.writes.map(|id| id.0), stage.reads.iter().map(|id| id.0).collect())
        };
        cut_stages(last).iter().map(|stage| edges(stage)).collect()
    }

    #[test]
    fn a_shuffle_reached_by_two_paths_has_one_stage() {
        let source = node(0, vec![]);
        let y = node(1, vec![shuffle(10, &source)]);
        let z = node(2, vec![shuffle(10, &source), shuffle(11, &y)]);
        let last = node(3, vec![shuffle(12, &z)]);
        assert_eq!(
            edges(&last),
            [(Some(10), vec![]), (Some(11), vec![10]), (Some(12), vec![10, 11]), (None, vec![12])]
        );
    }

    #[test]
    fn only_the_nearest_shuffles_are_parents() {
        let b = node(2, vec![shuffle(11, &node(1, vec![]))]);
        let c = node(3, vec![shuffle(12, &b)]);
        let last = node(4, vec![shuffle(10, &node(0, vec![])), narrow(&c)]);
        assert_eq!(
            edges(&last),
            [(Some(10), vec![]), (Some(11), vec![]), (Some(12), vec![11]), (None, vec![10, 12])]
        );
    }

    #[test]
    fn a_very_deep_lineage_is_cut_and_dropped_without_recursion() {
        let mut last = node(0, vec![]);
        for id in 1..=100_000 {
            last = node(
                id,
                if id % 2 == 0 {
                    vec![narrow(&last), narrow(&last)]
                } else {
                    vec![shuffle(id, &last)]
                },
            );
        }
        assert_eq!(cut_stages(&last).len(), 50_001);
    }
}
