//! What an engine's processes know and its schedulers do not: their memory, and their calls in flight.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tindra_executor::{Calls, Quota, Vitals};
use tindra_store::MemoryUse;

use super::hold::Hold;
use super::record::records;
use super::snapshot::MemoryStatus;
use crate::{JobId, WorkerId};

records! {
    /// A [`Limit`](crate::services::Limit) that tasks are using.
    pub struct LimitStatus {
        /// Its name. All that were given none are called `unnamed`.
        name: Arc<str> => &str,
        /// How many calls may be in flight at once.
        concurrency: usize,
        /// How many may begin in a second.
        per_second: Option<f64>,
        /// Calls that have begun and not ended.
        in_flight: usize,
        /// Calls that wait for their turn. A task asks for one at a time, so more records may be waiting.
        waiting: usize,
    }
}

impl LimitStatus {
    fn hold(&self) -> Option<Hold> {
        let (name, is_full) = (self.name.to_string(), self.in_flight >= self.concurrency);
        match self.per_second {
            _ if !is_full && self.waiting == 0 => None,
            Some(limit) if !is_full => Some(Hold::CallRate { name, limit }),
            _ => Some(Hold::CallsInFlight { name, limit: self.concurrency }),
        }
    }
}

pub(crate) struct Processes {
    pub(crate) own: Vitals,
    /// On a cluster, what each live worker last said.
    pub(crate) workers: Vec<(tindra_lineage::WorkerId, Vitals)>,
    /// The bytes that lost workers had evicted.
    pub(crate) past_evictions: u64,
}

impl Processes {
    fn all(&self) -> impl Iterator<Item = &Vitals> {
        self.workers.iter().map(|(_, vitals)| vitals).chain([&self.own])
    }

    pub(super) fn evicted_bytes(&self) -> u64 {
        self.past_evictions + self.all().map(|it| it.memory.evicted).sum::<u64>()
    }

    /// The least budget of a process that runs tasks.
    pub(super) fn task_budget(&self) -> usize {
        let of_workers = self.workers.iter().map(|(_, vitals)| vitals.memory.limit);
        of_workers.min().unwrap_or(self.own.memory.limit)
    }

    pub(super) fn worker_memory(&self) -> impl Iterator<Item = (WorkerId, MemoryStatus)> {
        self.workers.iter().map(|(id, vitals)| ((*id).into(), MemoryStatus::of(vitals.memory)))
    }

    fn limits(&self) -> BTreeMap<&str, LimitStatus> {
        let mut limits = BTreeMap::new();
        for Calls { quota, in_flight, waiting, .. } in self.all().flat_map(|it| &it.calls) {
            let Quota { name, concurrency, per_second } = quota;
            let sum = limits.entry(&**name).or_insert_with(|| LimitStatus {
                name: quota.display_name().into(),
                concurrency: *concurrency,
                per_second: *per_second,
                in_flight: 0,
                waiting: 0,
            });
            sum.in_flight += in_flight;
            sum.waiting += waiting;
        }
        limits
    }

    pub(super) fn limits_in_use(&self) -> Vec<LimitStatus> {
        self.limits().into_values().collect()
    }

    /// The jobs that use a limit which has been reached, each with that limit.
    pub(super) fn holds(&self) -> HashMap<JobId, Hold> {
        let (limits, mut holds) = (self.limits(), HashMap::default());
        for calls in self.all().flat_map(|it| &it.calls) {
            if let Some(hold) = limits[&*calls.quota.name].hold() {
                holds.extend(calls.jobs.iter().map(|job| ((*job).into(), hold.clone())));
            }
        }
        holds
    }
}

impl MemoryStatus {
    pub(super) fn of(MemoryUse { limit, stored, working, spare, on_disk, .. }: MemoryUse) -> Self {
        let [limit, stored, working, spare] = [limit, stored, working, spare].map(|it| it as u64);
        Self { limit, stored, working, spare, on_disk, queued: 0 }
    }
}
