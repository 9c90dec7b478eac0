//! Notices a `union` in a loop whose partitions multiply with each round.
//!
//! It follows source lines and not lineage, so it sees a loop that checkpoints too.

use std::panic::Location;

use foldhash::HashMap;

use super::info::{DatasetInfo, StageInfo};
use crate::{DatasetId, StageId};

/// So many rounds in a row must each have half as many partitions again as the one before.
const ROUNDS: u32 = 4;

/// The latest union that was made at each source line.
#[derive(Default)]
pub(super) struct Unions(HashMap<&'static Location<'static>, Series>);

#[derive(Clone, Copy)]
struct Series {
    latest: DatasetId,
    first_partitions: usize,
    partitions: usize,
    /// How many rounds have grown since the first.
    rounds: u32,
}

/// The latest union of a series that keeps growing.
#[derive(Clone)]
pub(super) struct Doubling {
    pub(super) union: DatasetInfo,
    pub(super) stage: StageId,
    pub(super) first_partitions: usize,
    pub(super) rounds: u32,
}

impl Unions {
    /// Takes the stages of a job that has started, parents first.
    pub(super) fn note(&mut self, stages: &[StageInfo]) -> Option<Doubling> {
        let mut worst: Option<Doubling> = None;
        for stage in stages {
            for union in stage.datasets.iter().filter(|dataset| dataset.operator == "union") {
                let Series { latest, first_partitions, rounds, .. } = self.follow(union);
                let is_worse =
                    worst.as_ref().is_none_or(|it| it.union.partitions < union.partitions);
                if latest == union.id && rounds >= ROUNDS && is_worse {
                    let (union, stage) = (union.clone(), stage.id);
                    worst = Some(Doubling { union, stage, first_partitions, rounds });
                }
            }
        }
        worst
    }

    fn follow(&mut self, union: &DatasetInfo) -> Series {
        let (latest, partitions) = (union.id, union.partitions);
        let fresh = Series { latest, first_partitions: partitions, partitions, rounds: 0 };
        let series = self.0.entry(union.location).or_insert(fresh);
        if latest > series.latest {
            *series = match 2 * partitions >= 3 * series.partitions.max(1) {
                true => Series { latest, partitions, rounds: series.rounds + 1, ..*series },
                false => fresh,
            };
        }
        *series
    }
}
