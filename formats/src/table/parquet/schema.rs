//! A file's schema as a tree of structs, lists, maps and values, whichever writer's habits it has.

use std::sync::Arc;

use itertools::Itertools;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

use super::{NARROW_DIGITS, WIDE_DIGITS, damaged};
use crate::trouble::Trouble;

const DEEPEST: usize = 100;
const MOST_PLACES: i32 = 1000;

/// What the values of a column stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Bool,
    Whole,
    Float32,
    Float64,
    /// With its scale.
    Decimal(u32),
    /// Too long for an `i128`, and so held as text.
    LongDecimal(u32),
    Date,
    /// With the nanoseconds of its unit.
    Time(u32),
    Timestamp(u32, Zone),
    Text,
    Json,
    Uuid,
    Binary,
    /// It has only nulls.
    Nothing,
    Struct,
    List,
    Map,
    /// It comes from the name of a folder.
    Folder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Utc,
    Local,
    /// Older types were used for both.
    Either,
}

/// Where a node stands among the definition and repetition levels of the leaves below it.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    /// It has a slot for each entry that repeats at this level or less, and is defined to `floor`.
    pub repeats: i16,
    pub floor: i16,
    /// The slot is a null unless the entry is defined to this.
    pub present: i16,
}

#[derive(Clone)]
pub struct Leaf {
    /// Among the columns of a row group.
    pub position: usize,
    pub descriptor: ColumnDescPtr,
    pub is_unsigned: bool,
    /// Whether its numbers need an `i128`.
    pub is_wide: bool,
}

#[derive(Clone)]
pub struct Node {
    /// As the record type knows it.
    pub name: String,
    /// As the file does, with the structs that it is in.
    pub path: String,
    pub meaning: Meaning,
    pub levels: Levels,
    pub leaf: Option<Leaf>,
    pub children: Vec<Arc<Node>>,
    /// Whether its children are just the fields of the user's struct, which can take them in order.
    pub is_in_order: bool,
    pub folder_value: Option<String>,
}

impl Node {
    pub fn new(name: &str, path: &str, meaning: Meaning, children: Vec<Arc<Node>>) -> Self {
        Self {
            name: name.to_owned(),
            path: path.to_owned(),
            meaning,
            levels: Levels::default(),
            leaf: None,
            children,
            is_in_order: false,
            folder_value: None,
        }
    }

    pub fn is_leaf(&self) -> bool {
        self.leaf.is_some()
    }

    pub fn leaves(&self) -> Vec<&Leaf> {
        self.leaf.iter().chain(self.children.iter().flat_map(|child| child.leaves())).collect()
    }

    /// Its type, for a message.
    pub fn type_name(&self) -> String {
        let inner = || self.children.iter().map(|child| child.type_name()).join(", ");
        let leaf = self.leaf.as_ref();
        let precision = leaf.map_or(0, |leaf| leaf.descriptor.type_precision());
        match self.meaning {
            Meaning::Bool => "BOOLEAN".into(),
            Meaning::Whole => leaf.map_or_else(String::new, |leaf| {
                let sign = if leaf.is_unsigned { "U" } else { "" };
                format!("{sign}{}", leaf.descriptor.physical_type())
            }),
            Meaning::Float32 => "FLOAT".into(),
            Meaning::Float64 => "DOUBLE".into(),
            Meaning::Decimal(scale) | Meaning::LongDecimal(scale) => {
                format!("DECIMAL({precision}, {scale})")
            }
            Meaning::Date => "DATE".into(),
            Meaning::Time(_) => "TIME".into(),
            Meaning::Timestamp(_, Zone::Utc) => "TIMESTAMP in UTC".into(),
            Meaning::Timestamp(_, Zone::Local) => "TIMESTAMP without a zone".into(),
            Meaning::Timestamp(_, Zone::Either) => "TIMESTAMP".into(),
            Meaning::Text => "STRING".into(),
            Meaning::Json => "JSON".into(),
            Meaning::Uuid => "UUID".into(),
            Meaning::Binary => "BINARY".into(),
            Meaning::Nothing => "NULL".into(),
            Meaning::Struct => {
                format!("STRUCT({})", self.children.iter().take(8).map(|it| &it.name).join(", "))
            }
            Meaning::List => format!("LIST({})", inner()),
            Meaning::Map => format!("MAP({})", inner()),
            Meaning::Folder => "a folder's name".into(),
        }
    }
}

/// The columns at the top of a schema.
pub fn columns(schema: &SchemaDescriptor) -> Result<Vec<Arc<Node>>, Trouble> {
    let mut walk = Walk { leaves: schema.columns().iter().enumerate(), depth: 0 };
    let Type::GroupType { fields, .. } = schema.root_schema() else {
        return Err(damaged("its schema has no columns"));
    };
    fields.iter().map(|field| walk.field(field, field.name(), Levels::default())).collect()
}

struct Walk<I> {
    leaves: I,
    depth: usize,
}

impl Levels {
    #[inline]
    pub fn has_slot(self, defined: i16, repeats: i16) -> bool {
        repeats <= self.repeats && defined >= self.floor
    }

    /// Those of the elements of a list that has these.
    pub fn repeated(self) -> Self {
        Self { repeats: self.repeats + 1, floor: self.present + 1, present: self.present + 1 }
    }
}

impl<'a, I: Iterator<Item = (usize, &'a ColumnDescPtr)>> Walk<I> {
    fn field(&mut self, field: &Type, path: &str, levels: Levels) -> Result<Arc<Node>, Trouble> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Trouble::File(format!("its columns are nested more than {DEEPEST} deep")));
        }
        let node = match field.get_basic_info().repetition() {
            Repetition::REQUIRED => self.value(field, path, levels)?,
            Repetition::OPTIONAL => {
                self.value(field, path, Levels { present: levels.present + 1, ..levels })?
            }
            Repetition::REPEATED => {
                let element = self.value(field, path, levels.repeated())?;
                Arc::new(Node {
                    levels,
                    ..Node::new(field.name(), path, Meaning::List, vec![element])
                })
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    /// A field, apart from its own repetition.
    fn value(&mut self, field: &Type, path: &str, levels: Levels) -> Result<Arc<Node>, Trouble> {
        let node =
            |meaning, children| Node { levels, ..Node::new(field.name(), path, meaning, children) };
        let Type::GroupType { basic_info, fields } = field else {
            let (position, descriptor) = self.leaves.next().ok_or_else(|| damaged("bad schema"))?;
            let (meaning, leaf) = leaf(position, descriptor)?;
            return Ok(Arc::new(Node { leaf: Some(leaf), ..node(meaning, Vec::new()) }));
        };
        let repeated = fields.iter().exactly_one().ok().filter(|only| is_repeated(only));
        let parts = repeated.filter(|it| it.is_group()).map_or(&[][..], |it| it.get_fields());
        let is_map = matches!(
            basic_info.converted_type(),
            ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE
        );
        let inner = levels.repeated();
        Ok(Arc::new(match (repeated, parts) {
            (Some(_), [key, value]) if is_map => node(
                Meaning::Map,
                vec![self.field(key, path, inner)?, self.field(value, path, inner)?],
            ),
            (Some(repeated), _) if is_map || basic_info.converted_type() == ConvertedType::LIST => {
                // Older writers repeat the element itself, and some name it so.
                let names = ["array".to_owned(), format!("{}_tuple", field.name())];
                let element = match parts {
                    [only]
                        if !is_repeated(only) && !names.iter().any(|it| it == repeated.name()) =>
                    {
                        self.field(only, path, inner)?
                    }
                    _ => self.value(repeated, path, inner)?,
                };
                node(Meaning::List, vec![element])
            }
            _ if fields.is_empty() => return Err(damaged("a struct has no fields")),
            _ => {
                let child =
                    |it: &Arc<Type>| self.field(it, &format!("{path}.{}", it.name()), levels);
                node(Meaning::Struct, fields.iter().map(child).try_collect()?)
            }
        }))
    }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

fn leaf(position: usize, column: &ColumnDescPtr) -> Result<(Meaning, Leaf), Trouble> {
    use ConvertedType::*;
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let (physical, converted) = (column.physical_type(), column.converted_type());
    let (precision, scale) = (column.type_precision(), column.type_scale());
    let meaning = match (column.logical_type_ref(), converted, physical) {
        (Some(LogicalType::Unknown), ..) => Meaning::Nothing,
        (.., Physical::BOOLEAN) => Meaning::Bool,
        (.., Physical::FLOAT) | (Some(LogicalType::Float16), ..) => Meaning::Float32,
        (.., Physical::DOUBLE) => Meaning::Float64,
        (.., Physical::INT96) => Meaning::Timestamp(1, Zone::Either),
        (Some(LogicalType::Time(time)), ..) => Meaning::Time(nanos(&time.unit)),
        (Some(LogicalType::Timestamp(time)), ..) => {
            let zone = if time.is_adjusted_to_u_t_c { Zone::Utc } else { Zone::Local };
            Meaning::Timestamp(nanos(&time.unit), zone)
        }
        (Some(LogicalType::Uuid), ..) => Meaning::Uuid,
        (_, DECIMAL, _) if !(0..=MOST_PLACES).contains(&scale) => {
            return Err(damaged(format!("a decimal has {scale} places")));
        }
        (_, DECIMAL, _) if precision > WIDE_DIGITS as i32 => Meaning::LongDecimal(scale as u32),
        (_, DECIMAL, _) => Meaning::Decimal(scale as u32),
        (_, DATE, _) => Meaning::Date,
        (_, TIME_MILLIS, _) => Meaning::Time(nanos(&TimeUnit::MILLIS)),
        (_, TIME_MICROS, _) => Meaning::Time(nanos(&TimeUnit::MICROS)),
        (_, TIMESTAMP_MILLIS, _) => Meaning::Timestamp(nanos(&TimeUnit::MILLIS), Zone::Either),
        (_, TIMESTAMP_MICROS, _) => Meaning::Timestamp(nanos(&TimeUnit::MICROS), Zone::Either),
        (.., Physical::INT32 | Physical::INT64) => Meaning::Whole,
        (_, UTF8 | ENUM, _) => Meaning::Text,
        (_, JSON, _) => Meaning::Json,
        (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Meaning::Binary,
    };
    let is_wide = physical == Physical::INT96
        || converted == UINT_64
        || (converted == DECIMAL && precision > NARROW_DIGITS as i32);
    let is_unsigned = matches!(converted, UINT_8 | UINT_16 | UINT_32 | UINT_64);
    Ok((meaning, Leaf { position, descriptor: Arc::clone(column), is_unsigned, is_wide }))
}
