//! Allows for memory that the allocator keeps after it is freed.
//!
//! glibc gives each thread an arena of its own, and seldom shrinks one. So the process is as large as
//! the sum of what each thread has held at its most, however little is held now. That matters when
//! tasks park and many threads take turns with the budget. While they do, a thread may pass its own
//! mark only if all the marks together stay within half of the budget.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A thread may always hold this share of the budget.
const LEAST_SHARE: usize = 128;

thread_local! {
    static OWN: RefCell<Option<Tenancy>> = const { RefCell::new(None) };
}

/// The arenas of one store's threads.
#[derive(Debug)]
pub(crate) struct Arenas {
    limit: usize,
    slots: usize,
    marks: AtomicUsize,
    /// How many threads have a writer open just now. If there are more than slots, some are parked.
    busy: AtomicUsize,
}

/// What one thread has allocated for blocks and buffers. Only that thread adds to it.
#[derive(Debug)]
pub(crate) struct Arena {
    all: Arc<Arenas>,
    held: AtomicUsize,
    /// The most that it has held, or 0 until that passes the least share.
    mark: AtomicUsize,
    writers: AtomicUsize,
}

/// Makes a thread count as busy for as long as it is writing a block.
pub(crate) struct Writing(Arc<Arena>);

/// Ends with its thread, whose arena the next new thread takes over.
struct Tenancy(Arc<Arena>);

impl Arenas {
    pub(crate) fn new(limit: usize, slots: usize) -> Arc<Self> {
        Arc::new(Self { limit, slots, marks: 0.into(), busy: 0.into() })
    }

    pub(crate) fn of_this_thread(self: &Arc<Self>) -> Arc<Arena> {
        OWN.with_borrow_mut(|own| {
            own.take_if(|own| !Arc::ptr_eq(&own.0.all, self));
            let (held, mark, writers) = Default::default();
            let new = || Arena { all: Arc::clone(self), held, mark, writers };
            Arc::clone(&own.get_or_insert_with(|| Tenancy(Arc::new(new()))).0)
        })
    }
}

impl Arena {
    pub(crate) fn has_room_for(&self, more: usize) -> bool {
        let Arenas { limit, slots, marks, busy } = &*self.all;
        let (wanted, mark) = (self.held.load(Relaxed) + more, self.mark.load(Relaxed));
        let threads = busy.load(Relaxed) + usize::from(self.writers.load(Relaxed) == 0);
        wanted <= mark.max(limit / LEAST_SHARE)
            || threads <= *slots
            || marks.load(Relaxed) + (wanted - mark) <= limit / 2
    }

    pub(crate) fn resize(&self, before: usize, after: usize) {
        self.held.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    pub(crate) fn begin_writing(self: Arc<Self>) -> Writing {
        if self.writers.fetch_add(1, Relaxed) == 0 {
            self.all.busy.fetch_add(1, Relaxed);
        }
        Writing(self)
    }

    /// Notes that what it holds now has really been allocated.
    pub(crate) fn raise_mark(&self) {
        let (held, mark) = (self.held.load(Relaxed), self.mark.load(Relaxed));
        if held > mark.max(self.all.limit / LEAST_SHARE) {
            self.mark.store(held, Relaxed);
            self.all.marks.fetch_add(held - mark, Relaxed);
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.0.all.marks.fetch_sub(self.0.mark.load(Relaxed), Relaxed);
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if self.0.writers.fetch_sub(1, Relaxed) == 1 {
            self.0.all.busy.fetch_sub(1, Relaxed);
        }
    }
}
