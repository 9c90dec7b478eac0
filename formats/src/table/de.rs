//! Builds the user's type from a record's cells, which are text whatever the format.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::cells::trim;
use super::number;
use super::wanted::same_name;
use crate::options::DecimalMark;
use crate::trouble::{Fault, excerpt, shorten};

/// Why a record does not fit the type.
#[derive(Debug)]
pub(super) struct Misfit {
    pub fault: Box<Fault>,
    /// The index of the cell at fault, among those that are read.
    pub cell: Option<usize>,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fault.message)
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { fault: Fault::new(shorten(&message.to_string(), 300)), cell: None }
    }

    fn missing_field(field: &'static str) -> Self {
        let message =
            format!("no column is named {field:?}; add it, or make the field an `Option`");
        // It would be every record's fault.
        Self { fault: Fault::new(message).unskippable(), cell: None }
    }
}

/// A cell's text, and the decimal mark that applies to it.
pub(super) type Marked<'a> = (Cow<'a, str>, Option<DecimalMark>);

/// The cells of one record.
pub(super) struct Cells<'a, F> {
    names: &'a [String],
    /// Gives the text of the cell with an index of `names`.
    text: F,
    has_header: bool,
    next: usize,
}

impl<'a, F: Fn(usize) -> Marked<'a>> Cells<'a, F> {
    pub fn new(names: &'a [String], has_header: bool, text: F) -> Self {
        Self { names, text, has_header, next: 0 }
    }

    #[inline]
    fn read<T>(&mut self, read: impl FnOnce(Cell<'_>) -> Result<T, Misfit>) -> Result<T, Misfit> {
        let index = self.next;
        self.next += 1;
        let (text, mark) = (self.text)(index);
        read(Cell { text: &text, mark }).map_err(|misfit| Misfit { cell: Some(index), ..misfit })
    }

    #[inline]
    fn check_all_read(&self) -> Result<(), Misfit> {
        if self.next == self.names.len() {
            return Ok(());
        }
        let message = format!(
            "there are {} columns, but the record type takes {}; choose them with `Files::columns`",
            self.names.len(),
            self.next
        );
        Err(Misfit { fault: Fault::new(message).unskippable(), cell: None })
    }
}

/// A record type that is one value takes the only cell.
macro_rules! forward_to_only_cell {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(mut self, $($argument: $type,)* visitor: V) -> Result<V::Value, Misfit> {
            self.next = 1;
            self.check_all_read()?;
            self.next = 0;
            self.read(|cell| cell.$method($($argument,)* visitor))
        }
    )*};
}

impl<'de, 'a, F: Fn(usize) -> Marked<'a>> Deserializer<'de> for Cells<'a, F> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.has_header { self.deserialize_map(visitor) } else { self.deserialize_seq(visitor) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_map(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Misfit> {
        let value = visitor.visit_seq(&mut self)?;
        self.check_all_read().map(|()| value)
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! { struct unit unit_struct identifier ignored_any }

    forward_to_only_cell! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

impl<'de, 'a, F: Fn(usize) -> Marked<'a>> de::SeqAccess<'de> for Cells<'a, F> {
    type Error = Misfit;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        (self.next < self.names.len()).then(|| self.read(|cell| seed.deserialize(cell))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.names.len() - self.next)
    }
}

impl<'de, 'a, F: Fn(usize) -> Marked<'a>> de::MapAccess<'de> for Cells<'a, F> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let name = self.names.get(self.next);
        name.map(|name| seed.deserialize(name.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        self.read(|cell| seed.deserialize(cell))
    }
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    mark: Option<DecimalMark>,
}

impl<'a> Cell<'a> {
    /// The text, respelt if it is a number written with the given decimal mark.
    #[inline]
    fn plain(self) -> Result<Cow<'a, str>, Misfit> {
        let Some(mark) = self.mark else { return Ok(Cow::Borrowed(self.text)) };
        match number::respell(trim(self.text), mark) {
            Some(plain) => Ok(Cow::Owned(plain)),
            None if number::advice(trim(self.text), self.mark).is_some() => {
                Err(self.is_not("a number"))
            }
            None => Ok(Cow::Borrowed(self.text)),
        }
    }

    #[inline]
    fn number<N: FromStr>(self, expected: &str) -> Result<N, Misfit> {
        let plain = self.plain()?;
        let text = trim(&plain);
        let parsed = text.parse().ok().or_else(|| {
            // Spreadsheets and data frames write the whole number 12 as `12.0`.
            let (whole, fraction) = text.split_once('.')?;
            fraction.bytes().all(|digit| digit == b'0').then(|| whole.parse().ok())?
        });
        parsed.ok_or_else(|| self.is_not(expected))
    }

    #[cold]
    fn is_not(self, expected: &str) -> Misfit {
        self.advise(de::Error::custom(if self.text.is_empty() {
            format!(
                "the cell is empty, but must be {expected}; fill it, or make the field an `Option`"
            )
        } else {
            format!("{} is not {expected}", excerpt(self.text))
        }))
    }

    #[cold]
    fn advise(self, mut misfit: Misfit) -> Misfit {
        if let Some(advice) = number::advice(trim(self.text), self.mark) {
            misfit.fault.message = format!("{}: {advice}", misfit.fault.message);
        }
        misfit
    }
}

macro_rules! deserialize_numbers {
    ($($method:ident $visit:ident $type:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            visitor.$visit(self.number(concat!("a number of type ", stringify!($type)))?)
        }
    )*};
}

macro_rules! deserialize_texts {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            visitor.visit_str(self.text)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Misfit;

    /// Gives text, and never guesses that `007` is seven. Exact decimal types come this way.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let value = match self.mark {
            None => visitor.visit_str(self.text),
            Some(_) => visitor.visit_str(&self.plain()?),
        };
        value.map_err(|misfit| self.advise(misfit))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match trim(self.text) {
            text if text == "1" || text.eq_ignore_ascii_case("true") => visitor.visit_bool(true),
            text if text == "0" || text.eq_ignore_ascii_case("false") => visitor.visit_bool(false),
            _ => Err(self.is_not("true or false")),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.text.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let exact = variants.iter().find(|variant| **variant == self.text);
        let alike = || variants.iter().find(|variant| same_name(variant, self.text));
        visitor.visit_enum(
            exact.or_else(alike).map_or(self.text, |variant| variant).into_deserializer(),
        )
    }

    deserialize_texts! {
        deserialize_str deserialize_string deserialize_char deserialize_identifier
        deserialize_bytes deserialize_byte_buf
    }

    deserialize_numbers! {
        deserialize_i8 visit_i8 i8 deserialize_u8 visit_u8 u8
        deserialize_i16 visit_i16 i16 deserialize_u16 visit_u16 u16
        deserialize_i32 visit_i32 i32 deserialize_u32 visit_u32 u32
        deserialize_i64 visit_i64 i64 deserialize_u64 visit_u64 u64
        deserialize_i128 visit_i128 i128 deserialize_u128 visit_u128 u128
        deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64
    }

    serde::forward_to_deserialize_any! { unit_struct seq tuple tuple_struct map struct }
}
