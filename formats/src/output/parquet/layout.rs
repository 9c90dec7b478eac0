//! The schema for an outline, and the tree by which records are spread over its columns.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};
use tindra_store::walk::Name;

use super::outline::{Enums, Kind, Outline};
use crate::table::parquet::{DECIMAL_PLACES, NARROW_DIGITS, VARIANT, WIDE_DIGITS};
use crate::table::value::known::Known;
use crate::trouble::excerpt;

pub struct Layout {
    pub schema: TypePtr,
    pub record: Node,
    /// Those of the leaves.
    pub kinds: Vec<Kind>,
    /// Whether the record is no struct or tuple, and so has one column.
    pub is_single: bool,
}

pub struct Node {
    pub path: String,
    pub form: Form,
    /// The leaves below it.
    pub columns: Range<usize>,
    /// The definition level of a value. That of a null is one less, if it may have any.
    pub present: i16,
    pub is_optional: bool,
}

pub enum Form {
    Leaf(Kind),
    /// A struct or a tuple.
    Fields(Vec<(String, Node)>),
    /// With the repetition level of its elements, or its keys and values.
    List(i16, Box<Node>),
    Map(i16, Box<[Node; 2]>),
    /// The variant's name, and then a field for each that holds something.
    Variants(Vec<(String, Node)>),
}

#[derive(Clone, Copy)]
struct Depth {
    defined: i16,
    repeats: i16,
    is_optional: bool,
}

impl Layout {
    pub fn new(outline: &Outline, enums: &Enums) -> Result<Self, String> {
        let mut builder = Builder { enums, kinds: Vec::new(), open_enums: Vec::new() };
        let top = Depth { defined: 0, repeats: 0, is_optional: true };
        let fields = fields_of(outline);
        let is_single = fields.is_none();
        let fields = fields.unwrap_or_else(|| vec![("value".into(), outline.clone())]);
        let (mut nodes, types) = builder.fields(&fields, "", top)?;
        let record = match nodes.pop_if(|_| is_single) {
            Some((_, only)) => only,
            None => {
                let (form, columns) = (Form::Fields(nodes), 0..builder.kinds.len());
                Node { path: String::new(), form, columns, present: 0, is_optional: false }
            }
        };
        let schema = Type::group_type_builder("schema").with_fields(types).build();
        Ok(Self { schema: built(schema)?, record, kinds: builder.kinds, is_single })
    }
}

fn fields_of(outline: &Outline) -> Option<Vec<(String, Outline)>> {
    match outline {
        Outline::Struct(fields) => Some(fields.clone()),
        Outline::Tuple(parts) => {
            Some((1..).map(|at| format!("_{at}")).zip(parts.iter().cloned()).collect())
        }
        _ => None,
    }
}

fn built(field: Result<Type, ParquetError>) -> Result<TypePtr, String> {
    field.map(Arc::new).map_err(|error| error.to_string())
}

type Fields = (Vec<(String, Node)>, Vec<TypePtr>);

struct Builder<'a> {
    enums: &'a Enums,
    kinds: Vec<Kind>,
    open_enums: Vec<Name>,
}

impl Builder<'_> {
    fn fields(
        &mut self,
        fields: &[(String, Outline)],
        path: &str,
        depth: Depth,
    ) -> Result<Fields, String> {
        if fields.is_empty() {
            return Err(
                "Parquet cannot hold a struct or a tuple with no fields; leave it out".into()
            );
        }
        if let Some((name, _)) = fields.iter().duplicates_by(|(name, _)| name.to_uppercase()).next()
        {
            let name = excerpt(name);
            return Err(format!(
                "two fields are named {name}, letter case aside, as other programs see it; rename one"
            ));
        }
        let field = |(name, outline): &(String, Outline)| {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            let (node, field) =
                self.node(name, path, outline, Depth { is_optional: true, ..depth })?;
            Ok(((name.clone(), node), field))
        };
        fields.iter().map(field).collect()
    }

    /// Every field but a map's key may be a null, as `skip_serializing_if` makes one of any.
    fn node(
        &mut self,
        name: &str,
        path: String,
        outline: &Outline,
        outer: Depth,
    ) -> Result<(Node, TypePtr), String> {
        let (first, is_optional) = (self.kinds.len(), outer.is_optional);
        let depth = Depth { defined: outer.defined + i16::from(is_optional), ..outer };
        let inner =
            Depth { defined: depth.defined + 1, repeats: depth.repeats + 1, is_optional: true };
        let repetition = if is_optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let group = |name, repetition, logical, fields| {
            let group = Type::group_type_builder(name).with_repetition(repetition);
            built(group.with_logical_type(logical).with_fields(fields).build())
        };
        let endless = || {
            format!(
                "the type of {} cannot be told, since it holds itself, is nested very deep, or is \
                 left out by `skip_serializing_if`; store it as a `serde_json::Value`, or write JSON Lines",
                excerpt(&path)
            )
        };
        let (form, field) = match outline {
            Outline::Unseen => return Err(endless()),
            Outline::Optional(outline) => return self.node(name, path, outline, outer),
            Outline::Leaf(kind) => {
                self.kinds.push(*kind);
                (Form::Leaf(*kind), leaf_type(name, *kind, repetition)?)
            }
            Outline::Struct(_) | Outline::Tuple(_) => {
                let (nodes, types) =
                    self.fields(&fields_of(outline).unwrap_or_default(), &path, depth)?;
                (Form::Fields(nodes), group(name, repetition, None, types)?)
            }
            Outline::List(element) => {
                let (node, field) = self.node("element", path.clone(), element, inner)?;
                let list = group("list", Repetition::REPEATED, None, vec![field])?;
                (
                    Form::List(inner.repeats, node.into()),
                    group(name, repetition, Some(LogicalType::List), vec![list])?,
                )
            }
            Outline::Map(halves) => {
                let (key, key_type) = self.node(
                    "key",
                    path.clone(),
                    &halves[0],
                    Depth { is_optional: false, ..inner },
                )?;
                let (value, value_type) = self.node("value", path.clone(), &halves[1], inner)?;
                let entries =
                    group("key_value", Repetition::REPEATED, None, vec![key_type, value_type])?;
                (
                    Form::Map(inner.repeats, [key, value].into()),
                    group(name, repetition, Some(LogicalType::Map), vec![entries])?,
                )
            }
            Outline::Enum(of) if self.open_enums.contains(of) => return Err(endless()),
            Outline::Enum(of) => {
                let Some(variants) = self.enums.get(of) else {
                    return self.node(name, path, &Outline::Leaf(Kind::Text), outer);
                };
                let tag = (VARIANT.to_owned(), Outline::Leaf(Kind::Text));
                self.open_enums.push(of);
                let (nodes, types) =
                    self.fields(&[&[tag], &variants[..]].concat(), &path, depth)?;
                self.open_enums.pop();
                (Form::Variants(nodes), group(name, repetition, None, types)?)
            }
        };
        let columns = first..self.kinds.len();
        Ok((Node { path, form, columns, present: depth.defined, is_optional }, field))
    }
}

fn leaf_type(name: &str, kind: Kind, repetition: Repetition) -> Result<TypePtr, String> {
    let decimal = |scale: u32, digits: u32| Some(LogicalType::decimal(scale as i32, digits as i32));
    let integer =
        |width: usize| Some(LogicalType::integer(8 * width as i8, matches!(kind, Kind::Signed(_))));
    let (physical, logical) = match kind {
        Kind::Bool => (Physical::BOOLEAN, None),
        Kind::Signed(16) | Kind::Unsigned(16) => {
            (Physical::FIXED_LEN_BYTE_ARRAY, decimal(0, WIDE_DIGITS))
        }
        Kind::Signed(8) | Kind::Unsigned(8) => (Physical::INT64, integer(8)),
        Kind::Signed(width) | Kind::Unsigned(width) => (Physical::INT32, integer(width)),
        Kind::F32 => (Physical::FLOAT, None),
        Kind::F64 => (Physical::DOUBLE, None),
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Kind::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Kind::Bytes => (Physical::BYTE_ARRAY, None),
        Kind::Fixed(scale) => (Physical::INT64, decimal(scale, NARROW_DIGITS)),
        Kind::Known(Known::Decimal) => {
            (Physical::FIXED_LEN_BYTE_ARRAY, decimal(DECIMAL_PLACES, WIDE_DIGITS))
        }
        Kind::Known(Known::Date) => (Physical::INT32, Some(LogicalType::Date)),
        Kind::Known(Known::Time) => {
            (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS)))
        }
        Kind::Known(known @ (Known::DateTime | Known::Instant)) => (
            Physical::INT64,
            Some(LogicalType::timestamp(known == Known::Instant, TimeUnit::MICROS)),
        ),
        Kind::Unit => (Physical::INT32, Some(LogicalType::Unknown)),
    };
    let mut field = Type::primitive_type_builder(name, physical).with_repetition(repetition);
    if let Some(LogicalType::Decimal(decimal)) = &logical {
        field = field.with_precision(decimal.precision).with_scale(decimal.scale);
    }
    if physical == Physical::FIXED_LEN_BYTE_ARRAY {
        field = field.with_length(size_of::<i128>() as i32);
    }
    built(field.with_logical_type(logical).build())
}
