//! Notices a dataset that costly stages compute more than once, in one job or in several.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::diagnosis::{NOTICEABLE, Repeat};
use super::info::{DatasetInfo, StageInfo};
use super::job::JobRecord;
use crate::{DatasetId, JobId, ShuffleId, StageId};

/// The latest costly computation of each dataset, among the jobs that are remembered.
#[derive(Default)]
pub(super) struct Computed(HashMap<DatasetId, Computation>);

#[derive(Clone, Copy)]
struct Computation {
    job: JobId,
    stage: StageId,
    writes: Option<ShuffleId>,
    cost: Duration,
}

impl Computed {
    /// Takes a stage that has succeeded, and tells its job if it repeated earlier work.
    pub(super) fn note(&mut self, job: &mut JobRecord, position: usize) {
        let cost = job.stage_mut(position).metrics.running;
        let stage = &job.listed[position];
        // Sampling, or taking the first partitions, is meant to be followed by the full computation.
        let partial = job.info.prepares.is_some() || stage.tasks < stage.end().partitions;
        if cost < NOTICEABLE || partial {
            return;
        }
        let this = Computation { job: job.info.id, stage: stage.id, writes: stage.writes, cost };
        for dataset in derived_datasets(stage) {
            let Some(earlier) = self.0.insert(dataset.id, this) else {
                continue;
            };
            let is_recovery = earlier.stage == this.stage
                || (this.writes.is_some() && earlier.writes == this.writes);
            let cost = cost.min(earlier.cost);
            if !is_recovery && job.repeat.as_ref().is_none_or(|known| known.cost < cost) {
                job.repeat = Some(Box::new(Repeat {
                    dataset: dataset.clone(),
                    stage: stage.id,
                    earlier_job: earlier.job,
                    earlier_stage: earlier.stage,
                    cost,
                }));
            }
        }
    }

    pub(super) fn forget(&mut self, job: JobId, stages: &[StageInfo]) {
        if self.0.is_empty() {
            return;
        }
        for dataset in stages.iter().flat_map(|stage| stage.datasets.iter()) {
            if self.0.get(&dataset.id).is_some_and(|computation| computation.job == job) {
                self.0.remove(&dataset.id);
            }
        }
    }
}

/// The datasets that a stage makes from others with no cache to spare it, the last one first.
fn derived_datasets(stage: &StageInfo) -> impl Iterator<Item = &DatasetInfo> {
    let mut needed: HashSet<_> = [stage.end().id].into_iter().collect();
    stage.datasets.iter().rev().filter(move |dataset| {
        let computed = needed.contains(&dataset.id) && !dataset.cached;
        if computed {
            needed.extend(dataset.parents());
        }
        computed && dataset.parents().next().is_some()
    })
}
