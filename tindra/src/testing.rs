//! Fault injection, to test that your jobs survive what they should.
//!
//! ```
//! let engine = tindra::Engine::builder().max_attempts(2).build()?;
//! engine.faults().fail_tasks(|task| task.partition() == 1 && task.attempt() == 0);
//! assert_eq!(engine.range(0..10, 2).sum().wait()?, 45);
//! # Ok::<(), tindra::Error>(())
//! ```

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use tindra_scheduler_actor::backend::{Assignment, StageAttempt};
use tindra_scheduler_actor::dag;

use crate::context::Core;
use crate::durable::StateDir;
use crate::{Dataset, Engine, JobId, ShuffleId, StageId};

/// Injects faults into one engine. Every method may be called while jobs run, from a task too.
#[derive(Clone)]
pub struct Faults(Weak<Core>);

/// A task that [`Faults::fail_tasks`] could fail.
#[derive(Debug)]
pub struct TaskInfo<'a> {
    stage: &'a StageAttempt,
    assignment: Assignment,
}

impl Engine {
    /// Returns a handle that injects faults. It does not keep the engine running.
    pub fn faults(&self) -> Faults {
        Faults(Arc::downgrade(self.core()))
    }
}

impl Faults {
    /// Fails each task for which `rule` holds, from now on. Replaces any earlier rule.
    ///
    /// The task first does all its work, as one does whose worker dies just before reporting.
    pub fn fail_tasks(&self, rule: impl Fn(&TaskInfo<'_>) -> bool + Send + Sync + 'static) {
        self.with_core(|core| {
            core.backend.set_fault_rule(Arc::new(move |stage, assignment| {
                rule(&TaskInfo { stage, assignment })
            }))
        });
    }

    /// Drops all of a shuffle's output, and tells the scheduler.
    pub fn drop_shuffle(&self, shuffle: ShuffleId) {
        self.with_core(|core| {
            core.post(dag::Event::ShuffleLost(tindra_lineage::ShuffleId(shuffle.0)))
        });
    }

    /// Deletes what one map partition wrote for a shuffle. Only a task that reads it finds out.
    pub fn lose_output(&self, shuffle: ShuffleId, map_partition: usize) {
        if let Ok(partition) = map_partition.try_into() {
            self.with_core(|core| {
                core.backend.lose_output(
                    &core.executor,
                    tindra_lineage::ShuffleId(shuffle.0),
                    partition,
                )
            });
        }
    }

    /// The shuffles that the last stage of `dataset` reads, oldest first.
    pub fn shuffles_read_by<T, P>(&self, dataset: &Dataset<T, P>) -> Vec<ShuffleId> {
        dataset.meta.node.shuffles_read(|_| false).into_iter().map(ShuffleId::from).collect()
    }

    /// Loses a worker, with its running tasks, shuffle output and cached partitions, and starts
    /// another. On threads there is only one. On Ray this does nothing: kill a node.
    pub fn lose_worker(&self) {
        self.with_core(|core| core.backend.lose_worker(&core.executor));
    }

    fn with_core(&self, inject: impl FnOnce(&Core)) {
        if let Some(core) = self.0.upgrade() {
            inject(&core);
        }
    }
}

impl StateDir {
    /// Calls `hook` before each write to the folder that is meant to last: a sync, a commit or a removal.
    ///
    /// It is given the files that have not been synced. To play a power cut, it can empty those and
    /// abort the process. If it returns an error, so does the write, as on a full disk.
    pub fn before_each_write(
        mut self,
        hook: impl Fn(&[PathBuf]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.before_write = Some(Arc::new(hook));
        self
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faults").finish_non_exhaustive()
    }
}

impl TaskInfo<'_> {
    /// The oldest job that it works for.
    pub fn job(&self) -> JobId {
        self.stage.job.into()
    }

    /// Its stage.
    pub fn stage(&self) -> StageId {
        self.stage.stage.into()
    }

    /// Which attempt at its stage it belongs to, from 0.
    pub fn stage_attempt(&self) -> u32 {
        self.stage.number
    }

    /// The shuffle that it writes. `None` in a result stage.
    pub fn writes(&self) -> Option<ShuffleId> {
        self.stage.writes.map(ShuffleId::from)
    }

    /// Its partition.
    pub fn partition(&self) -> usize {
        self.assignment.partition as usize
    }

    /// How often it has been begun before, within its stage attempt.
    pub fn attempt(&self) -> u32 {
        self.assignment.attempt
    }
}
