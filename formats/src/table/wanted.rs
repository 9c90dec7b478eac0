//! Which columns a job asks for: those it names, or else those of its record type.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor, value};

use crate::options::Options;

pub enum Wanted {
    /// Named by `Files::columns`. Each must be there.
    Columns(Vec<String>),
    /// A struct's fields and their aliases. Only serde knows which may be absent.
    Fields(Vec<String>),
    AllByName,
    AllByPosition,
}

impl Wanted {
    pub fn of<T: DeserializeOwned>(options: &Options) -> Self {
        if !options.columns.is_empty() {
            return Self::Columns(options.columns.clone());
        }
        let mut wanted = Self::AllByPosition;
        // The attempt always fails, once the type has said what it expects.
        let _ = T::deserialize(Enquiry(&mut wanted));
        wanted
    }

    pub fn names(&self) -> &[String] {
        match self {
            Self::Columns(names) | Self::Fields(names) => names,
            Self::AllByName | Self::AllByPosition => &[],
        }
    }
}

/// Whether two column names differ only in letter case, or in spaces round them.
pub fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    // Through upper case, so that `ß` meets `SS` and both sigmas meet.
    a.chars().flat_map(char::to_uppercase).eq(b.chars().flat_map(char::to_uppercase))
}

struct Enquiry<'a>(&'a mut Wanted);

impl<'de> Deserializer<'de> for Enquiry<'_> {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only an enquiry"))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        *self.0 = Wanted::AllByName;
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Wanted::Fields(fields.iter().map(|&field| field.to_owned()).collect());
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct enum identifier ignored_any
    }
}
