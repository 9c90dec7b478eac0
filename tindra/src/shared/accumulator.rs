//! Accumulators.
//!
//! An update is kept under its operator and partition, and a later computation of that partition
//! replaces it. So nothing counts twice, whether it ran again as a retry, for a sort's sample or
//! in another action, and the scheduler need not know of accumulators at all.

use std::fmt;
use std::ops::AddAssign;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_executor::Posted;
use tindra_executor::remote::{Attachment, Endpoint, EndpointId};
use tindra_lineage::{Failure, TaskId};
use tindra_store::codec;

use super::ledger::{Extent, Ledger, Posting};
use crate::context::{Core, Registration};
use crate::graph::{Need, handles};
use crate::reuse::call::{self, StandIn};
use crate::reuse::{Tallied, shape_of};
use crate::task_context::Update;
use crate::{Data, Engine, TaskContext};

/// A total that tasks add to and your program reads, such as a count of rejected records. Cheap to clone.
/// [`Engine::accumulator`] makes one.
///
/// Unlike an atomic counter, it counts each partition of each operator exactly once, however often that is computed,
/// and it works on a cluster. For more than sums, implement `Default` and `AddAssign` for a type of your own.
pub struct Accumulator<T>(Arc<Inner<T>>);

struct Inner<T> {
    id: EndpointId,
    ledger: Mutex<Ledger<T>>,
    registration: Registration,
}

impl Engine {
    /// Makes an accumulator that starts at `T::default()`.
    ///
    /// On a cluster it keeps an entry for each partition of each operator that added to it, until
    /// [`Accumulator::take`].
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let odd = engine.accumulator::<u64>();
    /// engine.range(0..10, 2).accumulate(&odd, |n| n % 2).count().wait()?;
    /// assert_eq!(odd.value(), 5);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn accumulator<T: Data + Default + AddAssign>(&self) -> Accumulator<T> {
        let made = Accumulator::with_id(self.core(), EndpointId(self.core().next_id()));
        call::has_made(|| made.0.clone(), shape_of::<T>);
        made
    }
}

impl<T: Data + Default + AddAssign> Accumulator<T> {
    fn with_id(core: &Arc<Core>, id: EndpointId) -> Self {
        let inner = |this: &Weak<Inner<T>>| Inner {
            id,
            ledger: Mutex::default(),
            registration: core.register_endpoint(id, this.clone()),
        };
        Self(Arc::new_cyclic(inner))
    }

    /// Adds `value`, from a closure that is given a [`TaskContext`]. Elsewhere, use
    /// [`Dataset::accumulate`](crate::Dataset::accumulate).
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let total = engine.accumulator::<u64>();
    /// let in_tasks = total.clone();
    /// let job = engine.range(0..5, 2).for_each_partition(move |task, numbers| {
    ///     in_tasks.add(&task, numbers.sum());
    ///     Ok(())
    /// });
    /// job.wait()?;
    /// assert_eq!(total.value(), 10);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn add(&self, task: &TaskContext, value: T) {
        let is_ours = |pending: &Pending<T>| Arc::ptr_eq(&pending.accumulator.0, &self.0);
        task.update(
            is_ours,
            || Pending { accumulator: self.clone(), value: T::default() },
            |pending| pending.value += value,
        );
    }

    /// The total so far. When an action has ended, it includes all of that action's partitions.
    pub fn value(&self) -> T {
        let total = self.0.ledger.lock().total();
        call::looks_at(total)
    }

    /// Returns the total and resets it, so that partitions count again when they are next computed.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let total = engine.accumulator::<u64>();
    /// engine.range(0..5, 2).accumulate(&total, |n| *n).count().wait()?;
    /// assert_eq!(total.take(), 10);
    /// assert_eq!(total.value(), 0);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn take(&self) -> T {
        let total = self.0.ledger.lock().take();
        call::looks_at(total)
    }
}

struct Pending<T> {
    accumulator: Accumulator<T>,
    value: T,
}

impl<T: Data + Default + AddAssign> Update for Pending<T> {
    fn publish(self: Box<Self>, context: &TaskContext, whole: bool) {
        let Self { accumulator, value } = *self;
        let (task, (place, owner)) = (context.inner_task(), context.owner());
        let extent = match context.share() {
            Some(share) => Extent::of_share(task.stage(), share),
            None if whole => Extent::Whole,
            None => Extent::Start,
        };
        if context.share().is_none() && task.postings().borrow().is_some() {
            let Ok(value) = codec::encode(&value).map_err(|it| task.fail(it)) else { return };
            let (accumulator, value) = (accumulator.0.id, value.into());
            let posted = Posted { accumulator, place, is_whole: whole, value };
            task.postings().borrow_mut().get_or_insert_default().push(posted);
        }
        let posting = Posting { place, extent, value };
        if task.executor().uplink().is_some() {
            return match codec::encode(&posting) {
                Ok(bytes) => task.attach(Attachment::Update(accumulator.0.id, bytes.into())),
                Err(failure) => task.fail(failure),
            };
        }
        let copy = task.store().encodes_everything().then(|| codec::round_trip(&posting.value));
        let posting = match copy {
            Some(Err(failure)) => return task.fail(failure),
            Some(Ok(value)) => Posting { value, ..posting },
            None => posting,
        };
        accumulator.0.ledger.lock().record(posting, task.id(), Some(owner));
    }
}

impl<T: Data + Default + AddAssign> Endpoint for Inner<T> {
    fn receive(&self, task: TaskId, update: Bytes) -> Result<(), Box<Failure>> {
        self.ledger.lock().record(codec::decode(&update)?, task, None);
        Ok(())
    }
}

impl<T: Data + Default + AddAssign> Tallied for Inner<T> {
    fn id(&self) -> EndpointId {
        self.id
    }

    fn replay(&self, task: TaskId, posted: Posted) -> Result<(), Box<Failure>> {
        let extent = if posted.is_whole { Extent::Whole } else { Extent::Start };
        let posting = Posting { place: posted.place, extent, value: codec::decode(&posted.value)? };
        self.ledger.lock().record(posting, task, None);
        Ok(())
    }
}

impl<T> Clone for Accumulator<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Accumulator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator").finish_non_exhaustive()
    }
}

/// Only as the argument of a plan.
impl<T: Data + Default + AddAssign> Serialize for Accumulator<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if call::stands_in(|| StandIn::Accumulator(self.0.clone(), shape_of::<T>)) {
            return serializer.serialize_unit();
        }
        handles::pass_handle::<S, _>(
            &self.0.registration.core,
            self.0.id,
            self.clone(),
            Need::Endpoint(self.0.clone()),
        )?;
        self.0.id.serialize(serializer)
    }
}

/// Only as the argument of a plan.
impl<'de, T: Data + Default + AddAssign> Deserialize<'de> for Accumulator<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = Deserialize::deserialize(deserializer)?;
        handles::take_handle::<D, _>(id, |core| Ok(Self::with_id(core, id)))
    }
}
