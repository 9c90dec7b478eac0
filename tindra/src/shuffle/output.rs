//! A map task's output: computed, or loaded from a state folder and placed anew if need be.

use std::hash::Hash;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tindra_executor::{BlockWriter, Task};
use tindra_store::vault::{ParcelReader, ParcelWriter};
use tindra_store::{Block, BlockError, Destination, Digest, RecordType};

use super::Layout;
use crate::Data;
use crate::reuse::{Memo, ShapeOf, decode_block, import_block};

/// Where a map task's output goes, and how many buckets it has.
type Out = (Destination, usize);
type Place = dyn Fn(&Task, &mut ParcelReader, Out) -> Result<Arc<Block>, BlockError> + Send + Sync;
pub(super) type Fill = dyn Fn(&Task, Out) -> Arc<Block> + Send + Sync;

/// How the records of a stored map output find their buckets, once there are other reducers.
pub(crate) struct Placing {
    /// `None` if a record does not tell.
    pub(super) place: Option<Box<Place>>,
    /// If it is by hash alone, how its keys are hashed.
    pub(super) hashing: Option<ShapeOf>,
}

impl Placing {
    pub(crate) const NONE: Self = Self { place: None, hashing: None };

    pub(crate) fn by<T: Data>(place: impl Fn(&Task, &T) -> u32 + Send + Sync + 'static) -> Self {
        if !cfg!(feature = "durable") {
            return Self::NONE;
        }
        let decode = move |task: &Task, parcel: &mut ParcelReader, out| {
            decode_block(task, parcel, out, |record| place(task, record))
        };
        Self { place: Some(Box::new(decode)), hashing: None }
    }
}

/// Makes a map task's output of what `write` gives for its partition.
pub(super) fn filling<T: Data>(
    write: impl Fn(&Task, usize, &mut BlockWriter<T>) + Send + Sync + 'static,
) -> Box<Fill> {
    Box::new(move |task, (destination, buckets)| {
        let mut writer = task.writer_to(destination, buckets);
        write(task, task.assignment().partition as usize, &mut writer);
        writer.finish()
    })
}

/// `Hash` and the hasher promise nothing from one build to the next, so some made-up keys are hashed.
pub(super) fn hashing_of<K: Hash + DeserializeOwned>() -> Option<Digest> {
    if !cfg!(feature = "durable") {
        return None;
    }
    let keys = tindra_store::Shape::<K>::find()?.samples;
    Some(Digest::of(&Vec::from_iter(keys.iter().map(super::hash))))
}

/// The same for the hasher itself, which treats texts of each length in its own way.
pub(crate) fn hasher_digest() -> Digest {
    let texts = (0..300).map(|length| super::hash(&"x".repeat(length)));
    let others = [super::hash(&(1_u8, -2_i32, 3_u64, 4_u128)), super::hash(&vec![Some(5_usize)])];
    Digest::of(&Vec::from_iter(texts.chain(others)))
}

pub(super) struct MapSide {
    pub(super) layout: Layout,
    pub(super) record_type: RecordType,
    pub(super) fill: Box<Fill>,
    pub(super) place: Option<Box<Place>>,
    pub(super) memo: Option<Arc<Memo>>,
}

impl MapSide {
    pub(super) fn output(&self, task: &Task, destination: Destination) -> Arc<Block> {
        let out = || (destination.clone(), self.layout.buckets() as usize);
        let compute = || (self.fill)(task, out());
        let Some(visit) = self.memo.as_ref().and_then(|memo| memo.visit(task)) else {
            return compute();
        };
        let mut read = |parcel: &mut ParcelReader, is_in_place| match (is_in_place, &self.place) {
            (true, _) => {
                import_block(task, parcel, self.record_type, destination.clone()).map(Some)
            }
            (false, Some(place)) => place(task, parcel, out()).map(Some),
            (false, None) => Ok(None),
        };
        let stop = || task.should_stop();
        let write = |block: &Arc<Block>, parcel: &mut _| ParcelWriter::block(parcel, block, &stop);
        visit.recall_or(&mut read, compute, write).0
    }
}
