//! Adds the fields that a file's folders give to each JSON object that lacks them.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::columns::JsonString;
use crate::options::Notation;
use crate::table::value::Cell;

pub struct FolderField {
    /// Its name and its aliases.
    pub names: Vec<String>,
    pub value: Option<String>,
}

/// Wraps first the deserializer of a record, and then its visitor.
pub struct WithFolders<'a, I> {
    inner: I,
    fields: &'a [FolderField],
    notation: &'a Notation,
}

impl<'a, I> WithFolders<'a, I> {
    pub fn new(inner: I, fields: &'a [FolderField], notation: &'a Notation) -> Self {
        Self { inner, fields, notation }
    }
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for WithFolders<'de, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(WithFolders::new(visitor, self.fields, self.notation))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for WithFolders<'de, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(seq)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<V::Value, A::Error> {
        let lacking = self.fields.iter().collect();
        self.inner.visit_map(Entries { object: Some(object), lacking, notation: self.notation })
    }
}

struct Entries<'a, A> {
    /// `None` once its own entries have been given.
    object: Option<A>,
    lacking: Vec<&'a FolderField>,
    notation: &'a Notation,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let give = |key: &str| seed.deserialize(de::value::StrDeserializer::new(key)).map(Some);
        if let Some(object) = &mut self.object
            && let Some(JsonString(key)) = object.next_key()?
        {
            self.lacking.retain(|field| !field.names.iter().any(|name| *name == key));
            return give(&key);
        }
        self.object = None;
        self.lacking.last().map_or(Ok(None), |field| give(&field.names[0]))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        if let Some(object) = &mut self.object {
            return object.next_value_seed(seed);
        }
        let field = self.lacking.pop().expect("a value is asked for after its key");
        seed.deserialize(&Cell::of_folder(field.value.as_deref(), self.notation)).map_err(
            |misfit| {
                de::Error::custom(format_args!(
                    "{misfit}, as the folder named for {:?} has it,",
                    field.names[0]
                ))
            },
        )
    }
}
