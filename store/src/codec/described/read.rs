//! Reads the self-describing encoding.

use std::fmt::{self, Display};

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, Visitor};

use super::survey::Struct;
use super::{Survey, tag};
use crate::walk::Name;

type Read<T> = Result<T, Unreadable>;

/// Why a value could not be read, and where in it.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub(crate) reason: String,
    /// Innermost first.
    fields: Vec<String>,
}

impl Unreadable {
    pub(crate) fn field(&self) -> Option<String> {
        let path: Vec<_> = self.fields.iter().rev().map(String::as_str).collect();
        (!path.is_empty()).then(|| path.join("."))
    }
}

pub(crate) struct Reader<'de, 's> {
    rest: &'de [u8],
    survey: Option<&'s mut Survey>,
}

impl<'de, 's> Reader<'de, 's> {
    pub(crate) fn new(bytes: &'de [u8], survey: Option<&'s mut Survey>) -> Self {
        Self { rest: bytes, survey }
    }

    pub(crate) fn rest(&self) -> &'de [u8] {
        self.rest
    }

    fn take<T: Deserialize<'de>>(&mut self) -> Read<T> {
        let value;
        (value, self.rest) = postcard::take_from_bytes(self.rest).map_err(Unreadable::custom)?;
        Ok(value)
    }

    fn skip_tag(&mut self, wanted: u8) -> bool {
        self.rest.strip_prefix(&[wanted]).map(|rest| self.rest = rest).is_some()
    }

    fn peek_text(&self) -> Option<&'de str> {
        postcard::from_bytes(self.rest.strip_prefix(&[tag::TEXT])?).ok()
    }

    fn note<T>(&mut self) {
        if let Some(survey) = &mut self.survey {
            survey.note::<T>();
        }
    }

    fn seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.note::<S::Value>();
        seed.deserialize(self)
    }

    /// Reads the start of a value. This much is compiled once, and not for each visitor.
    fn head(&mut self) -> Read<Head<'de>> {
        // As in JSON, a newtype shows only to those who ask for one.
        while self.skip_tag(tag::NEWTYPE) {}
        Ok(match self.take()? {
            tag::FALSE => Head::Bool(false),
            tag::TRUE => Head::Bool(true),
            tag::CHAR => Head::Char(self.take()?),
            tag::UNSIGNED => {
                let number: u128 = self.take()?;
                number.try_into().map_or(Head::U128(number), Head::U64)
            }
            tag::SIGNED => {
                let number: i128 = self.take()?;
                number.try_into().map_or(Head::I128(number), Head::I64)
            }
            tag::F32 => Head::F32(self.take()?),
            tag::F64 => Head::F64(self.take()?),
            tag::TEXT => Head::Text(self.take()?),
            tag::BYTES => Head::Bytes(self.take()?),
            tag::NONE => Head::None,
            tag::SOME => Head::Some,
            tag::UNIT => Head::Unit,
            tag::VARIANT => Head::Parts { is_map: true, extent: Extent::OneEntry },
            kind @ (tag::SEQUENCE | tag::MAP) => {
                Head::Parts { is_map: kind == tag::MAP, extent: Extent::ToEnd(self.take()?) }
            }
            _ => return Err(Unreadable::custom("it reads more parts than it writes")),
        })
    }

    /// Reads any value. If it is a struct, `fields` says how many serde knows of.
    fn any<V: Visitor<'de>>(&mut self, visitor: V, fields: Option<usize>) -> Read<V::Value> {
        self.note::<V::Value>();
        match self.head()? {
            Head::Bool(value) => visitor.visit_bool(value),
            Head::Char(value) => visitor.visit_char(value),
            Head::U64(value) => visitor.visit_u64(value),
            Head::U128(value) => visitor.visit_u128(value),
            Head::I64(value) => visitor.visit_i64(value),
            Head::I128(value) => visitor.visit_i128(value),
            Head::F32(value) => visitor.visit_f32(value),
            Head::F64(value) => visitor.visit_f64(value),
            Head::Text(value) => visitor.visit_borrowed_str(value),
            Head::Bytes(value) => visitor.visit_borrowed_bytes(value),
            Head::None => visitor.visit_none(),
            Head::Some => visitor.visit_some(self),
            Head::Unit => visitor.visit_unit(),
            Head::Parts { is_map, extent } => {
                let mut parts = Parts::new(self, extent);
                let value = if is_map {
                    visitor.visit_map(&mut parts)
                } else {
                    visitor.visit_seq(&mut parts)
                };
                if value.is_ok() {
                    parts.end(fields, Struct::of::<V::Value>())?;
                }
                value
            }
        }
    }
}

enum Head<'de> {
    Bool(bool),
    Char(char),
    U64(u64),
    U128(u128),
    I64(i64),
    I128(i128),
    F32(f32),
    F64(f64),
    Text(&'de str),
    Bytes(&'de [u8]),
    None,
    Some,
    Unit,
    Parts { is_map: bool, extent: Extent },
}

impl<'de> Deserializer<'de> for &mut Reader<'de, '_> {
    type Error = Unreadable;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.any(visitor, None)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.rest.first() {
            Some(&(tag::NONE | tag::SOME | tag::UNIT)) => self.any(visitor, None),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Read<V::Value> {
        self.note::<V::Value>();
        match self.skip_tag(tag::NEWTYPE) {
            true => visitor.visit_newtype_struct(self),
            false => self.any(visitor, None),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: usize,
        visitor: V,
    ) -> Read<V::Value> {
        self.any(visitor, Some(fields))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Read<V::Value> {
        self.any(visitor, Some(fields.len()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: Name,
        _: &'static [Name],
        visitor: V,
    ) -> Read<V::Value> {
        self.note::<V::Value>();
        if self.skip_tag(tag::VARIANT) {
            let mut entry = Parts::new(self, Extent::OneEntry);
            return visitor.visit_enum(de::value::MapAccessDeserializer::new(&mut entry));
        }
        visitor.visit_enum(de::value::BorrowedStrDeserializer::new(<&str>::deserialize(self)?))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple map identifier ignored_any
    }
}

/// The elements of a sequence, or the entries of a map.
struct Parts<'a, 'de, 's> {
    reader: &'a mut Reader<'de, 's>,
    extent: Extent,
    /// The last key, if it was text.
    field: Option<&'de str>,
    /// How many elements or values have been read, and their size in memory.
    count: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
enum Extent {
    /// With the expected length.
    ToEnd(usize),
    OneEntry,
}

impl<'a, 'de, 's> Parts<'a, 'de, 's> {
    fn new(reader: &'a mut Reader<'de, 's>, extent: Extent) -> Self {
        Self { reader, extent, field: None, count: 0, bytes: 0 }
    }

    /// Hears that a value has been made of them, which is a struct if it has so many `fields`.
    fn end(self, fields: Option<usize>, made: Struct) -> Read<()> {
        let Self { reader, extent: Extent::ToEnd(_), count, bytes, .. } = self else {
            return Ok(());
        };
        if let Some(survey) = reader.survey.as_mut().filter(|_| fields == Some(count)) {
            survey.note_struct(made, bytes);
        }
        match reader.skip_tag(tag::END) {
            true => Ok(()),
            false => Err(Unreadable::custom("it reads fewer parts than it writes")),
        }
    }

    fn has_ended(&self) -> bool {
        match self.extent {
            Extent::ToEnd(_) => self.reader.rest.first() == Some(&tag::END),
            Extent::OneEntry => self.count == 1,
        }
    }

    fn remaining(&self) -> Option<usize> {
        let Extent::ToEnd(length) = self.extent else { return None };
        length.checked_sub(self.count).filter(|remaining| *remaining > 0)
    }

    fn counted<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.count += 1;
        self.bytes += size_of::<S::Value>();
        self.reader.seed(seed)
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de, '_> {
    type Error = Unreadable;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if self.has_ended() { Ok(None) } else { self.counted(seed).map(Some) }
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de, '_> {
    type Error = Unreadable;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if self.has_ended() {
            return Ok(None);
        }
        self.field = self.reader.peek_text();
        self.reader.seed(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.counted(seed).map_err(|mut error| {
            error.fields.extend(self.field.map(str::to_owned));
            error
        })
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

impl Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl std::error::Error for Unreadable {}

impl de::Error for Unreadable {
    fn custom<T: Display>(reason: T) -> Self {
        Self { reason: reason.to_string(), fields: Vec::new() }
    }
}
