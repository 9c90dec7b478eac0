//! What the engine chose for a stage once it knew the sizes of its input.

use std::collections::BTreeMap;
use std::fmt;

use tindra_scheduler_actor::backend::{JoinSide, SharedPartition};

use super::info::{DatasetInfo, StageInfo};
use super::record::records;
use crate::DatasetId;

records! {
    /// One choice that the engine made at run time. Displays as a sentence, whose wording may change.
    pub struct Decision {
        /// The operator that it is about.
        dataset: DatasetInfo => &DatasetInfo,
        /// What was chosen.
        kind: DecisionKind,
    }
}

/// A kind of choice, with its figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecisionKind {
    /// Which side a join put in hash tables. Each task that has records chooses the smaller.
    #[non_exhaustive]
    JoinTables {
        /// How many tasks chose the dataset that the join was called on.
        left: u64,
        /// How many chose the other.
        right: u64,
    },
    /// A partition was far larger than the rest, and was shared among several tasks.
    #[non_exhaustive]
    SharedPartition {
        /// The stage's partition.
        partition: usize,
        /// Among how many tasks.
        tasks: usize,
        /// About how many records it had.
        records: u64,
        /// The mean of the operator's other partitions.
        usual_records: u64,
    },
}

impl DecisionKind {
    /// The kind's name in lower case, such as `join_tables`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::JoinTables { .. } => "join_tables",
            Self::SharedPartition { .. } => "shared_partition",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dataset = &self.dataset;
        match self.kind {
            DecisionKind::JoinTables { left, right } if left == 0 || right == 0 => {
                let side = if left == 0 { "right" } else { "left" };
                write!(f, "The {dataset} built its tables on the {side} side.")
            }
            DecisionKind::JoinTables { left, right } => write!(
                f,
                "The {dataset} built its tables on the left side in {left} of its tasks, and on \
                 the right in {right}."
            ),
            DecisionKind::SharedPartition { partition, tasks, records, usual_records } => write!(
                f,
                "Partition {partition} was shared among {tasks} tasks, since {dataset} had about \
                 {records} records for it and {usual_records} for each of the others."
            ),
        }
    }
}

/// The choices made so far for one stage.
#[derive(Clone, Default)]
pub(super) struct Choices {
    /// By the index that a partition has in its stage.
    shared: BTreeMap<u32, SharedPartition>,
    tables: BTreeMap<DatasetId, TableSides>,
}

#[derive(Clone, Copy, Default)]
struct TableSides {
    left: u64,
    right: u64,
}

impl Choices {
    pub(super) fn add_shared(&mut self, shared: &[SharedPartition]) {
        self.shared.extend(shared.iter().map(|shared| (shared.index, shared.clone())));
    }

    pub(super) fn add_table(&mut self, join: DatasetId, side: JoinSide) {
        let sides = self.tables.entry(join).or_default();
        match side {
            JoinSide::Left => sides.left += 1,
            JoinSide::Right => sides.right += 1,
        }
    }

    /// How many more tasks the stage has than partitions.
    pub(super) fn further_tasks(&self) -> u64 {
        self.shared.values().map(|shared| shared.tasks.len() as u64 - 1).sum()
    }

    pub(super) fn describe(&self, stage: &StageInfo) -> Vec<Decision> {
        let tables = self.tables.iter().map(|(join, &TableSides { left, right })| {
            (*join, DecisionKind::JoinTables { left, right })
        });
        let shared = self.shared.values().map(|shared| {
            let SharedPartition { partition, divider, records, usual_records, .. } = *shared;
            let (partition, tasks) = (partition as usize, shared.tasks.len());
            (
                divider.into(),
                DecisionKind::SharedPartition { partition, tasks, records, usual_records },
            )
        });
        let describe = |(id, kind)| Some(Decision { dataset: stage.dataset(id)?.clone(), kind });
        tables.chain(shared).filter_map(describe).collect()
    }
}
