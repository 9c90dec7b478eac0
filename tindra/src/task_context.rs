//! What user code may know of the task that it runs in.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use tindra_executor::Task;
use tindra_lineage::Node;
use tindra_scheduler_actor::backend::Share;

use crate::{StageId, TaskId};

/// What a closure may know of the task that runs it, such as which partition it is computing. Cheap to clone.
///
/// Operators that work on whole partitions, such as [`map_partitions`](crate::Dataset::map_partitions), pass one in.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let numbers = engine.range(0..4, 2);
/// let tagged = numbers.map_partitions(|task, numbers| numbers.map(move |n| (task.partition(), n)));
/// assert_eq!(tagged.collect().wait()?, [(0, 0), (0, 1), (1, 2), (1, 3)]);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone)]
pub struct TaskContext(Rc<Inner>);

struct Inner {
    task: Task,
    node: Arc<Node>,
    /// Lives while the action can run again, if this is an action's context.
    action: Option<Arc<()>>,
    partition: usize,
    updates: RefCell<Vec<Box<dyn Update>>>,
}

/// What an operator has added to one accumulator in one partition.
pub(crate) trait Update: Any {
    /// Hands it over. `whole` says that the operator saw all of its partition.
    fn publish(self: Box<Self>, context: &TaskContext, whole: bool);
}

impl TaskContext {
    /// The context of the operator that made `node`.
    pub(crate) fn new(task: &Task, node: &Arc<Node>, partition: usize) -> Self {
        Self::owned_by(None, task, node, partition)
    }

    pub(crate) fn owned_by(
        action: Option<Arc<()>>,
        task: &Task,
        node: &Arc<Node>,
        partition: usize,
    ) -> Self {
        Self(Rc::new(Inner {
            task: task.clone(),
            node: Arc::clone(node),
            action,
            partition,
            updates: RefCell::default(),
        }))
    }

    /// Which of this operator's partitions is being computed.
    ///
    /// In a [durable](crate::durable) job, asking this, or for a count or an id, ties the task's output
    /// to all the input: it is computed again when any file changes.
    pub fn partition(&self) -> usize {
        self.0.node.set_position_read();
        self.0.partition
    }

    /// How many partitions this operator has.
    pub fn partitions(&self) -> usize {
        self.0.node.set_position_read();
        self.0.node.partitions()
    }

    /// The task's id, which no other attempt shares.
    pub fn task(&self) -> TaskId {
        self.0.node.set_position_read();
        self.0.task.id().into()
    }

    /// The stage that the task belongs to.
    pub fn stage(&self) -> StageId {
        self.0.node.set_position_read();
        self.0.task.stage().stage.into()
    }

    /// How often this task has been begun before: 0 on the first try. The count starts again if its whole stage is run
    /// again.
    pub fn attempt(&self) -> u32 {
        self.0.task.assignment().attempt
    }

    /// Whether the task has been cancelled or has failed, so that its work will be thrown away.
    ///
    /// The engine checks this between records, and ends the task's input early. Call it in any long loop of your own.
    /// The call may block: if another job has had less than its share of the CPU, this task pauses here and hands over
    /// its core.
    ///
    /// ```
    /// # use tindra::ErrorKind;
    /// # use std::time::Duration;
    /// # let engine = tindra::Engine::new()?;
    /// let endless = engine.range(0..1, 1).for_each_partition(|task, _| {
    ///     while !task.is_cancelled() { /* a step of some long work */ }
    ///     Ok(())
    /// });
    /// let error = endless.timeout(Duration::from_millis(10)).wait().unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::TimedOut);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.task.should_stop()
    }

    /// Asks for the right to make this partition's side effects final. Blocks for the answer.
    ///
    /// A partition may be computed by several attempts, even at once. Only one at a time has the right, and keeps it
    /// unless it fails. A later job that computes the partition again, as a sort does after its sample, gets the right
    /// anew. For output that appears exactly once, use [`write_to`](crate::Dataset::write_to).
    ///
    /// It is refused if another attempt has it, or if the input was cut short. Then return without committing: the task
    /// ends, and does not use up one of its attempts.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (sender, published) = std::sync::mpsc::channel();
    /// let job = engine.range(0..5, 1).for_each_partition(move |task, numbers| {
    ///     let sum: u64 = numbers.sum(); // too small, if the task has been cancelled meanwhile
    ///     if task.claim_commit() { Ok(sender.send(sum)?) } else { Ok(()) }
    /// });
    /// job.wait()?;
    /// assert_eq!(published.try_recv(), Ok(10));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[must_use]
    pub fn claim_commit(&self) -> bool {
        self.0.task.claim_commit()
    }

    pub(crate) fn inner_task(&self) -> &Task {
        &self.0.task
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.0.node
    }

    /// The part of its partition that this operator sees, unless that is all of it.
    pub(crate) fn share(&self) -> Option<Share> {
        // The operators between the divider and the stage's end are the only newer ones in the task.
        self.0.task.share().filter(|share| share.divider <= self.0.node.id())
    }

    /// The id of the operator or action with its partition, and a reference that lives while it can run again.
    pub(crate) fn owner(&self) -> ((u64, usize), Weak<dyn Send + Sync>) {
        let Inner { task, node, action, partition, .. } = &*self.0;
        match action {
            // An action shares its dataset's node, so it goes by the id of its code.
            Some(life) => ((task.stage().code.0, *partition), Arc::<()>::downgrade(life)),
            None => ((node.id().0, *partition), Arc::<Node>::downgrade(node)),
        }
    }

    /// Changes the pending update for which `is_it` holds, making it first if need be.
    pub(crate) fn update<U: Update>(
        &self,
        is_it: impl Fn(&U) -> bool,
        make: impl FnOnce() -> U,
        change: impl FnOnce(&mut U),
    ) {
        let mut updates = self.0.updates.borrow_mut();
        if updates.is_empty() {
            // An operator such as `take` may never read this one to its end.
            let this = self.clone();
            self.0.task.on_success(move |_| this.publish_updates(false));
        }
        let mut pending = updates
            .iter_mut()
            .filter_map(|update| (&mut **update as &mut dyn Any).downcast_mut::<U>());
        match pending.find(|update| is_it(update)) {
            Some(update) => change(update),
            None => {
                let mut update = make();
                change(&mut update);
                updates.push(Box::new(update));
            }
        }
    }

    /// The operator has finished its partition. Its updates count from now, whatever becomes of
    /// the task, because a cache may keep the partition from ever being computed again.
    pub(crate) fn finish(&self) {
        self.publish_updates(true);
    }

    fn publish_updates(&self, whole: bool) {
        if !self.0.task.is_stopped() {
            self.0.updates.take().into_iter().for_each(|update| update.publish(self, whole));
        }
    }
}

impl fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskContext")
            .field("task", &self.task())
            .field("partition", &self.partition())
            .finish_non_exhaustive()
    }
}
