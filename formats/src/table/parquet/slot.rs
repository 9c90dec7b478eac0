//! Hands a slot to the user's type. The usual pairs of types take a comparison and a load.

use std::any::type_name;
use std::ops::Range;
use std::slice;

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};
use tindra_store::walk::Name;

use super::VARIANT;
use super::array::Array;
use super::schema::Meaning;
use super::value::Slot;
use crate::table::value::date::Spelling;
use crate::table::value::known::{DATE_NAME, fixed_scale};
use crate::table::value::{Cell, Misfit};

impl<'a> Slot<'a> {
    #[inline(always)]
    fn narrow_if(self, meaning: Meaning) -> Option<i64> {
        self.array.values.narrow.get(self.at).copied().filter(|_| self.meaning() == meaning)
    }

    #[inline(always)]
    fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Misfit> {
        seed.deserialize(self).map_err(|misfit| self.blame(misfit, type_name::<S::Value>()))
    }

    #[inline(always)]
    fn fields(self) -> Fields<'a> {
        Fields { parent: self, rest: self.array.children.iter() }
    }

    fn elements(self) -> Elements<'a> {
        Elements { children: &self.array.children, rest: self.array.elements(self.at) }
    }

    fn field(self, name: &str) -> Option<Self> {
        let array = self.array.children.iter().find(|child| child.node.name == name)?;
        Some(Self { array, ..self })
    }

    /// For a type that parses text, and so may stand for something else than text.
    #[inline(always)]
    fn parsed<V: Visitor<'a>>(self, visitor: V) -> Result<Result<V::Value, Misfit>, V> {
        let name = type_name::<V>();
        if let Some(spelling) = Spelling::asked_by(&visitor) {
            Ok(self.moment(spelling).and_then(|cell| cell.deserialize_str(visitor)))
        } else if name.starts_with("rust_decimal::") || name.starts_with("bigdecimal::") {
            Ok(self
                .digits(name.starts_with("rust_decimal::"))
                .and_then(|it| visitor.visit_str(&it)))
        } else {
            Err(visitor)
        }
    }

    #[inline(never)]
    fn by_name<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.meaning() {
            Meaning::Struct => visitor.visit_map(self.fields()),
            Meaning::Map => visitor.visit_map(self.elements()),
            _ => Err(self.mismatch()),
        }
    }
}

macro_rules! deserialize_integers {
    ($($method:ident $visit:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            let number = match self.narrow_if(Meaning::Whole) {
                Some(number) => i128::from(number),
                None => self.units(0)?,
            };
            visitor.$visit(number.try_into().map_err(|_| self.does_not_fit())?)
        }
    )*};
}

macro_rules! forward {
    ($($method:ident($($argument:ty),*) to $other:ident;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Misfit> {
            self.$other(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Slot<'de> {
    type Error = Misfit;

    deserialize_integers! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_i128 visit_i128
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32
        deserialize_u64 visit_u64 deserialize_u128 visit_u128
    }

    forward! {
        deserialize_string() to deserialize_str;
        deserialize_identifier() to deserialize_str;
        deserialize_byte_buf() to deserialize_bytes;
        deserialize_unit_struct(Name) to deserialize_unit;
        deserialize_tuple(usize) to deserialize_seq;
        deserialize_tuple_struct(Name, usize) to deserialize_seq;
        deserialize_map() to by_name;
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let visitor = match self.parsed(visitor) {
            Ok(outcome) => return outcome,
            Err(visitor) => visitor,
        };
        let Self { array, at } = self;
        match self.meaning() {
            Meaning::Nothing => visitor.visit_unit(),
            Meaning::Bool => visitor.visit_bool(self.bool()?),
            Meaning::Whole => match u64::try_from(array.values.integer(at)) {
                Ok(unsigned) => visitor.visit_u64(unsigned),
                Err(_) => visitor.visit_i64(array.values.integer(at) as i64),
            },
            Meaning::Float32 => visitor.visit_f32(array.values.floats[at] as f32),
            Meaning::Float64 => visitor.visit_f64(array.values.floats[at]),
            Meaning::Json => serde_json::Deserializer::from_str(array.text(at))
                .deserialize_any(visitor)
                .map_err(Misfit::custom),
            // JSON has no bytes, and gets hexadecimal digits.
            Meaning::Binary
                if self.text().is_err() && !type_name::<V>().contains("serde_json::") =>
            {
                visitor.visit_borrowed_bytes(self.bytes()?)
            }
            Meaning::Struct | Meaning::Map => self.by_name(visitor),
            Meaning::List => visitor.visit_seq(self.elements()),
            _ => visitor.visit_borrowed_str(array.text(at)),
        }
    }

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_bool(self.bool()?)
    }

    #[inline(always)]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_f32(self.single_float()?)
    }

    #[inline(always)]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.array.values.floats.get(self.at) {
            Some(&number) if !self.array.is_null(self.at) => visitor.visit_f64(number),
            _ => visitor.visit_f64(self.float()?),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let visitor = match self.parsed(visitor) {
            Ok(outcome) => return outcome,
            Err(visitor) => visitor,
        };
        let text = match self.array.values.texts.get(self.at) {
            Some(text) if !self.array.is_null(self.at) => text,
            _ => self.text()?,
        };
        visitor.visit_borrowed_str(text)
    }

    #[inline(always)]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.array.values.texts.get(self.at).map(str::as_bytes) {
            Some(&[letter]) => visitor.visit_char(letter.into()),
            _ => visitor.visit_borrowed_str(self.text()?),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.meaning() {
            Meaning::List => visitor.visit_seq(self.elements()),
            _ => visitor.visit_borrowed_bytes(self.bytes()?),
        }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.array.is_null(self.at) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if let Some(scale) = fixed_scale(name) {
            let units = match self.narrow_if(Meaning::Decimal(scale)) {
                Some(units) => units.into(),
                None => self.units(scale)?,
            };
            return visitor.visit_i128(units);
        }
        match self.narrow_if(Meaning::Date).filter(|_| name == DATE_NAME) {
            Some(days) => visitor.visit_i128(days.into()),
            None => visitor.visit_newtype_struct(self),
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let (value, left) = match self.meaning() {
            Meaning::Struct => {
                let mut fields = self.fields();
                (visitor.visit_seq(&mut fields)?, fields.rest.len())
            }
            Meaning::List => {
                let mut elements = self.elements();
                (visitor.visit_seq(&mut elements)?, elements.rest.len())
            }
            Meaning::Binary => {
                return SeqDeserializer::new(self.bytes()?.iter().copied())
                    .deserialize_any(visitor);
            }
            _ => return Err(self.mismatch()),
        };
        if left == 0 { Ok(value) } else { Err(self.mismatch()) }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: &[Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.array.is_in_order.get() {
            true => visitor.visit_seq(self.fields()),
            false => {
                self.array.match_fields(fields);
                self.by_name(visitor)
            }
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: Name,
        variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.field(VARIANT).filter(|_| self.meaning() == Meaning::Struct) {
            Some(tag) => visitor.visit_enum(Variant { data: self, name: tag.text()? }),
            None => Cell::plain(self.text()?).deserialize_enum(name, variants, visitor),
        }
    }
}

struct Fields<'a> {
    parent: Slot<'a>,
    rest: slice::Iter<'a, Array>,
}

impl<'de> de::SeqAccess<'de> for Fields<'de> {
    type Error = Misfit;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let Some(array) = self.rest.next() else { return Ok(None) };
        let (slot, parent) = (Slot { array, ..self.parent }, self.parent.array);
        match seed.deserialize(slot) {
            Ok(value) => Ok(Some(value)),
            Err(misfit) => Err(slot.blame_field(misfit, type_name::<S::Value>(), parent)),
        }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        self.next_name()
            .map(|name| seed.deserialize(BorrowedStrDeserializer::new(name)))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or_else(|| self.parent.mismatch())
    }
}

impl<'a> Fields<'a> {
    /// Passes over the nulls of fields that have refused one.
    #[inline]
    fn next_name(&mut self) -> Option<&'a str> {
        loop {
            let next = self.rest.as_slice().first()?;
            if !next.is_null(self.parent.at) || next.refused_type.get().is_none() {
                return Some(next.key());
            }
            self.rest.next();
        }
    }
}

/// Those of a list, or the entries of a map.
struct Elements<'a> {
    children: &'a [Array],
    rest: Range<usize>,
}

impl<'de> de::SeqAccess<'de> for Elements<'de> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        self.rest.next().map(|at| Slot { array: &self.children[0], at }.read(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

impl<'de> de::MapAccess<'de> for Elements<'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        Slot { array: &self.children[1], at: self.rest.start - 1 }.read(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Variant<'a> {
    /// It has a field for each variant that holds anything.
    data: Slot<'a>,
    name: &'a str,
}

impl<'a> Variant<'a> {
    fn content(self) -> Result<Slot<'a>, Misfit> {
        self.data.field(self.name).ok_or_else(|| self.data.mismatch())
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'de> {
    type Error = Misfit;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Misfit> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<Misfit>::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'de> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<(), Misfit> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Misfit> {
        self.content()?.read(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.content()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.content()?.deserialize_struct("", fields, visitor)
    }
}
