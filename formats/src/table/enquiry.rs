//! Asks a record type what it expects, by offering it input that always fails.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use serde::de::value::{BoolDeserializer, Error, SeqDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};
use tindra_store::codec::unless_it_panics;
use tindra_store::walk::Name;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Expected {
    /// With its fields and their aliases.
    Struct(&'static [Name]),
    /// A struct with a flattened field, which does not tell its names.
    Flattened,
    Map,
    Tuple,
    List,
    /// Whatever the input says that it is.
    Anything,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Findings {
    pub expected: Expected,
    /// Whether an `Option` is on the way to it.
    pub is_optional: bool,
    field: Option<u64>,
}

/// What `T` expects in the field that `path` leads to. Runs that field's own `Deserialize`.
pub fn expected_at<T: Deserialize<'static>>(path: &[&str]) -> Findings {
    enquire::<T>(path, Goal::Value)
}

/// A number that is the same for a field's name and its aliases. `None` if `T` does not know the
/// name, or tells none of its keys apart.
pub fn identify_field<T: Deserialize<'static>>(name: &str) -> Option<u64> {
    let identify = |name| enquire::<T>(&[name], Goal::Key).field;
    identify(name).filter(|&field| Some(field) != identify("\0"))
}

/// Whether `T` is like `serde_json::Value`, and unlike a tagged enum.
pub fn takes_any_value<T: Deserialize<'static>>() -> bool {
    unless_it_panics(|| T::deserialize(BoolDeserializer::<Error>::new(true)).ok()).is_some()
}

/// Whether a struct takes its fields in order as well as by name, as one that is derived does.
pub fn takes_list<T: Deserialize<'static>>() -> bool {
    let empty = || SeqDeserializer::<_, Error>::new(std::iter::empty::<u8>());
    let is_too_short = |error: Error| error.to_string().starts_with("invalid length");
    unless_it_panics(|| Some(T::deserialize(empty()).map_or_else(is_too_short, |_| true)))
        .unwrap_or(false)
}

fn enquire<T: Deserialize<'static>>(path: &[&str], goal: Goal) -> Findings {
    let mut findings = Findings::default();
    let enquiry = Enquiry { path, goal, is_inside: false, findings: &mut findings };
    // A `deserialize_with` may unwrap the error.
    unless_it_panics(|| T::deserialize(enquiry).ok());
    findings
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Key,
    Value,
}

struct Enquiry<'a> {
    path: &'a [&'a str],
    goal: Goal,
    is_inside: bool,
    findings: &'a mut Findings,
}

fn ended<T>() -> Result<T, Error> {
    Err(de::Error::custom("only an enquiry"))
}

impl Enquiry<'_> {
    fn found<T>(self, expected: Expected) -> Result<T, Error> {
        self.findings.expected = expected;
        ended()
    }
}

macro_rules! expect {
    ($($expected:ident: $($method:ident($($argument:ty),*))*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Error> {
            self.found(Expected::$expected)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Enquiry<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.path {
            [] => self.found(Expected::Struct(fields)),
            _ => visitor.visit_map(OneField(Some(self))),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.goal == Goal::Key && !self.path.is_empty() {
            return visitor.visit_map(OneField(Some(self)));
        }
        self.findings.expected = Expected::Map;
        visitor.visit_map(KeyKind(self.findings))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.findings.is_optional = true;
        if self.is_inside { visitor.visit_some(self) } else { ended() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    expect! {
        Anything: deserialize_any();
        Flattened: deserialize_identifier();
        Tuple: deserialize_tuple(usize) deserialize_tuple_struct(Name, usize);
        List: deserialize_seq();
        Other: deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
            deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
            deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
            deserialize_unit() deserialize_unit_struct(Name)
            deserialize_enum(Name, &'static [Name]) deserialize_ignored_any();
    }
}

/// Offers the first field of the path.
struct OneField<'a>(Option<Enquiry<'a>>);

impl<'de> MapAccess<'de> for OneField<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(enquiry) = &mut self.0 else { return ended() };
        let key = seed.deserialize(StrDeserializer::new(enquiry.path[0]))?;
        // serde's derive makes an enum of the fields.
        let mut hasher = DefaultHasher::new();
        discriminant(&key).hash(&mut hasher);
        enquiry.findings.field = Some(hasher.finish());
        if enquiry.goal == Goal::Key { ended() } else { Ok(Some(key)) }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Some(enquiry) = self.0.take() else { return ended() };
        seed.deserialize(Enquiry { path: &enquiry.path[1..], is_inside: true, ..enquiry })
    }
}

/// Tells a map from a struct that is read as one: only that asks for an identifier.
struct KeyKind<'a>(&'a mut Findings);

impl<'de> MapAccess<'de> for KeyKind<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let findings = &mut Findings::default();
        let _ =
            seed.deserialize(Enquiry { path: &[], goal: Goal::Key, is_inside: false, findings });
        if findings.expected == Expected::Flattened {
            self.0.expected = Expected::Flattened;
        }
        ended()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<S::Value, Error> {
        ended()
    }
}
