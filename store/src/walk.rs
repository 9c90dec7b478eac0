//! One serde serializer that shows a value's structure to an [`Observer`].
//!
//! Sizes, fingerprints, the self-describing encoding and rows of CSV are all made of this walk. It
//! calls itself human-readable, so wrappers that re-encode their contents for binary formats show
//! them as they are.

#![allow(missing_docs, reason = "the tokens and roles are serde's data model")]

use std::fmt::{self, Display};

use serde::ser::{self, Serialize, Serializer};

pub type Name = &'static str;
pub type Walked = Result<(), Refusal>;

/// What a value's own `Serialize` failed with.
#[derive(Debug)]
pub struct Refusal(Box<str>);

/// A step of a walk. Numbers come with their width in bytes.
#[derive(Clone, Copy)]
pub enum Token<'a> {
    Bool(bool),
    Char(char),
    Unsigned(u128, usize),
    Signed(i128, usize),
    F32(f32),
    F64(f64),
    Text(&'a str),
    Printed(&'a dyn Display),
    Bytes(&'a [u8]),
    None,
    Unit(Name),
    UnitVariant(Name),
    /// A field that `skip_serializing_if` has left out.
    Omitted(Name),
    // One value follows each of these three.
    Some,
    Newtype(Name),
    Variant(Name),
    // Parts follow each of these four, and then `End`.
    Tuple(Name),
    Struct(Name),
    Sequence(Option<usize>),
    Map(Option<usize>),
    End,
}

/// What a value is to the one that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Unnamed, as in a tuple or an option.
    Inner,
    Field(Name),
    Element,
    Key,
    Value,
}

pub trait Observer: Sized {
    fn token(&mut self, token: Token<'_>);

    /// Takes a part of a value. To look inside it, [`walk`] it.
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked;

    /// Takes a whole list or set, whose type says what kind it is.
    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        walk_elements(self, elements.into_iter())
    }

    /// Takes a whole map, likewise.
    fn map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        &mut self,
        map: I,
    ) -> Walked {
        walk_entries(self, map.into_iter())
    }
}

#[inline]
pub fn walk<T: Serialize + ?Sized>(observer: &mut impl Observer, value: &T) -> Walked {
    value.serialize(Walker(observer))
}

#[inline]
pub(crate) fn walk_elements(
    observer: &mut impl Observer,
    mut elements: impl Iterator<Item: Serialize>,
) -> Walked {
    observer.token(Token::Sequence(exact_length(&elements)));
    elements.try_for_each(|element| observer.part(Role::Element, &element))?;
    observer.token(Token::End);
    Ok(())
}

#[inline]
pub(crate) fn walk_entries(
    observer: &mut impl Observer,
    entries: impl Iterator<Item = (impl Serialize, impl Serialize)>,
) -> Walked {
    observer.token(Token::Map(exact_length(&entries)));
    for (key, value) in entries {
        observer.part(Role::Key, &key)?;
        observer.part(Role::Value, &value)?;
    }
    observer.token(Token::End);
    Ok(())
}

pub(crate) fn exact_length(items: &impl Iterator) -> Option<usize> {
    let (least, most) = items.size_hint();
    most.filter(|most| *most == least)
}

struct Walker<'a, O>(&'a mut O);

impl<O: Observer> Walker<'_, O> {
    #[inline]
    fn then(self, token: Token<'_>) -> Result<Self, Refusal> {
        self.0.token(token);
        Ok(self)
    }

    #[inline]
    fn last(self, token: Token<'_>) -> Walked {
        self.then(token).map(drop)
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $token:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Walked {
            self.last($token)
        }
    )*};
}

impl<O: Observer> Serializer for Walker<'_, O> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(value: bool) => Token::Bool(value);
        serialize_char(value: char) => Token::Char(value);
        serialize_u8(value: u8) => Token::Unsigned(value.into(), 1);
        serialize_u16(value: u16) => Token::Unsigned(value.into(), 2);
        serialize_u32(value: u32) => Token::Unsigned(value.into(), 4);
        serialize_u64(value: u64) => Token::Unsigned(value.into(), 8);
        serialize_u128(value: u128) => Token::Unsigned(value, 16);
        serialize_i8(value: i8) => Token::Signed(value.into(), 1);
        serialize_i16(value: i16) => Token::Signed(value.into(), 2);
        serialize_i32(value: i32) => Token::Signed(value.into(), 4);
        serialize_i64(value: i64) => Token::Signed(value.into(), 8);
        serialize_i128(value: i128) => Token::Signed(value, 16);
        serialize_f32(value: f32) => Token::F32(value);
        serialize_f64(value: f64) => Token::F64(value);
        serialize_str(value: &str) => Token::Text(value);
        serialize_bytes(value: &[u8]) => Token::Bytes(value);
        serialize_unit_struct(name: Name) => Token::Unit(name);
    }

    #[inline]
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Walked {
        self.last(Token::Printed(&value))
    }

    #[inline]
    fn serialize_none(self) -> Walked {
        self.last(Token::None)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        self.then(Token::Some)?.0.part(Role::Inner, value)
    }

    #[inline]
    fn serialize_unit(self) -> Walked {
        self.last(Token::Unit(""))
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Walked {
        self.last(Token::UnitVariant(variant))
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Walked {
        self.then(Token::Newtype(name))?.0.part(Role::Inner, value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Walked {
        self.then(Token::Variant(variant))?.0.part(Role::Inner, value)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, Refusal> {
        self.then(Token::Sequence(length))
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, elements: I) -> Walked {
        self.0.sequence(elements)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self, Refusal> {
        self.then(Token::Map(length))
    }

    #[inline]
    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        map: I,
    ) -> Walked {
        self.0.map(map)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Refusal> {
        self.then(Token::Tuple(""))
    }

    #[inline]
    fn serialize_tuple_struct(self, name: Name, _: usize) -> Result<Self, Refusal> {
        self.then(Token::Tuple(name))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        _: usize,
    ) -> Result<Self, Refusal> {
        self.then(Token::Variant(name))?.then(Token::Tuple(""))
    }

    #[inline]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Self, Refusal> {
        self.then(Token::Struct(name))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        _: usize,
    ) -> Result<Self, Refusal> {
        self.then(Token::Variant(name))?.then(Token::Struct(""))
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($field:ident)?) => $role:expr;)* } $(+ $skip:ident)?)*) => {$(
        impl<O: Observer> ser::$compound for Walker<'_, O> {
            type Ok = ();
            type Error = Refusal;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Walked {
                self.0.part($role, value)
            })*

            $(fn $skip(&mut self, field: Name) -> Walked {
                self.0.token(Token::Omitted(field));
                Ok(())
            })?

            #[inline]
            fn end(self) -> Walked {
                self.last(Token::End)
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() => Role::Element; }
    SerializeMap { serialize_key() => Role::Key; serialize_value() => Role::Value; }
    SerializeTuple { serialize_element() => Role::Inner; }
    SerializeTupleStruct { serialize_field() => Role::Inner; }
    SerializeTupleVariant { serialize_field() => Role::Inner; }
    SerializeStruct { serialize_field(field) => Role::Field(field); } + skip_field
    SerializeStructVariant { serialize_field(field) => Role::Field(field); } + skip_field
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: Display>(reason: T) -> Self {
        Self(reason.to_string().into())
    }
}
