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
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.faults().fail_tasks(|_| true);
    /// assert_eq!(engine.range(0..10, 2).sum().wait().unwrap_err().kind(), tindra::ErrorKind::TaskFailed);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn faults(&self) -> Faults {
        Faults(Arc::downgrade(self.core()))
    }
}

impl Faults {
    /// Fails each task for which `rule` holds, from now on. Replaces any earlier rule.
    ///
    /// The task first does all its work, as one does whose worker dies just before reporting.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// engine.faults().fail_tasks(|task| task.partition() == 1);
    /// assert_eq!(engine.range(0..10, 2).sum().wait().unwrap_err().partition(), Some(1));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn fail_tasks(&self, rule: impl Fn(&TaskInfo<'_>) -> bool + Send + Sync + 'static) {
        self.with_core(|core| {
            core.backend.set_fault_rule(Arc::new(move |stage, assignment| {
                rule(&TaskInfo { stage, assignment })
            }))
        });
    }

    /// Deletes all the records that a shuffle holds, and tells the scheduler. The stage that wrote them runs again
    /// when they are next needed.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).repartition(2);
    /// numbers.count().wait()?;
    /// engine.faults().drop_shuffle(engine.faults().shuffles_read_by(&numbers)[0]);
    /// assert_eq!(numbers.count().wait()?, 10);
    /// assert_eq!(engine.status().jobs()[1].stages_skipped(), 0); // it would have skipped the first stage
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn drop_shuffle(&self, shuffle: ShuffleId) {
        self.with_core(|core| {
            core.post(dag::Event::ShuffleLost(tindra_lineage::ShuffleId(shuffle.0)))
        });
    }

    /// Deletes what one partition of a shuffle's input has written to it, without telling the scheduler. A task that
    /// reads it then fails, and it is computed again.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).repartition(2);
    /// numbers.count().wait()?;
    /// engine.faults().lose_output(engine.faults().shuffles_read_by(&numbers)[0], 1);
    /// assert_eq!(numbers.count().wait()?, 10);
    /// assert!(engine.status().totals().tasks_failed() > 0);
    /// # Ok::<(), tindra::Error>(())
    /// ```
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
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2);
    /// assert!(engine.faults().shuffles_read_by(&numbers).is_empty());
    /// assert_eq!(engine.faults().shuffles_read_by(&numbers.repartition(2)).len(), 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn shuffles_read_by<T, P>(&self, dataset: &Dataset<T, P>) -> Vec<ShuffleId> {
        dataset.meta.node.shuffles_read(|_| false).into_iter().map(ShuffleId::from).collect()
    }

    /// Loses a worker, with its running tasks, shuffle output and cached partitions, and starts
    /// another. On threads there is only one. On Ray this does nothing: kill a node.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let numbers = engine.range(0..10, 2).repartition(2);
    /// numbers.count().wait()?;
    /// engine.faults().lose_worker();
    /// assert_eq!(numbers.count().wait()?, 10); // computed again from the start
    /// # Ok::<(), tindra::Error>(())
    /// ```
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
    ///
    /// ```
    /// # use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    /// # use tindra::durable::StateDir;
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// static IS_FULL: AtomicBool = AtomicBool::new(false);
    /// let state = StateDir::new("state").before_each_write(|_unsynced| match IS_FULL.load(SeqCst) {
    ///     true => Err(std::io::ErrorKind::StorageFull.into()),
    ///     false => Ok(()),
    /// });
    /// let engine = Engine::builder().state_dir(state, Plans::new().queued("total", total)).build()?;
    /// IS_FULL.store(true, SeqCst);
    /// assert_eq!(engine.enqueue("order 7", total, 10).wait().unwrap_err().kind(), tindra::ErrorKind::Io);
    /// # Ok::<(), tindra::Error>(())
    /// ```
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

    /// The shuffle that it writes. `None` in a job's last stage, which gives the result.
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
