//! Work that belongs to a pool but is no task. Each pool has a lane of its own for it, so work
//! that is slow or blocks delays only its own pool, and takes only a few threads.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tindra_lineage::{Cause, Failure, FailureKind, UserError};

use crate::ThreadPool;
use crate::threads::guarded;

type Work = Box<dyn FnOnce() + Send>;

/// A lane for each pool that has work of one kind.
pub(crate) struct Lanes {
    threads: ThreadPool,
    /// How many threads one lane may have.
    width: usize,
    traffic: Mutex<HashMap<Arc<str>, Traffic>>,
}

#[derive(Default)]
struct Traffic {
    threads: usize,
    waiting: VecDeque<Work>,
}

/// One pool's lane. Cheap to clone.
#[derive(Clone)]
pub struct Lane {
    lanes: Arc<Lanes>,
    pool: Arc<str>,
}

impl Lanes {
    pub(crate) fn new(threads: &ThreadPool, width: usize) -> Arc<Self> {
        Arc::new(Self { threads: threads.clone(), width, traffic: Mutex::default() })
    }

    pub(crate) fn of(self: &Arc<Self>, pool: &Arc<str>) -> Lane {
        Lane { lanes: Arc::clone(self), pool: Arc::clone(pool) }
    }
}

impl Lane {
    /// Runs `work` once the lane has room. Never blocks. A panic in it is logged.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let mut all = self.lanes.traffic.lock();
        let traffic = all.entry(Arc::clone(&self.pool)).or_default();
        if traffic.threads == self.lanes.width {
            return traffic.waiting.push_back(Box::new(work));
        }
        traffic.threads += 1;
        drop(all);
        let this = self.clone();
        self.lanes.threads.spawn(move || {
            guarded(work);
            while let Some(work) = this.next_or_leave() {
                guarded(work);
            }
        });
    }

    /// A failure whose source is an error of the user's, whose destructor runs in this lane.
    pub fn failure(&self, kind: FailureKind, message: String, error: UserError) -> Failure {
        let this = self.clone();
        let cause = Cause::new(error, move |error| this.spawn(|| drop(error)));
        Failure { cause: Some(cause), ..Failure::new(kind, message) }
    }

    fn next_or_leave(&self) -> Option<Work> {
        let mut all = self.lanes.traffic.lock();
        let traffic = all.get_mut(&self.pool).expect("a lane is kept while it has a thread");
        let next = traffic.waiting.pop_front();
        traffic.threads -= usize::from(next.is_none());
        if traffic.threads == 0 {
            all.remove(&self.pool);
        }
        next
    }
}
