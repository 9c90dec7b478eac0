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
    cut_stages_until(last, None, |_| false)
}

/// The same for a last stage that `writes` a shuffle or none, without looking behind the nodes for
/// which `stop` holds. Those must have no shuffle as an input.
pub fn cut_stages_until(
    last: &Arc<Node>,
    writes: Option<ShuffleId>,
    stop: impl Fn(&Node) -> bool,
) -> Vec<Arc<StageShape>> {
    enum Step {
        Enter(Arc<Node>, Option<ShuffleId>),
        Leave(StageShape),
    }
    let mut stages = Vec::new();
    let mut entered = HashSet::new();
    let mut steps = vec![Step::Enter(Arc::clone(last), writes)];
    while let Some(step) = steps.pop() {
        match step {
            Step::Leave(shape) => stages.push(Arc::new(shape)),
            Step::Enter(_, Some(shuffle)) if !entered.insert(shuffle) => {}
            Step::Enter(end, writes) => {
                let Pipeline { computed: mut members, stopped_at: mut horizon } =
                    end.pipeline(&stop);
                members.extend_from_slice(&horizon);
                horizon.sort_unstable_by_key(|node| node.id());
                members.sort_unstable_by_key(|node| node.id());
                let inputs = shuffle_inputs(&members);
                let reads = inputs.iter().map(|(shuffle, _)| *shuffle).collect();
                steps.push(Step::Leave(StageShape { writes, end, members, reads, horizon }));
                steps.extend(
                    inputs
                        .into_iter()
                        .rev()
                        .map(|(shuffle, parent)| Step::Enter(parent, Some(shuffle))),
                );
            }
        }
    }
    stages
}

fn shuffle_inputs(nodes: &[Arc<Node>]) -> Vec<(ShuffleId, Arc<Node>)> {
    let edges = nodes.iter().flat_map(|node| node.dependencies());
    let mut inputs: Vec<_> = edges
        .filter_map(|edge| match edge {
            Dependency::Shuffle(parent, shuffle) => Some((*shuffle, Arc::clone(parent))),
            Dependency::Narrow(..) => None,
        })
        .collect();
    inputs.sort_unstable_by_key(|(shuffle, _)| *shuffle);
    inputs.dedup_by_key(|(shuffle, _)| *shuffle);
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
        shuffle_inputs(&self.pipeline(skip).computed)
            .into_iter()
            .map(|(shuffle, _)| shuffle)
            .collect()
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
    use crate::{DatasetId, Determinism, Mapping, NodeSpec};

    fn node(id: u64, dependencies: Vec<Dependency>) -> Arc<Node> {
        let (location, determinism) = (Location::caller(), Determinism::Determinate);
        let spec = NodeSpec {
            operator: "op",
            location,
            partitions: 2,
            partitioning: None,
            dependencies,
            determinism,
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
