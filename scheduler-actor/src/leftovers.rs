//! Threads that go on after their job has ended, and how many of them a pool or an engine may have.
//!
//! Nothing can take a thread from the user's code, so the only bound is to start no more jobs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{Failure, FailureKind, JobId, Node, RunId};

use crate::backend::Launch;
use crate::{JobLabel, Map, Time};

/// A leftover thread is stuck once it has gone on for this long.
pub const STUCK_AFTER: Duration = Duration::from_secs(2);
/// However many threads this many pools have left over, other pools go on.
const POOLS_BORNE: usize = 64;
/// More pools than that are borne while they have left fewer threads than this for each slot.
const THREADS_BORNE_PER_SLOT: usize = 256;

/// Names a leftover thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftoverId {
    /// That of a run.
    Run(RunId),
    /// Any other, by a number that its reporter chose.
    Helper(u64),
}

/// A thread that still works for a job that no longer needs it.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// The job.
    pub job: JobId,
    /// What the user knows the job by.
    pub label: JobLabel,
    /// The pool that it counts against.
    pub pool: Arc<str>,
    /// What it is in the middle of.
    pub activity: Activity,
    /// When it ceased to be needed.
    pub since: Time,
}

/// What a leftover thread is in the middle of.
#[derive(Clone, Debug)]
pub enum Activity {
    /// One of a run's tasks, which computes this dataset.
    Task(Arc<Launch>, Arc<Node>),
    /// Work outside a task, such as `the merge`.
    Helper(&'static str, Arc<dyn Demote>),
}

/// A thread outside any run, which can be told what [`Signal::Demote`](crate::backend::Signal) tells a run.
pub trait Demote: Debug + Send + Sync {
    /// Lets every other thread go first. Never blocks.
    fn demote(&self);
}

/// A set of leftover threads, counted by pool.
#[derive(Debug, Default)]
pub struct Leftovers {
    threads: BTreeMap<LeftoverId, Arc<Leftover>>,
    by_pool: Map<Arc<str>, usize>,
    slots: usize,
}

/// A change to a set of [`Leftovers`].
#[derive(Clone, Debug)]
pub enum LeftoverChange {
    /// A thread joins it.
    Added(LeftoverId, Arc<Leftover>),
    /// A thread has returned.
    Removed(LeftoverId),
    /// The engine now has this many slots, on which the limits depend.
    Slots(usize),
}

impl Leftovers {
    /// How many of them fill a pool. Two jobs that had every slot do not quite.
    pub fn pool_fill(slots: usize) -> usize {
        2 * slots + 4
    }

    /// Makes a change.
    pub fn apply(&mut self, change: LeftoverChange) {
        match change {
            LeftoverChange::Added(id, thread) => {
                *self.by_pool.entry(Arc::clone(&thread.pool)).or_default() += 1;
                self.threads.insert(id, thread);
            }
            LeftoverChange::Removed(id) => {
                let Some(thread) = self.threads.remove(&id) else {
                    return;
                };
                match self.by_pool.get_mut(&thread.pool) {
                    Some(count @ 2..) => *count -= 1,
                    _ => drop(self.by_pool.remove(&thread.pool)),
                }
            }
            LeftoverChange::Slots(slots) => self.slots = slots,
        }
    }

    /// Its threads.
    pub fn threads(&self) -> impl Iterator<Item = &Arc<Leftover>> {
        self.threads.values()
    }

    pub(crate) fn get(&self, id: LeftoverId) -> Option<&Arc<Leftover>> {
        self.threads.get(&id)
    }

    /// Whether there are too many for another job of this pool to start.
    pub(crate) fn bars(&self, pool: &str) -> bool {
        self.fill_pool(pool) || self.fill_engine()
    }

    /// Why a job of this pool is refused, if these are the stuck threads and they bar it.
    pub fn refusal(&self, pool: &str) -> Option<Failure> {
        let (who, count, example) = if self.fill_pool(pool) {
            let own = self.threads().find(|thread| *thread.pool == *pool)?;
            (format!("the pool {pool:?}"), self.by_pool[pool], own)
        } else if self.fill_engine() {
            ("the engine".to_owned(), self.threads.len(), self.threads().next()?)
        } else {
            return None;
        };
        let JobLabel { action, location, .. } = example.label;
        let message = format!(
            "{who} has {count} threads stuck in jobs that have ended, such as the {action} at {}:{}, \
             and takes no job until they return; give blocking calls timeouts of their own. \
             `Engine::status` lists the stuck threads",
            location.file(),
            location.line(),
        );
        Some(Failure::new(FailureKind::Overloaded, message))
    }

    fn fill_pool(&self, pool: &str) -> bool {
        self.by_pool.get(pool).is_some_and(|count| *count >= Self::pool_fill(self.slots))
    }

    fn fill_engine(&self) -> bool {
        self.by_pool.len() > POOLS_BORNE
            && self.threads.len() >= THREADS_BORNE_PER_SLOT * self.slots
    }
}
