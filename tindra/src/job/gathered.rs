//! Results that are blocks, and so can wait on disk.

use std::sync::Arc;

use tindra_executor::Task;
use tindra_lineage::{Failure, FailureKind};
use tindra_store::vault::{ParcelReader, ParcelWriter};
use tindra_store::{
    Account, Background, Block, BlockError, Destination, Page, Purpose, Reservation, Sizes, Store,
    codec,
};

use super::{JobResult, TOO_LARGE};
use crate::Data;
use crate::reuse::{ShapeOf, import_block, shape_of};

/// How much of a block goes to another process at a time.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

/// A partition of any size, or a share of one, to be read from the store.
pub(crate) struct Kept<T> {
    pub(crate) partition: usize,
    pub(crate) block: Arc<Block<T>>,
    /// Which computation of it this is, if a state folder has it.
    pub(crate) stamp: Option<u64>,
}

/// A part of a result that will be put together in memory. All the parts must fit there at once.
pub(crate) struct Gathered<T> {
    block: Arc<Block<T>>,
    claim: Reservation,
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
        Self { block: writer.finish(), claim }
    }

    pub(crate) fn sizes(parts: &[Self]) -> Sizes {
        parts.iter().fold(Sizes::default(), |sum, part| sum + part.block.sizes())
    }

    /// The records of all `parts`, in order. It may read the disk.
    pub(crate) fn join(parts: Vec<Self>) -> Result<Vec<T>, Box<Failure>> {
        let mut all = Vec::with_capacity(Self::sizes(&parts).records);
        parts
            .into_iter()
            .try_for_each(|part| part.block.drain_into(&mut all))
            .map_err(lost_result)?;
        Ok(all)
    }
}

fn pages_of<T: Data>(block: &Block<T>) -> Result<Vec<Page>, Box<Failure>> {
    block.pages(PAGE_BYTES).collect::<Result<_, _>>().map_err(lost_result)
}

fn import<T: Data>(pages: Vec<Page>, to: Destination) -> Result<Arc<Block<T>>, Box<Failure>> {
    Block::import(pages, to, &Background).map_err(lost_result)
}

impl<T: Data> JobResult for Kept<T> {
    const SHAPE: ShapeOf = shape_of::<T>;

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        Ok(codec::encode_message(&(self.partition, self.stamp, pages_of(&self.block)?)))
    }

    fn decode(bytes: &[u8], store: &Store, account: &Arc<Account>) -> Result<Self, Box<Failure>> {
        let (partition, stamp, pages) = codec::decode_message(bytes)?;
        Ok(Self { partition, block: import(pages, store.unnamed(account))?, stamp })
    }

    fn store(&self, task: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        parcel.block(&self.block, || task.should_stop())
    }

    fn load(task: &Task, parcel: &mut ParcelReader) -> Result<Self, BlockError> {
        let block = import_block(task, parcel, task.store().unnamed(task.account()))?;
        Ok(Self { partition: task.assignment().partition as usize, block, stamp: None })
    }

    fn set_stamp(&mut self, stamp: u64) {
        self.stamp = Some(stamp);
    }
}

impl<T: Data> JobResult for Gathered<T> {
    const SHAPE: ShapeOf = shape_of::<T>;

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        Ok(codec::encode_message(&(self.claim.bytes(), pages_of(&self.block)?)))
    }

    fn decode(bytes: &[u8], store: &Store, account: &Arc<Account>) -> Result<Self, Box<Failure>> {
        let (size, pages) = codec::decode_message(bytes)?;
        let mut claim = account.reserve(Purpose::Claimed);
        store.require(&mut claim, size, TOO_LARGE, &Background)?;
        claim.resize(size);
        Ok(Self { block: import(pages, store.result(account))?, claim })
    }

    fn store(&self, task: &Task, parcel: &mut ParcelWriter) -> Result<(), BlockError> {
        parcel.message(&self.claim.bytes())?;
        parcel.block(&self.block, || task.should_stop())
    }

    fn load(task: &Task, parcel: &mut ParcelReader) -> Result<Self, BlockError> {
        let (size, mut claim) = (parcel.message()?, task.account().reserve(Purpose::Claimed));
        task.store().require(&mut claim, size, TOO_LARGE, task)?;
        claim.resize(size);
        Ok(Self { block: import_block(task, parcel, task.store().result(task.account()))?, claim })
    }
}
