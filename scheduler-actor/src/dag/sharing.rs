//! Shares a partition that is far larger than the rest among several tasks.
//!
//! Each attempt at a stage decides afresh, from what the map tasks have reported. The partition
//! counts when all its shares have succeeded in that one attempt, and is lost as a whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;

use tindra_lineage::{DatasetId, Dependency, Divider, Node, StageId, WorkerId};

use super::DagScheduler;
use super::stage::Role;
use crate::backend::{MapOutput, PartitionRecords, SharedPartition, StageAttempt};

/// A partition is far larger than the rest at this many times their mean.
const SKEW: u64 = 2;
/// An operator's records would make this many shares for each slot, so that the slots end together.
const SHARES_PER_SLOT: u64 = 8;
const LEAST_SHARE_RECORDS: u64 = 512;

/// The shares that have succeeded in a stage's running attempt.
#[derive(Debug, Default)]
pub(super) struct Shares {
    /// By their tasks' indexes.
    finished: BTreeMap<u32, FinishedShare>,
    /// How many indexes the shares of all attempts have had.
    issued: u32,
}

#[derive(Debug)]
pub(super) struct FinishedShare {
    pub(super) output: MapOutput,
    pub(super) largest: Box<[PartitionRecords]>,
}

/// All the shares of one partition.
#[derive(Default)]
pub(super) struct WholePartition {
    pub(super) outputs: Vec<MapOutput>,
    pub(super) largest: Vec<PartitionRecords>,
}

impl Shares {
    /// Keeps the share at `index`, unless another task has finished it.
    pub(super) fn add(&mut self, index: u32, share: FinishedShare) -> bool {
        let is_new = !self.finished.contains_key(&index);
        self.finished.entry(index).or_insert(share);
        is_new
    }

    /// `None` while a share is missing.
    pub(super) fn whole(&self, shared: &SharedPartition) -> Option<WholePartition> {
        let mut whole = WholePartition::default();
        // Backwards, since the last is the likeliest to be missing.
        for index in shared.tasks.clone().rev() {
            let share = self.finished.get(&index)?;
            whole.outputs.push(share.output);
            whole.largest.extend(&share.largest);
        }
        whole.outputs.reverse();
        Some(whole)
    }

    /// The task scheduler runs just these again, so the others are kept.
    pub(super) fn forget_worker(&mut self, worker: WorkerId) {
        self.finished.retain(|_, share| share.output.worker != worker);
    }
}

/// A partition of a stage that is worth sharing.
struct Large {
    partition: u32,
    divider: DatasetId,
    records: u64,
    usual_records: u64,
    shares: u32,
}

impl DagScheduler {
    /// Replaces the tasks of a stage's large partitions, each an index and a partition, by those of
    /// their shares.
    pub(super) fn share_large_partitions(
        &mut self,
        id: StageId,
        tasks: &mut Vec<(u32, u32)>,
    ) -> Vec<SharedPartition> {
        let stage = &self.stages[&id];
        // A share holds only within one attempt, so it could not be stored.
        if stage.shape.end.is_durable()
            || matches!(&stage.role, Role::Result(results) if !results.allows_shares)
        {
            return Vec::new();
        }
        let dividers = stage.shape.end.dividers();
        let mut large: Vec<_> = dividers.iter().flat_map(|it| self.large_partitions(it)).collect();
        if large.is_empty() {
            return Vec::new();
        }
        // Where several operators could divide a partition, the one that reads most does.
        large.sort_by_key(|it| (it.partition, Reverse(it.records)));
        large.dedup_by_key(|it| it.partition);
        let (first_index, mut shared) = (stage.tasks() as u32, Vec::new());
        let issued = &mut self.stage_mut(id).shares.issued;
        tasks.retain(|&(index, partition)| {
            let Ok(at) = large.binary_search_by_key(&partition, |it| it.partition) else {
                return true;
            };
            let Large { divider, records, usual_records, shares, .. } = large[at];
            let tasks = first_index + *issued..first_index + *issued + shares;
            *issued += shares;
            shared.push(SharedPartition {
                index,
                partition,
                divider,
                tasks,
                records,
                usual_records,
            });
            false
        });
        for SharedPartition { tasks: indexes, partition, .. } in &shared {
            tasks.extend(indexes.clone().map(|index| (index, *partition)));
        }
        shared
    }

    fn large_partitions(&self, divider: &Divider<'_>) -> Vec<Large> {
        let (node, slots) = (divider.node, self.slots.values().sum::<usize>() as u64);
        if slots < 2 || node.partitions() < 2 {
            return Vec::new();
        }
        let (total, largest) = self.records_read_by(node);
        let share_records = (total / (SHARES_PER_SLOT * slots)).max(LEAST_SHARE_RECORDS);
        // With one share for each slot, the work that they all repeat at least takes no longer.
        let most_shares = if divider.repeats_work { slots } else { u64::MAX };
        let judge = |(partition, records): (u32, u64)| {
            let usual_records = total.saturating_sub(records) / (node.partitions() as u64 - 1);
            let shares = (records / share_records).min(most_shares) as u32;
            (shares > 1 && records >= SKEW * usual_records).then_some(Large {
                partition: divider.offset as u32 + partition,
                divider: node.id(),
                records,
                usual_records,
                shares,
            })
        };
        largest.into_iter().filter_map(judge).collect()
    }

    /// How many records an operator's shuffles hold: in all, and at least for its largest partitions.
    fn records_read_by(&self, node: &Node) -> (u64, BTreeMap<u32, u64>) {
        let (mut total, mut largest) = (0, BTreeMap::new());
        for edge in node.dependencies() {
            if let Dependency::Shuffle(_, id) = edge {
                let shuffle = self.outputs.get(*id);
                total += shuffle.outputs().map(|output| output.records).sum::<u64>();
                for PartitionRecords { partition, records } in shuffle.largest() {
                    *largest.entry(*partition).or_default() += records;
                }
            }
        }
        (total, largest)
    }

    /// Forgets the shares of an attempt that has ended, and deletes what those wrote that do not count.
    pub(super) fn abandon_shares(&mut self, attempt: &StageAttempt) {
        let finished = mem::take(&mut self.stage_mut(attempt.stage).shares.finished);
        let Some(shuffle) = attempt.writes else {
            return;
        };
        let mut unused = Vec::new();
        for SharedPartition { partition, tasks, .. } in &attempt.shared {
            let writers = finished.range(tasks.clone()).map(|(_, share)| share.output.task);
            let standing = self.outputs.get(shuffle).output(*partition).map(|output| output.task);
            if writers.clone().all(|writer| Some(writer) != standing) {
                unused.extend(writers);
            }
        }
        self.discard(shuffle, unused);
    }
}
