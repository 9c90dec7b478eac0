//! Records with their text end to end, so that keeping many costs no allocation for each.
//!
//! A string that waits in a shuffle is read and freed in scattered order, often by another thread than
//! its maker, which takes several times as long as the rest of the job. Packing frees it at once.
//! Records are packed while they are in memory, so only if that is proven to change nothing.

mod narrow;
mod proof;
mod read;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::proof::is_packable;
pub(crate) use self::read::Bookmark;
pub use self::read::Unfit;
use crate::walk::Name;

/// What a string or list takes besides its contents: itself, and the allocator's header and rounding.
const ALLOCATION_OVERHEAD: usize = 40;

/// Some records of one type.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    records: usize,
    /// All but the text, each value at its own width.
    #[serde(with = "as_bytes")]
    numbers: Vec<u8>,
    /// Kept apart, so that it need not be checked for UTF-8 again.
    text: String,
    /// How many strings and lists it has.
    #[serde(skip)]
    allocations: usize,
}

impl Packed {
    /// Room for a little more than `other` holds.
    pub(crate) fn sized_like(other: &Self) -> Self {
        let numbers = Vec::with_capacity(other.numbers.len() / 8 * 9);
        Self { numbers, text: String::with_capacity(other.text.len() / 8 * 9), ..Self::default() }
    }

    /// All of `records`, unless one cannot be packed.
    pub(crate) fn of<T: Serialize>(records: &[T]) -> Option<Self> {
        let mut all = Self { numbers: Vec::with_capacity(size_of_val(records)), ..Self::default() };
        for record in records {
            if !all.push(record) {
                return None;
            }
        }
        Some(all)
    }

    #[inline]
    pub(crate) fn records(&self) -> usize {
        self.records
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.numbers.len() + self.text.len()
    }

    #[inline]
    pub(crate) fn allocated(&self) -> usize {
        self.numbers.capacity() + self.text.capacity()
    }

    /// About what its records would hold as values, if each takes `size` bytes itself.
    pub(crate) fn heap(&self, size: usize) -> usize {
        let all = self.bytes() + self.allocations * ALLOCATION_OVERHEAD;
        all.saturating_sub(self.records * size).max(self.text.len())
    }

    pub(crate) fn clear(&mut self) {
        (self.records, self.allocations) = (0, 0);
        self.numbers.clear();
        self.text.clear();
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.numbers.shrink_to_fit();
        self.text.shrink_to_fit();
    }
}

/// Whether a type's own serde code is known to give it back, whatever holds for the types inside it.
#[inline(always)]
fn is_trusted(name: Name) -> bool {
    matches!(name.as_bytes(), [b'(' | b'[' | b'&', ..])
        || matches!(name, "u8" | "u16" | "u32" | "u64" | "u128" | "usize" | "f32" | "f64")
        || matches!(name, "i8" | "i16" | "i32" | "i64" | "i128" | "isize" | "bool" | "char")
        || matches!(name, "alloc::string::String" | "compact_str::CompactString")
        || name.starts_with("alloc::vec::Vec<")
        || name.starts_with(OPTION)
}

const OPTION: &str = "core::option::Option<";

/// serde would otherwise take the bytes one by one.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(from).map(Vec::from)
    }
}
