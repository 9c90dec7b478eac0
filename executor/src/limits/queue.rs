//! Whose call goes next. Pools share by weight, and the jobs of one pool take turns.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tindra_lineage::JobId;

/// What one call of a pool of weight 1 adds to its tag.
const CALL_COST: u64 = 1 << 20;

pub(super) struct Asker {
    pub(super) pool: Arc<str>,
    pub(super) weight: u32,
    pub(super) job: JobId,
}

/// What there is too little of, and so is to be shared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scarce {
    /// Room in flight. Sharing the starts would leave it all to the pool with the slowest calls.
    Places,
    Starts,
}

/// The calls that wait, each as a `W`, and a count of those in flight.
pub(super) struct Queue<W> {
    pools: BTreeMap<Arc<str>, PoolCalls<W>>,
    /// The tag of the latest call to begin.
    clock: u64,
    waiting: usize,
    in_flight: usize,
}

struct PoolCalls<W> {
    cost: u64,
    /// When its next call is due, by the queue's clock.
    tag: u64,
    in_flight: u64,
    jobs: VecDeque<(JobId, VecDeque<W>)>,
}

impl<W> Queue<W> {
    pub(super) fn new() -> Self {
        Self { pools: BTreeMap::new(), clock: 0, waiting: 0, in_flight: 0 }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn push(&mut self, asker: &Asker, call: W) {
        let new = || PoolCalls { cost: 0, tag: 0, in_flight: 0, jobs: VecDeque::new() };
        let pool = self.pools.entry(Arc::clone(&asker.pool)).or_insert_with(new);
        pool.cost = CALL_COST / u64::from(asker.weight.max(1));
        if pool.jobs.is_empty() {
            pool.tag = pool.tag.max(self.clock + pool.cost);
        }
        match pool.jobs.iter_mut().find(|(job, _)| *job == asker.job) {
            Some((_, calls)) => calls.push_back(call),
            None => pool.jobs.push_back((asker.job, [call].into())),
        }
        self.waiting += 1;
    }

    /// Takes the call whose turn it is. It is in flight until its pool is given to `on_ended`.
    pub(super) fn pop(&mut self, scarce: Scarce) -> Option<(Arc<str>, W)> {
        let claim = |pool: &PoolCalls<W>| match scarce {
            Scarce::Places => (pool.in_flight * pool.cost, pool.tag),
            Scarce::Starts => (0, pool.tag),
        };
        let wanting = self.pools.iter_mut().filter(|(_, pool)| !pool.jobs.is_empty());
        let (name, pool) = wanting.min_by_key(|(_, pool)| claim(pool))?;
        let (job, mut calls) = pool.jobs.pop_front()?;
        let call = calls.pop_front().expect("a job is queued only with a call");
        if !calls.is_empty() {
            pool.jobs.push_back((job, calls));
        }
        self.clock = self.clock.max(pool.tag);
        pool.tag = self.clock + pool.cost;
        pool.in_flight += 1;
        self.in_flight += 1;
        self.waiting -= 1;
        Some((Arc::clone(name), call))
    }

    pub(super) fn on_ended(&mut self, pool: &str) {
        self.pools.get_mut(pool).expect("a pool is kept while it has calls").in_flight -= 1;
        self.in_flight -= 1;
        self.forget_if_idle(pool);
    }

    /// Drops those of a pool's waiting calls for which `keep` does not hold.
    pub(super) fn retain(&mut self, name: &str, keep: impl Fn(&W) -> bool) {
        let Some(pool) = self.pools.get_mut(name) else {
            return;
        };
        pool.jobs.retain_mut(|(_, calls)| {
            self.waiting -= calls.len();
            calls.retain(&keep);
            self.waiting += calls.len();
            !calls.is_empty()
        });
        self.forget_if_idle(name);
    }

    fn forget_if_idle(&mut self, name: &str) {
        let pool = &self.pools[name];
        if pool.in_flight == 0 && pool.jobs.is_empty() {
            self.pools.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(askers: &[(&str, u32, u64)]) -> Queue<u64> {
        let mut queue = Queue::new();
        for &(pool, weight, job) in askers {
            let asker = Asker { pool: pool.into(), weight, job: JobId(job) };
            (0..1000).for_each(|_| queue.push(&asker, job));
        }
        queue
    }

    /// How many of the next 400 calls are of each job, if each ends at once.
    fn starts(queue: &mut Queue<u64>, scarce: Scarce) -> [u32; 3] {
        let mut starts = [0; 3];
        for _ in 0..400 {
            let (pool, job) = queue.pop(scarce).unwrap();
            queue.on_ended(&pool);
            starts[job as usize] += 1;
        }
        starts
    }

    #[test]
    fn starts_go_to_pools_by_weight_and_to_their_jobs_in_turn() {
        let mut queue = queue_of(&[("a", 1, 0), ("a", 1, 1), ("b", 3, 2)]);
        assert_eq!(starts(&mut queue, Scarce::Starts), [50, 50, 300]);
    }

    #[test]
    fn a_single_place_is_shared_by_weight_too() {
        let mut queue = queue_of(&[("a", 1, 0), ("a", 1, 1), ("b", 3, 2)]);
        assert_eq!(starts(&mut queue, Scarce::Places), [50, 50, 300]);
    }

    #[test]
    fn a_pool_with_slow_calls_gets_only_its_share_of_the_places() {
        let mut queue = queue_of(&[("slow", 1, 0), ("quick", 3, 1)]);
        let mut slow_calls = 0;
        for _ in 0..500 {
            while queue.in_flight() < 8 {
                slow_calls += u32::from(queue.pop(Scarce::Places).unwrap().1 == 0);
            }
            queue.on_ended("quick");
        }
        assert_eq!(slow_calls, 2);
    }

    #[test]
    fn a_pool_that_asks_for_one_call_at_a_time_does_not_always_go_first() {
        let (mut queue, mut turns) = (queue_of(&[("many", 1, 0)]), 0);
        let single = Asker { pool: "single".into(), weight: 1, job: JobId(1) };
        queue.push(&single, 1);
        for _ in 0..100 {
            let (pool, job) = queue.pop(Scarce::Starts).unwrap();
            queue.on_ended(&pool);
            if job == 1 {
                turns += 1;
                queue.push(&single, 1);
            }
        }
        assert_eq!(turns, 50);
    }
}
