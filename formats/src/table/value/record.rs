//! Hands a record's cells to the user's type: by name, or in order.
//!
//! Structs and tuples inside the type take several columns, as the writer spreads them.

use itertools::Itertools;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};
use tindra_store::walk::Name;

use super::cell::{Cell, Guise, Null};
use super::date::Spelling;
use super::misfit::Misfit;
use crate::folders::Folder;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The struct fields that lead to it, if it was found for one. A tuple adds an empty name.
    pub path: Vec<Name>,
    pub origin: Origin,
}

impl Column {
    pub fn in_row(name: String, position: usize) -> Self {
        Self { name, path: Vec::new(), origin: Origin::Row(position) }
    }

    pub fn of_folder(name: &str, folder: &Folder) -> Self {
        Self {
            name: name.to_owned(),
            path: Vec::new(),
            origin: Origin::Folder(folder.value.clone()),
        }
    }
}

#[derive(Clone)]
pub enum Origin {
    /// The position of its cell in a row.
    Row(usize),
    /// The value in a folder's name.
    Folder(Option<String>),
}

/// A run of cells that one value takes whole: the record, or a field of several columns.
pub(super) struct Cells<'a, F> {
    /// Up to the end of the run.
    columns: &'a [Column],
    cell: &'a F,
    has_header: bool,
    next: usize,
    /// How many fields lead to the run.
    depth: usize,
}

impl<'a, 'c, F: Fn(usize) -> Cell<'c>> Cells<'a, F> {
    #[inline]
    pub fn new(columns: &'a [Column], has_header: bool, cell: &'a F) -> Self {
        Self { columns, cell, has_header, next: 0, depth: 0 }
    }

    #[inline(always)]
    fn read<T>(&mut self, read: impl FnOnce(&Cell<'c>) -> Result<T, Misfit>) -> Result<T, Misfit> {
        let index = self.next;
        if index >= self.columns.len() {
            return Err(self.too_few());
        }
        self.next += 1;
        read(&(self.cell)(index)).map_err(|misfit| misfit.in_cell(index))
    }

    /// Takes the next `len` cells, as a run of their own.
    fn split_off(&mut self, len: usize, depth: usize) -> Self {
        let next = self.next;
        self.next += len;
        Self { columns: &self.columns[..next + len], next, depth, ..*self }
    }

    /// Gives the run to `read`, which must take all of it.
    #[inline]
    fn read_all<T>(
        mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Misfit>,
    ) -> Result<T, Misfit> {
        let first = self.next;
        let value = read(&mut self)?;
        if self.next < self.columns.len() {
            return Err(self.too_many(first, self.next));
        }
        Ok(value)
    }

    #[cold]
    fn too_many(&self, first: usize, end: usize) -> Misfit {
        Misfit::of_file(format!(
            "there are {} columns, but the record type takes {}; choose them with `Files::columns`",
            self.columns.len() - first,
            end - first
        ))
    }

    #[cold]
    fn too_few(&self) -> Misfit {
        Misfit::of_file(format!(
            "the record type takes more than the {} columns that there are; \
             check it, and `Files::separator`",
            self.columns.len()
        ))
    }
}

/// A type that is one value takes the only cell.
macro_rules! forward_to_only_cell {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(mut self, $($argument: $type,)* visitor: V) -> Result<V::Value, Misfit> {
            if self.columns.len() > self.next + 1 {
                return Err(self.too_many(self.next, self.next + 1));
            }
            self.read(|cell| cell.$method($($argument,)* visitor))
        }
    )*};
}

macro_rules! forward_to_next_cell {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Misfit> {
            self.read(|cell| cell.$method($($argument,)* visitor))
        }
    )*};
}

macro_rules! for_single_values {
    ($forward:ident) => {
        $forward! {
            deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
            deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
            deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
            deserialize_unit() deserialize_unit_struct(name: Name)
            deserialize_enum(name: Name, variants: &'static [Name])
        }
    };
}

impl<'de, F: Fn(usize) -> Cell<'de>> Deserializer<'de> for Cells<'_, F> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.has_header { self.deserialize_map(visitor) } else { self.deserialize_seq(visitor) }
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_map(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.read_all(|cells| visitor.visit_seq(cells))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.depth == 0 {
            self.read_all(|cells| cells.deserialize_option(visitor))
        } else if (self.next..self.columns.len()).all(|at| (self.cell)(at).null == Null::Yes) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    serde::forward_to_deserialize_any! { struct identifier ignored_any }

    for_single_values!(forward_to_only_cell);
}

/// An element of a tuple takes as many cells as it needs.
impl<'de, F: Fn(usize) -> Cell<'de>> Deserializer<'de> for &mut Cells<'_, F> {
    type Error = Misfit;

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_seq(self)
    }

    /// In order, unless the header has the struct's names in another.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let field_of = |column: &Column| fields.iter().position(|field| *field == column.name);
        let named = self.columns[self.next..].iter().map_while(field_of).take(fields.len());
        let len = named.clone().count();
        if len > 0 && (self.cell)(self.next).guise == Guise::Heading {
            return Err(Misfit::of_file("a row that names a field is the header".into()));
        }
        if !named.clone().is_sorted() && named.clone().all_unique() {
            return visitor.visit_map(self.split_off(len, self.depth));
        }
        // A column that is named by its path has a namesake elsewhere.
        let has_paths = || self.columns.iter().any(|column| column.name.contains('.'));
        if len < fields.len()
            && self.columns.iter().filter_map(field_of).count() == fields.len()
            && !has_paths()
        {
            return Err(Misfit::of_file(format!(
                "the columns {fields:?} are not where the record type has them; \
                 give the order with `Files::columns`"
            )));
        }
        visitor.visit_seq(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let index = self.next;
        if index < self.columns.len() && (self.cell)(index).null == Null::Yes {
            self.next += 1;
            return visitor.visit_none();
        }
        visitor.visit_some(&mut *self).map_err(|misfit| misfit.in_cell(index))
    }

    for_single_values!(forward_to_next_cell);

    forward_to_next_cell! {
        deserialize_any() deserialize_seq() deserialize_map() deserialize_identifier()
        deserialize_ignored_any()
    }
}

impl<'de, F: Fn(usize) -> Cell<'de>> de::SeqAccess<'de> for Cells<'_, F> {
    type Error = Misfit;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let index = self.next;
        if index >= self.columns.len() {
            return Ok(None);
        }
        // A type may refuse a cell after it has taken it.
        seed.deserialize(self).map(Some).map_err(|misfit| misfit.in_cell(index))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.columns.len() - self.next)
    }
}

impl<'de, F: Fn(usize) -> Cell<'de>> de::MapAccess<'de> for Cells<'_, F> {
    type Error = Misfit;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let Some(column) = self.columns.get(self.next) else { return Ok(None) };
        let key = column.path.get(self.depth).copied().unwrap_or(&column.name);
        seed.deserialize(Key(key)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let (rest, depth) = (&self.columns[self.next..], self.depth + 1);
        match rest.first().filter(|column| column.path.len() > depth) {
            None => self.read(|cell| seed.deserialize(cell)),
            Some(first) => {
                let is_inside = |column: &&Column| column.path.starts_with(&first.path[..depth]);
                seed.deserialize(self.split_off(rest.iter().take_while(is_inside).count(), depth))
            }
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.columns.len() - self.next)
    }
}

/// The cells of a struct that has one for each field, in order. No names need be compared.
pub(super) struct InOrder<'a, F>(pub Cells<'a, F>);

impl<'de, F: Fn(usize) -> Cell<'de>> de::SeqAccess<'de> for InOrder<'_, F> {
    type Error = Misfit;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        self.0.read(|cell| seed.deserialize(cell)).map(Some)
    }
}

/// A column's name. It is read as a cell, since a map's keys may be numbers.
struct Key<'a>(&'a str);

macro_rules! forward_to_plain_cell {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Misfit> {
            match stringify!($method) {
                "deserialize_str" | "deserialize_string" if Spelling::asked_by(&visitor).is_none() => {
                    visitor.visit_str(self.0)
                }
                _ => Cell::owned(self.0).$method($($argument,)* visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Misfit;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_str(self.0)
    }

    serde::forward_to_deserialize_any! { identifier ignored_any seq tuple tuple_struct map struct }

    for_single_values!(forward_to_plain_cell);

    forward_to_plain_cell! { deserialize_option() deserialize_newtype_struct(name: Name) }
}
