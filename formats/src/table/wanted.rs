//! Which columns a job asks for: those it names, or else those of its record type.

use std::sync::OnceLock;

use itertools::Itertools;
use serde::de::Deserialize;
use tindra_store::walk::Name;

use super::enquiry::{self, Expected, Findings};
use super::value::{Buffering, Column, same_name};
use crate::folders::Folder;

/// Bounds on the search of a type that holds itself.
const DEEPEST: usize = 8;
const MOST_PARTS: usize = 2000;

pub struct Wanted {
    pub(crate) asked: Asked,
    pub(crate) buffering: Buffering,
    pub(super) expected: Expected,
    pub(super) takes_list: bool,
    identify_field: fn(&str) -> Option<u64>,
}

pub enum Asked {
    /// Named by `Files::columns`. Each must be there.
    Columns(Vec<String>),
    /// A struct's fields. Only serde knows which may be absent.
    Fields(Vec<Field>),
    AllByName,
    AllByPosition,
    /// By name if there is a header.
    Anything,
}

pub struct Field {
    /// Its name and its aliases.
    pub names: Vec<Name>,
    expected_at: fn(&[&str]) -> Findings,
    parts: OnceLock<Parts>,
}

/// What a field holds, if that takes several columns.
pub enum Parts {
    None,
    Tuple,
    Struct {
        fields: Vec<(Name, Parts)>,
        /// If so, its columns must be named by their whole paths.
        is_optional: bool,
    },
}

impl Wanted {
    pub fn of<T: Deserialize<'static>>(columns: &[String]) -> Self {
        let expected = enquiry::expected_at::<T>(&[]).expected;
        let buffering = match expected {
            Expected::Flattened => Buffering::Flattened,
            Expected::Anything if !enquiry::takes_any_value::<T>() => Buffering::Enum,
            _ => Buffering::None,
        };
        let asked = match expected {
            _ if !columns.is_empty() => Asked::Columns(columns.to_vec()),
            Expected::Struct(names) => Asked::Fields(fields::<T>(names)),
            Expected::Map | Expected::Flattened => Asked::AllByName,
            Expected::Anything => Asked::Anything,
            Expected::Tuple | Expected::List | Expected::Other => Asked::AllByPosition,
        };
        let takes_list = matches!(asked, Asked::Fields(_)) && enquiry::takes_list::<T>();
        Self {
            asked,
            buffering,
            expected,
            takes_list,
            identify_field: enquiry::identify_field::<T>,
        }
    }

    /// The name of the field that a folder is for, in a struct that also has a flattened field.
    pub(crate) fn field_beside_flattened(&self, folder: &Folder) -> Option<String> {
        let names = [folder.column.clone(), folder.column.to_lowercase()];
        let is_field = |name: &String| (self.identify_field)(name).is_some();
        names.into_iter().find(|name| self.buffering == Buffering::Flattened && is_field(name))
    }

    /// Whether the record is a struct that can be given `columns` in order, without their names.
    pub(crate) fn takes_in_order(&self, columns: &[Column]) -> bool {
        let is_of = |(column, field): (&Column, &Field)| matches!(column.path[..], [name] if field.names.contains(&name));
        self.takes_list
            && columns.len() == self.fields().len()
            && columns.iter().zip(self.fields()).all(is_of)
    }

    pub(crate) fn fields(&self) -> &[Field] {
        if let Asked::Fields(fields) = &self.asked { fields } else { &[] }
    }
}

fn fields<T: Deserialize<'static>>(names: &[Name]) -> Vec<Field> {
    let groups = names.iter().chunk_by(|&&name| enquiry::identify_field::<T>(name).ok_or(name));
    let field =
        |names| Field { names, expected_at: enquiry::expected_at::<T>, parts: OnceLock::new() };
    groups.into_iter().map(|(_, names)| field(names.copied().collect())).collect()
}

impl Field {
    /// Asked only of a field that has no column, since it runs the user's code on made-up input.
    pub fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| self.parts_at(&[self.names[0]], &mut { MOST_PARTS }))
    }

    fn parts_at(&self, path: &[Name], room: &mut usize) -> Parts {
        let Findings { expected, is_optional, .. } = (self.expected_at)(path);
        match expected {
            Expected::Tuple => Parts::Tuple,
            Expected::Struct(names) if path.len() < DEEPEST && names.len() <= *room => {
                *room -= names.len();
                let part = |&name| (name, self.parts_at(&[path, &[name]].concat(), room));
                Parts::Struct { fields: names.iter().map(part).collect(), is_optional }
            }
            _ => Parts::None,
        }
    }

    pub fn folder<'a>(&self, folders: &'a [Folder]) -> Option<&'a Folder> {
        self.names.iter().find_map(|name| folder_named(folders, name))
    }
}

pub fn folder_named<'a>(folders: &'a [Folder], name: &str) -> Option<&'a Folder> {
    let exact = folders.iter().find(|folder| folder.column == name);
    exact.or_else(|| folders.iter().find(|folder| same_name(&folder.column, name)))
}

/// The column of this name that one of `folders` gives.
pub fn folder_column(folders: &[Folder], name: &str) -> Option<Column> {
    folder_named(folders, name).map(|folder| Column::of_folder(name, folder))
}
