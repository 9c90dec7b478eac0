//! The shape of a type, found without a value of it: its fields and variants, and the types of those.
//!
//! serde has no reflection. So the type is decoded from made-up input, once for each variant, and
//! what it asks for is noted.

use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet};

use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, Visitor};

use crate::walk::Name;
use crate::{Digest, codec};

/// Tried in turn, until a type takes one.
const TEXTS: [&str; 9] = [
    " Any Text, Ö ",
    "17",
    "2024-03-15",
    "2024-03-15T10:20:30Z",
    "2024-03-15T10:20:30",
    "2024-03-15T10:20:30+00:00[UTC]",
    "10:20:30",
    "https://example.org/",
    "127.0.0.1",
];
const MOST_PASSES: usize = 512;
/// Below this depth, options and collections are empty, so that a type that holds itself ends.
const FULL_DEPTH: usize = 12;
const DEEPEST: usize = 64;
const MOST_STEPS: usize = 1 << 18;

/// What decoding a type has shown.
pub struct Shape<T> {
    /// Changes with any field, variant or type in it.
    pub digest: Digest,
    /// Values of it, with every variant among them.
    pub samples: Vec<T>,
}

impl<T: Deserialize<'static>> Shape<T> {
    /// `None` if part of the type stays hidden, as behind `untagged` or `flatten`.
    pub fn find() -> Option<Self> {
        let (mut tracer, mut samples) = (Tracer::default(), Vec::new());
        for _ in 0..MOST_PASSES {
            (tracer.depth, tracer.has_new_text) = (0, false);
            let turns = tracer.variants.clone();
            match codec::unless_it_panics(|| Some(T::deserialize(&mut tracer)))? {
                Ok(sample) => samples.push(sample),
                // The variants that it took are in no sample yet.
                Err(_) if tracer.has_new_text => {
                    tracer.variants = turns;
                    continue;
                }
                Err(_) => return None,
            }
            if tracer.variants.values().all(|turn| turn.taken >= turn.of) {
                return Some(Self {
                    digest: Digest::of(&(type_name::<T>(), tracer.seen)),
                    samples,
                });
            }
        }
        None
    }
}

#[derive(Default)]
struct Tracer {
    /// For each type, what it has asked for.
    seen: BTreeSet<(Name, String)>,
    /// By type, which of the texts it is given.
    texts: BTreeMap<Name, usize>,
    has_new_text: bool,
    variants: BTreeMap<Name, Turn>,
    depth: usize,
    steps: usize,
}

#[derive(Clone)]
struct Turn {
    taken: usize,
    of: usize,
}

impl Tracer {
    fn note<T>(&mut self, what: impl Into<String>) {
        self.seen.insert((type_name::<T>(), what.into()));
    }

    fn inner<R>(&mut self, read: impl FnOnce(&mut Self) -> Result<R, Error>) -> Result<R, Error> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        if self.depth > DEEPEST || self.steps > MOST_STEPS {
            return Err(Error::custom("the type has no end"));
        }
        read(self).inspect(|_| self.depth -= 1)
    }

    fn parts<T>(&mut self, label: String, count: usize) -> Parts<'_> {
        self.note::<T>(format!("{label} of {count}"));
        Parts { tracer: self, owner: type_name::<T>(), label, next: 0, count }
    }

    fn elements<T>(&mut self, label: &str) -> Parts<'_> {
        let count = usize::from(self.depth < FULL_DEPTH);
        Parts { tracer: self, owner: type_name::<T>(), label: label.into(), next: 0, count }
    }

    fn text<'de, V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        self.note::<V::Value>("text");
        let turn = self.texts.entry(type_name::<V>()).or_default();
        visitor.visit_borrowed_str(TEXTS[*turn]).inspect_err(|_| {
            self.has_new_text = *turn + 1 < TEXTS.len();
            *turn += usize::from(self.has_new_text);
        })
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident($($value:expr)?),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.note::<V::Value>(stringify!($method));
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Tracer {
    type Error = Error;

    scalars! {
        deserialize_bool => visit_bool(true),
        deserialize_char => visit_char('Q'),
        deserialize_u8 => visit_u8(7),
        deserialize_u16 => visit_u16(7),
        deserialize_u32 => visit_u32(7),
        deserialize_u64 => visit_u64(7),
        deserialize_u128 => visit_u128(7),
        deserialize_i8 => visit_i8(7),
        deserialize_i16 => visit_i16(7),
        deserialize_i32 => visit_i32(7),
        deserialize_i64 => visit_i64(7),
        deserialize_i128 => visit_i128(7),
        deserialize_f32 => visit_f32(0.5),
        deserialize_f64 => visit_f64(0.5),
        deserialize_bytes => visit_bytes(b"Sixteen of them."),
        deserialize_byte_buf => visit_bytes(b"Sixteen of them."),
        deserialize_unit => visit_unit(),
        deserialize_ignored_any => visit_unit(),
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // serde buffers for `untagged` and `tag`, and then tries the variants out of our sight.
        match type_name::<V>().contains("ContentVisitor") {
            true => Err(Error::custom("the variants are hidden")),
            false => self.text(visitor),
        }
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("the fields of a flattened struct are hidden"))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.depth < FULL_DEPTH {
            true => self.inner(|tracer| visitor.visit_some(tracer)),
            false => visitor.visit_none(),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.elements::<V::Value>("list"))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.elements::<V::Value>("map"))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self.parts::<V::Value>("tuple".into(), count))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self.parts::<V::Value>(format!("{fields:?}"), fields.len()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: Name,
        variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note::<V::Value>(format!("{variants:?}"));
        let (owner, of) = (type_name::<V::Value>(), variants.len());
        let turn = self.variants.entry(owner).or_insert(Turn { taken: 0, of });
        let index = turn.taken.checked_rem(of).ok_or_else(|| Error::custom("it has no values"))?;
        turn.taken += 1;
        let label = format!("variant {index}");
        visitor.visit_enum(Variant(
            Parts { tracer: self, owner, label, next: 0, count: 1 },
            variants[index],
        ))
    }
}

/// The parts of one value.
struct Parts<'a> {
    tracer: &'a mut Tracer,
    owner: Name,
    label: String,
    next: usize,
    count: usize,
}

impl Parts<'_> {
    fn read<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let part = format!("{} has {} at {}", self.label, type_name::<S::Value>(), self.next);
        self.tracer.seen.insert((self.owner, part));
        self.next += 1;
        self.tracer.inner(|tracer| seed.deserialize(tracer))
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        (self.next < self.count).then(|| self.read(seed)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.read(seed)
    }
}

/// The contents of the variant with this name. A position would not do, since aliases are listed too.
struct Variant<'a>(Parts<'a>, Name);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Parts<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Parts<'a>), Error> {
        Ok((seed.deserialize(StrDeserializer::new(self.1))?, self.0))
    }
}

impl<'de> de::VariantAccess<'de> for Parts<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<S::Value, Error> {
        self.read(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Self { count, ..self })
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let label = format!("{} {fields:?}", self.label);
        visitor.visit_seq(Self { label, count: fields.len(), ..self })
    }
}
