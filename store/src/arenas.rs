//! Allows for memory that the allocator keeps after it is freed.
//!
//! glibc gives each thread an arena of its own, and seldom shrinks one. So the process is as large as
//! the sum of what each thread has held at its most, however little is held now. That matters when
//! tasks park and a crowd of threads takes turns with the budget. Until the crowd has gone, a thread may
//! pass its own mark only if all the marks together stay within half of the budget.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A thread may always hold this share of the budget, or less in a crowd.
pub(crate) const LEAST_SHARE: usize = 128;
/// What all the busy threads may always hold is at most this share.
const CROWD_SHARE: usize = 32;

thread_local! {
    static OWN: RefCell<Option<Tenancy>> = const { RefCell::new(None) };
}

/// The arenas of one store's threads.
#[derive(Debug)]
pub(crate) struct Arenas {
    limit: usize,
    slots: usize,
    marks: AtomicUsize,
    /// How many living threads have a mark.
    marked: AtomicUsize,
    /// How much of `marks` is of threads that have ended. Their arenas outlast them, and no thread
    /// is sure to take them over, so it counts until the crowd has gone.
    vacant: AtomicUsize,
    /// How many threads are running tasks just now. If there are more than slots, some are parked.
    busy: AtomicUsize,
}

/// What one thread has allocated for blocks and buffers. Only that thread adds to it.
#[derive(Debug)]
pub(crate) struct Arena {
    all: Arc<Arenas>,
    held: AtomicUsize,
    /// The most that it has held, or 0 until that passes the least share.
    mark: AtomicUsize,
}

/// Makes a thread count as busy until it is dropped.
pub struct Busy<'a>(&'a Arenas);

/// Ends with its thread.
struct Tenancy(Arc<Arena>);

impl Arenas {
    pub(crate) fn new(limit: usize, slots: usize) -> Arc<Self> {
        let (marks, marked, vacant, busy) = Default::default();
        Arc::new(Self { limit, slots, marks, marked, vacant, busy })
    }

    pub(crate) fn of_this_thread(self: &Arc<Self>) -> Arc<Arena> {
        OWN.with_borrow_mut(|own| {
            own.take_if(|own| !Arc::ptr_eq(&own.0.all, self));
            let (held, mark) = Default::default();
            let new = || Arena { all: Arc::clone(self), held, mark };
            Arc::clone(&own.get_or_insert_with(|| Tenancy(Arc::new(new()))).0)
        })
    }

    pub(crate) fn busy(&self) -> Busy<'_> {
        self.busy.fetch_add(1, Relaxed);
        Busy(self)
    }

    /// How many tasks to allow for. One that starts alone is likely to get company.
    pub(crate) fn running(&self) -> usize {
        self.busy.load(Relaxed).max(2).min(self.slots)
    }

    /// What a thread may hold of `limit`, whatever the others do.
    pub(crate) fn least_share(&self, limit: usize) -> usize {
        let parked = self.busy.load(Relaxed).saturating_sub(self.slots);
        limit / LEAST_SHARE.max(CROWD_SHARE * parked)
    }

    /// Even a job that runs alone meets some spare threads, and should not spill for that.
    fn are_few(&self, threads: usize) -> bool {
        threads <= 2 * self.slots + 2
    }
}

impl Arena {
    pub(crate) fn has_room_for(&self, more: usize) -> bool {
        let Arenas { limit, slots, marks, marked, busy, .. } = &*self.all;
        let (wanted, mark) = (self.held.load(Relaxed) + more, self.mark.load(Relaxed));
        let marked = marked.load(Relaxed) + usize::from(mark == 0);
        wanted <= mark.max(self.all.least_share(*limit))
            || marked <= *slots
            || (busy.load(Relaxed) <= *slots && self.all.are_few(marked))
            || marks.load(Relaxed) + (wanted - mark) <= limit / 2
    }

    pub(crate) fn resize(&self, before: usize, after: usize) {
        self.held.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    /// Notes that what it holds now has really been allocated.
    pub(crate) fn raise_mark(&self) {
        let (held, mark) = (self.held.load(Relaxed), self.mark.load(Relaxed));
        if held > mark.max(self.all.least_share(self.all.limit)) {
            self.mark.store(held, Relaxed);
            self.all.marks.fetch_add(held - mark, Relaxed);
            self.all.marked.fetch_add(usize::from(mark == 0), Relaxed);
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let (all, mark) = (&self.0.all, self.0.mark.load(Relaxed));
        if mark == 0 {
            return;
        }
        all.vacant.fetch_add(mark, Relaxed);
        if all.are_few(all.marked.fetch_sub(1, Relaxed)) {
            all.marks.fetch_sub(all.vacant.swap(0, Relaxed), Relaxed);
        }
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    const LIMIT: usize = 1024;

    /// Starts a thread that has held `bytes`, and returns what ends it.
    fn thread_that_held(arenas: &Arc<Arenas>, bytes: usize) -> impl FnOnce() + use<> {
        let (arenas, (gate, at_gate)) = (Arc::clone(arenas), mpsc::sync_channel(0));
        let thread = thread::spawn(move || {
            let arena = arenas.of_this_thread();
            arena.resize(0, bytes);
            arena.raise_mark();
            (0..2).for_each(|_| gate.send(()).unwrap_or(()));
        });
        at_gate.recv().unwrap();
        move || {
            drop(at_gate);
            thread.join().unwrap();
        }
    }

    #[test]
    fn a_spare_thread_is_refused_only_while_a_task_is_parked() {
        let arenas = Arenas::new(LIMIT, 1);
        let (_first, _running) = (thread_that_held(&arenas, LIMIT), arenas.busy());
        assert!(arenas.of_this_thread().has_room_for(LIMIT));
        let _parked = arenas.busy();
        assert!(!arenas.of_this_thread().has_room_for(LIMIT / 8));
    }

    #[test]
    fn as_many_threads_as_slots_may_each_use_the_whole_budget() {
        let arenas = Arenas::new(LIMIT, 2);
        let _tasks = [arenas.busy(), arenas.busy(), arenas.busy()];
        let _first = thread_that_held(&arenas, LIMIT);
        assert!(arenas.of_this_thread().has_room_for(LIMIT));
    }

    #[test]
    fn an_ended_thread_counts_until_the_crowd_has_gone() {
        let arenas = Arenas::new(LIMIT, 1);
        let (own, _tasks) = (arenas.of_this_thread(), [arenas.busy(), arenas.busy()]);
        let end_large = thread_that_held(&arenas, LIMIT / 2);
        let mut end_small: Vec<_> = (0..4).map(|_| thread_that_held(&arenas, 16)).collect();
        end_large();
        assert!(!own.has_room_for(LIMIT / 4));
        end_small.pop().unwrap()();
        assert!(own.has_room_for(LIMIT / 4));
    }
}
