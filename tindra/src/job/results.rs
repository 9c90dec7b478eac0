//! Where tasks leave their results, by attempt, until the scheduler has named the winners.
//! So no value of the user's passes through the scheduler's thread.

use std::any::Any;
use std::collections::HashMap;
use std::slice;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_executor::remote::Attachment;
use tindra_executor::{Executor, ResultSink, Task};
use tindra_lineage::{Failure, TaskId};
use tindra_scheduler_actor::backend::Assignment;
use tindra_store::vault::{ParcelReader, ParcelWriter};
use tindra_store::{
    Account, Background, BlockError, Purpose, Reservation, Store, codec, heap_bytes,
};
use tindra_waiter::Winner;

use crate::Data;
use crate::reuse::{ShapeOf, shape_of};

/// What does not fit, and the advice.
pub(crate) const TOO_LARGE: (&str, &str) =
    ("the job's result", "aggregate it, `stream` it or write it to files");

/// What a task can return.
pub(crate) trait JobResult: Sized + Send + 'static {
    const SHAPE: ShapeOf;

    /// The bytes that it holds and that no budget counts yet.
    fn measure(&self, _task: Option<&Task>) -> usize {
        0
    }

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>>;
    fn decode(bytes: &[u8], store: &Store, account: &Arc<Account>) -> Result<Self, Box<Failure>>;

    /// Writes it to a state folder.
    fn store(&self, _: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        Ok(parcel.bytes(&self.encode()?)?)
    }

    fn load(task: &Task, parcel: &mut ParcelReader) -> Result<Self, BlockError> {
        Ok(Self::decode(&parcel.bytes()?, task.store(), task.account())?)
    }

    /// Hears which stored computation it came from.
    fn set_stamp(&mut self, _stamp: u64) {}
}

impl<T: Data> JobResult for T {
    const SHAPE: ShapeOf = shape_of::<T>;

    fn measure(&self, task: Option<&Task>) -> usize {
        let bytes = heap_bytes(self);
        task.filter(|_| bytes < 64 << 10).inspect(|task| task.try_codec(slice::from_ref(self)));
        bytes
    }

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        codec::encode(self)
    }

    fn decode(bytes: &[u8], _: &Store, _: &Arc<Account>) -> Result<Self, Box<Failure>> {
        codec::decode(bytes)
    }
}

/// Hands a task's result to its job, here or on the driver.
pub(super) fn deliver<R: JobResult>(task: &Task, result: R) -> Result<(), Box<Failure>> {
    if task.executor().uplink().is_some() {
        result.measure(Some(task));
        task.attach(Attachment::Result(result.encode()?.into()));
        return Ok(());
    }
    let sink = task.job().results.as_deref();
    let Some(results) = sink.and_then(|sink| (sink as &dyn Any).downcast_ref::<Results<R>>())
    else {
        return Ok(());
    };
    let bytes = result.measure(Some(task));
    if task.store().encodes_everything() {
        let encoded = result.encode()?;
        drop(result);
        return results.receive(task.assignment(), encoded.into());
    }
    results.put(task.assignment(), bytes, result)
}

/// One job's results.
pub(super) struct Results<R> {
    tasks: usize,
    /// Made for the first result, since the job may be queued for long.
    slots: OnceLock<Vec<Slot<R>>>,
    /// The results of further attempts and of shares, which are rare.
    later: Mutex<HashMap<TaskId, Entry<R>>>,
    memory: Mutex<(usize, Reservation)>,
    executor: Arc<Executor>,
    account: Arc<Account>,
}

/// The result at one index. Each has a lock, so that threads do not meet.
type Slot<R> = Mutex<Option<Entry<R>>>;

struct Entry<R> {
    task: TaskId,
    bytes: usize,
    value: R,
}

impl<R: JobResult> Results<R> {
    pub(super) fn new(tasks: usize, executor: &Arc<Executor>, account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self {
            tasks,
            slots: OnceLock::new(),
            later: Mutex::default(),
            memory: Mutex::new((0, account.reserve(Purpose::Required))),
            executor: Arc::clone(executor),
            account: Arc::clone(account),
        })
    }

    fn slot(&self, index: u32) -> &Slot<R> {
        let empty = || (0..self.tasks).map(|_| Mutex::new(None)).collect();
        &self.slots.get_or_init(empty)[index as usize]
    }

    fn put(
        &self,
        Assignment { task, index, .. }: Assignment,
        bytes: usize,
        value: R,
    ) -> Result<(), Box<Failure>> {
        if bytes > 0 {
            let (held, reservation) = &mut *self.memory.lock();
            self.executor.store().require(reservation, *held + bytes, TOO_LARGE, &Background)?;
            *held += bytes;
        }
        let entry = Entry { task, bytes, value };
        let mut slot = ((index as usize) < self.tasks).then(|| self.slot(index).lock());
        match slot.as_deref_mut() {
            Some(slot @ None) => *slot = Some(entry),
            _ => drop(self.later.lock().insert(task, entry)),
        }
        Ok(())
    }

    pub(super) fn take(&self, Winner { index, task, .. }: Winner) -> R {
        let first = self.slot(index).lock().take_if(|entry| entry.task == task);
        let entry = first
            .or_else(|| self.later.lock().remove(&task))
            .expect("a task leaves its result before it reports");
        if entry.bytes > 0 {
            let (held, reservation) = &mut *self.memory.lock();
            *held -= entry.bytes;
            reservation.resize(*held);
        }
        entry.value
    }

    /// The winning results, in the order of the job's request.
    pub(super) fn take_all(&self, mut winners: Vec<Winner>) -> Vec<R> {
        winners.sort_by_key(|winner| (winner.index, winner.share));
        winners.into_iter().map(|winner| self.take(winner)).collect()
    }
}

impl<R: JobResult> ResultSink for Results<R> {
    fn receive(&self, assignment: Assignment, bytes: Bytes) -> Result<(), Box<Failure>> {
        let result = R::decode(&bytes, self.executor.store(), &self.account)?;
        self.put(assignment, result.measure(None), result)
    }
}
