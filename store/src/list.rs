//! A `Vec` of records whose type has been forgotten.
//!
//! The store keeps, moves and indexes records through this alone, so that little of it is compiled
//! again for each of a program's types.

use std::any::{Any, TypeId, type_name};
use std::mem::needs_drop;
use std::ops::Range;

use tindra_lineage::Failure;

use crate::codec::packed::{self, Packed, Unfit};
use crate::flaws::{self, Finding};
use crate::{Record, codec};

/// Implemented for `Vec<T>`. Lists that meet must be of one type.
#[expect(clippy::len_without_is_empty, reason = "each method is compiled for every type")]
#[expect(missing_docs, reason = "they are those of `Vec`, or of the codec")]
pub trait List: Any + Send + Sync {
    fn len(&self) -> usize;
    fn allocated(&self) -> usize;
    fn truncate(&mut self, len: usize);
    fn remove_range(&mut self, range: Range<usize>);
    fn shrink_to_fit(&mut self);
    fn exchange(&mut self, other: &mut dyn List);
    fn append(&mut self, other: &mut dyn List);
    fn extend_from(&mut self, other: &dyn List, span: Range<usize>);
    fn encode(&self, out: Vec<u8>) -> Result<Vec<u8>, Box<Failure>>;
    fn decode(&mut self, bytes: &[u8]) -> Result<(), Box<Failure>>;
    /// For sending, if its type allows.
    fn pack(&self) -> Option<Packed>;
    fn unpack(&mut self, packed: &Packed) -> Result<(), Unfit>;
    /// Tries a few records through the codec.
    fn find_flaw(&self) -> Option<Finding>;
    fn record_type(&self) -> RecordType;
}

/// What the store knows of a type of records.
#[derive(Clone, Copy)]
pub struct RecordType {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) size: usize,
    /// With room for so many.
    new_list: fn(usize) -> Box<dyn List>,
    pub(crate) is_packable: fn() -> bool,
}

impl RecordType {
    /// That of `T`.
    pub fn of<T: Record>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
            size: size_of::<T>(),
            new_list: |capacity| Box::new(Vec::<T>::with_capacity(capacity)),
            is_packable: || const { needs_drop::<T>() } && packed::is_packable::<T>(),
        }
    }

    /// An empty list of it.
    pub fn list_with_capacity(self, records: usize) -> Box<dyn List> {
        (self.new_list)(records)
    }
}

/// It costs compile time for each type, which a program without a cluster is spared.
const PACKS_TO_SEND: bool = cfg!(feature = "cluster");

const ONE_TYPE: &str = "a block is read as the type that it was written as";

/// The `Vec` that a list is.
pub fn typed_mut<T: 'static>(list: &mut dyn List) -> &mut Vec<T> {
    (list as &mut dyn Any).downcast_mut().expect(ONE_TYPE)
}

impl<T: Record> List for Vec<T> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn allocated(&self) -> usize {
        self.capacity() * size_of::<T>()
    }

    fn truncate(&mut self, len: usize) {
        Vec::truncate(self, len);
    }

    fn remove_range(&mut self, range: Range<usize>) {
        self.drain(range);
    }

    fn shrink_to_fit(&mut self) {
        Vec::shrink_to_fit(self);
    }

    fn exchange(&mut self, other: &mut dyn List) {
        std::mem::swap(self, typed_mut(other));
    }

    fn append(&mut self, other: &mut dyn List) {
        let other = typed_mut(other);
        if self.capacity() == 0 { std::mem::swap(self, other) } else { Vec::append(self, other) }
    }

    fn extend_from(&mut self, other: &dyn List, span: Range<usize>) {
        let other: &Self = (other as &dyn Any).downcast_ref().expect(ONE_TYPE);
        self.extend_from_slice(&other[span]);
    }

    fn encode(&self, out: Vec<u8>) -> Result<Vec<u8>, Box<Failure>> {
        codec::encode_all(self, out)
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Box<Failure>> {
        codec::decode_into(bytes, self)
    }

    fn pack(&self) -> Option<Packed> {
        if PACKS_TO_SEND && packed::is_packable::<T>() { Packed::of(self) } else { None }
    }

    fn unpack(&mut self, packed: &Packed) -> Result<(), Unfit> {
        if const { PACKS_TO_SEND || needs_drop::<T>() } { packed.unpack(self) } else { Err(Unfit) }
    }

    fn find_flaw(&self) -> Option<Finding> {
        flaws::find(self)
    }

    fn record_type(&self) -> RecordType {
        RecordType::of::<T>()
    }
}
