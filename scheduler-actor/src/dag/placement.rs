//! Where each task would like to run: by its cached block, its named hosts or its shuffle input.

use std::collections::BTreeMap;
use std::sync::Arc;

use tindra_lineage::{DatasetId, Dependency, Mapping, Node, StageShape};

use super::DagScheduler;
use crate::tasks::Preference;
use crate::{Map, Set};

/// The most partitions looked at for one task, so that no lineage can stall the scheduler.
const MAX_VISITS: usize = 256;
/// A host is preferred if it holds one part in this many of a shuffle.
const MIN_SHARE: u64 = 5;
/// A reducer with less input than this fetches it sooner than it could wait for a host.
const MIN_REDUCER_BYTES: u64 = 1 << 20;
/// A shuffle with more maps than this is spread too evenly to be worth counting.
const MAX_MAPS: usize = 1000;

/// The hosts that hold much of the input of each dataset that reads shuffles.
type ShuffleHosts = Map<DatasetId, Arc<[Arc<str>]>>;

impl DagScheduler {
    /// A preference for each of the partitions, or nothing if none of them can have one.
    pub(super) fn preferences(
        &self,
        shape: &StageShape,
        partitions: impl Iterator<Item = u32>,
    ) -> Vec<Preference> {
        if self.hosts.len() == 1 {
            return Vec::new();
        }
        let members = || shape.members.iter();
        let shuffle_hosts: ShuffleHosts =
            members().filter_map(|node| Some((node.id(), self.hosts_of_input(node)?))).collect();
        let has_hint = |node: &Arc<Node>| {
            node.preferred_hosts().is_some() || self.caches.holders(node).is_some()
        };
        if shuffle_hosts.is_empty() && !members().any(has_hint) {
            return Vec::new();
        }
        let (mut todo, mut seen) = (Vec::new(), Set::default());
        let search = |partition| {
            todo.clear();
            seen.clear();
            todo.push((&*shape.end, partition as usize));
            while let Some((node, partition)) = todo.pop().filter(|_| seen.len() < MAX_VISITS) {
                if !seen.insert((node.id(), partition)) {
                    continue;
                }
                if let Some(preference) = self.own_preference(node, partition, &shuffle_hosts) {
                    return preference;
                }
                push_inputs(node, partition, &mut todo);
            }
            Preference::Anywhere
        };
        partitions.map(search).collect()
    }

    fn own_preference(
        &self,
        node: &Node,
        partition: usize,
        shuffle_hosts: &ShuffleHosts,
    ) -> Option<Preference> {
        let cached = self.caches.holders(node).and_then(|blocks| blocks.get(&(partition as u32)));
        if let Some(worker) = cached {
            return Some(Preference::Worker(*worker));
        }
        let named = node.preferred_hosts().and_then(|hosts| hosts.get(partition));
        let named = named.filter(|hosts| !hosts.is_empty()).map(|hosts| hosts.as_slice().into());
        named.or_else(|| shuffle_hosts.get(&node.id()).cloned()).map(Preference::Hosts)
    }

    /// Only each map's total is known, so all the reducers of a shuffle prefer the same hosts.
    fn hosts_of_input(&self, node: &Node) -> Option<Arc<[Arc<str>]>> {
        let (mut total, mut by_host) = (0, BTreeMap::<_, u64>::new());
        for dependency in node.dependencies() {
            if let Dependency::Shuffle(parent, shuffle) = dependency
                && parent.partitions() <= MAX_MAPS
            {
                for output in self.outputs.get(*shuffle).outputs() {
                    total += output.bytes;
                    if let Some(host) = self.hosts.get(&output.worker) {
                        *by_host.entry(host).or_default() += output.bytes;
                    }
                }
            }
        }
        if total < MIN_REDUCER_BYTES * node.partitions() as u64 {
            return None;
        }
        by_host.retain(|_, bytes| *bytes * MIN_SHARE >= total);
        (!by_host.is_empty()).then(|| by_host.into_keys().cloned().collect())
    }
}

/// Pushes the partitions that one reads through narrow dependencies, the first on top.
fn push_inputs<'a>(node: &'a Node, partition: usize, todo: &mut Vec<(&'a Node, usize)>) {
    let offset = |edge: &Dependency| match edge {
        Dependency::Narrow(_, Mapping::Offset(start)) => Some(*start),
        _ => None,
    };
    // A union may have thousands of sides, of which a partition reads one.
    let sides = node.dependencies();
    let begun = sides.partition_point(|edge| offset(edge).is_some_and(|start| start <= partition));
    if let Some(side) = sides[..begun].last()
        && let Some(start) = offset(side)
    {
        return todo.push((side.parent(), partition - start));
    }
    let first = todo.len();
    for (parent, partitions) in node.narrow_inputs(partition) {
        todo.extend(partitions.take(MAX_VISITS).map(|partition| (&**parent, partition)));
    }
    todo[first..].reverse();
}
