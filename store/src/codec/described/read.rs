//! Reads the self-describing encoding.

use std::fmt::{self, Display};

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, Visitor};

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

    /// Reads any value. If it is a struct, `fields` says how many serde knows of.
    fn any<V: Visitor<'de>>(&mut self, visitor: V, fields: Option<usize>) -> Read<V::Value> {
        self.note::<V::Value>();
        // As in JSON, a newtype shows only to those who ask for one.
        while self.skip_tag(tag::NEWTYPE) {}
        match self.take()? {
            tag::FALSE => visitor.visit_bool(false),
            tag::TRUE => visitor.visit_bool(true),
            tag::CHAR => visitor.visit_char(self.take()?),
            tag::UNSIGNED => {
                let number: u128 = self.take()?;
                match number.try_into() {
                    Ok(narrow) => visitor.visit_u64(narrow),
                    Err(_) => visitor.visit_u128(number),
                }
            }
            tag::SIGNED => {
                let number: i128 = self.take()?;
                match number.try_into() {
                    Ok(narrow) => visitor.visit_i64(narrow),
                    Err(_) => visitor.visit_i128(number),
                }
            }
            tag::F32 => visitor.visit_f32(self.take()?),
            tag::F64 => visitor.visit_f64(self.take()?),
            tag::TEXT => visitor.visit_borrowed_str(self.take()?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.take()?),
            tag::NONE => visitor.visit_none(),
            tag::SOME => visitor.visit_some(self),
            tag::UNIT => visitor.visit_unit(),
            tag::VARIANT => visitor.visit_map(&mut Parts::new(self, Extent::OneEntry)),
            kind @ (tag::SEQUENCE | tag::MAP) => {
                let extent = Extent::ToEnd(self.take()?);
                let mut parts = Parts::new(self, extent);
                let value = match kind {
                    tag::SEQUENCE => visitor.visit_seq(&mut parts),
                    _ => visitor.visit_map(&mut parts),
                }?;
                let Parts { count, bytes, .. } = parts;
                if let Some(survey) = self.survey.as_mut().filter(|_| fields == Some(count)) {
                    survey.note_struct::<V::Value>(bytes);
                }
                match self.skip_tag(tag::END) {
                    true => Ok(value),
                    false => Err(Unreadable::custom("it reads fewer parts than it writes")),
                }
            }
            _ => Err(Unreadable::custom("it reads more parts than it writes")),
        }
    }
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
