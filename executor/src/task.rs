//! A running task, as its operators see it.
//!
//! A task ends early by *latching*: a failure or a kill raises a flag, every source then ends, and
//! whatever the operators made of the truncated input is thrown away. So user code cannot swallow
//! a read failure, and cancelling needs no unwinding.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;
use std::{iter, thread};

use bytes::Bytes;
use tindra_lineage::{DatasetId, Failure, FailureKind, ShuffleId, TaskId, UserError};
use tindra_scheduler_actor::backend::{
    Assignment, CachedBlock, Counters, FIRST_TURN, FetchFailure, Gauge, Launch, Load, MapOutputs,
    Phase, RunNews, Share, StageAttempt, TaskNotes, TaskOutcome, TaskReport,
};
use tindra_store::{Account, BlockError, Client, Cursor, Destination, Record, Reservation, Store};

use crate::remote::{Attachment, EndpointId};
use crate::signal::RunSignal;
use crate::{Executor, JobScope, ReportSink, catch_panic};

/// How often a task is begun again because of its own scratch files, before the disk is blamed.
const SCRATCH_RETRIES: u32 = 4;
/// How many times in a run values are tried through the codec.
const CODEC_CHECKS: u32 = 8;

/// Builds a block for a task, and fails the task if it cannot.
pub type BlockWriter<T> = tindra_store::BlockWriter<T, Task>;

/// A handle on the task that this thread is running. Cheap to clone.
#[derive(Clone)]
pub struct Task(Rc<Run>);

/// One serves all the tasks of a run, in turn.
struct Run {
    signal: Arc<RunSignal>,
    executor: Arc<Executor>,
    launch: Arc<Launch>,
    job: Arc<JobScope>,
    sink: Arc<dyn ReportSink>,
    began: Instant,
    assignment: Cell<Assignment>,
    report: RefCell<TaskReport>,
    on_success: RefCell<Vec<OnSuccess>>,
    attachments: RefCell<Vec<(TaskId, Attachment)>>,
    codec_checks: Cell<u32>,
    /// The last task that asked to commit. The scheduler answers each task once.
    committer: Cell<Option<TaskId>>,
    least_load: Cell<Load>,
    stand_ins: RefCell<Vec<(DatasetId, Arc<dyn Any>)>>,
    kept: RefCell<Vec<(ShuffleId, Rc<dyn Any>)>>,
    postings: RefCell<Option<Vec<Posted>>>,
}

/// What an operator has added to an accumulator in one partition, in the form in which it is stored.
#[derive(Clone, Debug)]
pub struct Posted {
    /// The accumulator.
    pub accumulator: EndpointId,
    /// The id of the operator or action, and its partition.
    pub place: (u64, usize),
    /// Whether the operator saw all of that partition.
    pub is_whole: bool,
    /// The encoded amount.
    pub value: Bytes,
}

type OnSuccess = Box<dyn FnOnce(&Task)>;

impl Task {
    pub(crate) fn new(
        executor: Arc<Executor>,
        launch: Arc<Launch>,
        job: Arc<JobScope>,
        signal: Arc<RunSignal>,
        sink: Arc<dyn ReportSink>,
    ) -> Self {
        let assignment = Cell::new(launch.tasks[0]);
        Self(Rc::new(Run {
            signal,
            executor,
            launch,
            job,
            sink,
            began: Instant::now(),
            assignment,
            report: RefCell::default(),
            on_success: RefCell::default(),
            attachments: RefCell::default(),
            codec_checks: Cell::default(),
            committer: Cell::default(),
            least_load: Cell::default(),
            stand_ins: RefCell::default(),
            kept: RefCell::default(),
            postings: RefCell::default(),
        }))
    }

    /// Runs `body` as one task of the run.
    #[inline]
    pub(crate) fn run(&self, assignment: Assignment, body: impl FnOnce()) -> TaskReport {
        self.0.assignment.set(assignment);
        let ran = catch_panic(FailureKind::TaskFailed, || {
            if !self.0.signal.is_killed() {
                body();
            }
            for step in self.0.on_success.take().into_iter().filter(|_| !self.is_stopped()) {
                step(self);
            }
        });
        if let Err(failure) = ran {
            self.fail(failure);
            drop(catch_panic(FailureKind::TaskFailed, || self.0.on_success.take().clear()));
        }
        self.0.postings.take();
        let mut report = self.0.report.take();
        if self.0.signal.is_killed() {
            report.outcome = TaskOutcome::Killed;
        }
        report
    }

    /// Whether the task must end, because it has failed or been killed. Call it once a record.
    ///
    /// If the task has lent its slot, this waits until it has one again.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.0.signal.is_raised() && self.park_or_stop()
    }

    /// For a loop, which then follows no pointer to ask whether it [should stop](Self::should_stop).
    #[inline]
    pub fn stop_flag(&self) -> StopFlag<'_> {
        StopFlag { task: self, signal: &self.0.signal }
    }

    #[cold]
    fn park_or_stop(&self) -> bool {
        let signal = &self.0.signal;
        if signal.take_request_to_make_way() {
            thread::yield_now();
        }
        if signal.is_paused() && self.0.began.elapsed() >= FIRST_TURN {
            self.park(|| !signal.is_paused());
        }
        signal.is_stopping()
    }

    /// Like [`should_stop`](Self::should_stop), but never waits.
    pub fn is_stopped(&self) -> bool {
        self.0.signal.is_stopping()
    }

    /// Ends `records` when the task must end.
    pub fn checked<I: Iterator>(&self, records: I) -> impl Iterator<Item = I::Item> + use<I> {
        Checked { task: self.clone(), records: Some(records) }
    }

    /// Starts a block for its own use, or for its job's.
    pub fn writer<T: Record>(&self, buckets: usize) -> BlockWriter<T> {
        self.writer_to(self.store().unnamed(self.account()), buckets)
    }

    /// Starts any block.
    pub fn writer_to<T: Record>(&self, destination: Destination, buckets: usize) -> BlockWriter<T> {
        BlockWriter::new(self.clone(), self.account(), destination, buckets)
    }

    /// Grows `memory`, which cannot spill, to `bytes`, or fails the task. `words` are for that
    /// failure: what does not fit, and the advice.
    #[inline]
    pub fn require(&self, memory: &mut Reservation, bytes: usize, words: (&str, &str)) {
        if bytes > memory.bytes()
            && let Err(failure) = self.store().require(memory, bytes, words, self)
        {
            self.fail(failure);
        }
    }

    /// The records of a block that this task wrote itself, without checking whether the task must end.
    pub fn read_back_batches<T: Record>(
        &self,
        mut cursor: Cursor<T>,
    ) -> impl Iterator<Item = Vec<T>> + use<T> {
        let task = self.clone();
        iter::from_fn(move || match cursor.next()? {
            Ok(batch) => Some(batch),
            Err(error) => {
                task.fail_on_block(error);
                None
            }
        })
    }

    /// Fails the task, unless it has ended already.
    #[cold]
    pub fn fail(&self, failure: impl Into<Box<Failure>>) {
        self.latch(TaskOutcome::Failed(failure.into()));
    }

    /// Fails the task with an error of the user's, which the job's error keeps as its source.
    #[cold]
    pub fn fail_with(&self, operator: Option<String>, message: String, error: UserError) {
        let chores = self.executor().chores(&self.stage().pool);
        self.fail(Failure { operator, ..chores.failure(FailureKind::TaskFailed, message, error) });
    }

    /// Ends the task over a block. If a scratch file was damaged, it runs again at no cost in attempts.
    #[cold]
    pub fn fail_on_block(&self, error: BlockError) {
        match error {
            BlockError::Failed(failure) => self.fail(failure),
            BlockError::Damaged(_) if self.assignment().attempt < SCRATCH_RETRIES => {
                self.latch(TaskOutcome::Killed)
            }
            BlockError::Damaged(error) => {
                let message = format!(
                    "scratch files keep getting lost or damaged ({error}); set `scratch_dir` to another disk"
                );
                self.fail(Failure::new(FailureKind::Io, message));
            }
        }
    }

    pub(crate) fn fail_fetch(&self, failure: FetchFailure) {
        self.latch(TaskOutcome::FetchFailed(Box::new(failure)));
    }

    fn latch(&self, outcome: TaskOutcome) {
        if !self.is_stopped() {
            self.0.report.borrow_mut().outcome = outcome;
            self.0.signal.set_failed();
        }
    }

    /// Tries a few of `values` through the codec, so that a type that cannot be spilled or sent
    /// gets its warning on a small run too.
    pub fn try_codec<T: Record>(&self, values: &[T]) {
        if self.allows_trial() {
            self.store().try_codec(values, self);
        }
    }

    /// Asks for the partition's one right to commit. If it is refused, the task is ended.
    pub fn claim_commit(&self) -> bool {
        if self.is_stopped() || self.0.committer.replace(Some(self.id())) == Some(self.id()) {
            return !self.is_stopped();
        }
        self.tell(RunNews::CommitRequested(self.id()));
        let granted = self.0.signal.await_commit_answer();
        if !granted {
            self.latch(TaskOutcome::CommitDenied);
        }
        granted
    }

    /// Does `step` when the task has succeeded, before that is reported.
    pub fn on_success(&self, step: impl FnOnce(&Task) + 'static) {
        self.0.on_success.borrow_mut().push(Box::new(step));
    }

    /// The load that it reports at least, whatever it waits for: that of a source that it has open.
    pub fn least_load(&self) -> &Cell<Load> {
        &self.0.least_load
    }

    /// Notes that for the rest of the run, `dataset` is to be read from `stand_in` and not computed.
    pub fn set_stand_in(&self, dataset: DatasetId, stand_in: Arc<dyn Any>) {
        if self.stand_in(dataset).is_none() {
            self.0.stand_ins.borrow_mut().push((dataset, stand_in));
        }
    }

    /// What [`set_stand_in`](Self::set_stand_in) was given.
    pub fn stand_in(&self, dataset: DatasetId) -> Option<Arc<dyn Any>> {
        let stand_ins = self.0.stand_ins.borrow();
        stand_ins.iter().find(|(id, _)| *id == dataset).map(|(_, stand_in)| Arc::clone(stand_in))
    }

    /// What it has added to accumulators. `None` unless that is to be stored with its output.
    pub fn postings(&self) -> &RefCell<Option<Vec<Posted>>> {
        &self.0.postings
    }

    /// What it has moved, to add to. The status shows each addition at once.
    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.0.launch.gauge.counters
    }

    /// Adds to the rarer parts of its report.
    pub fn note(&self, add: impl FnOnce(&mut TaskNotes)) {
        add(self.0.report.borrow_mut().notes_mut());
    }

    /// Sends something to a cluster's driver with the task's report.
    pub fn attach(&self, attachment: Attachment) {
        self.0.attachments.borrow_mut().push((self.id(), attachment));
    }

    /// Its id.
    pub fn id(&self) -> TaskId {
        self.assignment().task
    }

    /// Its place in its stage.
    pub fn assignment(&self) -> Assignment {
        self.0.assignment.get()
    }

    /// The part of its partition that it computes, unless that is all of it.
    pub fn share(&self) -> Option<Share> {
        self.stage().share(self.assignment().index)
    }

    /// Its stage attempt.
    pub fn stage(&self) -> &StageAttempt {
        &self.0.launch.attempt
    }

    /// The job that it works for.
    pub fn job(&self) -> &JobScope {
        &self.0.job
    }

    /// What its memory counts against.
    pub fn account(&self) -> &Arc<Account> {
        &self.0.job.account
    }

    /// Its process's share of the engine.
    pub fn executor(&self) -> &Arc<Executor> {
        &self.0.executor
    }

    /// Its process's blocks and budget.
    pub fn store(&self) -> &Store {
        self.0.executor.store()
    }

    /// The map outputs that it reads for a shuffle.
    pub fn input(&self, shuffle: ShuffleId) -> Option<&MapOutputs> {
        let inputs = &self.stage().inputs;
        inputs.binary_search_by_key(&shuffle, |outputs| outputs.shuffle).ok().map(|at| &*inputs[at])
    }

    /// What `find` gives for a shuffle. The run's later tasks get the same, and so take no lock for it.
    pub(crate) fn kept_for_run<K: 'static, E>(
        &self,
        shuffle: ShuffleId,
        find: impl FnOnce() -> Result<K, E>,
    ) -> Result<Rc<K>, E> {
        let kept = self.0.kept.borrow().iter().find(|(id, _)| *id == shuffle).cloned();
        if let Some(kept) = kept.and_then(|(_, kept)| kept.downcast().ok()) {
            return Ok(kept);
        }
        let found = Rc::new(find()?);
        self.0.kept.borrow_mut().push((shuffle, found.clone()));
        Ok(found)
    }

    pub(crate) fn gauge(&self) -> &Gauge {
        &self.0.launch.gauge
    }

    pub(crate) fn signal(&self) -> &Arc<RunSignal> {
        &self.0.signal
    }

    pub(crate) fn note_cached(&self, block: CachedBlock) {
        let mut report = self.0.report.borrow_mut();
        let cached = &mut report.notes_mut().cached;
        // A product reads one block over and over.
        if cached
            .last()
            .is_none_or(|last| (last.dataset, last.partition) != (block.dataset, block.partition))
        {
            cached.push(block);
        }
    }

    pub(crate) fn take_attachments(&self) -> Vec<(TaskId, Attachment)> {
        self.0.attachments.take()
    }

    /// Waits for another task, and lets the scheduler use this one's slot meanwhile.
    pub(crate) fn wait_without_slot(&self, ready: impl Fn() -> bool) {
        self.tell(RunNews::Blocked);
        self.park(ready);
        self.tell(RunNews::Unblocked);
    }

    pub(crate) fn park(&self, ready: impl Fn() -> bool) {
        let before = self.gauge().turn_to(Phase::Parked);
        let (signal, cores) = (&self.0.signal, &self.0.executor.cores);
        cores.leave(signal);
        signal.wait_until(ready);
        cores.sit(signal);
        // It may have pushed aside the scheduler, or the caller of the job whose slot it has.
        if !signal.is_killed() {
            thread::yield_now();
        }
        self.gauge().turn_to(before);
    }

    pub(crate) fn tell(&self, news: RunNews) {
        self.0.sink.report(&self.0.launch, news, Vec::new());
    }
}

/// See [`Task::stop_flag`].
#[derive(Clone, Copy)]
pub struct StopFlag<'a> {
    task: &'a Task,
    signal: &'a RunSignal,
}

impl StopFlag<'_> {
    /// As [`Task::should_stop`].
    #[inline]
    pub fn should_stop(self) -> bool {
        self.signal.is_raised() && self.task.park_or_stop()
    }
}

/// As `take_while`, which would compile the whole chain before it a second time, for `try_fold`.
struct Checked<I> {
    task: Task,
    records: Option<I>,
}

impl<I: Iterator> Iterator for Checked<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        let record = self.records.as_mut()?.next()?;
        if self.task.should_stop() {
            self.records = None;
            return None;
        }
        Some(record)
    }
}

impl Client for Task {
    fn should_stop(&self) -> bool {
        Task::should_stop(self)
    }

    fn on_error(&self, error: BlockError) {
        self.fail_on_block(error);
    }

    fn on_spill(&self, bytes: u64) {
        self.counters().spilled_bytes.add(bytes);
    }

    fn allows_trial(&self) -> bool {
        self.0.codec_checks.replace(self.0.codec_checks.get().saturating_add(1)) < CODEC_CHECKS
    }

    fn on_flaw(&self, finding: &Arc<str>) {
        self.note(|notes| _ = notes.flaw.get_or_insert_with(|| Arc::clone(finding)));
    }
}
