//! The live workers, and the latest lost ones.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::metrics::Metrics;
use super::snapshot::WorkerStatus;
use crate::WorkerId;

const LOST_WORKERS_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Workers {
    pub(super) all: BTreeMap<WorkerId, WorkerStatus>,
    lost: VecDeque<WorkerId>,
    /// Those of the live ones.
    pub(super) slots: usize,
}

impl Workers {
    pub(super) fn live(&self) -> usize {
        self.all.len() - self.lost.len()
    }

    pub(super) fn on_added(&mut self, id: WorkerId, host: Arc<str>, slots: usize) {
        let worker = WorkerStatus {
            id,
            host,
            slots,
            lost: None,
            running_tasks: 0,
            ended_tasks: 0,
            failed_tasks: 0,
            metrics: Metrics::default(),
            memory: None,
        };
        self.all.insert(id, worker);
        self.slots += slots;
    }

    pub(super) fn on_lost(&mut self, id: WorkerId, reason: Arc<str>) {
        let Some(worker) = self.all.get_mut(&id).filter(|worker| worker.lost.is_none()) else {
            return;
        };
        worker.lost = Some(reason);
        self.slots -= worker.slots;
        self.lost.push_back(id);
        if self.lost.len() > LOST_WORKERS_KEPT
            && let Some(oldest) = self.lost.pop_front()
        {
            self.all.remove(&oldest);
        }
    }
}
