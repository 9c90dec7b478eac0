//! Where tasks leave their results, by attempt, until the scheduler has named the winners.
//! So no value of the user's passes through the scheduler's thread.

use std::any::Any;
use std::collections::HashMap;
use std::marker::PhantomData;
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
    let Some(sink) = &task.job().results else { return Ok(()) };
    let Some(results) = (&**sink as &dyn Any).downcast_ref::<Results<R>>() else { return Ok(()) };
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
    books: Books,
    results: PhantomData<fn() -> R>,
}

/// The result at one index. Each has a lock, so that threads do not meet.
type Slot<R> = Mutex<Option<HeldResult<R>>>;

struct HeldResult<R> {
    task: TaskId,
    bytes: usize,
    value: R,
}

/// What does not depend on the type of the results.
struct Books {
    tasks: usize,
    /// A `Vec` of [`Slot`]s. Made for the first result, since the job may be queued for long.
    slots: OnceLock<Box<dyn Any + Send + Sync>>,
    /// The entries of further attempts and of shares, which are rare.
    later: Mutex<HashMap<TaskId, Box<dyn Any + Send>>>,
    memory: Mutex<(usize, Reservation)>,
    executor: Arc<Executor>,
    account: Arc<Account>,
}

impl<R: JobResult> Results<R> {
    pub(super) fn new(tasks: usize, executor: &Arc<Executor>, account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self { books: Books::new(tasks, executor, account), results: PhantomData })
    }

    fn slot(&self, index: u32) -> Option<&Slot<R>> {
        let slots = self.books.slots(|tasks| {
            let mut slots = Vec::<Slot<R>>::with_capacity(tasks);
            while slots.len() < tasks {
                slots.push(Mutex::new(None));
            }
            Box::new(slots)
        });
        slots.downcast_ref::<Vec<Slot<R>>>()?.get(index as usize)
    }

    fn put(
        &self,
        Assignment { task, index, .. }: Assignment,
        bytes: usize,
        value: R,
    ) -> Result<(), Box<Failure>> {
        self.books.hold(bytes)?;
        let entry = HeldResult { task, bytes, value };
        if let Some(slot) = self.slot(index)
            && let free @ None = &mut *slot.lock()
        {
            *free = Some(entry);
            return Ok(());
        }
        self.books.put_later(task, Box::new(entry));
        Ok(())
    }

    pub(super) fn take(&self, Winner { index, task, .. }: Winner) -> R {
        let first = self.slot(index).expect(LEFT).lock().take_if(|entry| entry.task == task);
        let entry = match first {
            Some(entry) => entry,
            None => *self.books.take_later(task).downcast().expect(LEFT),
        };
        self.books.release(entry.bytes);
        entry.value
    }

    /// The winning results, in the order of the job's request.
    pub(super) fn take_all(&self, winners: Vec<Winner>) -> Vec<R> {
        let mut all = Vec::with_capacity(winners.len());
        for winner in in_order(winners) {
            all.push(self.take(winner));
        }
        all
    }
}

const LEFT: &str = "a task leaves its result before it reports";

fn in_order(mut winners: Vec<Winner>) -> Vec<Winner> {
    winners.sort_by_key(|winner| (winner.index, winner.share));
    winners
}

impl Books {
    fn new(tasks: usize, executor: &Arc<Executor>, account: &Arc<Account>) -> Self {
        Self {
            tasks,
            slots: OnceLock::new(),
            later: Mutex::default(),
            memory: Mutex::new((0, account.reserve(Purpose::Required))),
            executor: Arc::clone(executor),
            account: Arc::clone(account),
        }
    }

    fn slots(&self, make: fn(usize) -> Box<dyn Any + Send + Sync>) -> &dyn Any {
        &**self.slots.get_or_init(|| make(self.tasks))
    }

    fn hold(&self, bytes: usize) -> Result<(), Box<Failure>> {
        if bytes > 0 {
            let (held, reservation) = &mut *self.memory.lock();
            self.executor.store().require(reservation, *held + bytes, TOO_LARGE, &Background)?;
            *held += bytes;
        }
        Ok(())
    }

    fn release(&self, bytes: usize) {
        if bytes > 0 {
            let (held, reservation) = &mut *self.memory.lock();
            *held -= bytes;
            reservation.resize(*held);
        }
    }

    fn put_later(&self, task: TaskId, entry: Box<dyn Any + Send>) {
        let replaced = self.later.lock().insert(task, entry);
        drop(replaced);
    }

    fn take_later(&self, task: TaskId) -> Box<dyn Any + Send> {
        self.later.lock().remove(&task).expect(LEFT)
    }
}

impl<R: JobResult> ResultSink for Results<R> {
    fn receive(&self, assignment: Assignment, bytes: Bytes) -> Result<(), Box<Failure>> {
        let result = R::decode(&bytes, self.books.executor.store(), &self.books.account)?;
        self.put(assignment, result.measure(None), result)
    }
}
