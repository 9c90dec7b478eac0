//! Makes records of packed ones, or of the made-up input of a proof.

use std::any::type_name;
use std::fmt::{self, Display};

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::Packed;
use crate::walk::Name;

/// The input is not of this type, or the type cannot be packed.
#[derive(Debug)]
pub struct Unfit;

/// What a type has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Value,
    List,
    Option,
    Struct,
}

/// Who is asking.
#[derive(Clone, Copy)]
pub(super) struct Asker {
    pub(super) visitor: Name,
    pub(super) value: Name,
    pub(super) size: usize,
}

pub(super) trait Source {
    fn number<const N: usize>(&mut self) -> Result<[u8; N], Unfit>;
    fn flag(&mut self) -> Result<bool, Unfit>;
    fn letter(&mut self) -> Result<char, Unfit>;
    fn length(&mut self) -> Result<usize, Unfit>;
    fn text(&mut self) -> Result<&str, Unfit>;

    /// Hears that a value of this type and size is to be read, up to the matching `leave`.
    #[inline]
    fn enter(&mut self, _: Name, _size: usize) {}

    #[inline]
    fn leave(&mut self) -> Result<(), Unfit> {
        Ok(())
    }

    #[inline]
    fn grant(&mut self, _: Request, _: Asker) -> Result<(), Unfit> {
        Ok(())
    }
}

/// What is left of packed records.
struct Rest<'a> {
    numbers: &'a [u8],
    text: &'a str,
}

/// How much of some packed records has been read.
#[derive(Default)]
pub(crate) struct Bookmark {
    pub(crate) records: usize,
    numbers: usize,
    text: usize,
}

impl Packed {
    /// Appends its records to `out`.
    pub(crate) fn unpack<T: DeserializeOwned>(&self, out: &mut Vec<T>) -> Result<(), Unfit> {
        let mut bookmark = Bookmark::default();
        out.reserve(self.records);
        while bookmark.records < self.records {
            out.push(self.unpack_one(&mut bookmark)?);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn unpack_one<T: DeserializeOwned>(
        &self,
        bookmark: &mut Bookmark,
    ) -> Result<T, Unfit> {
        let mut reader = Reader(self.rest_from(bookmark));
        let record = T::deserialize(&mut reader);
        bookmark.records += 1;
        bookmark.numbers = self.numbers.len() - reader.0.numbers.len();
        bookmark.text = self.text.len() - reader.0.text.len();
        record
    }

    #[inline]
    fn rest_from(&self, bookmark: &Bookmark) -> Rest<'_> {
        Rest { numbers: &self.numbers[bookmark.numbers..], text: &self.text[bookmark.text..] }
    }
}

impl Source for Rest<'_> {
    #[inline]
    fn number<const N: usize>(&mut self) -> Result<[u8; N], Unfit> {
        let Some((bytes, rest)) = self.numbers.split_first_chunk() else { return Err(Unfit) };
        self.numbers = rest;
        Ok(*bytes)
    }

    #[inline]
    fn flag(&mut self) -> Result<bool, Unfit> {
        Ok(self.number()? == [1])
    }

    #[inline]
    fn letter(&mut self) -> Result<char, Unfit> {
        char::from_u32(u32::from_le_bytes(self.number()?)).ok_or(Unfit)
    }

    #[inline]
    fn length(&mut self) -> Result<usize, Unfit> {
        Ok(u16::from_le_bytes(self.number()?).into())
    }

    #[inline]
    fn text(&mut self) -> Result<&str, Unfit> {
        let (length, text) = (self.length()?, self.text);
        let (own, rest) = text.split_at_checked(length).ok_or(Unfit)?;
        self.text = rest;
        Ok(own)
    }
}

pub(super) struct Reader<S>(pub(super) S);

impl<S: Source> Reader<S> {
    #[inline]
    fn grant<'de, V: Visitor<'de>>(&mut self, request: Request) -> Result<(), Unfit> {
        let (visitor, value) = (type_name::<V>(), type_name::<V::Value>());
        self.0.grant(request, Asker { visitor, value, size: size_of::<V::Value>() })
    }

    /// A tuple or a struct takes as many parts as it has.
    #[inline]
    fn parts<'de, V: Visitor<'de>>(&mut self, of: Request, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(of)?;
        visitor.visit_seq(Parts { reader: self, left: usize::MAX })
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $type:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
            self.grant::<V>(Request::Value)?;
            visitor.$visit($type::from_le_bytes(self.0.number()?))
        }
    )*};
}

macro_rules! structs {
    ($($method:ident($($argument:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Unfit> {
            self.parts(Request::Struct, visitor)
        }
    )*};
}

impl<'de, S: Source> Deserializer<'de> for &mut Reader<S> {
    type Error = Unfit;

    numbers! {
        deserialize_u8 visit_u8 u8 deserialize_i8 visit_i8 i8
        deserialize_u16 visit_u16 u16 deserialize_i16 visit_i16 i16
        deserialize_u32 visit_u32 u32 deserialize_i32 visit_i32 i32
        deserialize_u64 visit_u64 u64 deserialize_i64 visit_i64 i64
        deserialize_u128 visit_u128 u128 deserialize_i128 visit_i128 i128
        deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64
    }

    structs! {
        deserialize_struct(Name, &'static [Name])
        deserialize_tuple_struct(Name, usize)
        deserialize_newtype_struct(Name)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::Value)?;
        visitor.visit_bool(self.0.flag()?)
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::Value)?;
        visitor.visit_char(self.0.letter()?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::Value)?;
        visitor.visit_str(self.0.text()?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::Value)?;
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::Option)?;
        if self.0.flag()? { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.grant::<V>(Request::List)?;
        let left = self.0.length()?;
        visitor.visit_seq(Parts { reader: self, left })
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Unfit> {
        self.parts(Request::Value, visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Unfit> {
        Err(Unfit)
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit_struct map enum identifier ignored_any }
}

struct Parts<'a, S> {
    reader: &'a mut Reader<S>,
    left: usize,
}

impl<'de, S: Source> de::SeqAccess<'de> for Parts<'_, S> {
    type Error = Unfit;

    #[inline]
    fn next_element_seed<E: DeserializeSeed<'de>>(
        &mut self,
        seed: E,
    ) -> Result<Option<E::Value>, Unfit> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        self.reader.0.enter(type_name::<E::Value>(), size_of::<E::Value>());
        match seed.deserialize(&mut *self.reader) {
            Ok(value) if self.reader.0.leave().is_ok() => Ok(Some(value)),
            _ => Err(Unfit),
        }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("packed records do not fit their type")
    }
}

impl std::error::Error for Unfit {}

impl de::Error for Unfit {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}
