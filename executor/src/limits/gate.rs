//! One limit in one process: it lets calls through, and on a cluster leases its share from the driver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::{Mutex, MutexGuard};
use tindra_lineage::JobId;
use tokio::sync::oneshot;

use super::Quota;
use super::pace::Pace;
use super::queue::{Asker, Queue, Scarce};
use crate::remote::{LeaseRequest, Uplink};
use crate::{Calls, ThreadPool};

/// How often a lease is renewed, and the longest that a gate's threads sleep.
const RENEWAL: Duration = Duration::from_millis(20);

pub(super) struct Gate {
    state: Mutex<State>,
    threads: ThreadPool,
    uplink: Option<Arc<Uplink>>,
}

struct State {
    quota: Quota,
    /// How many calls this process may have in flight. It has the same part of the rate.
    places: usize,
    pace: Pace,
    queue: Queue<oneshot::Sender<Permit>>,
    /// How many tasks of each job have joined.
    callers: BTreeMap<JobId, usize>,
    /// Whether a call has been asked for since the lease was last renewed.
    was_asked: bool,
    has_pacer: bool,
    has_lease: bool,
}

/// A call's place in flight, which it gives up on drop.
pub struct Permit {
    gate: Arc<Gate>,
    pool: Arc<str>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.queue.on_ended(&self.pool);
        self.gate.let_through(state);
    }
}

impl State {
    fn set_places(&mut self, places: usize) {
        let part = places as f64 / self.quota.concurrency as f64;
        self.places = places;
        self.pace.set_rate(Instant::now(), self.quota.per_second.map(|rate| rate * part));
    }

    fn has_place(&self) -> bool {
        self.queue.waiting() > 0 && self.queue.in_flight() < self.places
    }

    fn wait_for_pace(&mut self) -> Duration {
        self.quota.per_second.map_or(Duration::ZERO, |_| self.pace.wait(Instant::now()))
    }
}

impl Gate {
    pub(super) fn new(
        quota: &Quota,
        threads: &ThreadPool,
        uplink: Option<Arc<Uplink>>,
    ) -> Arc<Self> {
        // If every worker began with a call in hand, they would pass the rate together.
        let (places, credit) = if uplink.is_some() { (0, 0.0) } else { (quota.concurrency, 1.0) };
        let mut state = State {
            quota: quota.clone(),
            places,
            pace: Pace::new(Instant::now(), credit),
            queue: Queue::new(),
            callers: BTreeMap::new(),
            was_asked: false,
            has_pacer: false,
            has_lease: false,
        };
        state.set_places(places);
        Arc::new(Self { state: Mutex::new(state), threads: threads.clone(), uplink })
    }

    pub(super) fn set_quota(self: &Arc<Self>, quota: &Quota) {
        let mut state = self.state.lock();
        if state.quota != *quota {
            state.quota = quota.clone();
            let leased = self.uplink.as_ref().map(|_| state.places.min(quota.concurrency));
            state.set_places(leased.unwrap_or(quota.concurrency));
            self.let_through(state);
        }
    }

    pub(super) fn count_caller(&self, job: JobId, by: isize) {
        let callers = &mut self.state.lock().callers;
        let tasks = callers.remove(&job).unwrap_or(0).saturating_add_signed(by);
        callers.extend((tasks > 0).then_some((job, tasks)));
    }

    pub(super) fn calls(&self) -> Calls {
        let State { quota, queue, callers, .. } = &*self.state.lock();
        Calls {
            quota: quota.clone(),
            in_flight: queue.in_flight(),
            waiting: queue.waiting(),
            jobs: callers.keys().copied().collect(),
        }
    }

    /// Whether a new gate in its place would let a call through sooner.
    pub(super) fn remembers_calls(&self) -> bool {
        self.uplink.is_none() && !self.state.lock().wait_for_pace().is_zero()
    }

    pub(super) fn ask(self: &Arc<Self>, asker: &Asker) -> oneshot::Receiver<Permit> {
        let (sender, permit) = oneshot::channel();
        let mut state = self.state.lock();
        state.queue.push(asker, sender);
        state.was_asked = true;
        let uplink = self.uplink.as_ref().filter(|_| !mem::replace(&mut state.has_lease, true));
        self.let_through(state);
        if let Some(uplink) = uplink {
            let (this, uplink) = (Arc::clone(self), Arc::clone(uplink));
            self.threads.spawn(move || this.keep_lease(&uplink));
        }
        permit
    }

    pub(super) fn withdraw(&self, asker: &Asker) {
        self.state.lock().queue.retain(&asker.pool, |sender| !sender.is_closed());
    }

    fn let_through(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let mut admitted = Vec::new();
        while state.has_place() && state.wait_for_pace().is_zero() {
            let is_last = state.queue.in_flight() + 1 == state.places;
            let scarce = match is_last || state.quota.per_second.is_none() {
                true => Scarce::Places,
                false => Scarce::Starts,
            };
            let (pool, sender) = state.queue.pop(scarce).expect("a call is waiting");
            if sender.is_closed() {
                state.queue.on_ended(&pool);
                continue;
            }
            state.pace.spend();
            admitted.push((sender, Permit { gate: Arc::clone(self), pool }));
        }
        let needs_pacer = state.has_place() && !mem::replace(&mut state.has_pacer, true);
        // A permit that nobody takes is dropped, which needs the lock.
        drop(state);
        admitted.into_iter().for_each(|(sender, permit)| drop(sender.send(permit)));
        if needs_pacer {
            let this = Arc::clone(self);
            self.threads.spawn(move || this.keep_pace());
        }
    }

    /// Lets calls through as they fall due, for as long as only the rate holds them up.
    fn keep_pace(self: &Arc<Self>) {
        loop {
            let mut state = self.state.lock();
            state.has_pacer = state.has_place();
            if !state.has_pacer {
                return;
            }
            let wait = state.wait_for_pace().min(RENEWAL);
            MutexGuard::unlocked(&mut state, || thread::sleep(wait));
            self.let_through(state);
        }
    }

    /// Renews the lease until the driver has heard that nothing is held.
    fn keep_lease(self: &Arc<Self>, uplink: &Uplink) {
        loop {
            let mut state = self.state.lock();
            let is_wanted = mem::take(&mut state.was_asked) || state.queue.waiting() > 0;
            if !is_wanted {
                state.set_places(0);
            }
            let Quota { name, concurrency, .. } = state.quota.clone();
            let held = state.places.max(state.queue.in_flight());
            let request = LeaseRequest { name, concurrency, held, is_wanted };
            // If the driver is gone, every task here is about to be killed.
            let Ok(places) = MutexGuard::unlocked(&mut state, || uplink.lease(request)) else {
                return;
            };
            state.set_places(places);
            if held == 0 && !is_wanted && !state.was_asked {
                state.has_lease = false;
                return;
            }
            self.let_through(state);
            thread::sleep(RENEWAL);
        }
    }
}
