//! Which columns a job asks for: those it names, or else those of its record type.

use std::sync::OnceLock;

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::enquiry::{self, Expected, Name};
use super::value::{Buffering, same_name};
use crate::folders::Folder;

/// Bounds on the search of a type that holds itself.
const DEEPEST: usize = 8;
const MOST_PARTS: usize = 2000;

pub struct Wanted {
    pub(crate) asked: Asked,
    pub(crate) buffering: Buffering,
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
    expected_at: fn(&[Name]) -> Expected,
    parts: OnceLock<Parts>,
}

/// What a field holds, if that takes several columns.
pub enum Parts {
    None,
    Tuple,
    Struct(Vec<(Name, Parts)>),
}

impl Wanted {
    pub fn of<T: DeserializeOwned>(columns: &[String]) -> Self {
        let expected = enquiry::expected_at::<T>(&[]);
        let buffering = match expected {
            Expected::Flattened => Buffering::Flattened,
            Expected::Anything if !enquiry::takes_any_value::<T>() => Buffering::Varying,
            _ => Buffering::None,
        };
        let asked = match expected {
            _ if !columns.is_empty() => Asked::Columns(columns.to_vec()),
            Expected::Struct(names) => Asked::Fields(fields::<T>(names)),
            Expected::Map | Expected::Flattened => Asked::AllByName,
            Expected::Anything => Asked::Anything,
            Expected::Tuple | Expected::Other => Asked::AllByPosition,
        };
        Self { asked, buffering }
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        match &self.asked {
            Asked::Columns(names) => names.iter().map(String::as_str).collect(),
            _ => self.fields().iter().flat_map(|field| field.names.iter().copied()).collect(),
        }
    }

    pub(crate) fn fields(&self) -> &[Field] {
        if let Asked::Fields(fields) = &self.asked { fields } else { &[] }
    }
}

fn fields<T: DeserializeOwned>(names: &[Name]) -> Vec<Field> {
    // A hand-written struct may tell none of its keys apart.
    let unknown = enquiry::identify_field::<T>("\0");
    let identity = |name| enquiry::identify_field::<T>(name).filter(|&id| Some(id) != unknown);
    let groups = names.iter().chunk_by(|&&name| identity(name).ok_or(name));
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
        match (self.expected_at)(path) {
            Expected::Tuple => Parts::Tuple,
            Expected::Struct(names) if path.len() < DEEPEST && names.len() <= *room => {
                *room -= names.len();
                let part = |&name| (name, self.parts_at(&[path, &[name]].concat(), room));
                Parts::Struct(names.iter().map(part).collect())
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
