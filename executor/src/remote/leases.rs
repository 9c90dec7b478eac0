//! Divides each limit on calls among the workers that want it.
//!
//! A worker is given places only once the others have said that they no longer hold them, so the sum
//! never passes the limit, whoever joins or leaves.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tindra_lineage::WorkerId;

/// With fewer places than workers, how long each has before they move on.
const TURN: Duration = Duration::from_millis(250);

/// What a worker says of one limit, again and again while it uses it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LeaseRequest {
    pub(crate) name: Arc<str>,
    /// The places that there are in all.
    pub(crate) concurrency: usize,
    /// How many it may be using until it has the answer.
    pub(crate) held: usize,
    pub(crate) is_wanted: bool,
}

struct Lease {
    held: usize,
    is_wanted: bool,
}

#[derive(Default)]
pub(super) struct Leases(HashMap<Arc<str>, BTreeMap<WorkerId, Lease>>);

impl Leases {
    /// How many places the worker may use from now on.
    pub(super) fn renew(
        &mut self,
        now: Duration,
        worker: WorkerId,
        request: LeaseRequest,
    ) -> usize {
        let LeaseRequest { name, concurrency, held, is_wanted } = request;
        let leases = self.0.entry(Arc::clone(&name)).or_default();
        leases.remove(&worker);
        let free = concurrency.saturating_sub(leases.values().map(|lease| lease.held).sum());
        let rivals = || leases.iter().filter(|(_, lease)| lease.is_wanted).map(|(id, _)| *id);
        let (workers, rank) = (rivals().count() + 1, rivals().filter(|id| *id < worker).count());
        let turns = if concurrency < workers { now.div_duration_f64(TURN) as usize } else { 0 };
        let share =
            concurrency / workers + usize::from((rank + turns) % workers < concurrency % workers);
        let places = if is_wanted { share.min(free) } else { 0 };
        if is_wanted || held > 0 {
            leases.insert(worker, Lease { held: held.max(places), is_wanted });
        } else if leases.is_empty() {
            self.0.remove(&name);
        }
        places
    }

    pub(super) fn forget_worker(&mut self, worker: WorkerId) {
        self.0.retain(|_, leases| {
            leases.remove(&worker);
            !leases.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has every worker renew once, and checks the sum after each.
    fn round(leases: &mut Leases, now: Duration, concurrency: usize, held: &mut [usize]) {
        for worker in 0..held.len() {
            let name = "service".into();
            let request = LeaseRequest { name, concurrency, held: held[worker], is_wanted: true };
            held[worker] = leases.renew(now, WorkerId(worker as u64), request);
            assert!(held.iter().sum::<usize>() <= concurrency, "{held:?}");
        }
    }

    #[test]
    fn a_lone_worker_has_it_all_and_gives_way_to_those_that_join() {
        let (mut leases, mut held) = (Leases::default(), [0; 3]);
        round(&mut leases, Duration::ZERO, 10, &mut held[..1]);
        assert_eq!(held, [10, 0, 0]);
        (0..3).for_each(|_| round(&mut leases, Duration::ZERO, 10, &mut held));
        assert_eq!(held, [4, 3, 3]);
        leases.forget_worker(WorkerId(2));
        (0..2).for_each(|_| round(&mut leases, Duration::ZERO, 10, &mut held[..2]));
        assert_eq!(held[..2], [5, 5]);
    }

    #[test]
    fn more_workers_than_places_take_turns() {
        let (mut leases, mut held, mut had_turn) = (Leases::default(), [0; 5], [false; 5]);
        for tick in 0..5 * 4 {
            round(&mut leases, TURN / 4 * tick, 2, &mut held);
            (0..5).for_each(|worker| had_turn[worker] |= held[worker] > 0);
        }
        assert_eq!(had_turn, [true; 5]);
    }
}
