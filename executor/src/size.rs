//! Estimates what a value holds on the heap, by walking it with a serializer that only counts.

use std::{fmt, mem};

use serde::ser::{self, Serialize};

/// What the allocator adds to each allocation, on average.
const ALLOCATION: usize = 16;
/// The pointer, length and capacity of a string or collection.
const HEADER: usize = 24;

/// The bytes that `value` holds beyond its `size_of`.
#[inline]
pub fn heap_bytes<T: Serialize>(value: &T) -> usize {
    if !mem::needs_drop::<T>() {
        return 0;
    }
    let mut counter = Counter { bytes: 0, outermost: 0, depth: 0 };
    // A value that cannot be serialized is refused, by name, when it is first encoded.
    let _ = value.serialize(&mut counter);
    // What is not in the value itself is behind a `Box` or an `Arc`, which serde does not show.
    counter.bytes + counter.outermost.saturating_sub(size_of::<T>())
}

struct Counter {
    bytes: usize,
    /// The inline bytes outside any collection.
    outermost: usize,
    /// How many collections deep it is.
    depth: usize,
}

impl Counter {
    #[inline]
    fn inline(&mut self, bytes: usize) -> fmt::Result {
        *if self.depth > 0 { &mut self.bytes } else { &mut self.outermost } += bytes;
        Ok(())
    }

    #[inline]
    fn allocated(&mut self, bytes: usize) -> fmt::Result {
        self.bytes += bytes.next_multiple_of(ALLOCATION) + if bytes > 0 { ALLOCATION } else { 0 };
        self.inline(HEADER)
    }

    #[inline]
    fn enter(&mut self, overhead: usize) -> Result<&mut Self, fmt::Error> {
        self.inline(HEADER)?;
        self.bytes += ALLOCATION + overhead;
        self.depth += 1;
        Ok(self)
    }
}

macro_rules! count_inline {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, _: $type) -> fmt::Result {
            self.inline(size_of::<$type>())
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for &mut Counter {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    count_inline! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> fmt::Result {
        self.allocated(text.len())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> fmt::Result {
        self.allocated(bytes.len())
    }

    // An empty option takes as much room as a full one, which cannot be seen from here.
    #[inline]
    fn serialize_none(self) -> fmt::Result {
        self.inline(16)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> fmt::Result {
        self.inline(4)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> fmt::Result {
        Ok(())
    }

    fn serialize_unit_struct(self, _: Name) -> fmt::Result {
        Ok(())
    }

    fn serialize_unit_variant(self, _: Name, _: u32, _: Name) -> fmt::Result {
        self.inline(4)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> fmt::Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> fmt::Result {
        self.inline(8)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self, fmt::Error> {
        self.enter(0)
    }

    // Hash tables and trees are about half empty.
    fn serialize_map(self, entries: Option<usize>) -> Result<Self, fmt::Error> {
        self.enter(entries.unwrap_or(0) * HEADER)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: usize,
    ) -> Result<Self, fmt::Error> {
        self.inline(8).map(|()| self)
    }

    #[inline]
    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: usize,
    ) -> Result<Self, fmt::Error> {
        self.inline(8).map(|()| self)
    }

    // Wrappers that re-encode their contents for binary formats then show them as they are.
    fn is_human_readable(&self) -> bool {
        true
    }

    // Dates and ids print themselves for readable formats, but hold nothing on the heap.
    fn collect_str<T: fmt::Display + ?Sized>(self, _: &T) -> fmt::Result {
        self.inline(16)
    }
}

macro_rules! count_parts {
    ($($compound:ident leaves $levels:literal { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$compound for &mut Counter {
            type Ok = ();
            type Error = fmt::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> fmt::Result {
                value.serialize(&mut **self)
            })*

            #[inline]
            fn end(self) -> fmt::Result {
                self.depth -= $levels;
                Ok(())
            }
        }
    )*};
}

count_parts! {
    SerializeSeq leaves 1 { serialize_element() }
    SerializeMap leaves 1 { serialize_key() serialize_value() }
    SerializeTuple leaves 0 { serialize_element() }
    SerializeTupleStruct leaves 0 { serialize_field() }
    SerializeTupleVariant leaves 0 { serialize_field() }
    SerializeStruct leaves 0 { serialize_field(Name) }
    SerializeStructVariant leaves 0 { serialize_field(Name) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_beyond_size_of_is_counted() {
        assert_eq!(heap_bytes(&(1_u64, [2_u8; 30])), 0);
        assert_eq!(heap_bytes(&(1_u64, Box::new([2_u64; 30]))), 240 - 8);
        assert_eq!(heap_bytes(&(1_u64, "x".repeat(100))), 112 + ALLOCATION);
        assert_eq!(heap_bytes(&vec![(1_u64, 2_u64); 1000]), 16_000 + ALLOCATION);
        assert_eq!(
            heap_bytes(&vec!["x".repeat(16); 10]),
            10 * (HEADER + 16 + ALLOCATION) + ALLOCATION
        );
    }
}
