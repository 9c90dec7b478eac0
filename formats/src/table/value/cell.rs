//! One cell, as whatever the user's type asks of it. Its text is never taken for another type unasked.

use std::borrow::Cow;
use std::str::FromStr;

use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::date::{self, Spelling};
use super::misfit::{Cause, Misfit};
use super::scaled::Scaled;
use super::{number, same_name, trim};
use crate::options::Notation;
use crate::trouble::{Fault, excerpt};

/// What exports often write for no value.
const LIKELY_NULLS: [&str; 11] =
    ["NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "\\N", "None", "nil", "-"];

#[derive(Clone)]
pub struct Cell<'a> {
    /// As it is written, even if it is a null marker.
    pub text: Cow<'a, str>,
    pub null: Null,
    pub notation: &'a Notation,
    pub(super) guise: Guise,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Null {
    No,
    Yes,
    /// It is text if the type takes that, as a null marker in quotes is.
    UnlessText,
}

/// What a cell gives to a type that asks for anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guise {
    /// Text, respelt if it is a number. Exact decimal types come this way.
    Unknown,
    Text,
    Bool,
    Integer,
    F32,
    F64,
    Date(Spelling),
    Null,
    /// What no cell is, to make the type say what it expects.
    List,
    /// As `Unknown`, in a first row that is being tried as a record.
    Heading,
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn new(text: Cow<'a, str>, null: Null, notation: &'a Notation) -> Self {
        Self { text, null, notation, guise: Guise::Unknown }
    }

    #[inline]
    pub fn plain(text: &'a str) -> Self {
        Self::new(text.into(), Null::No, Notation::PLAIN)
    }

    /// For text that cannot be lent.
    pub fn owned(text: &str) -> Self {
        Self::new(text.to_owned().into(), Null::No, Notation::PLAIN)
    }

    /// A cell of a first row that may be the header.
    pub fn heading(text: &'a str, notation: &'a Notation) -> Self {
        let null =
            if text.is_empty() || notation.is_null_marker(text) { Null::Yes } else { Null::No };
        Self { text: text.into(), null, notation, guise: Guise::Heading }
    }

    pub fn missing() -> Self {
        Self::new("".into(), Null::Yes, Notation::PLAIN)
    }

    /// The cell for the value in a folder's name.
    pub fn of_folder(value: Option<&'a str>, notation: &'a Notation) -> Self {
        let null = match value {
            None => Null::Yes,
            // A null has a name of its own, though DuckDB once wrote `NULL`.
            Some(text) if matches!(text, "" | "NULL") || notation.is_null_marker(text) => {
                Null::UnlessText
            }
            Some(_) => Null::No,
        };
        // The numbers in a name are plain, whatever those in the files are like.
        let notation = if notation.decimal_mark.is_some() { Notation::PLAIN } else { notation };
        Self::new(value.unwrap_or_default().into(), null, notation)
    }

    /// A null is empty.
    #[inline]
    fn value(&self) -> &str {
        if self.null == Null::Yes { "" } else { &self.text }
    }

    /// Gives its value, as a loan if that can be.
    #[inline(always)]
    fn give<V: Visitor<'a>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        match &self.text {
            _ if self.null == Null::Yes => visitor.visit_borrowed_str(""),
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_str(text),
        }
    }

    /// The value, respelt if it is a number in a notation that was given.
    #[inline]
    fn respelt(&self) -> Result<Cow<'_, str>, Misfit> {
        if self.notation.has_plain_numbers() {
            return Ok(self.value().into());
        }
        let text = trim(self.value());
        match number::respell(text, self.notation) {
            Some(plain) => Ok(plain.into()),
            None if number::contradicts_mark(text, self.notation) => Err(self.is_not("a number")),
            None => Ok(self.value().into()),
        }
    }

    /// Its exact value, if it is a number.
    #[inline]
    pub fn scaled(&self, scale: u32) -> Option<Scaled> {
        Scaled::parse(trim(&self.respelt().ok()?), scale)
    }

    #[inline(always)]
    fn number<N: FromStr>(&self, expected: &str) -> Result<N, Misfit> {
        let is_plain = self.notation.decimal_mark.is_none() && self.null != Null::Yes;
        match is_plain.then(|| self.text.parse()) {
            Some(Ok(number)) => Ok(number),
            _ => self.unusual_number(expected),
        }
    }

    #[inline(never)]
    fn unusual_number<N: FromStr>(&self, expected: &str) -> Result<N, Misfit> {
        number::parse(trim(&self.respelt()?)).ok_or_else(|| self.is_not(expected))
    }

    #[inline]
    fn date<'de, V: Visitor<'de>>(
        &self,
        spelling: Spelling,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let formats = &self.notation.date_formats;
        let text = trim(self.value());
        let value = if formats.is_empty() && spelling.surely_takes(text.as_bytes()) {
            visitor.visit_str::<Misfit>(text).ok()
        } else {
            date::respell(text, spelling, formats)
                .and_then(|it| visitor.visit_str::<Misfit>(&it).ok())
        };
        value.ok_or_else(|| {
            self.is_not_because(spelling.noun(), date::advice(text, spelling, formats))
        })
    }

    #[inline(never)]
    fn in_guise<V: Visitor<'a>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        match self.guise {
            Guise::Unknown | Guise::Heading => visitor.visit_str(&self.respelt()?),
            Guise::Text => self.give(visitor),
            Guise::Bool => self.deserialize_bool(visitor),
            Guise::Integer => {
                let whole: i128 = self.number("a whole number")?;
                match (u64::try_from(whole), i64::try_from(whole)) {
                    (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                    (_, Ok(signed)) => visitor.visit_i64(signed),
                    _ => Err(self.is_not("a whole number")),
                }
            }
            Guise::F32 => self.deserialize_f32(visitor),
            Guise::F64 => self.deserialize_f64(visitor),
            Guise::Date(spelling) => self.date(spelling, visitor),
            Guise::Null => visitor.visit_unit(),
            Guise::List => visitor.visit_seq(empty_list()),
        }
    }

    /// The next reading to try, now that the type has refused this one.
    pub(super) fn other_reading(&self) -> Option<Self> {
        match self.null {
            Null::UnlessText => Some(Self { null: Null::Yes, ..self.clone() }),
            Null::Yes => None,
            // For a number type that asks for text.
            Null::No => {
                let plain = number::respell(trim(&self.text), self.notation)?;
                (plain != self.text).then(|| Self {
                    text: plain.into(),
                    notation: Notation::PLAIN,
                    ..*self
                })
            }
        }
    }

    #[cold]
    fn is_not(&self, expected: &str) -> Misfit {
        let text = trim(&self.text);
        let otherwise = match number::respell(text, self.notation) {
            Some(_) => "correct it, or give the field a type that holds it",
            None => "correct it, or read the column as text",
        };
        self.is_not_because(expected, number::advice(text, self.notation).unwrap_or(otherwise))
    }

    #[cold]
    fn is_not_because(&self, expected: &str, advice: &str) -> Misfit {
        let shown = excerpt(&self.text);
        let message = if self.text.is_empty() {
            format!(
                "the cell is empty, but must be {expected}; fill it, or make the field an `Option`"
            )
        } else if self.null != Null::No {
            format!(
                "{shown} stands for no value, but the cell must be {expected}; make the field an `Option`"
            )
        } else {
            format!("{shown} is not {expected}; {}", self.null_advice().unwrap_or(advice))
        };
        Misfit::new(Fault::new(message), Cause::Explained)
    }

    fn null_advice(&self) -> Option<&'static str> {
        let is_likely = LIKELY_NULLS.iter().any(|null| null.eq_ignore_ascii_case(&self.text));
        is_likely.then_some("if it stands for no value, add it to `Files::null_markers`")
    }

    /// Adds the cell and a remedy to what the user's type has said.
    #[cold]
    pub(super) fn explain(&self, mut misfit: Misfit) -> Misfit {
        if *misfit.cause() == Cause::Explained {
            return misfit;
        }
        let (message, shown) = (misfit.message_mut(), excerpt(&self.text));
        if !message.contains(&shown) {
            *message = format!("cannot read {shown}: {message}");
        }
        let advice = match self.null {
            Null::No => {
                self.null_advice().or_else(|| number::advice(trim(&self.text), self.notation))
            }
            Null::Yes | Null::UnlessText => {
                Some("if it may have no value, make the field an `Option`")
            }
        };
        message.extend(advice.into_iter().flat_map(|advice| ["; ", advice]));
        misfit
    }
}

fn empty_list() -> SeqDeserializer<std::iter::Empty<u8>, Misfit> {
    SeqDeserializer::new(std::iter::empty())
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
            match Spelling::asked_by(&visitor) {
                None => self.give(visitor),
                Some(spelling) => self.date(spelling, visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &Cell<'de> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if let Some(spelling) = Spelling::asked_by(&visitor) {
            return self.date(spelling, visitor);
        }
        let is_plain = self.notation.has_plain_numbers();
        if self.guise == Guise::Text || (self.guise == Guise::Unknown && is_plain) {
            return self.give(visitor);
        }
        self.in_guise(visitor)
    }

    /// The tag of an enum is asked for so, and must be found like any buffered cell.
    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.guise == Guise::List {
            visitor.visit_seq(empty_list())
        } else {
            visitor.visit_str(self.value())
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let text = trim(self.value());
        let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_among(["true", "1", "t"]) {
            visitor.visit_bool(true)
        } else if is_among(["false", "0", "f"]) {
            visitor.visit_bool(false)
        } else {
            Err(self.is_not_because("true or false", "for other words, read it as an enum of them"))
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.null == Null::Yes { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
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
        let text = self.value();
        let exact = variants.iter().find(|variant| **variant == text);
        let alike = || variants.iter().find(|variant| same_name(variant, text));
        visitor.visit_enum(exact.or_else(alike).map_or(text, |variant| variant).into_deserializer())
    }

    deserialize_texts! {
        deserialize_str deserialize_string deserialize_char deserialize_bytes deserialize_byte_buf
    }

    deserialize_numbers! {
        deserialize_i8 visit_i8 i8 deserialize_u8 visit_u8 u8
        deserialize_i16 visit_i16 i16 deserialize_u16 visit_u16 u16
        deserialize_i32 visit_i32 i32 deserialize_u32 visit_u32 u32
        deserialize_i64 visit_i64 i64 deserialize_u64 visit_u64 u64
        deserialize_i128 visit_i128 i128 deserialize_u128 visit_u128 u128
        deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64
    }

    serde::forward_to_deserialize_any! { seq tuple tuple_struct map struct }
}
