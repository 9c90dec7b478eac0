//! Results that are blocks, and so can wait on disk.

use std::marker::PhantomData;
use std::sync::Arc;
use std::{iter, mem};

use tindra_executor::Task;
use tindra_lineage::{Failure, FailureKind};
use tindra_store::vault::{ParcelReader, ParcelWriter};
use tindra_store::{
    Account, Background, Block, BlockError, Destination, List, Page, Purpose, RecordType,
    Reservation, Sizes, Store, codec, typed_mut,
};

use super::{JobResult, TOO_LARGE};
use crate::Data;
use crate::reuse::{ShapeOf, import_block, shape_of};

/// How much of a block goes to another process at a time.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

/// A partition of any size, or a share of one, to be read from the store.
pub(crate) struct Kept<T> {
    pub(crate) partition: usize,
    pub(crate) block: Arc<Block>,
    /// Which computation of it this is, if a state folder has it.
    pub(crate) stamp: Option<u64>,
    records: PhantomData<fn() -> T>,
}

impl<T> Kept<T> {
    pub(crate) fn new(partition: usize, block: Arc<Block>) -> Self {
        Self { partition, block, stamp: None, records: PhantomData }
    }
}

/// A part of a result that will be put together in memory. All the parts must fit there at once.
pub(crate) struct Gathered<T> {
    part: Part,
    records: PhantomData<fn() -> T>,
}

/// The same, with the type of its records forgotten.
pub(crate) struct Part {
    block: Arc<Block>,
    claim: Reservation,
    /// If it is a sample, how many records each of its own stands for.
    weight: f64,
}

/// Explains a block that could not be read where nothing can compute it again.
pub(crate) fn lost_result(error: BlockError) -> Box<Failure> {
    match error {
        BlockError::Failed(failure) => failure,
        BlockError::Damaged(error) => {
            let message = format!(
                "a scratch file with finished results cannot be read ({error}); run the action that made them again"
            );
            Box::new(Failure::new(FailureKind::RecoveryFailed, message))
        }
    }
}

impl<T: Data> Gathered<T> {
    /// Collects `records`, and fails the task as soon as they cannot fit.
    pub(crate) fn of(task: &Task, records: impl Iterator<Item = T>) -> Self {
        let (mut claim, mut bytes) = (task.account().reserve(Purpose::Claimed), 0);
        let mut writer = task.writer_to(task.store().result(task.account()), 1);
        records.for_each(|record| {
            bytes += writer.push_and_measure(0, record);
            task.require(&mut claim, bytes, TOO_LARGE);
        });
        claim.resize(bytes);
        Self::new(Part { block: writer.finish(), claim, weight: 1.0 })
    }

    pub(crate) fn weighing(mut self, weight: f64) -> Self {
        self.part.weight = weight;
        self
    }

    fn new(part: Part) -> Self {
        Self { part, records: PhantomData }
    }

    pub(super) fn into_parts(mut all: Vec<Self>) -> Vec<Part> {
        Part::in_order(&mut || Some(all.pop()?.part))
    }

    /// The records of all `parts`, in order. It may read the disk.
    pub(crate) fn join(parts: Vec<Self>) -> Result<Vec<T>, Box<Failure>> {
        Self::join_parts(Self::into_parts(parts))
    }

    /// The same, and the weight of each record.
    pub(crate) fn join_weighted(parts: Vec<Self>) -> Result<(Vec<T>, Vec<f64>), Box<Failure>> {
        let parts = Self::into_parts(parts);
        let weights = Part::weights(&parts);
        Ok((Self::join_parts(parts)?, weights))
    }

    fn join_parts(parts: Vec<Part>) -> Result<Vec<T>, Box<Failure>> {
        Ok(mem::take(typed_mut(&mut *Part::join(parts, RecordType::of::<T>())?)))
    }
}

impl Part {
    /// Takes them last first.
    fn in_order(last: &mut dyn FnMut() -> Option<Self>) -> Vec<Self> {
        let mut parts = Vec::from_iter(iter::from_fn(last));
        parts.reverse();
        parts
    }

    pub(super) fn sizes(parts: &[Self]) -> Sizes {
        parts.iter().fold(Sizes::default(), |sum, part| sum + part.block.sizes())
    }

    fn weights(parts: &[Self]) -> Vec<f64> {
        parts
            .iter()
            .flat_map(|part| iter::repeat_n(part.weight, part.block.sizes().records))
            .collect()
    }

    pub(super) fn join(parts: Vec<Self>, of: RecordType) -> Result<Box<dyn List>, Box<Failure>> {
        let mut all = of.list_with_capacity(Self::sizes(&parts).records);
        for part in parts {
            part.block.drain_into(&mut *all).map_err(lost_result)?;
        }
        Ok(all)
    }

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        Ok(codec::encode_message(&(self.claim.bytes(), self.weight, pages_of(&self.block)?)))
    }

    fn decode(
        bytes: &[u8],
        of: RecordType,
        store: &Store,
        account: &Arc<Account>,
    ) -> Result<Self, Box<Failure>> {
        let (size, weight, pages) = codec::decode_message(bytes)?;
        let mut claim = account.reserve(Purpose::Claimed);
        store.require(&mut claim, size, TOO_LARGE, &Background)?;
        claim.resize(size);
        Ok(Self { block: import(pages, of, store.result(account))?, claim, weight })
    }

    fn store(&self, task: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        parcel.message(&(self.claim.bytes(), self.weight))?;
        parcel.block(&self.block, &|| task.should_stop())
    }

    fn load(task: &Task, parcel: &mut ParcelReader, of: RecordType) -> Result<Self, BlockError> {
        let ((size, weight), mut claim) =
            (parcel.message()?, task.account().reserve(Purpose::Claimed));
        task.store().require(&mut claim, size, TOO_LARGE, task)?;
        claim.resize(size);
        let block = import_block(task, parcel, of, task.store().result(task.account()))?;
        Ok(Self { block, claim, weight })
    }
}

fn pages_of(block: &Block) -> Result<Vec<Page>, Box<Failure>> {
    block.pages(PAGE_BYTES).collect::<Result<_, _>>().map_err(lost_result)
}

fn import(pages: Vec<Page>, of: RecordType, to: Destination) -> Result<Arc<Block>, Box<Failure>> {
    Block::import(&mut pages.into_iter(), of, to, &Background).map_err(lost_result)
}

impl<T: Data> JobResult for Kept<T> {
    const SHAPE: ShapeOf = shape_of::<T>;

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        Ok(codec::encode_message(&(self.partition, self.stamp, pages_of(&self.block)?)))
    }

    fn decode(bytes: &[u8], store: &Store, account: &Arc<Account>) -> Result<Self, Box<Failure>> {
        let (partition, stamp, pages) = codec::decode_message(bytes)?;
        let block = import(pages, RecordType::of::<T>(), store.unnamed(account))?;
        Ok(Self { stamp, ..Self::new(partition, block) })
    }

    fn store(&self, task: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        parcel.block(&self.block, &|| task.should_stop())
    }

    fn load(task: &Task, parcel: &mut ParcelReader) -> Result<Self, BlockError> {
        let block = import_block(
            task,
            parcel,
            RecordType::of::<T>(),
            task.store().unnamed(task.account()),
        )?;
        Ok(Self::new(task.assignment().partition as usize, block))
    }

    fn set_stamp(&mut self, stamp: u64) {
        self.stamp = Some(stamp);
    }
}

impl<T: Data> JobResult for Gathered<T> {
    const SHAPE: ShapeOf = shape_of::<T>;

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        self.part.encode()
    }

    fn decode(bytes: &[u8], store: &Store, account: &Arc<Account>) -> Result<Self, Box<Failure>> {
        Ok(Self::new(Part::decode(bytes, RecordType::of::<T>(), store, account)?))
    }

    fn store(&self, task: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        self.part.store(task, parcel)
    }

    fn load(task: &Task, parcel: &mut ParcelReader) -> Result<Self, BlockError> {
        Ok(Self::new(Part::load(task, parcel, RecordType::of::<T>())?))
    }
}
