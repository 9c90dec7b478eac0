//! Record types that are made at run time, and behave as serde's derive would make them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::RwLock;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::{SerializeStruct, SerializeTuple};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Name = &'static str;

#[derive(Clone, Debug)]
pub enum Shape {
    Bool,
    Integer,
    Huge,
    Float,
    Char,
    Text,
    Unit,
    Choice,
    Option(Box<Shape>),
    Tuple(Vec<Shape>),
    Struct(&'static [Name], Vec<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Huge(u128),
    /// As bits, so that NaN equals itself and zero has a sign.
    Float(u64),
    Char(char),
    Text(String),
    Unit,
    Choice(Choice),
    Option(Option<Box<Value>>),
    Tuple(Vec<Value>),
    Struct(&'static [Name], Vec<Value>),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    #[serde(rename = "a")]
    Lower,
    #[serde(rename = "A")]
    Upper,
    #[serde(rename = "x, y")]
    Both,
}

pub fn text() -> impl Strategy<Value = String> + Clone {
    let words =
        ["", "a", "b", "A", "0150", "2", "1e5", "NA", "\\N", "true", "sep=;", "# a", "ORC", "_1"];
    prop_oneof![
        select(words.to_vec()).prop_map(String::from),
        vec(select("ab1 ,;|\t:\"\\\r\n#é\u{feff}\u{a0}\0".chars().collect::<Vec<_>>()), 0..6)
            .prop_map(String::from_iter),
    ]
}

pub fn shape() -> impl Strategy<Value = Shape> {
    use Shape::*;
    let single = select(vec![Bool, Integer, Huge, Float, Char, Text, Text, Text, Unit, Choice]);
    let leaf = prop_oneof![3 => single.clone(), 1 => single.prop_map(|it| Option(it.into()))];
    leaf.prop_recursive(3, 10, 3, |inner| {
        let names =
            subsequence(vec!["a", "b", "A", "t", "c d", "x;y|z", "# a"], 1..4).prop_shuffle();
        let with_names = (names, vec(inner.clone(), 3)).prop_map(|(names, mut fields)| {
            fields.truncate(names.len());
            Struct(names.leak(), fields)
        });
        prop_oneof![
            5 => with_names,
            4 => vec(inner.clone(), 1..4).prop_map(Tuple),
            1 => inner.clone().prop_map(|it| Option(it.into())),
            1 => inner.clone().prop_map(|it| List(it.into())),
            1 => inner.prop_map(|it| Map(it.into())),
        ]
    })
}

impl Shape {
    pub fn value(&self) -> BoxedStrategy<Value> {
        let each = |shapes: &[Shape]| Vec::from_iter(shapes.iter().map(Shape::value));
        match self {
            Self::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
            Self::Integer => prop_oneof![-2..3_i64, any::<i64>()].prop_map(Value::Integer).boxed(),
            Self::Huge => any::<u128>().prop_map(Value::Huge).boxed(),
            Self::Float => {
                let odd = select(vec![f64::NAN, f64::NEG_INFINITY, -0.0, 1.0]);
                prop_oneof![9 => any::<f64>(), 1 => odd]
                    .prop_map(|it| Value::Float(it.to_bits()))
                    .boxed()
            }
            Self::Char => {
                text().prop_map(|it| Value::Char(it.chars().next().unwrap_or('c'))).boxed()
            }
            Self::Text => text().prop_map(Value::Text).boxed(),
            Self::Unit => Just(Value::Unit).boxed(),
            Self::Choice => select(vec![Choice::Lower, Choice::Upper, Choice::Both])
                .prop_map(Value::Choice)
                .boxed(),
            Self::Option(inner) => {
                prop::option::of(inner.value().prop_map(Box::new)).prop_map(Value::Option).boxed()
            }
            Self::Tuple(shapes) => each(shapes).prop_map(Value::Tuple).boxed(),
            &Self::Struct(names, ref shapes) => {
                each(shapes).prop_map(move |it| Value::Struct(names, it)).boxed()
            }
            Self::List(inner) => {
                prop_oneof![4 => vec(inner.value(), 2), 1 => vec(inner.value(), 0..3)]
                    .prop_map(Value::List)
                    .boxed()
            }
            Self::Map(inner) => btree_map(text(), inner.value(), 0..3).prop_map(Value::Map).boxed(),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => value.serialize(serializer),
            Self::Integer(value) => value.serialize(serializer),
            Self::Huge(value) => value.serialize(serializer),
            Self::Float(bits) => f64::from_bits(*bits).serialize(serializer),
            Self::Char(value) => value.serialize(serializer),
            Self::Text(value) => value.serialize(serializer),
            Self::Unit => ().serialize(serializer),
            Self::Choice(value) => value.serialize(serializer),
            Self::Option(value) => value.serialize(serializer),
            Self::List(values) => values.serialize(serializer),
            Self::Map(entries) => entries.serialize(serializer),
            Self::Tuple(values) => {
                let mut tuple = serializer.serialize_tuple(values.len())?;
                values.iter().try_for_each(|value| tuple.serialize_element(value))?;
                tuple.end()
            }
            Self::Struct(names, values) => {
                let mut fields = serializer.serialize_struct("Generated", names.len())?;
                names
                    .iter()
                    .zip(values)
                    .try_for_each(|(name, value)| fields.serialize_field(name, value))?;
                fields.end()
            }
        }
    }
}

/// The shape that `Generated<N>` has just now. Each test has a number of its own.
pub static SHAPES: [RwLock<Shape>; 2] = [const { RwLock::new(Shape::Unit) }; 2];

pub struct Generated<const N: usize>(pub Value);

impl<'de, const N: usize> Deserialize<'de> for Generated<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SHAPES[N].read().unwrap().deserialize(deserializer).map(Self)
    }
}

impl<'de> DeserializeSeed<'de> for &Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        match self {
            Shape::Bool => bool::deserialize(input).map(Value::Bool),
            Shape::Integer => i64::deserialize(input).map(Value::Integer),
            Shape::Huge => u128::deserialize(input).map(Value::Huge),
            Shape::Float => f64::deserialize(input).map(|it| Value::Float(it.to_bits())),
            Shape::Char => char::deserialize(input).map(Value::Char),
            Shape::Text => String::deserialize(input).map(Value::Text),
            Shape::Unit => <()>::deserialize(input).map(|()| Value::Unit),
            Shape::Choice => Choice::deserialize(input).map(Value::Choice),
            Shape::Option(_) => input.deserialize_option(self),
            Shape::Tuple(shapes) => input.deserialize_tuple(shapes.len(), self),
            Shape::Struct(names, _) => input.deserialize_struct("Generated", names, self),
            Shape::List(_) => input.deserialize_seq(self),
            Shape::Map(_) => input.deserialize_map(self),
        }
    }
}

impl<'de> Visitor<'de> for &Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Option(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let Shape::Option(inner) = self else { panic!("only an option asks for one") };
        Ok(Value::Option(Some(inner.deserialize(input)?.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut each = |shapes: &[Shape]| {
            let next =
                |shape| seq.next_element_seed(shape)?.ok_or_else(|| de::Error::custom("too short"));
            shapes.iter().map(next).collect::<Result<_, _>>()
        };
        match self {
            Shape::Tuple(shapes) => each(shapes).map(Value::Tuple),
            Shape::Struct(names, shapes) => each(shapes).map(|values| Value::Struct(names, values)),
            Shape::List(inner) => {
                std::iter::from_fn(|| seq.next_element_seed(&**inner).transpose())
                    .collect::<Result<_, _>>()
                    .map(Value::List)
            }
            _ => Err(de::Error::custom("not a list")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = map.next_key::<String>()? {
            let shape = match self {
                Shape::Map(inner) => Some(&**inner),
                Shape::Struct(names, shapes) => {
                    names.iter().position(|name| *name == key).map(|at| &shapes[at])
                }
                _ => return Err(de::Error::custom("not a map")),
            };
            let Some(shape) = shape else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            if entries.insert(key, map.next_value_seed(shape)?).is_some() {
                return Err(de::Error::custom("a field is repeated"));
            }
        }
        let Shape::Struct(names, shapes) = self else { return Ok(Value::Map(entries)) };
        let field = |(name, shape): (&Name, &Shape)| match (entries.remove(*name), shape) {
            (Some(value), _) => Ok(value),
            (None, Shape::Option(_)) => Ok(Value::Option(None)),
            (None, _) => Err(de::Error::missing_field(name)),
        };
        names
            .iter()
            .zip(shapes)
            .map(field)
            .collect::<Result<_, _>>()
            .map(|it| Value::Struct(names, it))
    }
}
