//! A map task's output: computed, or loaded from a state folder and placed anew if need be.

use std::hash::Hash;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tindra_executor::{BlockWriter, Task};
use tindra_store::vault::{ParcelReader, ParcelWriter};
use tindra_store::{Block, Destination, Digest};

use super::Layout;
use crate::Data;
use crate::reuse::{Memo, ShapeOf, decode_block, import_block};

type Place<T> = dyn Fn(&Task, &T) -> u32 + Send + Sync;
pub(crate) type Fill<T> = dyn Fn(&Task, usize, &mut BlockWriter<T>) + Send + Sync;

/// How the records of a stored map output find their buckets, once there are other reducers.
pub(crate) struct Placing<T> {
    /// `None` if a record does not tell.
    pub(crate) place: Option<Box<Place<T>>>,
    /// If it is by hash alone, how its keys are hashed.
    pub(crate) hashing: Option<ShapeOf>,
}

impl<T> Placing<T> {
    pub(crate) const NONE: Self = Self { place: None, hashing: None };

    pub(crate) fn by(place: impl Fn(&Task, &T) -> u32 + Send + Sync + 'static) -> Self {
        Self { place: Some(Box::new(place)), hashing: None }
    }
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

pub(super) struct MapSide<T> {
    pub(super) layout: Layout,
    pub(super) fill: Box<Fill<T>>,
    pub(super) place: Option<Box<Place<T>>>,
    pub(super) memo: Option<Arc<Memo>>,
}

impl<T: Data> MapSide<T> {
    pub(super) fn output(&self, task: &Task, destination: Destination) -> Arc<Block<T>> {
        let buckets = self.layout.buckets() as usize;
        let compute = |destination| {
            let mut writer = task.writer_to(destination, buckets);
            (self.fill)(task, task.assignment().partition as usize, &mut writer);
            writer.finish()
        };
        let Some(visit) = self.memo.as_ref().and_then(|memo| memo.visit(task)) else {
            return compute(destination);
        };
        let mut read = |parcel: &mut ParcelReader, is_in_place| match (is_in_place, &self.place) {
            (true, _) => import_block(task, parcel, destination.clone()).map(Some),
            (false, Some(place)) => {
                let place = |record: &T| place(task, record);
                decode_block(task, parcel, (destination.clone(), buckets), place).map(Some)
            }
            (false, None) => Ok(None),
        };
        let stop = || task.should_stop();
        let write =
            |block: &Arc<Block<T>>, parcel: &mut _| ParcelWriter::block(parcel, block, stop);
        visit.recall_or(&mut read, || compute(destination.clone()), write).0
    }
}
